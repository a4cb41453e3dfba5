import pytest

from deploy.tools import find_promtool


@pytest.fixture(scope="session")
def promtool():
    return find_promtool() or pytest.skip("needs promtool on $PATH")

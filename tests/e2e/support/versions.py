"""podberth follows one release's rules on every server, so only that release can judge them."""

import os

import pytest

from scheduler.sandbox.programs import DEFAULT_KUBE_VERSION

_RELEASE = DEFAULT_KUBE_VERSION.split(".")[:2]
_ASKED_FOR = (os.environ.get("PODBERTH_KUBE_VERSION") or DEFAULT_KUBE_VERSION).removeprefix("v").split(".")[:2]

only_on_the_followed_release = pytest.mark.skipif(
    _ASKED_FOR != _RELEASE, reason=f"other releases than {'.'.join(_RELEASE)} differ in fields, scores and messages"
)

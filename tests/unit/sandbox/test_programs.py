import sys

import pytest
import rattler

from scheduler.sandbox import programs
from scheduler.sandbox.errors import SandboxError


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("KUBE_BIN", raising=False)
    monkeypatch.delenv("PODBERTH_KUBE_VERSION", raising=False)


@pytest.fixture
def fetched(monkeypatch):
    calls = []

    async def fetch(packages, prefix):
        calls.append(list(packages))
        (prefix / "bin").mkdir(parents=True)

    monkeypatch.setattr(programs, "_fetch", fetch)
    return calls


def test_each_version_is_fetched_once_into_a_folder_of_its_own(fetched, monkeypatch):
    default = programs.kubernetes_programs()
    monkeypatch.setenv("PODBERTH_KUBE_VERSION", "1.30")
    older = programs.kubernetes_programs()
    assert programs.kubernetes_programs("v1.34.3") == default != older
    assert [packages[0] for packages in fetched] == ["kubernetes-server=1.34.3", "kubernetes-server=1.30"]


def test_an_interrupted_install_is_done_again_from_nothing(fetched):
    debris = programs.cache_folder() / "helm" / "bin" / "half-written"
    debris.parent.mkdir(parents=True)
    debris.touch()
    assert programs.install(["helm"]) == debris.parent
    assert fetched == [["helm"]]
    assert not debris.exists()


def test_kube_bin_takes_the_place_of_an_install(fetched, monkeypatch, tmp_path):
    for name in programs.KUBE_PROGRAMS:
        (tmp_path / name).touch()
    monkeypatch.setenv("KUBE_BIN", str(tmp_path))
    assert programs.kubernetes_programs() == tmp_path.resolve()
    assert not fetched


def test_a_version_must_look_like_one():
    with pytest.raises(SandboxError, match="'latest' is not a Kubernetes version"):
        programs.kubernetes_programs("latest")


def test_windows_is_pointed_to_kind(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SandboxError, match="kind cluster"):
        programs.kubernetes_programs()


def test_a_platform_without_the_packages_is_pointed_to_kind(monkeypatch):
    solve = rattler.solve
    monkeypatch.setattr(rattler, "solve", lambda _channels, specs, **options: solve([], specs, **options))
    with pytest.raises(SandboxError, match=r"conda-forge has no kubernetes-server=1\.34\.3.* kind cluster"):
        programs.kubernetes_programs()

"""Installs programs from conda-forge into the user's cache folder, with no Docker and no conda."""

import asyncio
import atexit
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler import exceptions

from scheduler.sandbox.errors import NotPackaged, SandboxError

DEFAULT_KUBE_VERSION = "1.34.3"
KUBE_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def kubernetes_programs(version: str | None = None) -> Path:
    """The folder that holds etcd, kubectl and the control plane's programs."""
    if given := os.environ.get("KUBE_BIN"):
        if missing := [name for name in KUBE_PROGRAMS if not Path(given, name).is_file()]:
            raise SandboxError(f"$KUBE_BIN is {given}, which lacks {', '.join(missing)}")
        return Path(given).resolve()
    version = version or os.environ.get("PODBERTH_KUBE_VERSION") or DEFAULT_KUBE_VERSION
    if not re.fullmatch(r"v?\d+\.\d+(\.\d+)?", version):
        raise SandboxError(f"{version!r} is not a Kubernetes version such as 1.33 or {DEFAULT_KUBE_VERSION}")
    version = version.removeprefix("v")
    try:
        return install([f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"])
    except NotPackaged as error:
        raise NotPackaged(
            f"{error} Try another --kube-version, name a folder with your own builds in $KUBE_BIN, "
            "or run podberth on a kind cluster with `make kind`."
        ) from error


def install(packages: Sequence[str]) -> Path:
    """The `bin` folder of an environment that holds `packages`, such as `["kubernetes-helm=3"]`. Fetched once."""
    if sys.platform not in ("linux", "darwin"):
        raise NotPackaged("podberth fetches programs on Linux and macOS only.")
    import fcntl  # Windows lacks it.

    prefix = cache_folder() / re.sub(r"[^\w.+-]", "_", "+".join(packages))
    finished = prefix / ".installed"
    if finished.exists():
        return prefix / "bin"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # Whatever an interrupted install left.
            # rattler's thread is still in Python after its answer, and crashes the process if that has begun to exit.
            atexit.register(time.sleep, 0.5)
            asyncio.run(_fetch(packages, prefix))
            finished.touch()
    return prefix / "bin"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "podberth")


async def _fetch(packages: Sequence[str], prefix: Path) -> None:
    downloads = cache_folder() / "downloads"
    wanted = ", ".join(packages)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    except exceptions.SolverError as error:
        machine = f"{platform.system()} on {platform.machine()}"
        raise NotPackaged(f"conda-forge has no {wanted} for {machine}.") from error
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        raise SandboxError(f"cannot fetch {wanted} from conda-forge: {error}") from error

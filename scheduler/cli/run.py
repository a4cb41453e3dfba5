"""`podberth run`."""

import math
import re
import socket
import uuid
from enum import StrEnum
from typing import Annotated

import typer

from scheduler.cli.options import Kubeconfig, KubeContext
from scheduler.kube.credentials import Credentials
from scheduler.kube.lease import LeaseSettings
from scheduler.model.errors import UserError
from scheduler.placement.profile import STOCK
from scheduler.service.logs import make_logger
from scheduler.service.process import run_process
from scheduler.service.settings import Evict, Settings

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    scheduler_name: Annotated[
        str | None, typer.Option(help="Place pods that have this schedulerName. Default: podberth.")
    ] = None,
    evict: Annotated[
        Evict,
        typer.Option(help="Whose pods NoExecute taints evict. dry-run only reports, for all pods."),
    ] = Evict.OWN,
    respect_pdb: Annotated[
        bool,
        typer.Option("--respect-pdb", help="Wait for disruption budgets. Needs the built-in taint controller off."),
    ] = False,
    pdb_max_wait: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Delete a pod that a budget has held for this long.")
    ] = None,
    evict_rate: Annotated[
        float | None,
        typer.Option(metavar="PER_SECOND", help="Evict no faster than this. Needs the built-in taint controller off."),
    ] = None,
    hide_names: Annotated[
        bool, typer.Option("--hide-names", help="Keep taint and node names out of FailedScheduling messages.")
    ] = False,
    leader_elect: Annotated[
        bool | None,
        typer.Option("--leader-elect/--no-leader-elect", help="Write only while holding the Lease. Default: on."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve health and metrics. Port 0 picks one.")
    ] = "127.0.0.1:10290",
    log_level: LogLevel = LogLevel.INFO,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Schedule pods, and evict those whose tolerations have run out."""
    name = _checked_name(scheduler_name or "podberth")
    if pdb_max_wait is not None and not (respect_pdb and pdb_max_wait >= 0):
        raise UserError("--pdb-max-wait needs --respect-pdb, and a number of seconds")
    if evict_rate is not None and not evict_rate > 0:
        raise UserError("--evict-rate must be above 0; to evict nothing, use --evict off")
    address = _address(listen)
    credentials = Credentials.load(kubeconfig, context)
    settings = Settings(
        profiles={name: STOCK},
        namespace=credentials.namespace,
        identity=f"{socket.gethostname()}_{uuid.uuid4()}",
        lease=None if leader_elect is False else LeaseSettings(name, credentials.namespace),
        evict=evict,
        respect_pdb=respect_pdb,
        pdb_max_wait=math.inf if pdb_max_wait is None else pdb_max_wait,
        evict_rate=evict_rate or math.inf,
        hide_names=hide_names,
    )
    raise typer.Exit(run_process(credentials, settings, address, make_logger(log_level)))


def _checked_name(name: str) -> str:
    if name in ("default-scheduler", "kube-scheduler"):
        raise UserError(f"the name {name} belongs to the stock scheduler: choose another")
    if not _NAME.fullmatch(name):
        raise UserError(f"--scheduler-name {name!r} must be at most 63 lower-case letters, digits, '-' or '.'")
    return name


def _address(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise UserError(f"--listen {listen!r} must be HOST:PORT, such as 127.0.0.1:10290")
    return host.strip("[]"), int(port)

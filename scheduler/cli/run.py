"""`podberth run`."""

import math
import re
import socket
import uuid
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import Kubeconfig, KubeContext
from scheduler.eviction.holds import BrakeLimit
from scheduler.eviction.scope import Evict
from scheduler.kube.credentials import Credentials
from scheduler.kube.lease import LeaseSettings
from scheduler.manifests.config import read_config
from scheduler.model.errors import UserError
from scheduler.placement.preemption.pending import PATIENCE_SECONDS
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.schedulers import RESERVE_AFTER_SECONDS, read_reserve_after, show_reserve_after
from scheduler.service.process import run_process
from scheduler.service.settings import Flags, Settings, WebhookSettings
from scheduler.service.telemetry.logs import make_logger


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    scheduler_name: Annotated[
        str | None, typer.Option(help="Place pods that have this schedulerName. Default: podberth.")
    ] = None,
    config_file: Annotated[
        Path | None, typer.Option("--config", help="A KubeSchedulerConfiguration v1. Flags outrank it.")
    ] = None,
    preempt: Annotated[
        Preempt,
        typer.Option(
            help="Whose pods may be deleted to make room for pods of higher priority. "
            "expendable: our own, and any pod of negative priority."
        ),
    ] = Settings.preempt,
    preempt_patience: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", help="How long past its grace period to wait for a victim, before trying others."
        ),
    ] = PATIENCE_SECONDS,
    reserve_after: Annotated[
        str,
        typer.Option(
            metavar="SECONDS|off",
            help="Hold the nodes that free up soonest for a pod or gang that has waited this long for room.",
        ),
    ] = show_reserve_after(RESERVE_AFTER_SECONDS),
    evict: Annotated[
        Evict,
        typer.Option(help="Whose pods NoExecute taints evict. dry-run only reports, for all pods."),
    ] = Settings.evict,
    respect_pdb: Annotated[
        bool,
        typer.Option("--respect-pdb", help="Wait for disruption budgets."),
    ] = False,
    pdb_max_wait: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Delete a pod that a budget has held for this long.")
    ] = None,
    evict_rate: Annotated[
        float | None,
        typer.Option(metavar="PER_SECOND", help="Evict no faster than this."),
    ] = None,
    evict_brake: Annotated[
        str | None,
        typer.Option(
            metavar="N|N%",
            help="Once evictions have begun on this many nodes in ten minutes, hold the rest until `podberth resume`.",
        ),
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
    webhook_url: Annotated[
        str | None,
        typer.Option(
            metavar="https://HOST:PORT",
            help="Listen there and register an admission webhook, which keeps other schedulers off booked room and "
            "the built-in taint controller off our pods. The API server must reach it.",
        ),
    ] = None,
    webhook_service: Annotated[
        str, typer.Option(metavar="NAME", help="The Service in front of the replicas, as the chart makes it.")
    ] = "",
    webhook_certificate_seconds: Annotated[
        float,
        typer.Option(min=30, max=1e8, help="How long the webhook's certificate lasts. It is renewed after a third."),
    ] = WebhookSettings._field_defaults["certificate_seconds"],
    log_level: LogLevel = LogLevel.INFO,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Schedule pods, and evict those whose tolerations have run out."""
    config = read_config(config_file, scheduler_name)
    if not 1 <= preempt_patience <= 86400:
        raise UserError("--preempt-patience must be from 1 to 86400 seconds")
    reserve_after_seconds = read_reserve_after(reserve_after)
    if pdb_max_wait is not None and not (respect_pdb and pdb_max_wait >= 0):
        raise UserError("--pdb-max-wait needs --respect-pdb, and a number of seconds")
    if evict_rate is not None and not evict_rate > 0:
        raise UserError("--evict-rate must be above 0; to evict nothing, use --evict off")
    brake = None if evict_brake is None else BrakeLimit.parse(evict_brake)
    elects = config.leader_elect if leader_elect is None else leader_elect
    if brake and not elects:
        raise UserError("--evict-brake keeps its state on the Lease, so it needs leader election")
    address = _address(listen)
    if webhook_service and not webhook_url:
        raise UserError("--webhook-service needs --webhook-url, with this replica's own address")
    if not webhook_certificate_seconds > 0:
        raise UserError("--webhook-certificate-seconds must be a number")
    webhook = None
    if webhook_url is not None:
        webhook = WebhookSettings(*_webhook_address(webhook_url), webhook_service, webhook_certificate_seconds)
    credentials = Credentials.load(kubeconfig or config.kubeconfig, context)
    lease = LeaseSettings(
        config.lease_name,
        config.lease_namespace or credentials.namespace,
        config.lease_duration,
        config.renew_deadline,
        config.retry_period,
    )
    settings = Settings(
        profiles=config.profiles,
        namespace=credentials.namespace,
        identity=f"{socket.gethostname()}_{uuid.uuid4()}",
        lease=lease if elects else None,
        evict=evict,
        respect_pdb=respect_pdb,
        pdb_max_wait=math.inf if pdb_max_wait is None else pdb_max_wait,
        evict_rate=evict_rate or math.inf,
        evict_brake=brake,
        hide_names=hide_names,
        preempt=preempt,
        preempt_patience=preempt_patience,
        reserve_after=reserve_after_seconds,
        webhook=webhook,
    )
    log = make_logger(log_level)
    for warning in config.warnings:
        log.warning("configuration", problem=warning)
    raise typer.Exit(run_process(credentials, settings, address, log))


def read_flags(words: list[str]) -> Flags:
    """Parse a container's command line as `run` does. Words that it does not take are passed over."""
    app = typer.Typer(add_completion=False)
    app.command()(run)
    command = typer.main.get_command(app)
    values = command.make_context("run", list(words), resilient_parsing=True, ignore_unknown_options=True).params
    return Flags(
        scheduler_name=values["scheduler_name"],
        leader_elect=values["leader_elect"],
        preempt=Preempt(values["preempt"] or Settings.preempt),
        evict=Evict(values["evict"] or Settings.evict),
        respect_pdb=bool(values["respect_pdb"]),
        webhook=bool(values["webhook_url"]),
        webhook_service=bool(values["webhook_service"]),
    )


def _address(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise UserError(f"--listen {listen!r} must be HOST:PORT, such as 127.0.0.1:10290")
    return host.strip("[]"), int(port)


def _webhook_address(url: str) -> tuple[str, int]:
    """An IPv6 address needs no brackets, since Kubernetes puts none around a pod's."""
    match = re.fullmatch(r"https://\[?([A-Za-z0-9.:-]+?)\]?:([0-9]{1,5})/?", url)
    if not match or not 0 < int(match[2]) < 65536 or match[1] in ("0.0.0.0", "::"):
        raise UserError(
            f"--webhook-url {url!r} must be https://HOST:PORT, an address of this machine that the API server can "
            "reach, such as https://127.0.0.1:10250"
        )
    return match[1].lower(), int(match[2])

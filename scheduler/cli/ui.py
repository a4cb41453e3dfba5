"""`podberth ui`: the cluster on one read-only page."""

import asyncio
import contextlib
import threading
import webbrowser
from typing import Annotated

import typer

from scheduler.cli import render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags
from scheduler.commands.documents import Document
from scheduler.commands.page.offers import Offers
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.kube.kubeconfig import find_files
from scheduler.model.version import DEFAULT_VERSION, parse_version
from scheduler.snapshot.sources import unlisted
from scheduler.web.server import parse_address, serve


class _Listening(Document):
    url: str


@with_flags(ForecastFlags, without=["wide"])
def ui(
    flags: ForecastFlags,
    listen: Annotated[
        str, typer.Option("--listen", metavar="HOST:PORT", help="A loopback address. Port 0 is any that is free.")
    ] = "127.0.0.1:0",
    browse: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Serve a read-only page with the nodes, the waiting pods, the countdowns and what-ifs, until Ctrl-C."""
    address, schedulers, accepted = parse_address(listen), flags.schedulers(), flags.accepted()
    if flags.inputs:
        given = flags.read(FORECAST_KINDS, flags.kube_version)
    else:
        given = unlisted(flags.credentials, flags.namespace, FORECAST_KINDS)
        given.kube_version = parse_version(flags.kube_version) if flags.kube_version else DEFAULT_VERSION

    same: dict[str, object] = {"config": flags.config and flags.config.resolve(), "preempt": flags.preempt}
    same |= {"kube-version": flags.kube_version, "accept": ",".join(sorted(accepted))}
    forecast_flags = [f"--{name}={value}" for name, value in same.items() if value]
    kubeconfigs = find_files(flags.kubeconfig)
    offers = Offers(given.context, kubeconfigs, flags.impersonation, forecast_flags) if given.context else Offers()

    def announce(url: str) -> None:
        if flags.as_json:
            render.print_json(_Listening(url))
        else:
            print(url, flush=True)
            render.show(f"Cluster: {given.origin}. Whoever has this address can see it. Ctrl-C ends.", stderr=True)
        if browse:  # A browser in the terminal would block.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(
            serve(given, schedulers, accepted, address, announce, offers=offers, follows_version=not flags.kube_version)
        )

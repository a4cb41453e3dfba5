"""`podberth ui`: the cluster on one read-only page."""

import asyncio
import contextlib
import threading
import webbrowser
from typing import Annotated

import typer

from scheduler.cli import options, render
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.files import Inputs
from scheduler.model.version import DEFAULT_VERSION, parse_version
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.sources import load_credentials, unlisted
from scheduler.web.server import parse_address, serve


def ui(
    listen: Annotated[
        str, typer.Option("--listen", metavar="HOST:PORT", help="A loopback address. Port 0 is any that is free.")
    ] = "127.0.0.1:0",
    browse: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    files: options.Files = None,
    recursive: options.Recursive = False,
    kustomize: options.Kustomize = None,
    live: options.Live = False,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespacesAnyway = False,
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    kube_version: options.KubeVersion = None,
    output: options.Output = options.Format.TABLE,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Serve a read-only page with the nodes, the waiting pods, the countdowns and what-ifs, until Ctrl-C."""
    address, schedulers = parse_address(listen), read_schedulers(config, preempt)
    if inputs := Inputs(files, recursive, kustomize):
        given = gather(
            inputs,
            live=live,
            kubeconfig=kubeconfig,
            context=context,
            namespace=namespace,
            kinds=FORECAST_KINDS,
            kube_version=kube_version,
        )
    else:
        given = unlisted(load_credentials(kubeconfig, context), namespace, FORECAST_KINDS)
        given.kube_version = parse_version(kube_version) if kube_version else DEFAULT_VERSION

    # The context is named, since the kubeconfig's current one may change while the page is open.
    flags = [f"--kubeconfig={kubeconfig.resolve()}"] if kubeconfig else []
    flags += [f"--context={given.credentials.context}"] if given.credentials else []

    def announce(url: str) -> None:
        if output is options.Format.JSON:
            render.print_json({"url": url})
        else:
            print(url, flush=True)
            render.show(f"Cluster: {given.origin}. Whoever has this address can see it. Ctrl-C ends.", stderr=True)
        if browse:  # A browser in the terminal would block.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(given, schedulers, address, announce, flags=flags, follows_version=not kube_version))

"""`podberth demo` and `podberth sandbox`. Their imports are deferred: they are slow, and the image lacks some."""

import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from scheduler.cli.narration import TerminalNarrator
    from scheduler.sandbox.control_plane import ControlPlane
    from scheduler.sandbox.podberth_process import PodberthProcess

INTERRUPTED = 130

KubeVersion = Annotated[
    str | None,
    typer.Option(help="The Kubernetes release to run, such as 1.33.", envvar="PODBERTH_KUBE_VERSION"),
]


def demo(kube_version: KubeVersion = None) -> None:
    """Play six scenarios on a real, local control plane, and check how they end."""
    with _session() as (console, narrator, stack):
        from scheduler.sandbox.control_plane import ControlPlane
        from scheduler.sandbox.demo.scenarios import SCENARIOS
        from scheduler.sandbox.demo.stage import Stage

        plane = _start_plane(
            ControlPlane(version=kube_version, stock_scheduler=True, builtin_taint_eviction=True), narrator, stack
        )
        passed = 0
        for number, (flags, scenarios) in enumerate(SCENARIOS.items(), 1):
            podberth = _start_podberth(plane, flags, narrator, f"podberth-{number}")
            stage = Stage(plane.connection, podberth, narrator)
            for play in scenarios:
                play(stage)
            passed += stage.checks_passed
            podberth.child.stop(signal.SIGTERM)
            console.print()
    console.print(f"All {passed} checks passed, and the cluster is gone.", style="bold green")
    console.print("`podberth sandbox` (or `make sandbox`) keeps one up for your own kubectl.")


def sandbox(
    run_flags: Annotated[
        list[str] | None, typer.Argument(metavar="[-- FLAGS]", help="Flags for `podberth run`.", show_default=False)
    ] = None,
    nodes: Annotated[int, typer.Option(min=0, help="How many nodes to start with.")] = 3,
    podberth: Annotated[bool, typer.Option(help="Run podberth.")] = True,
    stock_scheduler: Annotated[bool, typer.Option(help="Run kube-scheduler for the other pods.")] = True,
    builtin_eviction: Annotated[bool, typer.Option(help="Run Kubernetes' own taint eviction controller.")] = False,
    webhook: Annotated[bool, typer.Option(help="Give podberth its admission webhook.")] = True,
    kube_version: KubeVersion = None,
) -> None:
    """Keep a real, local control plane running for your own kubectl, until Ctrl-C."""
    if run_flags and not podberth:
        raise typer.BadParameter("flags for `podberth run` cannot go with --no-podberth")
    with _session() as (console, narrator, stack):
        from scheduler.sandbox.control_plane import ControlPlane
        from scheduler.sandbox.nodes import add_nodes

        plane = ControlPlane(
            version=kube_version, stock_scheduler=stock_scheduler, builtin_taint_eviction=builtin_eviction
        )
        _start_plane(plane, narrator, stack)
        with narrator.progress(f"Adding {nodes} node(s)"):
            add_nodes(plane.connection, {f"node-{number}": {} for number in range(1, nodes + 1)})
        running = None
        if podberth:
            # With the built-in controller off, nothing else would evict the other schedulers' pods.
            flags = ["--evict=own" if builtin_eviction else "--evict=all", *(run_flags or ())]
            running = _start_podberth(plane, flags, narrator, webhook=webhook)
            plane.children["podberth"] = running.child
        with suppress(KeyboardInterrupt):  # From here on it is the ordinary way out.
            _show_directions(console, plane, running)
            while True:
                plane.ensure_running()
                time.sleep(0.5)
    console.print("\nThe cluster is gone.")


@contextmanager
def _session() -> Iterator[tuple["Console", "TerminalNarrator", ExitStack]]:
    """Unwinds the stack however the command ends, and turns failures into a message and an exit status."""
    from rich.console import Console

    from scheduler.cli.narration import TerminalNarrator, plain
    from scheduler.kube.api import KubeError
    from scheduler.sandbox.errors import SandboxError

    console, errors = Console(highlight=False), Console(stderr=True, soft_wrap=True)
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell starts its background jobs with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            yield console, TerminalNarrator(console), stack
    except KeyboardInterrupt:
        errors.print("\nInterrupted. Nothing is left running.")
        raise typer.Exit(INTERRUPTED) from None
    except ModuleNotFoundError as error:
        errors.print(plain(f"podberth: this command needs {error.name}, which the container image leaves out"))
        raise typer.Exit(1) from error
    except (SandboxError, KubeError, OSError) as error:
        errors.print(plain(f"podberth: {error}"))
        raise typer.Exit(1) from error


def _start_plane(plane: "ControlPlane", narrator: "TerminalNarrator", stack: ExitStack) -> "ControlPlane":
    from scheduler.sandbox.programs import kubernetes_programs

    with narrator.progress("Getting etcd and Kubernetes (from conda-forge, the first time)"):
        kubernetes_programs(plane.version)
    with narrator.progress("Starting etcd, kube-apiserver and kube-controller-manager"):
        return stack.enter_context(plane)


def _start_podberth(
    plane: "ControlPlane",
    flags: Sequence[str],
    narrator: "TerminalNarrator",
    name: str = "podberth",
    *,
    webhook: bool = True,
) -> "PodberthProcess":
    from scheduler.sandbox.control_plane import free_port
    from scheduler.sandbox.podberth_process import PodberthProcess

    flags = [*([f"--webhook-url=https://127.0.0.1:{free_port()}"] if webhook else []), *flags]
    with narrator.progress(shlex.join(["Starting", "podberth", "run", *flags])):
        podberth = PodberthProcess(plane.processes, plane.kubeconfig, flags, name=name)
        podberth.wait_until_ready()
        if webhook:
            podberth.wait_for_log("webhook called")
    return podberth


def _show_directions(console: "Console", plane: "ControlPlane", podberth: "PodberthProcess | None") -> None:
    from scheduler.cli.narration import plain

    lines = [
        "",
        "In another terminal:",
        "",
        f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f"  alias kubectl={shlex.quote(str(plane.programs / 'kubectl'))}",
        "  kubectl get nodes",
    ]
    if podberth:
        lines += [
            """  kubectl run web --image=nginx --overrides='{"spec": {"schedulerName": "podberth"}}'""",
            f"  tail -f {shlex.quote(str(podberth.child.log))}",
            "",
            f"Metrics are at http://{podberth.address}/metrics",
        ]
    lines += ["", "Pods report Running, but no container runs. Ctrl-C stops the cluster and deletes it."]
    console.print(plain("\n".join(lines)), soft_wrap=True)

"""The `podberth` command, also installed as `kubectl podberth`."""

import os
import shlex
import sys
from importlib import import_module
from typing import Annotated

import typer

from scheduler.cli.kubectl_style import KubectlStyleCommand, KubectlStyleGroup
from scheduler.cli.startup import import_structlog_without_rich, quick_imports
from scheduler.cli.text import printable
from scheduler.model.errors import UserError
from scheduler.snapshot.memory import let_go

# Only the command that is called gets imported, so that it starts quickly. The help lists the others by these lines.
COMMANDS = {
    "run": "Schedule pods, and evict those whose tolerations have run out.",
    "explain": "Show why a pod waits, or where it would go.",
    "plan": "Show what a taint or new manifests would do.",
    "dedicate": "Reserve nodes, and move other pods off them.",
    "drain": "Empty nodes, after showing where their pods will go.",
    "capacity": "Ask how much room there is.",
    "rebalance": "Move pods to where they should be.",
    "evictions": "Show the pods that will be evicted, or that were.",
    "pause": "Hold every taint eviction and preemption.",
    "resume": "Let go what a pause or the brake is holding.",
    "nodes": "Show each node's taints, and how full it is.",
    "lint": "Find mistakes in placement and budgets, each with its fix.",
    "snapshot": "Save a cluster, for the commands to read with -f.",
    "doctor": "Check the cluster, and how podberth is set up on it.",
    "ui": "Serve a read-only page of the cluster.",
    "demo": "Play everyday scenarios on a local control plane.",
    "sandbox": "Keep a local control plane running for your own kubectl.",
}
_MODULES = {"pause": "holds", "resume": "holds", "demo": "sandbox"}  # The others' have their names.
# Where bash, and the other shells, put the line that is to be completed.
_COMPLETED_LINE = ("COMP_WORDS", "_TYPER_COMPLETE_ARGS")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"podberth {version('podberth')}")
        raise typer.Exit


def _podberth(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A second Kubernetes scheduler and NoExecute taint manager that explains itself."""


def build_app(*words: str) -> typer.Typer:
    """Only the commands that are among `words` can be called."""
    app = typer.Typer(
        cls=KubectlStyleGroup,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_podberth)
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:  # Each costs time to set up.
        found = (
            getattr(import_module(f"scheduler.cli.{_MODULES.get(name, name)}"), name) if name in words else _podberth
        )
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, cls=KubectlStyleGroup)
        else:
            app.command(name, cls=KubectlStyleCommand, short_help=COMMANDS[name])(found)
    return app


def complete_for_kubectl() -> None:
    """kubectl runs `kubectl_complete-podberth` with the words so far, the unfinished one last."""
    words = ["podberth", *(sys.argv[1:] or [""])]
    os.environ.update(_PODBERTH_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1))
    build_app(*words)(prog_name="podberth")


def main() -> None:
    if sys.platform == "win32":  # libcurl needs a loop that can watch sockets.
        import asyncio

        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    with quick_imports():
        if sys.argv[1:2] == ["run"]:
            import_structlog_without_rich()
        app = build_app(*sys.argv[1:], *" ".join(os.environ.get(name, "") for name in _COMPLETED_LINE).split())
    try:
        app()
    except UserError as fault:
        print(f"podberth: {printable(str(fault))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        pass  # Only once its traceback has gone is there memory to say so with.
    else:
        return
    let_go()
    print("podberth: out of memory, so there is no answer", file=sys.stderr)
    sys.exit(2)

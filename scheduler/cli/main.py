"""The `podberth` command, also installed as `kubectl podberth`."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from scheduler.cli.kubectl_style import KubectlStyleCommand
from scheduler.cli.startup import import_structlog_without_rich, quick_imports
from scheduler.cli.text import printable
from scheduler.model.errors import UserError
from scheduler.snapshot.memory import let_go

# Each command and its module. Only the one that is called gets imported, so that it starts quickly.
COMMANDS = {
    "run": "run",
    "explain": "explain",
    "plan": "plan",
    "dedicate": "dedicate",
    "drain": "drain",
    "capacity": "capacity",
    "rebalance": "rebalance",
    "evictions": "evictions",
    "pause": "holds",
    "resume": "holds",
    "nodes": "nodes",
    "lint": "lint",
    "snapshot": "snapshot",
    "doctor": "doctor",
    "ui": "ui",
    "demo": "sandbox",
    "sandbox": "sandbox",
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"podberth {version('podberth')}")
        raise typer.Exit


def _podberth(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A second Kubernetes scheduler and NoExecute taint manager that explains itself."""


def build_app(command: str = "") -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_podberth)
    for name in [command] if command in COMMANDS else COMMANDS:
        found = getattr(import_module(f"scheduler.cli.{COMMANDS[name]}"), name)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name)
        else:
            app.command(name, cls=KubectlStyleCommand)(found)
    return app


def main() -> None:
    if sys.platform == "win32":  # libcurl needs a loop that can watch sockets.
        import asyncio

        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
    with quick_imports():
        if sys.argv[1:2] == ["run"]:
            import_structlog_without_rich()
        app = build_app(*sys.argv[1:2])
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

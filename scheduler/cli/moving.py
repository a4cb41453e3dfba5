"""What `dedicate`, `drain` and `rebalance` have in common: the way into the loop that moves pods, and out of it."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import typer

from scheduler.cli import render
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.writing import Terminal
from scheduler.commands.moving.at_once import AtOnce
from scheduler.commands.moving.clearing import by_reason
from scheduler.commands.moving.emptying import DrainPolicy, refusals
from scheduler.commands.moving.evictions import Evictions
from scheduler.commands.moving.loop import Loop
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import describe, tally
from scheduler.model.errors import UserError
from scheduler.model.labels import Selector
from scheduler.model.node import Node
from scheduler.snapshot.forecasting import Snapshot

GO_ON = "Run the same command again to go on."


@contextmanager
def moving(
    terminal: Terminal, snapshot: Snapshot, evictions: Evictions, timeout: float | None, advice: str = GO_ON
) -> Iterator[Loop]:
    """Asks, and yields the loop, which afterwards tells whether it `stopped`."""
    terminal.confirm(cluster_name := str(snapshot.sources.context))
    loop = Loop(
        snapshot, evictions, timeout, terminal.say, None if terminal.yes else partial(terminal.ask, cluster_name)
    )
    try:
        with loop.running():
            yield loop
    except KeyboardInterrupt:
        render.show("", f"Interrupted. {advice}", stderr=True)
        raise typer.Exit(128 + next(iter(loop.interrupts.received), signal.SIGINT)) from None
    if loop.stopped:
        terminal.say("", f"Stopped: {loop.stopped}", advice)


def nodes_to_clear(
    forecaster: Forecaster, names: Sequence[str], selector: Selector, is_begun: Callable[[Node], bool]
) -> list[Node]:
    """An unknown name is a mistake, unless this goes on from an earlier run: that node has since been deleted."""
    nodes = {node.name: node for node in forecaster.nodes()}
    named = {name: node for name in names if (node := nodes.get(name.rpartition("/")[2]))}
    if (gone := [name for name in names if name not in named]) and any(map(is_begun, named.values())):
        render.warn(f"going on without {render.few(gone)}: there is no such node any more")
        names = list(named)
    return chosen_nodes(forecaster, names, selector)


def show_plan(terminal: Terminal, plan: AtOnce, wide: bool) -> None:
    if not terminal.as_json:
        show_forecast(plan.forecast, wide)
    if steps := len(set(plan.forecast.change.steps.values())):
        terminal.say(
            f"The pods go in {render.counted(steps, 'step')}, the largest first: all at once, not all would fit."
        )
    if harms := plan.if_budgets_open:
        terminal.say(f"If the budgets let every pod go, also {describe(tally(harms))}, such as {harms[0]}")


def refuse_losses(change: Change, policy: DrainPolicy) -> None:
    if refused := refusals(change, policy):
        raise UserError(f"nothing was changed: {'; '.join(by_reason(refused))}")


def some_nodes(names: Sequence[str]) -> str:
    return f"{render.counted(len(names), 'node')} ({render.few(names)})"

"""Prints an answer of `podberth capacity`, with what was not checked."""

from rich.console import RenderableType

from scheduler.cli import render
from scheduler.cli.forecast_view import not_checked
from scheduler.cli.forecasting import ForecastFlags
from scheduler.commands.capacity.add import Addition
from scheduler.commands.capacity.lose import Losses
from scheduler.commands.capacity.replicas import Headroom
from scheduler.commands.capacity.spare import SpareNodes


def print_answer(
    flags: ForecastFlags, found: Headroom | Losses | SpareNodes | Addition, *lines: RenderableType
) -> None:
    if flags.as_json:
        render.print_json(found)
    else:
        render.show(*lines, *not_checked(found.unchecked, flags.wide))

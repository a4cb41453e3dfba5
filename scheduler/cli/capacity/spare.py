"""`podberth capacity spare`."""

from scheduler.advice.notation import parse_selector
from scheduler.cli import options
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import DeleteEmptyDirData, ForecastFlags, planning
from scheduler.cli.spare_view import AtMax, Survive, spare_lines
from scheduler.commands.capacity.spare import SpareQuestion, plan_spare
from scheduler.commands.capacity.spare_search import Conditions
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.forecast.harms import describe


@with_flags(ForecastFlags)
def spare(
    flags: ForecastFlags,
    selector: options.NodeSelector = None,
    survive: Survive = None,
    at_max: AtMax = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
) -> None:
    """The most nodes that can be drained together with no harm, and what the others can then take."""
    question = SpareQuestion(parse_selector(selector), Conditions(survive or (), at_max))
    snapshot = flags.snapshot(delete_emptydir_data=delete_emptydir_data)
    forecaster = snapshot.forecaster
    with planning(forecaster):
        found = plan_spare(forecaster, question, DrainPolicy(forecaster.accepted), snapshot.sources.warnings).answer
    lines = [*spare_lines(found, len(forecaster.cluster.nodes), flags.wide), ""]
    if found.accepted:
        lines.append(f"Accepted: {describe(found.accepted)}.")
    if found.nodes:
        lines.append("`podberth drain --spare`, with the same flags, moves the pods in an order in which they fit.")
    print_answer(flags, found, *lines)

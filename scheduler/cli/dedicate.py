"""`podberth dedicate`: reserve nodes for a workload and clear them, within every budget."""

from functools import partial
from typing import Annotated, NoReturn

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import completion, options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import Force, ForecastFlags, planning
from scheduler.cli.kubectl_style import parse_duration
from scheduler.cli.moving import moving, nodes_to_clear, refuse_losses, show_plan, some_nodes
from scheduler.cli.writing import DryRun, Terminal, Yes
from scheduler.commands.dedicate import DedicateDocument, Dedication
from scheduler.commands.moving.at_once import AtOnce, Outcome
from scheduler.commands.moving.evictions import Evictions
from scheduler.commands.plan import plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.harms import tally
from scheduler.manifests.yaml_text import as_yaml
from scheduler.model.errors import UserError
from scheduler.model.node import Node
from scheduler.snapshot.forecasting import Snapshot

_GO_ON = "Run the same command again to go on, or add --undo to release the nodes."


@with_flags(ForecastFlags)
def dedicate(
    flags: ForecastFlags,
    taint: Annotated[str, typer.Option("--taint", metavar="K=V", help="The taint. Its effect is NoSchedule.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NODE...", autocompletion=completion.nodes, help="The nodes to reserve."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="K=V", help="A label for the workload to select.")
    ] = None,
    selector: options.NodeSelector = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take this taint and these labels off again.")] = False,
    force: Force = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other values of these keys.")] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop waiting for pods after this long, as 90 or 5m.")
    ] = None,
) -> None:
    """Reserve nodes with a NoSchedule taint, then evict the pods that do not tolerate it. Honours budgets."""
    dedication, wanted = Dedication.parse(taint, labels or [], overwrite), parse_selector(selector)
    if not (names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l")
    seconds = None if timeout is None else parse_duration("--timeout", timeout)
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run, has_files=bool(flags.inputs))
    flags.fit_requests_into(seconds)
    snapshot = flags.snapshot(force=force)
    nodes = nodes_to_clear(snapshot.forecaster, names or (), wanted, lambda node: dedication.taint in node.taints)
    terminal.say(f"Cluster: {snapshot.sources.origin}")
    if undo:
        _release(snapshot, dedication, nodes, terminal, seconds)
    terminal.say(f"Dedicate {some_nodes([node.name for node in nodes])}: {dedication}")
    with planning(snapshot.forecaster):
        plan = AtOnce(snapshot.forecaster, nodes, dedication.reserve, dedication.policy(snapshot.forecaster.accepted))
    show_plan(terminal, plan, flags.wide)
    document = partial(
        DedicateDocument, snapshot.sources.context, plan_document(plan.forecast), [], tally(plan.if_budgets_open)
    )
    if dry_run:
        terminal.finish(document({}, *Outcome()), has_failed=bool(plan.forecast.harms))
    refuse_losses(plan.forecast.change, plan.policy)
    with moving(terminal, snapshot, Evictions("dedicate"), seconds, _GO_ON) as loop:
        plan.carry_out(loop, f"it does not tolerate {dedication.taint}, to which its node is now dedicated")
    spec, outcome = dedication.pod_spec(nodes), plan.outcome(loop)
    if outcome.done and not terminal.as_json:
        evicted = render.counted(len(outcome.evicted), "pod")
        terminal.say("", f"Done: {evicted} evicted. Put this in the workload's pod spec:", "")
        print(as_yaml(spec), end="")
    terminal.finish(document(spec, *outcome), has_failed=not outcome.done)


def _release(
    snapshot: Snapshot, dedication: Dedication, nodes: list[Node], terminal: Terminal, timeout: float | None
) -> NoReturn:
    names, edited = [node.name for node in nodes], list(map(dedication.release, nodes))
    terminal.say(f"Release {some_nodes(names)}: remove {dedication}")
    plan, others = plan_document(snapshot.forecaster.ask(Change(nodes=edited))), list(dedication.left_by_release(nodes))
    document = partial(DedicateDocument, snapshot.sources.context, plan, others, {}, {})
    for group in render.grouped(others, lambda it: it.taint):
        bearers, other = render.few(it.node for it in group), group[0].taint
        terminal.say(f"The taint {other} stays on {bearers}. To remove it: kubectl taint node NODE {other}-")
    if terminal.is_dry_run:
        terminal.finish(document(*Outcome()), has_failed=False)
    with moving(terminal, snapshot, Evictions("dedicate"), timeout) as loop:
        loop.edit_nodes(names, dedication.release)
        ending = f"Released {some_nodes(names)}."
        terminal.say("", ending if edited != nodes else "Nothing to release: the nodes had none of these.")
    terminal.finish(document(*Outcome(not loop.stopped, loop.stopped)), has_failed=bool(loop.stopped))

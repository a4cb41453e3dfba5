"""`podberth capacity`: how many more fit, what a lost zone costs, which nodes are spare, and how many to add."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, ParamSpec

import typer
from rich.console import RenderableType

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.plan import planning
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather
from scheduler.cli.writing import DeleteEmptyDirData
from scheduler.commands.capacity.add import Lack, addition_document, nodes_to_add
from scheduler.commands.capacity.lose import DomainLoss, WorkloadLoss, lose_each, losses_document
from scheduler.commands.capacity.replicas import headroom_document, more_replicas, parse_workload
from scheduler.commands.capacity.spare import spare_document, spare_nodes
from scheduler.commands.moving.emptying import chosen_nodes
from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.forecast.result import Unchecked, describe_harm
from scheduler.manifests.files import Inputs
from scheduler.model.errors import UserError
from scheduler.model.labels import EVERYTHING
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import WorkloadKey

capacity = typer.Typer(no_args_is_help=True, help="Ask how much room there is. Changes nothing.")

_Own = ParamSpec("_Own")


@dataclass(kw_only=True)
class _Shared:
    """The flags that every question takes."""

    files: options.Files = None
    recursive: options.Recursive = False
    kustomize: options.Kustomize = None
    live: options.Live = False
    kube_version: options.KubeVersion = None
    config: options.SchedulerConfig = None
    preempt: PreemptMode = Preempt.OWN
    wide: options.Wide = False
    output: options.Output = options.Format.TABLE
    namespace: options.Namespace = None
    all_namespaces: options.AllNamespacesAnyway = False
    kubeconfig: options.Kubeconfig = None
    context: options.KubeContext = None

    def read(self) -> tuple[Sources, Forecaster, Change]:
        schedulers = read_schedulers(self.config, self.preempt)
        sources = gather(
            Inputs(self.files, self.recursive, self.kustomize),
            live=self.live,
            kubeconfig=self.kubeconfig,
            context=self.context,
            namespace=self.namespace,
            kinds=FORECAST_KINDS,
            kube_version=self.kube_version,
        )
        forecaster, change = load_forecaster(sources, schedulers)
        if not (len(forecaster.cluster.nodes) or sources.credentials):
            raise UserError("the files hold no nodes: add --live to ask about the cluster")
        return sources, forecaster, change

    def answer(
        self, sources: Sources, document: dict[str, object], lines: Sequence[RenderableType], unchecked: list[Unchecked]
    ) -> None:
        if self.output is options.Format.JSON:
            render.print_json(
                document | {"unchecked": [it._asdict() for it in unchecked], "warnings": sources.warnings}
            )
        else:
            render.show(*lines, *(render.cell(f"Not checked: {it.message}.", "yellow") for it in unchecked))


def _question(function: Callable[Concatenate[_Shared, _Own], None]) -> None:
    """Registers a subcommand whose flags are its own and `_Shared`'s. typer reads them from one signature."""
    shared = inspect.signature(_Shared).parameters
    _, *own = inspect.signature(function).parameters.values()

    @functools.wraps(function)
    def command(*arguments: Any, **flags: Any) -> None:
        function(_Shared(**{name: flags.pop(name) for name in shared}), *arguments, **flags)

    command.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    command.__annotations__ = function.__annotations__ | _Shared.__annotations__
    capacity.command()(command)


@_question
def replicas(flags: _Shared, target: Annotated[str, typer.Argument(metavar="KIND/NAME")]) -> None:
    """How many more replicas fit with nobody preempted, and what then runs out."""
    kind, name = parse_workload(target)
    sources, forecaster, change = flags.read()
    with planning(forecaster):
        found = more_replicas(forecaster, change, WorkloadKey(sources.namespace, kind, name))
    lines = [
        f"{found.workload} has {render.counted(found.replicas, 'replica')}, and room for {found.more:,} more.",
        f"Then {f'it runs out of {render.few(found.runs_out)}' if found.runs_out else 'it stops'}: {found.why}",
    ]
    flags.answer(sources, headroom_document(found), lines, found.unchecked)


@_question
def lose(
    flags: _Shared, by: Annotated[str, typer.Option(metavar="LABEL", help="The nodes' label that names a domain.")]
) -> None:
    """What the loss of each zone or other domain would do. Exits 1 if a pod would stay Pending."""
    sources, forecaster, change = flags.read()
    with planning(forecaster):
        losses = lose_each(forecaster, change, by)
    domains = sorted(losses.domains, key=lambda domain: -domain.pending)
    hit = [(domain, loss) for domain in domains for loss in domain.workloads]
    worst = hit if flags.wide else [(domain, loss) for domain, loss in hit if loss.pending or not loss.survivors]

    def summary(domain: DomainLoss) -> Sequence[object]:
        lost = sum(loss.pods - loss.survivors for loss in domain.workloads)
        harms = [describe_harm(kind, count) for kind, count in domain.harms.items() if kind != "pending"]
        harms += ["chance decides some of it"] if any(chance.harm for chance in domain.chance) else []
        return [domain.value, len(domain.nodes), lost, domain.pending, ", ".join(harms) or "-"]

    def detail(pair: tuple[DomainLoss, WorkloadLoss]) -> Sequence[object]:
        domain, loss = pair
        survivors = f"{loss.survivors} of {loss.pods}"
        return [domain.value, loss.workload.namespace, loss.workload, survivors, loss.pending, loss.why or "-"]

    numbers = ["NODES", "PODS LOST", "PENDING"]
    lines = render.short_table(["WITHOUT", *numbers, "OTHER HARM"], domains, summary, flags.wide, right=numbers)
    if worst:
        headers = ["WITHOUT", "NAMESPACE", "WORKLOAD", "SURVIVORS", "PENDING", "WHY"]
        lines += ["", *render.short_table(headers, worst, detail, flags.wide, right=numbers)]
    short = [domain.value for domain in domains if domain.pending]
    lines += ["", f"Pods stay Pending without {render.few(short)}." if short else "No loss leaves a pod Pending."]
    flags.answer(sources, losses_document(losses), lines, losses.unchecked)
    raise typer.Exit(1 if short else 0)


@_question
def spare(
    flags: _Shared, selector: options.NodeSelector = None, delete_emptydir_data: DeleteEmptyDirData = False
) -> None:
    """Nodes that can all be drained together with no harm."""
    wanted, policy = parse_selector(selector), DrainPolicy(delete_emptydir_data=delete_emptydir_data)
    sources, forecaster, change = flags.read()
    with planning(forecaster):
        found = spare_nodes(forecaster, change, wanted, policy)
    names = [node.name for node in found.nodes]
    lines: list[RenderableType] = ["No node is spare."]
    if names:
        listed = render.few(names, len(names) if flags.wide else render.MOST_ROWS)
        share = f"{len(names):,} of {len(forecaster.cluster.nodes):,} nodes"
        moved = render.counted(found.evictions, "pod")
        lines = [f"{share} can go together, and {moved} would move: {listed}"]
    if found.kept:
        lines += ["", *render.short_table(["MUST STAY", "WHY"], sorted(found.kept.items()), list, flags.wide)]
    flags.answer(sources, spare_document(found), lines, found.unchecked)


@_question
def add(flags: _Shared, like: Annotated[str, typer.Option(metavar="NODE", help="The node to copy.")]) -> None:
    """How many more such nodes the files' workloads, or else the waiting pods, need. Exits 1 if no number will do."""
    sources, forecaster, change = flags.read()
    [model] = chosen_nodes(forecaster.cluster, [like], EVERYTHING)
    with planning(forecaster):
        found = nodes_to_add(forecaster, change, model)

    def row(lack: Lack) -> Sequence[object]:
        return [lack.workload.namespace, lack.workload, lack.pods, lack.why]

    lines: list[RenderableType] = [f"More nodes like {model.name} would not help."]
    if found.count == 0:
        lines = ["No node needs to be added."]
    elif found.count:
        helped = render.few(dict.fromkeys(str(it.workload) for it in found.lacking if it not in found.remaining))
        lines = [f"Add {render.counted(found.count, 'node')} like {model.name}, for {helped}."]
    if found.remaining:
        headers = ["NAMESPACE", "STILL SHORT", "PODS", "WHY"]
        lines += ["", *render.short_table(headers, found.remaining, row, flags.wide, right=["PODS"])]
    flags.answer(sources, addition_document(found), lines, found.unchecked)
    raise typer.Exit(1 if found.remaining else 0)

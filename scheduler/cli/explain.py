"""`podberth explain`: why here, and why not there."""

import sys
from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import completion, options, render
from scheduler.cli.explain_view import show_answers
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags
from scheduler.cli.history_view import show_history
from scheduler.cli.room_view import offer_lines
from scheduler.commands.evictions.departures import Departure
from scheduler.commands.explain.history import history_of
from scheduler.commands.explain.query import EXPLAIN_KINDS, ExplainDocument, ExplainQuery, Question
from scheduler.commands.explain.targets import KIND_BY_WORD, NotFound
from scheduler.commands.rebalance.offer import offer_room
from scheduler.model.errors import UserError
from scheduler.snapshot.sources import Sources

Name = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[POD | KIND/NAME]",
        autocompletion=completion.workloads,
        help="A pod, or a workload such as deploy/web. Default: all that wait.",
    ),
]


@with_flags(ForecastFlags, without=["accept"])
def explain(
    flags: ForecastFlags,
    target: Name = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.PodSelector = None,
) -> None:
    """Show where a pod would go and why, or what keeps it off each node and the smallest change that helps."""
    wanted, namespace, output = parse_selector(selector), flags.namespace, flags.output
    if target and (len(target) > 2 or selector):
        raise UserError("name one pod or workload, or choose pods with -l")
    schedulers, sources = flags.schedulers(), flags.read(EXPLAIN_KINDS, flags.kube_version)
    # Whoever gives files means all that is in them, unless -n says otherwise.
    within = None if all_namespaces or not (sources.credentials or namespace) else sources.namespace
    question = Question("/".join(target or ()), within, wanted, not namespace)
    try:
        with render.progress("Placing the pods on their nodes"):
            query = ExplainQuery(sources, schedulers, question, offer_room)
    except NotFound:
        if not _show_gone_pod(sources, question.name, output):
            raise
        return
    if query.targets and not len(query.cluster.nodes) and not sources.credentials:
        render.warn("the files hold no node: add the file from `podberth snapshot`, or --live")
    history = history_of(sources, question.name, query.targets)
    if output is options.Format.JSON:
        _print_json(query, history)
    else:
        show_answers(query, within, _reach(flags), wide=flags.wide)
        render.show(*offer_lines(query.make_room))
        show_history(history, wide=flags.wide)


def _reach(flags: ForecastFlags) -> list[str]:
    """The flags that kubectl needs too, to get to the same cluster as the same user."""
    given = {"kubeconfig": flags.kubeconfig, "context": flags.context}
    return [*(f"--{flag}={value}" for flag, value in given.items() if value), *flags.impersonation]


def _show_gone_pod(sources: Sources, typed: str, output: options.Format) -> bool:
    """False unless the cluster's Events still tell what became of such a pod."""
    word, _, name = typed.rpartition("/")
    if not sources.credentials or KIND_BY_WORD.get(word.lower() or "pod") != "Pod":
        return False
    # Imported late: these bring in the HTTP client, which files do not need.
    from scheduler.cli.pod_story_view import show_story
    from scheduler.commands.explain.pod_story import find_story

    if (story := find_story(sources, name)) is None:
        return False
    if output is options.Format.JSON:
        render.print_json(story.document())
    else:
        show_story(story)
    return True


def _print_json(query: ExplainQuery, history: list[Departure]) -> None:
    """Pod by pod, since each answer names every node."""
    causes = query.outages, query.waiting_for_nodes, query.stuck, query.elsewhere, query.make_room
    document = ExplainDocument([], query.never_created, query.skipped, history, *causes)
    head, tail = render.as_json(document).split("[]", 1)
    sys.stdout.write(f"{head}[")
    for index, answer in enumerate(query.pod_documents()):
        sys.stdout.write((",\n" if index else "") + render.as_json(answer))
    print(f"]{tail}", flush=True)

"""`podberth explain`: why here, and why not there."""

import json
import sys
from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.explain_view import show_answers
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather, progress
from scheduler.commands.explain.query import EXPLAIN_KINDS, ExplainQuery, Question
from scheduler.commands.explain.targets import KIND_BY_WORD, NotFound
from scheduler.manifests.files import Inputs
from scheduler.model.errors import UserError
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.sources import Sources

Name = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[POD | KIND/NAME]", help="A pod, or a workload such as deploy/web. Default: all that wait."
    ),
]


def explain(
    target: Name = None,
    files: options.Files = None,
    recursive: options.Recursive = False,
    kustomize: options.Kustomize = None,
    live: options.Live = False,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.PodSelector = None,
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    kube_version: options.KubeVersion = None,
    output: options.Output = options.Format.TABLE,
    wide: options.Wide = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Show where a pod would go and why, or what keeps it off each node and the smallest change that helps."""
    wanted = parse_selector(selector)
    if target and (len(target) > 2 or selector):
        raise UserError("name one pod or workload, or choose pods with -l")
    schedulers = read_schedulers(config, preempt)
    inputs = Inputs(files, recursive, kustomize)
    sources = gather(
        inputs,
        live=live,
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        kinds=EXPLAIN_KINDS,
        kube_version=kube_version,
    )
    # Whoever gives files means all that is in them, unless -n says otherwise.
    within = None if all_namespaces or (inputs and not live and not namespace) else sources.namespace
    question = Question("/".join(target or ()), within, wanted, not namespace)
    try:
        with progress("Placing the pods on their nodes"):
            query = ExplainQuery(sources, schedulers, question)
    except NotFound:
        if not _show_gone_pod(sources, question.name, output):
            raise
        return
    if query.targets and not len(query.cluster.nodes) and not sources.credentials:
        render.warn("the files hold no node: add `kubectl get nodes,pods -A -o json` as a file, or --live")
    if output is options.Format.JSON:
        _print_json(query)
    else:
        show_answers(query, within, wide=wide)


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
        render.print_json({"pods": [], "gone": story.document()})
    else:
        show_story(story)
    return True


def _print_json(query: ExplainQuery) -> None:
    encode = json.JSONEncoder(indent=2 if sys.stdout.isatty() else None).encode
    sys.stdout.write('{"pods": [')
    for index, document in enumerate(query.pod_documents()):
        sys.stdout.write((",\n" if index else "") + encode(document))
    print("]", *(f"{encode(name)}: {encode(value)}" for name, value in query.remainder().items()), sep=", ", end="}\n")
    sys.stdout.flush()

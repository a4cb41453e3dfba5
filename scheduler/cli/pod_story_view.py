"""The story of a pod that is gone, as text."""

from collections.abc import Iterator

from scheduler.cli import render
from scheduler.commands.evictions.pod_history import Cause
from scheduler.commands.evictions.records import Event
from scheduler.commands.explain.pod_story import PodStory
from scheduler.eviction.holds import api_time, show_time


def show_story(story: PodStory) -> None:
    rows = [(_time(it), it.reason, it.reporter, it.message) for it in story.events]
    render.show(
        render.cell(f"{story.namespace}/{story.name} is gone.", "bold"),
        *_summary(story),
        "",
        render.table(["TIME", "REASON", "FROM", "MESSAGE"], rows),
    )


def _time(event: Event) -> str:
    return show_time(api_time(event.time))


def _summary(story: PodStory) -> Iterator[str]:
    end, eviction = story.end, story.eviction
    if end is None:
        yield "No Event says what removed it. `kubectl drain`, a controller or `kubectl delete` leaves none."
    elif story.cause is Cause.PREEMPTION:
        preemptor = end.related or "another pod"
        yield f"{end.reporter} preempted it at {_time(end)}, for {preemptor}, which has a higher priority."
    elif eviction.taint:
        toleration = (
            f"after its toleration {eviction.toleration}" if eviction.toleration else "which it did not tolerate"
        )
        remover = f"({eviction.why})" if end.reason == "TaintEvictionOverruled" else f"by {end.reporter}"
        grounds = f"for the taint {eviction.taint}, {toleration}"
        yield f"It was evicted from {eviction.node} at {_time(end)} {remover}, {grounds}."
        yield f"{eviction.describe_origin() or 'The node named no field manager for its taints'}."
    else:
        yield f"{end.reporter} removed it at {_time(end)}: {end.message}"
    places = [f"{pod.name} ({f'on {pod.node_name}' if pod.node_name else 'Pending'})" for pod in story.replacements]
    if len(places) > 1:
        yield f"Its controller has since made {len(places):,} pods, of which one replaces it: {render.few(places)}."
    else:
        yield f"Its replacement is {places[0]}." if places else "No replacement was found."

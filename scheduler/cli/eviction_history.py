"""`podberth evictions --since`."""

from scheduler.cli import render
from scheduler.cli.flags import ReadFlags
from scheduler.cli.history_view import by_cause, history_table
from scheduler.cli.kubectl_style import parse_duration
from scheduler.commands.evictions.departures import EVENT_TTL, Departures, HistoryDocument
from scheduler.commands.evictions.records import EVENT, Event
from scheduler.eviction.holds import api_time, show_time
from scheduler.model.errors import UserError
from scheduler.snapshot.sources import on_cluster


def show_evictions_since(flags: ReadFlags, since: str, *, all_namespaces: bool) -> None:
    seconds = parse_duration("--since", since)
    if flags.inputs:
        sources = flags.read([EVENT])
        records, now, has_more, warnings = sources.records, sources.moment.api_now, False, list[str]()
        namespace = None if all_namespaces else flags.namespace
        if not any(isinstance(record, Event) for record in records):
            raise UserError("the files hold no Events: save them with `kubectl get events,pods,nodes -A -o json`")
    else:
        from scheduler.commands.evictions.live_history import read_history

        namespace = None if all_namespaces else flags.namespace or flags.credentials.namespace
        with render.progress("Reading the Events"):
            records, now, has_more, warnings = on_cluster(
                flags.credentials,
                lambda api: read_history(api, namespace, looks_elsewhere=not (all_namespaces or flags.namespace)),
            )
    start = max(now - seconds, 0)
    oldest = min((record.time for record in records if isinstance(record, Event)), default=now)
    if now - oldest < EVENT_TTL * 1.1 < seconds:
        warnings.append("no Event is much older than an hour, which is how long the API server keeps them by default")
    history = [it for it in Departures(records).since(start) if namespace in (None, it.namespace)]
    for text in warnings:
        render.warn(text)
    if flags.as_json:
        render.print_json(HistoryDocument(show_time(api_time(start)), history, warnings))
        return
    where = f"{f' in {namespace}' if namespace else ''} since {show_time(api_time(start))}"
    if history:
        table = history_table(history, wide=flags.wide, with_namespaces=not namespace)
        render.show(*table, "", f"{render.counted(len(history), 'pod')} went{where}: {by_cause(history)}.")
    else:
        render.show(f"No Event tells of an eviction{where}. A rollout, or `kubectl delete`, leaves none.")
    if has_more:
        render.show(render.cell("Other namespaces have Events of evictions: see -A.", "dim"))

"""Prints the recorded results as the tables of docs/performance.md, and draws the chart."""

from pathlib import Path

from benchmarks.chart import draw
from benchmarks.results import distinct, median, ratio, rows_of

CHART = Path("docs/speed.svg")
RATIOS = {
    "Speed / ceiling": ("pods_per_s", "ceiling"),
    "Speed / stock": ("pods_per_s", "stock"),
    "CPU in all": ("cpu_total_s", "stock"),
    "CPU a pod": ("cpu_ms_per_pod", "stock"),
    "Last event": ("last_event_s", "stock"),
    "First Binding": ("first_binding_s", "stock"),
    "Memory": ("rss_mb", "stock"),
    "Idle latency": ("idle_latency_ms", "stock"),
}


def report():
    for name in ("race", "large", "lifelike"):
        if rows := rows_of(name):
            _table(
                name, ["Workload", "Pods a second", *RATIOS], [_race_line(rows, *w) for w in distinct(rows, "workload")]
            )
    if rows := rows_of("engine"):
        names = [name for (name,) in distinct(rows, "workload")]
        lines = [
            [nodes, residents, _figure(megabytes)]
            + [_figure(median(rows, "decisions_per_s", nodes=nodes, residents=residents, workload=w)) for w in names]
            for nodes, residents, megabytes in distinct(rows, "nodes", "residents", "table_mb")
        ]
        _table("engine: decisions a second", ["Nodes", "Residents", "MB", *names], lines)
    for name, unit in (("evictions", "seconds"), ("updates", "microseconds"), ("snapshot", "seconds")):
        if rows := rows_of(name):
            lines = [
                [workload, who, _figure(median(rows, unit, workload=workload, contender=who), 2)]
                for workload, who in distinct(rows, "workload", "contender")
            ]
            _table(name, ["What", "Who", unit.capitalize()], lines)
    if rows := rows_of("race"):
        CHART.write_text(draw(rows, f"Pods bound a second on {rows[0]['nodes']:,} nodes"))


def _race_line(rows, workload):
    rates = [median(rows, "pods_per_s", workload=workload, contender=who) for who in ("podberth", "stock", "ceiling")]
    ratios = [_figure(ratio(rows, field, peer, workload=workload), 2) for field, peer in RATIOS.values()]
    return [workload, " / ".join(map(_figure, rates)), *ratios]


def _figure(value, decimals=0):
    return "" if value is None else f"{value:,.{decimals}f}"


def _table(title, headers, lines):
    print(f"\n{title}\n")
    for cells in (headers, ["---"] * len(headers), *lines):
        print(f"| {' | '.join(map(str, cells))} |")

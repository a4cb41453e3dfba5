"""Prints the recorded results as the tables of docs/performance.md, and draws the chart."""

from pathlib import Path

from benchmarks.chart import draw
from benchmarks.results import distinct, median, ratio, rows_of

CHART = Path("docs/speed.svg")
NAMES = {"stock": "kube-scheduler"}
# podberth's figure over a peer's. A column that nothing was measured for is left out.
RATIOS = {
    "Speed / ceiling": ("pods_per_s", "ceiling"),
    "Speed / kube-scheduler": ("pods_per_s", "stock"),
    "Last Binding": ("last_binding_s", "stock"),
    "Victims": ("victims", "stock"),
    "CPU in all": ("cpu_total_s", "stock"),
    "CPU a pod": ("cpu_ms_per_pod", "stock"),
    "Last event": ("last_event_s", "stock"),
    "First Binding": ("first_binding_s", "stock"),
    "Memory": ("rss_mb", "stock"),
    "Idle latency": ("idle_latency_ms", "stock"),
}
OWN_FIGURES = {"podberth's CPU a pod, ms": "cpu_ms_per_pod", "podberth's last Binding, s": "last_binding_s"}
# Shown for each contender.
FIGURES = {
    "Seconds": "seconds",
    "Milliseconds": "milliseconds",
    "Microseconds": "microseconds",
    "Refused": "refused",
    "Refused among kube-scheduler's": "refused_among_theirs",
    "Reviews missed": "missed_reviews",
    "Places unused": "unused",
    "podberth's share": "our_share",
    "API server's CPU, s": "server_cpu_s",
    "API server allocates, MiB": "server_allocated_mb",
}


def report(name):
    if rows := rows_of(name):
        tables = {"pods_per_s": _backlog_table, "table_mb": _engine_table, "command_cpu_s": _commands_table}
        table = next((table for field, table in tables.items() if field in rows[0]), _plain_table)
        print_table(f"{name}: medians of {len(distinct(rows, 'run'))}", *table(rows))


def draw_chart():
    if rows := rows_of("race"):
        CHART.write_text(draw(rows, f"Pods bound a second on {rows[0]['nodes']:,} nodes"))


def _backlog_table(rows):
    contenders = [
        who for who in ("podberth", "podberth-webhook", "stock", "ceiling") if (who,) in distinct(rows, "contender")
    ]
    lines = [
        [
            f"`{workload}`",
            f"{nodes:,} / {pods:,}",
            " / ".join(figure(median(rows, "pods_per_s", workload=workload, contender=who)) for who in contenders),
            *(figure(ratio(rows, field, peer, workload=workload), 2) for field, peer in RATIOS.values()),
            *(figure(median(rows, it, workload=workload, contender="podberth"), 2) for it in OWN_FIGURES.values()),
            figure(median(rows, "unfinished_after_s", workload=workload)),
        ]
        for workload, nodes, pods in distinct(rows, "workload", "nodes", "pods")
    ]
    rates = f"Pods a second: {' / '.join(NAMES.get(who, who) for who in contenders)}"
    return ["Workload", "Nodes / pods", rates, *RATIOS, *OWN_FIGURES, "kube-scheduler unfinished after, s"], lines


def _engine_table(rows):
    names = [name for (name,) in distinct(rows, "workload")]
    lines = [
        [figure(nodes), figure(residents), figure(megabytes)]
        + [figure(median(rows, "decisions_per_s", nodes=nodes, residents=residents, workload=w)) for w in names]
        for nodes, residents, megabytes in distinct(rows, "nodes", "residents", "table_mb")
    ]
    return ["Nodes", "Resident pods", "Table, MiB", *names], lines


def _commands_table(rows):
    small, large = sorted(nodes for (nodes,) in distinct(rows, "nodes"))

    def line(command):
        def over(field, **other):
            own = {"workload": command, "nodes": large}
            return figure(median(rows, field, **own) / median(rows, field, **own | other), 1)

        seconds = figure(median(rows, "command_cpu_s", workload=command, nodes=large), 1)
        ratios = over("command_cpu_s", workload="nodes"), over("rss_mb", workload="nodes")
        return [f"`{command}`", seconds, *ratios, over("command_cpu_s", nodes=small)]

    headers = ["Command", "CPU, s", "CPU / `nodes`", "Memory / `nodes`", f"CPU / that on {small:,} nodes"]
    return headers, [line(command) for (command,) in distinct(rows, "workload")]


def _plain_table(rows):
    lines = [
        [workload, NAMES.get(who, who)]
        + [figure(median(rows, field, workload=workload, contender=who), 2) for field in FIGURES.values()]
        + [figure(ratio(rows, "seconds", "stock", workload=workload), 2) if who == "podberth" else ""]
        for workload, who in sorted(distinct(rows, "workload", "contender"))
    ]
    return ["What", "Who", *FIGURES, "Seconds / kube-scheduler's"], lines


def figure(value, decimals=0):
    return "" if value is None else f"{value:,.{decimals}f}"


def print_table(title, headers, lines):
    filled = [column for column in range(len(headers)) if any(line[column] != "" for line in lines)]
    print(f"\n{title}\n")
    for cells in (headers, ["---"] * len(headers), *lines):
        print(f"| {' | '.join(str(cells[column]) for column in filled)} |")
    print(flush=True)

"""The tables of `explain`. Like nodes share a row, so that an answer stays short on any cluster."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from scheduler.advice.explanation import Explanation, NodeVerdict, Prospect, Target, why_it_wins
from scheduler.advice.fixes import Fix
from scheduler.cli.lint_view import finding_lines
from scheduler.cli.render import MOST_ROWS, bar, cell, counted, duration, few, grouped, short_table, show, table
from scheduler.cli.stuck_view import show_outages, show_stuck
from scheduler.commands.explain.query import ExplainQuery, NeverCreated, TargetGroup, causes_first, fix_texts
from scheduler.placement.preemption.search import Preemption

MAX_IN_FULL = 3
_MAX_BLOCKED_ROWS = 10
_MAX_SCORE_COLUMNS = 4


def show_answers(query: ExplainQuery, namespace: str | None, reach: Sequence[str], *, wide: bool) -> None:
    """The common causes first. Then a few groups of pods are explained in full, and more get a row each."""
    groups = [it for it in query.groups() if not (query.stuck and it.targets[0].is_one_more)]
    told = {(it.namespace, it.workload) for it in query.stuck}
    never_created = [it for it in query.never_created if (it.namespace, it.workload) not in told]
    if query.outages:
        show_outages(query)
        show("")
    if query.stuck:
        show_stuck(query, reach, wide=wide)
        show(*[""] * bool(groups or never_created))
    if never_created:
        show(*_never_created(never_created, wide), *[""] * bool(groups))
    if groups or never_created or query.stuck:
        _show_groups(query, groups, reach, wide)
    else:
        hint = "" if query.elsewhere else " Name one to judge it."
        show(f"No pod is waiting for a node{f' in namespace {namespace}' if namespace else ''}.{hint}")
        if query.skipped:
            show(cell(f"No pod template was found in: {few(query.skipped, 8)}.", "dim"))
    if count := sum(query.elsewhere.values()):
        where = few(f"{name} ({number:,})" for name, number in query.elsewhere.items())
        waits = f"{counted(count, 'pod')} {'waits' if count == 1 else 'wait'}"
        show(*[""] * bool(groups), cell(f"{waits} in other namespaces: {where}. Add -A to see why.", "yellow"))


def _show_groups(query: ExplainQuery, groups: list[TargetGroup], reach: Sequence[str], wide: bool) -> None:
    if len(groups) > MAX_IN_FULL:
        show(*_overview(groups, wide))
    else:
        for index, group in enumerate(groups):
            answer = query.explainer.explain(group.targets[0])
            show(*[""] * bool(index), *_in_full(answer, _title(group), wide))
            if answer.fix:
                _show_fix(answer.fix, answer.target, reach)
            elif answer.fix_sought and not answer.preemptions:
                show("", "No small change to the pod makes it fit: the nodes, or the pods on them, have to change.")


def _never_created(findings: list[NeverCreated], wide: bool) -> Iterator[RenderableType]:
    count = counted(sum(finding.count for finding in findings), "replica")
    yield cell(f"Never created, so no scheduler sees them: {count}.", "bold red")
    headers = ["NAMESPACE", "WORKLOAD", "MISSING", "WHY"]
    yield from short_table(
        headers,
        findings,
        lambda it: [it.namespace, it.workload, it.count, it.message],
        wide,
        right=["MISSING"],
    )


def _title(group: TargetGroup) -> str:
    first, *others = group.targets
    return first.title + (f" (and {len(others):,} more like it)" if others else "")


def _overview(groups: list[TargetGroup], wide: bool) -> Iterator[RenderableType]:
    def row(group: TargetGroup) -> list[object]:
        answer = group.answer
        return [_title(group), f"{answer.feasible_count:,}/{answer.node_count:,}", _destination(answer), answer.why]

    distinct, repeated = causes_first(groups)
    left_out = [] if wide else repeated[max(MOST_ROWS - len(distinct), 0) :]
    hidden = set(map(id, left_out))
    shown = (group for group in groups if id(group) not in hidden)
    yield table(["POD", "FITS", "WOULD GO TO", "NEAREST MISS"], map(row, shown), right=["FITS"])
    if rest := sum(len(group.targets) for group in left_out):
        yield cell(f"... and {counted(rest, 'more pod')} with the same causes: see --wide or -o json", "dim")
    yield cell("Name a pod to see every node, and the change that would make it fit.", "dim")


def _destination(answer: Explanation) -> Text:
    match answer.prospect:
        case Prospect.FITS:
            return cell(answer.node)
        case Prospect.PREEMPTS:
            return cell(f"{answer.preemptions[0].node}, by preemption", "yellow")
        case Prospect.NOT_RUNNING:
            return cell(f"is on {answer.target.pod.node_name}", "yellow")
        case Prospect.UNKNOWN:
            return cell("unknown", "yellow")
    return cell("none", "red")


def _headline(answer: Explanation, title: str) -> Iterator[RenderableType]:
    target, count = answer.target, f"{answer.feasible_count:,} of {counted(answer.node_count, 'node')}"
    match answer.prospect:
        case Prospect.NOT_RUNNING:
            yield cell(f"{title} has a node, {target.pod.node_name}, and does not run.", "bold red")
            yield f"Its kubelet says: {target.kubelet}"
            yield f"For a scheduler, it fits {count}."
        case Prospect.UNSERVED:
            yield cell(f"{title} would stay Pending: {target.unserved}", "bold red")
            yield answer.summary or answer.unjudged or f"It fits {count}."
        case Prospect.UNKNOWN:
            yield cell(f"{title} cannot be judged: {answer.unjudged}.", "bold yellow")
            if answer.feasible_count:
                yield f"By the other rules it fits {count}."
        case Prospect.FITS if target.pinned:
            yield cell(f"{title} goes to {answer.node}, which its nodeName names.", "bold green")
        case Prospect.FITS:
            yield cell(f"{title} fits {count}, and would go to {answer.node}.", "bold green")
        case _:
            outcome = "would wait for its gang" if answer.feasible_count else "fits no node"
            yield cell(f"{title} {'would not run' if target.pinned else outcome}.", "bold red")
            yield answer.summary
    if answer.nearest:
        yield f"Nearest miss: {answer.nearest}."


def _in_full(answer: Explanation, title: str, wide: bool) -> Iterator[RenderableType]:
    yield from _headline(answer, title)
    yield from answer.notes
    if answer.preemptions:
        yield from _victims(answer.preemptions, wide)
    if open_to_it := answer.verdicts[: answer.feasible_count]:
        yield from ("", *_scores(open_to_it, wide))
    if blocked := answer.verdicts[answer.feasible_count :]:
        yield from ("", *_blockers(blocked, wide))
    if answer.findings:
        yield ""
    for finding in answer.findings:
        yield from finding_lines(finding)


def _victims(preemptions: list[Preemption], wide: bool) -> Iterator[RenderableType]:
    victims = [pod for preemption in preemptions for pod in preemption.victims]
    nodes = few(dict.fromkeys(preemption.node for preemption in preemptions))
    if leaving := [pod.key for preemption in preemptions for pod in preemption.leaving]:
        yield f"It waits for pods that are already preempted to leave {nodes}: {few(leaving)}."
    if victims:
        past_budget = sum(preemption.cost.violations for preemption in preemptions)
        warning = f", {past_budget:,} of them past a disruption budget" if past_budget else ""
        yield from ("", cell(f"It would preempt {counted(len(victims), 'pod')} on {nodes}{warning}:", "bold yellow"))
        headers = ["VICTIM", "PRIORITY", "NODE"]
        yield from short_table(
            headers, victims, lambda pod: [pod.key, pod.shape.priority, pod.node_name], wide, right=headers[1:2]
        )
    for gang in dict.fromkeys(gang for preemption in preemptions for gang in preemption.broken_gangs):
        yield f"That breaks gang {gang.name} ({counted(gang.running, 'pod')}); its other members keep running."


def _names(group: list[NodeVerdict], most: int) -> str:
    return few((verdict.node for verdict in group), most)


def _scores(verdicts: list[NodeVerdict], wide: bool) -> Iterator[RenderableType]:
    groups = grouped(verdicts, lambda verdict: (verdict.evicts_after, *verdict.scores.values()))
    shown = groups[:_MAX_SCORE_COLUMNS]
    leaders = [group[0] for group in shown]
    best = max(verdict.total for verdict in verdicts)
    rows: list[list[object]] = [[rule, *(it.scores[rule] for it in leaders)] for rule in leaders[0].scores]
    rows.append([cell("Total", "bold"), *(cell(it.total, "bold") for it in leaders)])
    rows.append(["", *(bar(it.total, best, style="cyan") for it in leaders)])
    if any(it.evicts_after is not None for it in leaders):
        rows.append(["Evicted after", *(duration(it.evicts_after) if it.evicts_after else "never" for it in leaders)])
    headers = [_names(group, 1) for group in shown]
    yield table(["SCORE", *headers], rows, right=headers)
    if (rest := groups[len(shown) :]) and wide:
        lower = ([_names(it, 3), it[0].total, bar(it[0].total, best, style="cyan")] for it in rest)
        yield table(["ALSO FITS", "TOTAL", ""], lower, right=["TOTAL"])
    elif rest:
        yield cell(f"... and {counted(sum(map(len, rest)), 'more node')}: see --wide or -o json", "dim")
    if len(verdicts) > 1:
        yield why_it_wins(verdicts[0], verdicts[1])
    if len(shown[0]) > 1 and len(shown) > 1:
        yield why_it_wins(leaders[0], leaders[1])


def _blockers(verdicts: list[NodeVerdict], wide: bool) -> Iterator[RenderableType]:
    groups = grouped(verdicts, lambda verdict: verdict.reasons)
    loosely = len(groups) > _MAX_BLOCKED_ROWS and not wide
    if loosely:  # Amounts and host names differ from node to node, where taints tell pools apart.
        groups = grouped(verdicts, lambda it: tuple(r if r.rule == "TaintToleration" else r.reason for r in it.reasons))
    if loosely and len(groups) > _MAX_BLOCKED_ROWS:
        groups = grouped(verdicts, lambda verdict: tuple(reason.reason for reason in verdict.reasons))
    shown = groups if wide else groups[:_MAX_BLOCKED_ROWS]
    rows: list[list[str | Text]] = []
    for group in shown:
        for index, reason in enumerate(group[0].reasons):
            rows.append(["" if index else _names(group, 2), cell(reason.rule, "yellow"), reason.detail])
    yield table(["BLOCKED", "RULE", "WHY"], rows)
    if rest := sum(map(len, groups[len(shown) :])):
        yield cell(f"... and {counted(rest, 'more node')}: see --wide or -o json", "dim")
    elif loosely:
        yield cell("Each row gives the values of its first node: see --wide or -o json for the others.", "dim")


def _show_fix(fix: Fix, target: Target, reach: Sequence[str]) -> None:
    show("", cell(f"Smallest change: {'; '.join(fix.steps)}. It then fits on {fix.node}.", "bold"))
    texts = fix_texts(target, fix)
    # Plain prints: a line that is wrapped to the terminal's width could not be pasted.
    if texts.command:
        print(f"\n  {cell(f'{texts.command} {shlex.join(reach)}'.rstrip()).plain}")
    if texts.yaml:
        show(f"Set these fields in the spec of {texts.place}:", "")
        print("".join(f"  {line}\n" for line in texts.yaml.splitlines()), end="", flush=True)

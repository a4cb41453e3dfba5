"""`podberth pause` and `podberth resume`."""

from typing import Annotated

import typer

from scheduler.cli import options, render
from scheduler.cli.evictions import entry_table
from scheduler.cli.flags import ClusterFlags, with_flags
from scheduler.cli.writing import Terminal
from scheduler.commands import holds
from scheduler.model.errors import UserError
from scheduler.snapshot.sources import on_cluster

_MAX_REASON = 200

LeaseName = Annotated[str, typer.Option("--scheduler-name", help="The name of podberth's Lease: by default its own.")]
LeaseNamespace = Annotated[
    str | None, typer.Option("-n", "--namespace", help="The Lease's namespace. Default: wherever it is.")
]


@with_flags(ClusterFlags)
def pause(
    flags: ClusterFlags,
    reason: Annotated[str, typer.Option(help="Shown with your name wherever the pause is.")] = "",
    name: LeaseName = "podberth",
    namespace: LeaseNamespace = None,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Hold every taint eviction and preemption until `podberth resume`. Pods are still placed."""
    if len(reason) > _MAX_REASON:
        raise UserError(f"--reason may have at most {_MAX_REASON} characters")
    credentials = flags.credentials
    query = holds.LeaseQuery(name, namespace, credentials.namespace)
    result = on_cluster(credentials, lambda api: holds.pause(api, query, reason, credentials.context))
    if output is options.Format.JSON:
        render.print_json(result)
    else:
        render.show(
            f"Cluster: {credentials.context} ({credentials.server})",
            f"{result.lease} {'is' if result.changed else 'was already'} {result.paused}.",
            "It evicts and preempts nothing, even on a failed node, until `podberth resume`.",
        )
    for text in result.warnings:
        render.warn(text)


@with_flags(ClusterFlags)
def resume(
    flags: ClusterFlags,
    name: LeaseName = "podberth",
    namespace: LeaseNamespace = None,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be evicted.")] = False,
    wide: options.Wide = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Show what a pause or the brake is holding, and let it go."""
    terminal = Terminal(output is options.Format.JSON, yes=yes, dry_run=dry_run)
    credentials = flags.credentials
    query = holds.LeaseQuery(name, namespace, credentials.namespace)

    def make_plan() -> holds.ResumePlan:
        with render.progress("Reading the cluster"):
            return on_cluster(credentials, lambda api: holds.plan_resume(api, query))

    plan = make_plan()
    terminal.say(f"Cluster: {credentials.context} ({credentials.server})")
    if not terminal.as_json:
        _show(plan, wide)
    for text in plan.warnings:
        render.warn(text)
    if resumes := bool(plan.holds) and not dry_run:
        terminal.confirm(credentials.context)
        if not yes and not make_plan().taints() <= plan.taints():
            raise UserError("nothing was changed: more nodes have been tainted since this was shown. Run it again")
        on_cluster(credentials, lambda api: holds.resume(api, plan))
        terminal.say("Resumed.")
    if terminal.as_json:
        render.print_json(plan.document(credentials.context, resumed=resumes))


def _show(plan: holds.ResumePlan, wide: bool) -> None:
    if not plan.holds:
        render.show(f"Nothing to resume: {plan.lease.key} is not paused, and its brake is not engaged.")
        return
    render.show(*(f"{plan.lease.key}: {text}" for text in plan.holds), "")
    if plan.entries:
        due = sum(entry.seconds_left <= 0 for entry in plan.entries)
        nodes = render.counted(len({entry.pod.node_name for entry in plan.entries}), "node")
        later = f", and {len(plan.entries) - due:,} when their time runs out" if due < len(plan.entries) else ""
        render.show(f"Resuming evicts from {nodes}: {render.counted(due, 'pod')} now{later}.")
        render.show(*entry_table(plan.entries, wide=wide, with_holds=False))
    else:
        render.show("Resuming evicts no pod for a taint.")
    if plan.preemptors:
        render.show(f"These then preempt other pods, as `podberth explain` shows: {render.few(plan.preemptors)}.")

"""`podberth capacity`: how many more fit, what a lost zone costs, which nodes are spare, and how many to add."""

import typer

from scheduler.cli.capacity import add, lose, replicas, spare

capacity = typer.Typer(no_args_is_help=True, help="Ask how much room there is. Changes nothing.")
for command in (replicas.replicas, lose.lose, spare.spare, add.add):
    capacity.command()(command)

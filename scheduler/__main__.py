"""`python -m scheduler` is `podberth`."""

from scheduler.cli.main import main

main()

"""`podberth snapshot`: saves a cluster, for the commands to read with -f."""

import sys

from scheduler.cli.flags import ClusterFlags, ReadFlags, with_flags
from scheduler.commands.snapshot import SAVED_KINDS, saved_lines


@with_flags(ClusterFlags)
def snapshot(flags: ClusterFlags) -> None:
    """Print all that the commands read of a cluster, as JSON. Environment values and the like are hidden."""
    sources = ReadFlags(**vars(flags)).read(SAVED_KINDS)
    sys.stdout.buffer.writelines(saved_lines(sources))
    sys.stdout.flush()

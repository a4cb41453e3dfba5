"""`podberth snapshot`: saves a cluster, for the commands to read with -f."""

import sys

from scheduler.cli import options
from scheduler.cli.flags import ReadFlags
from scheduler.commands.snapshot import SAVED_KINDS, saved_lines


def snapshot(kubeconfig: options.Kubeconfig = None, context: options.KubeContext = None) -> None:
    """Print all that the commands read of a cluster, as JSON. Environment values and the like are hidden."""
    sources = ReadFlags(kubeconfig=kubeconfig, context=context).read(SAVED_KINDS)
    sys.stdout.buffer.writelines(saved_lines(sources))
    sys.stdout.flush()

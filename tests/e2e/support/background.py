"""A one-off command that runs while the test goes on."""

import contextlib
import signal
import subprocess

from scheduler.sandbox.podberth_process import COMMAND


@contextlib.contextmanager
def in_background(*arguments, kubeconfig):
    """Yields the `Popen`, with both outputs on `stdout`. It is killed at the end, so a failing test cannot hang."""
    with subprocess.Popen(
        [*COMMAND, *arguments, "--kubeconfig", kubeconfig],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process):
    """Press Ctrl-C. Returns the exit status and the rest of the output."""
    process.send_signal(signal.SIGINT)
    rest = process.stdout.read()
    return process.wait(), rest

"""A one-off command that runs while the test goes on."""

import contextlib
import os
import pty
import signal
import subprocess

from scheduler.sandbox.podberth_process import COMMAND


@contextlib.contextmanager
def in_background(*arguments, kubeconfig, **streams):
    """Yields the `Popen`, with both outputs on `stdout`. It is killed at the end, so a failing test cannot hang."""
    with subprocess.Popen(
        [*COMMAND, *arguments, "--kubeconfig", kubeconfig],
        **{"stdout": subprocess.PIPE} | streams,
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


@contextlib.contextmanager
def on_terminal(*arguments, kubeconfig, typed=""):
    """Yields the `Popen`, and a function that reads the screen until some text shows."""
    user, terminal = pty.openpty()
    os.write(user, typed.encode())
    seen = bytearray()

    def expect(text):
        while text.encode() not in seen:
            try:
                chunk = os.read(user, 65536)
            except OSError:  # Linux's way to say that the command has ended.
                chunk = b""
            assert chunk, f"{text!r} is not in {seen.decode(errors='replace')}"
            seen.extend(chunk)

    env = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with in_background(*arguments, kubeconfig=kubeconfig, stdin=terminal, stdout=terminal, env=env) as process:
        os.close(terminal)
        yield process, expect
    os.close(user)

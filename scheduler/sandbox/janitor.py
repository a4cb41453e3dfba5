"""Run as a script: once standard input closes, kill this process group and remove the folder named by the argument.

The kernel closes that pipe however the parent ends, so this also cleans up after `kill -9`.
"""

import os
import shutil
import signal
import sys
import time


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    group = os.getpid()
    if os.fork() == 0:  # A leader cannot leave its group, but its child can.
        os.setsid()
        os.killpg(group, signal.SIGKILL)
        time.sleep(0.1)  # Let the last writes land, or the folder would not be empty.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
    else:
        os.wait()  # Keeps the group in being until the child kills it.


if __name__ == "__main__":
    main()

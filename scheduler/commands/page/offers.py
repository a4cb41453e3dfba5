"""The commands that the page offers. Each reaches the cluster that is shown, from any shell on this machine."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Offers:
    context: str = ""  # Empty for files. It is named, since the current one may change while the page is open.
    kubeconfigs: Sequence[Path] = ()  # None inside a pod.
    impersonation: Sequence[str] = ()
    forecast_flags: Sequence[str] = ()  # They make a command forecast as the page does.

    def command(self, words: Sequence[str]) -> str:
        """For kubectl or podberth. Empty for files: it would act on whichever cluster is the current one."""
        if not (self.context and words):
            return ""
        paths = [str(path.resolve()) for path in self.kubeconfigs]
        prefix = ["env", f"KUBECONFIG={os.pathsep.join(paths)}"] if len(paths) > 1 else []
        flags = [f"--kubeconfig={paths[0]}"] if len(paths) == 1 else []
        flags += [f"--context={self.context}"] if paths else []
        return shlex.join([*prefix, *words, *flags, *self.impersonation])

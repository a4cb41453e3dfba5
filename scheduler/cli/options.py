"""Options that several commands share, spelled as kubectl spells them."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", help="The kubeconfig file. Default: $KUBECONFIG, ~/.kube/config, else in-cluster."),
]
KubeContext = Annotated[str | None, typer.Option("--context", help="The kubeconfig context to use.")]

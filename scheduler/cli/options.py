"""Options that several commands share, spelled as kubectl spells them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli import completion


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", help="The kubeconfig file. Default: $KUBECONFIG, ~/.kube/config, else in-cluster."),
]
KubeContext = Annotated[str | None, typer.Option("--context", help="The kubeconfig context to use.")]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="Read YAML or JSON in place of the cluster; - is standard input."
    ),
]
Recursive = Annotated[bool, typer.Option("-R", "--recursive", help="Read the directories within a directory too.")]
Kustomize = Annotated[
    str | None, typer.Option("-k", "--kustomize", metavar="DIR", help="Read what `kubectl kustomize DIR` renders.")
]
KubeVersion = Annotated[
    str | None,
    typer.Option(
        "--kube-version", help="The Kubernetes release whose scores to follow. Default: the server's, else 1.34."
    ),
]
Live = Annotated[bool, typer.Option("--live", help="With -f, read the cluster too. The files win over it.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "-n",
        "--namespace",
        help="The namespace. Default: the context's, else default.",
        autocompletion=completion.namespaces,
    ),
]
AllNamespaces = Annotated[bool, typer.Option("-A", "--all-namespaces", help="Look in every namespace.")]
# `scheduler.advice.notation.parse_selector` reads these two.
PodSelector = Annotated[
    str | None, typer.Option("-l", "--selector", help="Only pods with these labels, such as app=web,tier!=db.")
]
NodeSelector = Annotated[
    str | None, typer.Option("-l", "--selector", help="The nodes with these labels, such as 'zone in (a,b)'.")
]
Output = Annotated[Format, typer.Option("-o", "--output", help="The form of the answer.")]
Wide = Annotated[bool, typer.Option("--wide", help="Show every row, however many there are.")]
# For commands that always cover all namespaces. kubectl accepts the flag there too.
AllNamespacesAnyway = Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)]
SchedulerConfig = Annotated[
    Path | None,
    typer.Option("--config", help="The scheduler's configuration. Default: that of the installed podberth."),
]

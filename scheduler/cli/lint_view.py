"""A finding, as `lint` and `explain` show it."""

from rich.text import Text

from scheduler.advice.lint import Finding, Severity
from scheduler.cli.render import cell

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold"}


def finding_lines(finding: Finding, indent: str = "") -> tuple[Text, Text]:
    level, check = cell(f"{finding.severity}:", _STYLES[finding.severity]), cell(f"({finding.check})", "dim")
    return Text.assemble(indent, level, " ", cell(finding.problem), " ", check), cell(f"{indent}  fix: {finding.fix}")

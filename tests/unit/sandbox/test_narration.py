import io

from rich.console import Console

from scheduler.cli.narration import TerminalNarrator
from scheduler.sandbox.demo.narrator import Row
from scheduler.sandbox.demo.reasons import summarize


def test_decisions_come_to_one_line_for_each_app_and_kind():
    scores = {"ImageLocality": 0, "NodeResourcesFit": 90, "TaintToleration": 300}
    assert summarize(
        [
            {"event": "leading"},
            {"event": "evicted", "pod": "ns/web-1-a", "node": "n2", "taint": "a=b:NoExecute"},
            {"event": "bound", "pod": "ns/web-1-c", "node": "n3", "feasible": 2, "scores": scores},
            {"event": "evicted", "pod": "ns/web-1-b", "node": "n1", "taint": "a=b:NoExecute"},
            {"event": "bound", "pod": "ns/web-1-d", "node": "n4", "feasible": 2, "scores": scores},
            {"event": "unschedulable", "pod": "ns/db", "message": "0/4 nodes are available"},
        ]
    ) == [
        "web was evicted from n1, n2 for a=b:NoExecute",
        "web went first to n3, the best of 2 that fit: TaintToleration 300, NodeResourcesFit 90",
        "db waits: 0/4 nodes are available",
    ]


def test_markup_and_escape_codes_are_shown_as_text():
    output = io.StringIO()
    TerminalNarrator(Console(file=output, width=100)).reason("[red]x[/red] \x1b[2J :smile:")
    assert r"[red]x[/red] \x1b[2J :smile:" in output.getvalue()


def test_a_terminal_without_unicode_gets_ascii():
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    narrator = TerminalNarrator(Console(file=output, width=100))
    narrator.scenario("Title")
    narrator.placement([Row("n1", {"web": 2})])
    narrator.verdict("it holds", True)
    assert b"** web" in output.buffer.getvalue()

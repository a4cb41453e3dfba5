"""Reads the recorded rows, and reduces them to medians and to ratios within a run."""

import json
import statistics
from pathlib import Path

FOLDER = Path("build/bench")


def rows_of(name):
    path = FOLDER / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def by_run(rows, field, **where):
    matching = [row for row in rows if where.items() <= row.items()]
    return {row["run"]: row[field] for row in matching if row.get(field) is not None}


def median(rows, field, **where):
    values = by_run(rows, field, **where).values()
    return statistics.median(values) if values else None


def ratio(rows, field, peer, **where):
    """podberth's figure over the peer's in the same run: the median of the runs."""
    ours, theirs = (by_run(rows, field, contender=name, **where) for name in ("podberth", peer))
    ratios = [ours[run] / theirs[run] for run in ours if run in theirs]
    return statistics.median(ratios) if ratios else None


def distinct(rows, *fields):
    return list(dict.fromkeys(tuple(row[field] for field in fields) for row in rows))

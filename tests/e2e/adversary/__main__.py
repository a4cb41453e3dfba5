"""Plays seeds, and planted bugs, against the commands that move pods."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.e2e.adversary.bugs import BUGS
from tests.e2e.adversary.scenario import draw
from tests.e2e.adversary.stage import play_all

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("end", type=int, help="the seed after the last")
parser.add_argument("--lanes", type=int, default=6, help="how many to play at once")
parser.add_argument("--no-bugs", action="store_true", help="plant none")
parser.add_argument("--command", help="play only this one, such as spare or make-room")
options = parser.parse_args()

games = {f"seed {seed}": (draw(seed, options.command), None) for seed in range(options.first, options.end)}
for name, bug in () if options.no_bugs else BUGS.items():
    games |= {f"a podberth that {name}": (bug.scenario, name), f"the scenario of '{name}'": (bug.scenario, None)}
failed, tally = [], Counter()


def report(name, verdict):
    if bug := games[name][1]:
        ending = "caught" if any(re.match(BUGS[bug].complaint, it) for it in verdict.complaints) else ""
    else:
        ending = "" if verdict.complaints else "passed"
        tally.update(verdict.tally)
    failed.extend([] if ending else [name])
    print(f"{name}: {ending}" if ending else f"{name}: FAILED\n{verdict.story}\n", flush=True)


with tempfile.TemporaryDirectory() as folder:
    play_all(Path(folder), games, options.lanes, report)
print(", ".join(f"{what}: {count:,}" for what, count in sorted(tally.items())))
print(f"{len(failed)} of {len(games)} failed", *failed, sep="\n  ")
sys.exit(bool(failed) or not games)

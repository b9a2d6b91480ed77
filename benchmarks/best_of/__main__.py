"""Counts how often `best_of` chooses a maintainer's whole fix over partial ones, for docs/best-of.md."""

import argparse
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.best_of.contest import WHOLE, Fix, hold_contest
from orxtra.core.summary import Standing


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.best_of", description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder for the repositories; those that it lacks are cloned")
    clones, totals = parser.parse_args().clones, defaultdict[str, Counter[str]](Counter)

    for line in Path(__file__).with_name("fixes.txt").read_text(encoding="utf-8").splitlines()[1:]:
        repository, *rest = line.split()
        if not (clone := clones.absolute() / repository).exists():
            subprocess.run(["git", "clone", "-q", "--bare", f"https://github.com/{repository}", clone], check=True)
        if not (contest := hold_contest(Fix(clone, *rest))):
            print(f"{line}: no rival could be made; are the project's test dependencies installed?")
            continue
        summary, are_told_apart = contest
        passed = {task.path.removeprefix("fix/"): task.standing for task in summary.tasks if task.standing}
        sort = "the maintainer's tests fail every rival" if are_told_apart else "a rival passes them too"
        print(f"{line}: {sort}", *(f"  {name}: {standing}" for name, standing in passed.items()), sep="\n", flush=True)
        for row in (sort, "all"):
            totals[row].update(_wins(passed))
    for row, wins in totals.items():
        print(f"{row}: {', '.join(f'{name} {number:.3g}' for name, number in wins.items())}")


def _wins(passed: dict[str, Standing]) -> dict[str, float]:
    """Whether each way to choose takes the whole fix."""
    if WHOLE not in passed:
        return {"fixes": 1}
    by_size = min(passed, key=lambda name: (-passed[name].passes, passed[name].lines or 0))
    return {"fixes": 1, "chosen": passed[WHOLE].chosen, "ties by size": by_size == WHOLE, "at random": 1 / len(passed)}


main()

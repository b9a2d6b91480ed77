"""Times orxtra beside GNU make, LangGraph and DBOS, and prints the table of docs/performance.md."""

import argparse
import os
import platform
import sys
import time

from benchmarks.environments import compile_bytecode
from benchmarks.measuring import NotDone
from benchmarks.rows import ROWS
from benchmarks.table import markdown


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs each median is taken from (3)")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    compile_bytecode()
    began, lines, failure = time.monotonic(), [], None
    for name in options.rows or ROWS:
        print(name, file=sys.stderr)
        try:
            lines += ROWS[name](options.rounds)
        except NotDone as error:  # the rows that are measured already are still worth printing
            failure = f"{name}: {error}"
            break
    print(markdown(lines))
    machine = f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
    print(f"\nMedians of {options.rounds} on {machine}, in {(time.monotonic() - began) / 60:.1f} minutes.")
    sys.exit(failure)


main()

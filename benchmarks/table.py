"""Figures against their targets, as a Markdown table."""

from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.environments import PEERS
from benchmarks.measuring import Figures

Took = dict[str, Figures]  # by program, with ours as "orxtra"

COLUMNS = ("orxtra", *PEERS, "make")
HEADINGS = ("work", *COLUMNS, "orxtra's result", "target", "")


@dataclass(frozen=True)
class Target:
    result: str
    limit: str = ""  # none, for a figure that is only reported
    met: bool = True


@dataclass(frozen=True)
class Line:
    work: str
    took: Took
    targets: list[Target]


def faster_peer(took: Took) -> str:
    return min(PEERS, key=lambda peer: took[peer].seconds)


def ratio(took: Took, other: str, most: float | None, *, times_the_work: int = 1) -> Target:
    found = took["orxtra"].seconds / took[other].seconds / times_the_work
    result = f"{found:.2f} \N{MULTIPLICATION SIGN} {_named(took, other)}{', per item' if times_the_work > 1 else ''}"
    return Target(result, f"≤ {most:g}", found <= most) if most else Target(result)


def landing_ratio(took: Took, other: str) -> Target:
    ours, theirs = (took[name].landing_seconds for name in ("orxtra", other))
    return Target(f"{ours / theirs:.2f} \N{MULTIPLICATION SIGN} that from the first landing to the last ({ours:.2f} s)")


def beyond(took: Took, other: str, most: float, *, ideal: float = 0) -> Target:
    found = took["orxtra"].seconds - took[other].seconds - ideal
    result = f"{found:+.2f} s over {_named(took, other)}{f' and {ideal:g} s' if ideal else ''}"
    return Target(result, f"≤ {most:g} s", found <= most)


def added(took: Took, other: str, count: int, most_ms: float) -> Target:
    found = (took["orxtra"].seconds - took[other].seconds) / count * 1000
    return Target(f"{found:+.1f} ms each over {_named(took, other)}", f"< {most_ms:g} ms", found < most_ms)


def memory(took: Took, most: int) -> Target:
    return Target(f"{took['orxtra'].memory_mb:.0f} MB of memory", f"< {most} MB", took["orxtra"].memory_mb < most)


def memory_ratio(took: Took, other: str, most: float) -> Target:
    found = took["orxtra"].memory_mb / took[other].memory_mb
    return Target(f"{found:.2f} \N{MULTIPLICATION SIGN} its memory", f"≤ {most:g}", found <= most)


def state(took: Took, most: int) -> Target:
    return Target(f"{took['orxtra'].state_mb:.2f} MB of state", f"< {most} MB", took["orxtra"].state_mb < most)


def markdown(lines: Iterable[Line]) -> str:
    rows = [HEADINGS, ["---"] * len(HEADINGS)]
    for line in lines:
        cells = [line.work, *(_cell(line.took, program) for program in COLUMNS)]
        for target in line.targets:
            rows.append([*cells, target.result, target.limit, target.limit and ("met" if target.met else "**missed**")])
            cells = [""] * len(cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(took: Took, program: str) -> str:
    if program not in took:
        return ""
    if program == "make":  # its peak is below the harness's own, which a child's starts from
        return f"{took[program].seconds:.3f} s"
    return f"{took[program].seconds:.2f} s, {took[program].memory_mb:.0f} MB"


def _named(took: Took, other: str) -> str:
    return other if other in COLUMNS else f"{other} ({took[other].seconds:.2f} s)"

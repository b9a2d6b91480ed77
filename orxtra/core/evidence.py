"""What the tests show about a task's change, and the one wording of that."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from orxtra.core.data import Json, count

DETAIL = "evidence"  # its key in a tests check's `details`
OVERRULED = "overruled"  # in those too: it objected, and a person accepted the work in spite of that
MOST_KEPT = 200  # of the names in each list
MOST_NAMED = 3

_TESTS = {"now_passing": "now passing", "added": "added", "changed": "changed", "removed": "removed", "flaky": "flaky"}
LISTS = (*_TESTS, "files", "scratch")


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A list is cut if it is long, and has no hidden test. `counts` has its whole length, under its name."""

    now_passing: list[str] = field(default_factory=list)  # tests that fail on the old code and pass on the new
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)  # they failed, and then passed on the same files
    files: list[str] = field(default_factory=list)  # those that the task changed
    scratch: list[str] = field(default_factory=list)  # new files that do not seem meant to stay
    counts: dict[str, int] = field(default_factory=dict)  # also `passed`, `failed` and `skipped`

    def lines(self) -> list[str]:
        """A few sentences, with the one that matters most first."""
        lines = [f"{self.headline().capitalize()}{self._named('now_passing')}."]
        lines += (self._sentence(name, f"{_TESTS[name]} test") for name in list(_TESTS)[1:] if self.counts.get(name))
        lines += [self._sentence("files", "changed file")] if self.counts.get("files") else []
        lines += [f"Looks like scratch work{self._named('scratch')}."] if self.scratch else []
        suite = [f"{self.counts[word]:,} {word}" for word in ("passed", "failed", "skipped") if self.counts.get(word)]
        return [*lines, f"The suite: {', '.join(suite) or 'no test ran'}."]

    def headline(self) -> str:
        """One phrase, as for a cell of a table."""
        if number := self.counts.get("now_passing"):
            return f"{count(number, 'test')} failed before and now {'passes' if number == 1 else 'pass'}"
        return "nothing was changed" if self.counts.get("files") == 0 else "no test shows the change"

    def _sentence(self, name: str, noun: str) -> str:
        return f"{count(self.counts[name], noun)}{self._named(name)}."

    def _named(self, name: str) -> str:
        named = getattr(self, name)[:MOST_NAMED]
        more = self.counts.get(name, 0) - len(named)
        return f": {', '.join(named)}{f' and {more:,} more' if more > 0 else ''}" if named else ""


def evidence_in(details: Iterable[Json]) -> Evidence | None:
    """That of all of a task's tests checks together, given the `details` of each of its checks."""
    found = [each[DETAIL] for each in details if isinstance(each, dict) and _is_evidence(each.get(DETAIL))]
    if not found:
        return None
    lists = {name: list(dict.fromkeys(it for each in found for it in each[name])) for name in LISTS}
    counts = Counter[str]()
    for each in found:
        counts.update(each["counts"])
    same_for_all = {name: number for name, number in found[0]["counts"].items() if name in ("files", "scratch")}
    return Evidence(**lists, counts={**counts, **same_for_all})


def _is_evidence(value: Json) -> bool:
    """A user's own check may have a detail of that name."""
    return isinstance(value, dict) and value.keys() == {*LISTS, "counts"}

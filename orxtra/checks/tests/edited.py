"""What a change did to the tests: which it added, changed and removed, from their text and two reports. No I/O."""

import re
from collections.abc import Callable, Iterator, Mapping

from orxtra.checks.tests.comparing import Fault, Problem, grouped
from orxtra.checks.tests.report import Case, Report, Status
from orxtra.checks.tests.sources import Edits, SourceBlock
from orxtra.core.data import shorten


class EditedTests:
    """`old` and `new` have the text of the test files that differ."""

    def __init__(self, old: Mapping[str, str], new: Mapping[str, str], baseline: Report, report: Report) -> None:
        before, now = ([case for case in each.tests if not case.uncollected] for each in (baseline, report))
        self._edits = edits = Edits(old, new, _ran_in(before), _ran_in(now))
        self._before, self._weakened = before, list(edits.weakened())
        old_names, names = {case.name for case in before}, {case.name for case in now}
        gone, come = [it for it in before if it.name not in names], [it for it in now if it.name not in old_names]
        self._groups_now = {case.group for case in now if case.group and not case.group.endswith("::")}

        successors = {(each.file, each.name) for each in edits.successors.values() if each.name}
        files = {*old, *new}
        edited = [it for it in now if any((file, _title(it)) in successors for file in files if it.file in ("", file))]
        renamed = {each.name for each in edits.successors}
        self.changed = [case for case in edited if case.name in old_names or _title(case) not in renamed]
        changed = {case.name for case in self.changed}
        # Where as many go as come under one title, the test has moved or its ids have.
        went, came = (grouped(cases, _title) for cases in (gone, come))
        self.added = [it for key in came for it in came[key][len(went.get(key, ())) :] if it.name not in changed]
        unmatched = [case for key in went for case in went[key][len(came.get(key, ())) :]]
        self.removed = [it for it in unmatched if _title(it) not in renamed or it.group in self._groups_now]
        # A title that is made as the test runs, as from a date, is in no file. Within one group those cancel out too.
        written_out = {each.name for each in (*edits.old, *edits.new) if not each.made_name}
        went, came = (
            grouped((it for it in cases if it.group and _title(it) not in written_out), lambda it: it.group)
            for cases in (self.removed, self.added)
        )
        pairs = (pair for group in went.keys() & came for pair in zip(went[group], came[group], strict=False))
        moved = {case.name for pair in pairs for case in pair}
        self.added = [case for case in self.added if case.name not in moved]
        self.removed = [case for case in self.removed if case.name not in moved]
        self._gone, self._removed = {case.name: case for case in gone}, {case.name for case in self.removed}
        self._asserted = {each.name: bool(each.assertions) for each in edits.old}

        # A run with a failure may have been cut short, as by a panic. Then a test is new only if its text is.
        if not before or any(case.status is Status.FAILED for case in baseline.cases):
            written, new_files = {each.name for each in edits.new}, new.keys() - old.keys()
            with_new_rows = {case.group for case in before if case.group and new and case.file in ("", *new)}
            self.added = [
                it for it in self.added if _title(it) in written or it.file in new_files or it.group in with_new_rows
            ]

    def weakened(self) -> Iterator[Problem]:
        for definition, lost in self._weakened:
            if definition.name not in self._edits.stranded:  # which is missing or skipped, and reported as that
                goes_on = definition in self._edits.successors
                what = "no longer checks" if goes_on else "is gone, and no other test checks"
                lines = (shorten(definition.source_of(each), 200) for each in list(dict.fromkeys(lost))[:5])
                yield Problem(Fault.WEAKENED, self._name_of(definition), "\n".join([f"It {what} this:", *lines]))

    def accounts_for(self, missing: str) -> bool:
        """Whether a test that is missing was renamed, moved or merged into another, or else is among `weakened`."""
        if not (case := self._gone.get(missing)) or case.group in self._groups_now:  # that has lost some of its cases
            return False
        if _title(case) in self._edits.stranded:
            return False
        if _title(case) in self._asserted:
            return self._asserted[_title(case)] or missing not in self._removed
        return missing not in self._removed or len(self.removed) <= len(self.added)  # its text says nothing

    def can_fail(self, case: Case) -> bool:
        return self._edits.can_fail(_title(case))

    def _name_of(self, definition: SourceBlock) -> str:
        """Two classes of a file may have a test of one name, and a definition does not say which it is in."""
        cases = (it for it in self._before if _title(it) == definition.name and it.file in ("", definition.file))
        names = set(map(_test_name, cases))
        return names.pop() if len(names) == 1 else "::".join(filter(None, (definition.file, definition.name)))


def _test_name(case: Case) -> str:
    """Without its parameters."""
    return case.name if case.group.endswith("::") else case.group or case.name


def _title(case: Case) -> str:
    """The name of its function, or the title that it was given."""
    return re.split("::| > ", _test_name(case))[-1]


def _ran_in(cases: list[Case]) -> Callable[[str], bool]:
    """Runners join a test's name to its file's and its suite's in many ways, so it is looked for as a word."""
    ran = [case for case in cases if not case.status.skipped]
    titles, names = set(map(_title, ran)), "\n".join(case.name for case in ran)
    return lambda name: name in titles or bool(re.search(rf"(?<![^:/. \n]){re.escape(name)}(?![^/\[(\n])", names))

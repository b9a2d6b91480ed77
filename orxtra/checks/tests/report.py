"""What one run of a test suite gave. orxtra's plugins write a `Report` as JSON."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from orxtra.core.errors import TaskError

MAX_CASES = 500_000
MAX_MESSAGES = 1000  # later failures keep only their names
MAX_RAW_MESSAGE_BYTES = 16_000


class ReportError(TaskError):
    """A run left no report that can be used."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # or expected to fail
    SKIPPED_BY_CODE = "skipped_by_code"  # by the code under test, and not by a test or its marks
    NOT_RUN = "not_run"  # collected, but the runner stopped first

    @property
    def skipped(self) -> bool:
        return self in (Status.SKIPPED, Status.SKIPPED_BY_CODE)

    @property
    def ran(self) -> bool:
        return self in (Status.PASSED, Status.FAILED)

    @property
    def word(self) -> str:
        """As people are told it."""
        return "skipped" if self.skipped else self.value


@dataclass(frozen=True)
class Case:
    name: str  # several cases may have the same
    status: Status
    message: str = ""
    uncollected: bool = False  # it stands for a whole file or package that gave no tests, and `name` is its path
    file: str = ""  # from the task's folder, if the runner says
    group: str = ""  # shared by the cases whose names are made as they run, such as those of a parametrized test
    repeated: bool = False  # the next case has this name too, and the report cannot say whether it is another try

    def contains(self, other: "Case") -> bool:
        """For an uncollected file: whether a test of another report comes from it."""
        return self.name == "." or other.name.startswith(tuple(self.name + separator for separator in ":./"))


@dataclass(frozen=True)
class Report:
    cases: tuple[Case, ...] = ()
    # These two come from orxtra's pytest plugin alone.
    canaries: dict[str, bool] = field(default_factory=dict)  # tests that must fail, and whether each did
    suspects: dict[str, str] = field(default_factory=dict)  # code that can game the tests, and how
    errors: dict[str, str] = field(default_factory=dict)  # what went wrong outside any test, and its message
    exit_code: int = 0
    written: tuple[str, ...] = ()  # the files among the tests that the run itself changed
    plugin_fault: str = ""  # how orxtra's own code failed inside the runner
    other_runner: str = ""  # the name of one that was started, and that orxtra cannot ask for a report

    def __add__(self, other: "Report") -> "Report":
        return Report(
            cases=self.cases + other.cases,
            canaries=self.canaries
            | {name: self.canaries.get(name, True) and it for name, it in other.canaries.items()},
            suspects=self.suspects | other.suspects,
            errors=self.errors | other.errors,
            plugin_fault=self.plugin_fault or other.plugin_fault,
            other_runner=self.other_runner or other.other_runner,
        )

    @property
    def unloaded(self) -> list[Case]:
        """The files and packages that did not load or compile."""
        return [case for case in self.cases if case.uncollected and case.status is Status.FAILED]

    @property
    def tests(self) -> list[Case]:
        """The cases, less those that are likely to be earlier tries of the next."""
        return [case for case in self.cases if not case.repeated or (case.status is Status.FAILED and self.exit_code)]

    def counts(self) -> Counter[str]:
        return Counter(case.status.word for case in self.tests)

    def names(self, status: Status) -> set[str]:
        """Those that have a case with that status. None counts as passed if a namesake failed."""
        names = {case.name for case in self.tests if case.status is status}
        return names - self.names(Status.FAILED) if status is Status.PASSED else names

    def reworded(self, name: Callable[[str], str], message: Callable[[str], str]) -> "Report":
        """With each name, path and message put through one of these."""
        cases = (
            replace(it, name=name(it.name), file=name(it.file), group=name(it.group), message=message(it.message))
            for it in self.cases
        )
        return replace(self, cases=tuple(cases), errors={name(key): message(it) for key, it in self.errors.items()})

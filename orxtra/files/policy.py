"""What a task may change, and what becomes of a change that it may not make. It does no I/O.

`Policy.objection` says what is wrong with a change: the file tools ask it before they write, and the disk is held to
it after each step. `judge` says what follows from that.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from orxtra.core.files import Actor
from orxtra.files import globs, runner_files


class Place(Enum):
    OWN_COPY = auto()  # only here is a change known to be the task's
    GROUP_COPY = auto()
    CHECKOUT = auto()


class Objection(Enum):
    PROTECTED = auto()
    RUNNER_SETTINGS = auto()
    CHECK_CODE = auto()
    DEFINITION = auto()
    OUTSIDE_WRITE_PATHS = auto()


class Ruling(Enum):
    KEEP = auto()
    LEAVE_OUT = auto()  # it stays for the next steps, and is no part of the work
    WARN = auto()  # it stays, with a warning
    UNDO = auto()  # it is put back, with a warning
    REFUSE = auto()  # it is put back, and the attempt fails
    FAIL = auto()  # it stays, since it may be someone else's, and attempts fail until it is undone


class Finding(NamedTuple):
    """One changed file."""

    path: str
    objection: Objection | None
    added: bool = False


class Rule(IntEnum):
    """In what sense a file is protected, from the weakest to the strictest."""

    FREE = 0
    RUNNER_SETTINGS = 1  # all of the file may change but the test runner's section
    IF_EXISTING = 2  # it may be added, but not changed or removed if it was there at the start
    FROZEN = 3  # it may not be added, changed or removed


@dataclass(frozen=True, kw_only=True)
class ProtectList:
    """One `protect` list, with what comes with it. `exempt` takes paths out of this list only."""

    globs: tuple[str, ...] = ()
    exempt: tuple[str, ...] = ()
    runner_config: bool = True
    tests: bool = False
    fixtures: bool = True  # False where a tests check judges edits to them. The hooks beside them stay protected
    named_tests: tuple[str, ...] = ()  # paths that count as tests whatever their names
    written_by_tests: tuple[str, ...] = ()  # and those that do not, since each run of the tests writes them

    def rule(self, path: str) -> Rule:
        is_config = runner_files.is_config(path) and (self.fixtures or not runner_files.has_fixtures(path))
        if globs.matches(path, self.globs) or (self.runner_config and is_config):
            rule = Rule.FROZEN
        elif self.tests and runner_files.is_test(path) and path not in self.written_by_tests:
            rule = Rule.IF_EXISTING
        elif self.runner_config and runner_files.has_sections(path):
            rule = Rule.RUNNER_SETTINGS
        elif path in self.named_tests:
            rule = Rule.IF_EXISTING
        else:
            return Rule.FREE
        return Rule.FREE if globs.matches(path, self.exempt) else rule


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Paths start at the workspace."""

    write_paths: tuple[tuple[str, ...], ...] = ()  # a file must be inside every one of these lists of globs
    protect: tuple[ProtectList, ...] = ()
    definition: tuple[str, ...] = ()  # the run's own files. These and the next count even if git ignores them
    check_code: tuple[str, ...] = ()

    def rule(self, path: str) -> Rule:
        return max((each.rule(path) for each in self.protect), default=Rule.FREE)

    def allows(self, path: str) -> bool:
        """As far as `write_paths` goes."""
        return all(globs.matches(path, allowed) for allowed in self.write_paths)

    def objection(self, path: str, *, existed: bool, changes_settings: bool = False) -> Objection | None:
        """The gravest objection to changing a file. `existed` is as of the start of the task."""
        rule = self.rule(path)
        if rule is Rule.FROZEN or (rule is Rule.IF_EXISTING and existed):
            return Objection.PROTECTED
        if rule and changes_settings:
            return Objection.RUNNER_SETTINGS
        if path.casefold() in map(str.casefold, self.check_code):  # the file system may ignore case
            return Objection.CHECK_CODE
        if path.casefold() in map(str.casefold, self.definition):
            return Objection.DEFINITION
        return None if self.allows(path) else Objection.OUTSIDE_WRITE_PATHS


def judge(finding: Finding, by: Actor, place: Place) -> Ruling:
    """The first row that fits wins."""
    match finding.objection, by, place:
        case None | Objection.OUTSIDE_WRITE_PATHS, Actor.CHECK, Place.OWN_COPY:
            return Ruling.LEAVE_OUT if finding.added else Ruling.UNDO
        case (None, _, _) | (Objection.OUTSIDE_WRITE_PATHS, Actor.CHECK, _):
            return Ruling.KEEP

        case Objection.OUTSIDE_WRITE_PATHS, Actor.WORK, Place.OWN_COPY:
            return Ruling.REFUSE
        case Objection.OUTSIDE_WRITE_PATHS, Actor.SETUP, Place.OWN_COPY if finding.added:
            return Ruling.LEAVE_OUT  # such as the id of a server, which `teardown` will read
        case Objection.OUTSIDE_WRITE_PATHS, _, Place.OWN_COPY:
            return Ruling.UNDO
        case Objection.OUTSIDE_WRITE_PATHS, Actor.CHILDREN, _:
            return Ruling.KEEP
        case Objection.OUTSIDE_WRITE_PATHS, _, _:
            return Ruling.FAIL

        case Objection.DEFINITION, _, Place.CHECKOUT:
            return Ruling.WARN
        case Objection.CHECK_CODE, _, Place.CHECKOUT:
            return Ruling.FAIL

        case _, Actor.CHECK, _ if finding.added:
            return Ruling.LEAVE_OUT
        case _, Actor.FIX, _:  # a formatter may well reach a protected file
            return Ruling.UNDO
    return Ruling.REFUSE

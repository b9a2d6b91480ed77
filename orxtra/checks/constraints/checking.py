"""Which constraints are checked after which task, and how: by a command, or by comparing the files with a note."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path

from orxtra.checks.command import CommandCheck
from orxtra.checks.constraints import dependencies, python_api
from orxtra.core.data import Json, shorten
from orxtra.engine.constraints import ActiveConstraint, constraints_on
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import CheckKind, CheckOutcome, CheckRun, Services
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import globs
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.attempt.task_files import files_of
from orxtra.files.file_status import existing, own_files
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.protect import covered
from orxtra.spec.task_spec import Constraint
from orxtra.spec.template import CommandLine, Template

MOST_SHOWN = 50
LONGEST_ADVISORY = 2000

AT_START = StateKey[Json]("constraints.baseline", object, Lifetime.TASK)  # for each constraint
REPORTED = StateKey("constraints.reported", str, Lifetime.TASK)  # the last breach of each advisory one


@dataclass(frozen=True)
class Listing:
    """The files in a folder that git would not ignore."""

    folder: Path
    paths: list[str]


class NoNewFilesOutside:
    def note(self, files: Listing, patterns: Sequence[str]) -> list[str]:
        return [_shown(path) for path in files.paths if not globs.matches(path, patterns)]

    def breaches(self, files: Listing, patterns: Sequence[str], noted: Json) -> Iterator[str]:
        for path in sorted(set(self.note(files, patterns)).difference(noted)):
            yield f"{path} is a new file" + (f" outside {', '.join(patterns)}" if patterns else "")


@dataclass(frozen=True)
class Comparison:
    """Reads facts from each file of some sort, and compares them with those that it had. `patterns` narrow it."""

    concerns: Callable[[str], bool]
    read: Callable[[str, bytes], Json]  # or it raises ValueError
    compare: Callable[[Json, Json], Iterator[str]]

    def note(self, files: Listing, patterns: Sequence[str]) -> Json:
        noted = {}
        for path, content in self._contents(files, patterns):
            try:
                facts = self.read(path, content)
            except ValueError:  # it was broken already, so nothing can be said of what it held
                facts = None
            noted[path] = {"digest": sha256(content).hexdigest(), "facts": facts}
        return noted

    def breaches(self, files: Listing, patterns: Sequence[str], noted: Json) -> Iterator[str]:
        gone = dict(noted)
        for path, content in self._contents(files, patterns):
            before = gone.pop(path, {"digest": None, "facts": {}})
            if before["facts"] is not None and before["digest"] != sha256(content).hexdigest():
                try:
                    yield from (f"{path}: {each}" for each in self.compare(before["facts"], self.read(path, content)))
                except ValueError as error:
                    yield from [f"{path} can no longer be read: {error}"] if before["digest"] else []
        for path, before in gone.items():
            yield from (f"{path}: {each}" for each in self.compare(before["facts"] or {}, {}))

    def _contents(self, files: Listing, patterns: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for path in filter(self.concerns, files.paths):
            if (not patterns or globs.matches(path, patterns)) and (files.folder / path).is_file():
                yield _shown(path), (files.folder / path).read_bytes()


def _shown(path: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


RULES: dict[str, NoNewFilesOutside | Comparison] = {
    "no_new_files_outside": NoNewFilesOutside(),
    "no_removed_exports": Comparison(python_api.is_public_module, python_api.names_in, python_api.removed),
    "no_changed_signatures": Comparison(python_api.is_public_module, python_api.names_in, python_api.changed),
    "no_new_dependencies": Comparison(dependencies.is_manifest, dependencies.named_in, dependencies.added),
}


def with_constraints(plain: Services) -> Services:
    return replace(plain, postchecks=lambda task: [*plain.postchecks(task), *map(ConstraintCheck, due_after(task))])


def due_after(task: AttemptContext) -> list[ActiveConstraint]:
    """A command may be slow, and may rightly fail while work is half done, so it waits for the end of a group."""
    if task.spec.action.only_waits:
        return []
    is_group = task.spec.action.container and not task.spec.action.each
    return [
        active
        for active in constraints_on(task)
        if active.name in RULES or (active.constraint.run and (is_group or active.holder is task))
    ]


async def baseline_for(task: AttemptContext, constraint: Constraint) -> Json:
    """The rules for ignoring are part of it, so that a task cannot hide a file by adding to `.gitignore`."""
    if constraint.kind not in RULES:
        return None
    rules = await in_thread(IgnoreRules.above, task.folder)
    files = await _files_of(task, rules, read_ignore_files=True)
    return {"noted": await in_thread(RULES[constraint.kind].note, files, constraint.paths), "ignoring": asdict(rules)}


@dataclass(frozen=True)
class ConstraintCheck(CheckKind):
    kind = "constraint"

    active: ActiveConstraint

    @property
    def name(self) -> str:
        return self.active.name

    async def take_baseline(self, task: AttemptContext) -> None:
        active, key = self.active, AT_START.of(self.active.key)
        if active.holder is task and active.name in RULES and key not in task.state:
            task.state[key] = await baseline_for(task, active.constraint)

    def identity(self, task: AttemptContext) -> Hashable:
        return self.active.holder, self.active.key

    async def evaluate(self, check_run: CheckRun) -> CheckOutcome:
        active, command = self.active, self.active.constraint.run
        outcome = await (_by_command(check_run, active, command) if command else _by_comparing(check_run.task, active))
        if outcome.passed or not active.constraint.advisory:
            return outcome
        _report(check_run.task, active, outcome.message)
        return CheckOutcome(True, f"This advisory constraint is broken:\n{outcome.message}")


async def _by_comparing(task: AttemptContext, active: ActiveConstraint) -> CheckOutcome:
    baseline = active.holder.state[AT_START.of(active.key)]
    files = await _files_of(task, IgnoreRules(**baseline["ignoring"]))
    breaches = await in_thread(
        lambda: list(RULES[active.name].breaches(files, active.constraint.paths, baseline["noted"]))
    )
    if len(breaches) > MOST_SHOWN:
        breaches[MOST_SHOWN:] = [f"and {len(breaches) - MOST_SHOWN:,} more"]
    return CheckOutcome(not breaches, "\n".join(breaches))


async def _by_command(check_run: CheckRun, active: ActiveConstraint, command: CommandLine) -> CheckOutcome:
    argv, values = command.render(active.holder.values.lookup)  # its placeholders were written for the holder
    filled = replace(command, argv=tuple(Template((word,)) for word in argv), variables=tuple(values.items()))
    return await CommandCheck(run=filled).evaluate(check_run)


async def _files_of(task: AttemptContext, rules: IgnoreRules, *, read_ignore_files: bool = False) -> Listing:
    folder, ours = task.folder, own_files(task.run.state_file)
    copies = (files_of(each).checkout for each in task.lineage() if each.spec.isolate)
    links = {copy.from_workspace(link) for copy in copies for link in copy.links}

    def look() -> Listing:
        paths = sorted(set(covered(folder, ["**"], rules, read_ignore_files=read_ignore_files)) - links)
        return Listing(folder, [path for path, _ in existing(folder, paths, ours)])

    return await in_thread(look)


def _report(task: AttemptContext, active: ActiveConstraint, breach: str) -> None:
    """Once for each breach, though every later task finds it too. A command's output differs from run to run."""
    key, gist = REPORTED.of(active.key), "failed" if active.constraint.run else task.run.secrets.mask(breach)
    if active.holder.state.get(key) != gist:
        with task.state.transaction():
            active.holder.state[key] = gist
            shown = shorten(task.run.secrets.mask(breach), LONGEST_ADVISORY)
            message = f"The advisory constraint {active.name} is broken:\n{shown}"
            task.emit("overseer.advisory", kind="constraint", message=message, to=active.holder.row.path)

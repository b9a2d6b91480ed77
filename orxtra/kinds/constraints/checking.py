"""Which constraints are checked after which task, and how."""

from dataclasses import asdict, replace

from orxtra.core.data import Json, shorten
from orxtra.engine.constraints import Bond, bonds_on, own_bonds
from orxtra.engine.safeguard import Safeguard
from orxtra.engine.services import Finding, Services, Trial
from orxtra.engine.task import Task
from orxtra.kinds.checks.command import CommandChecker
from orxtra.kinds.constraints.rules import RULES, Files
from orxtra.kinds.safeguards.common import on_disk
from orxtra.spec.plan import CommandCheck, Constraint, PursueGoal, RunGroup
from orxtra.spec.template import CommandLine, Template
from orxtra.workspace.git.ignoring import IgnoreRules
from orxtra.workspace.protect import covered
from orxtra.workspace.survey import existing, own_files

MOST_SHOWN = 50
LONGEST_ADVISORY = 2000


def with_constraints(plain: Services) -> Services:
    checker = ConstraintChecker()
    return replace(
        plain,
        postchecks=lambda task: [*plain.postchecks(task), *due_after(task)],
        check_kind=lambda check: checker if isinstance(check, Bond) else plain.check_kind(check),
        safeguards=lambda task: plain.safeguards(task) + ([Baselines(task)] if task.spec.constraints else []),
    )


def due_after(task: Task) -> list[Bond]:
    """A command may be slow, and may rightly fail while work is half done, so it waits for the end of a group."""
    if task.kind.only_waits:
        return []
    is_group = isinstance(task.spec.action, RunGroup | PursueGoal)
    return [
        bond
        for bond in bonds_on(task)
        if bond.name in RULES or (bond.constraint.run and (is_group or bond.holder is task))
    ]


class Baselines(Safeguard):
    """Notes how things stand when a task with constraints begins."""

    def __init__(self, task: Task) -> None:
        self._task = task

    async def prepare(self) -> None:
        task = self._task
        for bond in own_bonds(task):
            if bond.name in RULES and task.memo.get(bond.key) is None:
                task.memo[bond.key] = await baseline_for(task, bond.constraint)


async def baseline_for(task: Task, constraint: Constraint) -> Json:
    """The rules for ignoring are part of it, so that a task cannot hide a file by adding to `.gitignore`."""
    if constraint.kind not in RULES:
        return None
    rules = await on_disk(IgnoreRules.above, task.folder)
    files = await _files_of(task, rules, learning=True)
    return {"noted": await on_disk(RULES[constraint.kind].note, files, constraint.paths), "ignoring": asdict(rules)}


class ConstraintChecker:
    mechanical = True

    async def run(self, trial: Trial, bond: Bond) -> Finding:
        command = bond.constraint.run
        finding = await (_by_command(trial, bond, command) if command else _by_comparing(trial.task, bond))
        if finding.passed or not bond.constraint.advisory:
            return finding
        _report(trial.task, bond, finding.message)
        return Finding(True, f"This advisory constraint is broken:\n{finding.message}")


async def _by_comparing(task: Task, bond: Bond) -> Finding:
    baseline = bond.holder.memo.get(bond.key)
    files = await _files_of(task, IgnoreRules(**baseline["ignoring"]))
    breaches = await on_disk(lambda: list(RULES[bond.name].breaches(files, bond.constraint.paths, baseline["noted"])))
    if len(breaches) > MOST_SHOWN:
        breaches[MOST_SHOWN:] = [f"and {len(breaches) - MOST_SHOWN:,} more"]
    return Finding(not breaches, "\n".join(breaches))


async def _by_command(trial: Trial, bond: Bond, command: CommandLine) -> Finding:
    argv, values = command.render(bond.holder.lookup)  # its placeholders were written for the holder
    filled = replace(command, argv=tuple(Template((word,)) for word in argv), variables=tuple(values.items()))
    return await CommandChecker().run(trial, CommandCheck(name=bond.name, run=filled))


async def _files_of(task: Task, rules: IgnoreRules, *, learning: bool = False) -> Files:
    folder, ours = task.folder, own_files(task.run.store.db.path)
    links = {link.rstrip("/") for each in task.lineage() if each.spec.isolate for link in each.spec.isolate.link}

    def look() -> Files:
        paths = sorted(set(covered(folder, ["**"], rules, learning=learning)) - links)
        return Files(folder, [path for path, _ in existing(folder, paths, ours)])

    return await on_disk(look)


def _report(task: Task, bond: Bond, breach: str) -> None:
    """Once for each breach, though every later task finds it too. A command's output differs from run to run."""
    key, gist = f"{bond.key} reported", "failed" if bond.constraint.run else task.run.secrets.mask(breach)
    if bond.holder.memo.get(key) != gist:
        with task.transaction():
            bond.holder.memo[key] = gist
            shown = shorten(task.run.secrets.mask(breach), LONGEST_ADVISORY)
            message = f"The advisory constraint {bond.name} is broken:\n{shown}"
            task.emit("overseer.advisory", kind="constraint", message=message, to=bond.holder.path)

"""What a task may write and see, from its keys. It inherits the limits of every task around it."""

import os
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import globs, runner_files
from orxtra.files.attempt.needs import in_copy
from orxtra.files.policy import Policy, ProtectList
from orxtra.files.protect import Originals
from orxtra.spec import check_files
from orxtra.spec.config import CONFIG_FILE
from orxtra.spec.files import is_generated
from orxtra.spec.plan import walk
from orxtra.spec.task_spec import Check, Protected
from orxtra.spec.template import Reference, Source, Template

BINARY_PROBE_BYTES = 8192

ORIGINALS = StateKey("files.originals", Originals, Lifetime.TASK)  # its guarded files as they were when it began
FOUND_COMMAND = StateKey("tests.command", str, Lifetime.TASK)  # found before the work, which may not choose another
WRITTEN_BY_TESTS = StateKey("tests.written", list[str], Lifetime.TASK)  # files among the tests that a baseline wrote
PRODUCTS = StateKey("guard.products", list[str], Lifetime.TASK)
"""The programs that its checks run, but that the work or a build makes. Unlike the originals, it outlasts a failure."""


def policy_of(task: AttemptContext) -> Policy:
    """All that binds a task which has begun."""
    recorded = {path for each in originals_around(task) for path in each.policy.check_code}
    return Policy(
        write_paths=write_paths(task),
        protect=protect_lists(task.lineage()),
        definition=_unless_named(task, task.run.shared(_definition_files)),
        check_code=_unless_named(task, recorded),
    )


def policy_to_guard(task: AttemptContext) -> Policy:
    """What the task's folder is compared for. The first call decides which programs are `PRODUCTS`."""
    policy, modules = policy_of(task), check_files.modules_of(task.spec)
    if agent := task.agent:
        modules.update(*map(check_files.module_files, (*agent.validators, *agent.tools.python.values())))
    if (scripts := check_files.scripts_of(task.spec)) and PRODUCTS not in task.state:
        task.state[PRODUCTS] = sorted(path for path in scripts if not _is_script(task.folder, path))
    own = _inside(task.folder, modules | scripts.difference(task.state.get(PRODUCTS, ())))
    # A group compares its own protected files when it ends. By then the work of an isolated child would have landed.
    protect = policy.protect if task.spec.isolate else protect_lists([task])
    return replace(policy, write_paths=(), protect=protect, check_code=_unless_named(task, {*own, *policy.check_code}))


def originals_around(task: AttemptContext) -> list[Originals]:
    return [originals for each in task.lineage() if (originals := each.state.get(ORIGINALS))]


def write_paths(task: AttemptContext) -> tuple[tuple[str, ...], ...]:
    """One list of globs for each task or agent that sets any. A file must be inside every list."""
    lists: list[tuple[str, ...]] = []
    for each in task.lineage():
        lists += (
            tuple(globs.render(glob, each.values.lookup) for glob in allowed) for allowed in each.spec.write_paths
        )
        if each.agent and each.agent.write_paths is not None:
            lists.append(each.agent.write_paths)
    return tuple(lists)


def hidden(task: AttemptContext) -> tuple[str, ...]:
    """The globs of the hidden tests of this task and of the tasks around it."""
    checks = ((each, check) for each in task.lineage() for check in each.spec.postchecks)
    return tuple(globs.render_or_take(glob, each.values.lookup) for each, check in checks for glob in check.hidden)


def protect_lists(tasks: Iterable[AttemptContext]) -> tuple[ProtectList, ...]:
    """What these tasks protect, by `protect` and by their `tests` checks."""
    lists = []
    for task in tasks:
        checks = [check for check in task.spec.postchecks if check.runs_tests]
        # Edits to the tests are the check's to judge, unless it forbids them or there are no snapshots to judge by.
        is_blind = checks and _is_blind(task)
        forbids = any(check.may_edit_tests is False or (is_blind and not check.may_edit_tests) for check in checks)
        named = _named_by(check for check in checks if not check.may_edit_tests)
        for written in task.spec.protect or ([Protected()] if checks else []):
            lists.append(
                ProtectList(
                    globs=tuple(glob for each in written.globs for glob in glob_forms(each, task)),
                    exempt=tuple(glob for each in written.exempt for glob in glob_forms(each, task)),
                    tests=forbids,
                    fixtures=forbids or bool(is_blind) or not checks,
                    named_tests=tuple(path for path in named if forbids or not runner_files.is_source(path)),
                    written_by_tests=tuple(task.state.get(WRITTEN_BY_TESTS, ())) if checks else (),
                )
            )
    return tuple(lists)


def _is_blind(task: AttemptContext) -> bool:
    from orxtra.files.attempt.run_files import RunFiles  # slow to import, and an agent that only reads has no copies

    return task.run.shared(RunFiles).is_blind and not in_copy(task)


def test_paths(task: AttemptContext) -> Callable[[str], bool]:
    """Tells the task's tests, with their helpers and data, from its code."""
    named = _named_by(check for check in task.spec.postchecks if check.runs_tests)
    exempt = [glob for each in protect_lists([task]) for glob in each.exempt]
    return lambda path: (runner_files.is_test(path) or path in named) and not globs.matches(path, exempt)


def _named_by(checks: Iterable[Check]) -> list[str]:
    return sorted({path for check in checks if check.run for path in check_files.runner_arguments(check.run)})


def glob_forms(glob: Template, task: AttemptContext) -> list[str]:
    """A placeholder that stands alone may hold a file's name or a glob, so it is read both ways."""
    return list(dict.fromkeys(read(glob, task.values.lookup) for read in (globs.render, globs.render_or_take)))


def file_globs(task: AttemptContext, templates: Iterable[Template]) -> list[str]:
    """Fill in `sources` or `generates`. An item is a file's name. Any other lone placeholder may hold a glob."""

    def render(template: Template) -> str:
        is_item = any(isinstance(part, Reference) and part.source is Source.ITEM for part in template.parts)
        return (globs.render if is_item else globs.render_or_take)(template, task.values.lookup)

    return list(map(render, templates))


def _definition_files(run: RunContext) -> set[str]:
    """The two that are named here would take effect if they were added."""
    on_disk = (name for name in run.plan.definition.files if not is_generated(name))
    return _inside(run.workspace, {*on_disk, CONFIG_FILE, "categories.toml"})


def _is_script(folder: Path, path: str) -> bool:
    if runner_files.is_installed(path) or not (os.path.isfile(folder / path) and os.access(folder / path, os.R_OK)):
        return False
    with open(folder / path, "rb") as file:
        return b"\0" not in file.read(BINARY_PROBE_BYTES)


def _inside(folder: Path, names: Iterable[str]) -> set[str]:
    """Those that lie in the folder, both as they are named and with links resolved."""
    top = os.path.realpath(folder)
    paths = (each for name in names for each in (os.path.join(top, name), os.path.realpath(os.path.join(top, name))))
    return {name for path in paths if not (name := os.path.relpath(path, top)).startswith("../")}


def _unless_named(task: AttemptContext, paths: Iterable[str]) -> tuple[str, ...]:
    """Leave out the files that are named outright in `write_paths`, or as `!path` in `protect`."""
    named = [glob for allowed in write_paths(task) for glob in allowed]
    named += (glob for each in protect_lists(task.lineage()) for glob in each.exempt)
    for inner in walk(task.spec):  # a group must accept what a task inside it may do
        named += (glob.written for allowed in inner.write_paths for glob in allowed)
        named += (glob.written for each in inner.protect for glob in each.exempt)
        if inner.action.agent:
            named += inner.action.agent.write_paths or ()
    lifted = set(map(posixpath.normpath, named))
    return tuple(sorted(path for path in paths if lifted.isdisjoint((path, globs.escape(path)))))

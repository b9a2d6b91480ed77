"""A task's test suite: its command, its baseline, and running it on any tree. Tasks share a run of the same tree."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakValueDictionary

from orxtra.checks.tests.change import TreeChange
from orxtra.checks.tests.report import Case, Report
from orxtra.checks.tests.runners import GIVEN_COMMAND, find_command
from orxtra.checks.tests.runners.runner import REPORT_PATH
from orxtra.checks.tests.running import TestCommand, TestRun, with_report_variable
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.states import Phase
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.execution.executor import Command
from orxtra.files import globs
from orxtra.files.attempt import limits
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.attempt.task_files import TaskFiles, files_of
from orxtra.spec.placeholders import REPORT
from orxtra.spec.task_spec import Check
from orxtra.spec.template import Reference

MAX_SHARED_REPORTS = 32
DEFAULT_TIMEOUT = 30 * 60  # or an endless loop would take the whole night


@dataclass(frozen=True)
class Baseline:
    tree: str | None  # None where the folder is too large to snapshot
    report: Report


BASELINE = StateKey("tests.baseline", Baseline, Lifetime.TASK)


class _Shared:
    def __init__(self, run: RunContext) -> None:
        self.reports: dict[tuple[str | None, str], Report] = {}
        self.locks: WeakValueDictionary[tuple[str | None, str], asyncio.Lock] = WeakValueDictionary()


class TaskSuite:
    def __init__(self, task: AttemptContext, check: Check) -> None:
        self._task, self._check, self._shared = task, check, task.run.shared(_Shared)
        self.id = _digest(check.name, [glob.written for glob in check.hidden])  # a reload may give it another command

    async def __call__(
        self, tree: str | None = None, only: Sequence[Case] = (), limit: float | None = None, *, hidden: bool = True
    ) -> TestRun:
        """Run the tests on a tree in a private copy, or else in the task's folder as it is."""
        task, files, hidden = self._task, self._files, hidden and bool(self._check.hidden)
        before = None if tree else await files.tree()
        async with files.checked_out(tree, hidden=hidden) if tree or hidden else nullcontext(task.folder) as folder:
            command = TestCommand(
                command=self._command(),
                executor=task.run.executor,
                scratch=task.run.shared(RunFiles).layout.scratch,
                mask=task.run.secrets.mask,
                time_limit=task.waits.time_limit,
                watch=task.processes.shown,
            )
            timeout = self._check.timeout or limit or max(DEFAULT_TIMEOUT, task.spec.timeout or 0)
            run = await command.run(replace(task.processes.environment(), folder=folder), only, timeout)
            changed = files.trees.entries(before, await files.tree_after_run()) if before else {}
        written = filter(self._is_test, (files.checkout.from_workspace(path) for path in changed if not only))
        return replace(run, report=replace(run.report, written=tuple(written)))

    # The baseline.

    async def baseline(self) -> Report:
        """What to compare with now. A copy that has moved to a newer base is judged against that base."""
        task, key = self._task, BASELINE.of(self.id)
        stored = task.state.get(key)
        if stored and not (task.spec.isolate and stored.tree != self._files.base):
            return stored.report
        await self._find_command()
        tree = self._files.base if task.spec.isolate else await self._files.tree()
        async with self._shared.locks.setdefault((tree, self.fingerprint), asyncio.Lock()):
            report = self.known(tree) or await self._run_on_base()
            self.share(tree, report)
        with task.state.transaction():
            task.state[key] = Baseline(tree, _without_messages(report))
            if written := {*report.written, *task.state.get(limits.WRITTEN_BY_TESTS, ())}:
                task.state[limits.WRITTEN_BY_TESTS] = sorted(written)
        return report

    async def _run_on_base(self) -> Report:
        task, files, limit = self._task, self._files, self._task.spec.timeout
        is_before_work = task.row.phase is Phase.WORK  # then the folder also holds what `setup` has done
        if task.spec.isolate and is_before_work:
            async with files.checked_out():
                run = await self(limit=limit)
        else:
            run = await self(files.base if task.spec.isolate else None, limit=limit)
        if run.is_hopeless and is_before_work and (task.agent or task.spec.action.has_tries or run.report.plugin_fault):
            # Every attempt would be paid for, and fail.
            raise TaskError(f"`{self._check.name}`: {run.error}", final=True)
        if run.error and run.report.cases:
            task.warn(f"the baseline of `{self._check.name}`: {' in '.join([run.error, *run.report.errors][:2])}")
        elif run.error:
            lack = "a test that goes missing will not be noticed"
            task.warn(f"`{self._check.name}` gave no baseline, so {lack}: {run.error}")
        return run.report

    # Sharing.

    def known(self, tree: str | None) -> Report | None:
        return self._shared.reports.get((tree, self.fingerprint))

    def share(self, tree: str | None, report: Report) -> None:
        """Offer the results on a tree as the baseline of any task that starts from it, or merges into it."""
        if tree:
            reports = self._shared.reports
            reports.pop((tree, self.fingerprint), None)  # so that a base which many tasks begin from is kept
            reports[tree, self.fingerprint] = _without_messages(report)
            if len(reports) > MAX_SHARED_REPORTS:
                del reports[next(iter(reports))]

    @property
    def fingerprint(self) -> str:
        """Equal for two checks that give the same report on the same tree."""
        task, each = self._task, self._task.processes.environment()
        setup = [line.render(above.values.lookup) for above in task.lineage() for line in above.spec.setup]
        surroundings = each.env, each.secret_filter, each.sandbox, each.runs_on, self._files.packages
        return _digest(self._command(), limits.hidden(task), setup, *surroundings)

    # The files.

    @property
    def _files(self) -> TaskFiles:
        return files_of(self._task)

    async def change(self, to: str | None = None) -> TreeChange | None:
        """The task's own change, or that from its base `to` a tree. None where the folder is too large to snapshot."""
        task, files = self._task, self._files
        base, work = files.base, to or await files.tree()
        if not (base and work):
            return None
        if not task.spec.isolate:  # a person may have mended a test before resuming it
            own = {each.path for each in task.run.tables.net_changes().of_task(task.row.path)}
            base = await in_thread(files.trees.mix, work, base, own)
        return await in_thread(TreeChange, files.trees, base, work, files.checkout.prefix, self._is_test)

    def is_hidden(self, path: str) -> bool:
        """A report may not say which file a test is in."""
        return bool(self._hidden) and (not path or globs.matches(path, self._hidden))

    @cached_property
    def _hidden(self) -> tuple[str, ...]:
        return limits.hidden(self._task)

    @cached_property
    def _is_test(self) -> Callable[[str], bool]:
        return limits.test_paths(self._task)

    # The command.

    async def _find_command(self) -> None:
        task = self._task
        if not self._named_command() and limits.FOUND_COMMAND not in task.state:
            command = await task.run.executor.apply(task.processes.environment(), find_command)
            with task.state.transaction():
                task.state[limits.FOUND_COMMAND] = command
                if not (task.parent and task.parent.state.get(limits.FOUND_COMMAND) == command):  # say it only once
                    task.emit("check.tests_found", command=command)

    def _command(self) -> Command:
        return self._named_command() or Command(argv=["bash", "-c", self._task.state.get(limits.FOUND_COMMAND) or ""])

    def _named_command(self) -> Command | None:
        """None without `run`, or for `eval {test}` with an empty input."""
        if not (run := self._check.run):
            return None

        def lookup(reference: Reference) -> Json:
            value = REPORT_PATH if reference.name == REPORT else self._task.values.lookup(reference)
            if not isinstance(value, str):
                return value
            is_script = reference.written in GIVEN_COMMAND.findall(run.written)
            return with_report_variable(value) if is_script else value.replace("{report}", REPORT_PATH)

        argv, values = run.render(lookup)
        is_empty = values and not any(values.values()) and GIVEN_COMMAND.fullmatch(run.written)
        return None if is_empty else Command(argv=argv, env=values)


def _without_messages(report: Report) -> Report:
    return replace(report, cases=tuple(replace(case, message="") for case in report.cases))


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]

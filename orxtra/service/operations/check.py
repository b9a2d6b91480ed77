"""The tests check on the checkout as it stands, with no workflow. The tests run in a private copy."""

import secrets
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from orxtra.checks.tests import feedback
from orxtra.checks.tests.change import TreeChange
from orxtra.checks.tests.comparing import Fault, Problem
from orxtra.checks.tests.report import Case
from orxtra.checks.tests.runners import find_command, why_no_report
from orxtra.checks.tests.running import TestCommand, TestRun, with_report_variable
from orxtra.checks.tests.verdict import Rules, judge_change
from orxtra.core.access import Scope
from orxtra.core.concurrency import time_limit
from orxtra.core.data import Json
from orxtra.core.errors import Refused, TaskError, refusing
from orxtra.core.evidence import Evidence
from orxtra.execution.executor import Command, ExecEnvironment
from orxtra.execution.local import LocalExecutor
from orxtra.files import runner_files
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.copies import Copies
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.command import Git, joined
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import Trees
from orxtra.files.layout import Layout
from orxtra.files.policy import Policy, ProtectList
from orxtra.service.operations.session import Session, operation
from orxtra.spec.shell import BASH, with_traps


@dataclass(frozen=True, kw_only=True)
class Checked:
    passed: bool
    base: str  # the id of the commit
    command: str
    message: str
    evidence: Evidence | None
    details: Json


@operation(Scope.RUNS_MANAGE)
async def check(
    session: Session,
    *,
    base: str = "HEAD",
    tests: str | None = None,
    prove: bool = False,
    known_failures: bool = False,
    timeout: float | None = None,
    on_start: Callable[[str, str], None] = lambda command, commit: None,
) -> Checked:
    """Judge what has changed since the checkout's history parted from `base`, committed or not."""
    with refusing(TaskError):
        async with AsyncExitStack() as stack:
            repository = Repository.at(session.workspace)
            command, commit = tests or find_command(session.workspace), _fork_point(repository, base)
            if cause := why_no_report(command):
                raise Refused(cause)
            on_start(command, commit)
            suite = await stack.enter_async_context(_Suite.opened(session, repository, command, timeout))
            change = await in_thread(suite.change_since, commit)
            baseline = await suite(change.base)
            if baseline.is_hopeless:
                raise Refused(f"`{command}`: {baseline.error}")
            rules = Rules(known_failures=known_failures, prove=prove, thorough=True)
            verdict = await judge_change(suite, baseline.report, change, rules)
            verdict = replace(verdict, problems=[*verdict.problems, *await in_thread(list, _reconfigured(change))])
    run, problems = verdict.run, verdict.problems
    return Checked(
        passed=verdict.passed,
        base=commit,
        command=command,
        message=feedback.accepted(run, verdict.flaky) if verdict.passed else feedback.rejected(run, problems),
        evidence=verdict.evidence,
        details=feedback.details(run, problems),
    )


class _Suite:
    """One copy holds each tree in turn, so that what a compiler has cached there is used again."""

    def __init__(self, repository: Repository, copies: Copies, command: TestCommand, timeout: float | None) -> None:
        self._repository, self._copies, self._command, self._timeout = repository, copies, command, timeout
        self.work = Snapshot(copies.checkout.snapshot())
        self.copy = copies.for_trial(copies.checkout)

    @classmethod
    @asynccontextmanager
    async def opened(
        cls, session: Session, repository: Repository, line: str, timeout: float | None
    ) -> AsyncIterator["_Suite"]:
        given = Command(argv=[*BASH, with_traps(with_report_variable(line))])
        known, executor = session.secrets(), LocalExecutor(session.workspace)
        with tempfile.TemporaryDirectory(prefix="orxtra-check-") as scratch:
            layout = Layout(Path(scratch), secrets.token_hex(6))  # so that nothing is written in the checkout
            copies = Copies(layout, repository, known.found_in)
            command = TestCommand(
                command=given, executor=executor, scratch=layout.scratch, mask=known.mask, time_limit=time_limit
            )
            suite = await in_thread(cls, repository, copies, command, timeout)
            try:
                await in_thread(copies.fill, suite.copy, suite.work)
                yield suite
            finally:
                await executor.aclose()
                await in_thread(copies.release, suite.copy, reusable=False)
                await in_thread(copies.close)

    async def __call__(self, tree: str | None = None, only: Sequence[Case] = (), limit: float | None = None) -> TestRun:
        tree = tree or self.work.tree
        await in_thread(self.copy.restore, Snapshot(tree))
        run = await self._command.run(ExecEnvironment(folder=self.copy.folder), only, self._timeout or limit)
        paths = await in_thread(lambda: self._copies.trees.paths(tree, self.copy.snapshot()))
        written = filter(runner_files.is_test, map(self.copy.from_workspace, sorted(paths)))
        return replace(run, report=replace(run.report, written=tuple(written)))

    def change_since(self, commit: str) -> TreeChange:
        trees = self._copies.trees
        base = _as_checked_out(self._repository, trees, commit, self.work.tree)
        return TreeChange(trees, base, self.work.tree, self._repository.prefix, runner_files.is_test)


def _fork_point(repository: Repository, base: str) -> str:
    """What a branch has gained since is no part of the change."""
    if not (named := repository.commit_at(base)):
        raise Refused(f"{base!r} names no commit" if base != "HEAD" else "there is no commit yet to compare with")
    return repository.git.line("merge-base", named, "HEAD", fine=(0, 1)) or named


def _as_checked_out(repository: Repository, trees: Trees, commit: str, work: str) -> str:
    """The commit's files as they would be on disk, with their line ends and filters, as those of `work` are."""
    committed = trees.files(trees.of_commit(commit))
    changed = sorted(repository.changed_since(commit) & committed.keys())
    with tempfile.TemporaryDirectory(dir=trees.home) as scratch:
        git = Git(repository.top, {"GIT_INDEX_FILE": f"{scratch}/index"})
        git("read-tree", commit)
        git("checkout-index", f"--prefix={scratch}/files/", "-z", "--stdin", stdin=joined(changed))
        old = trees.files(trees.of_files(Path(scratch, "files"), changed))
    return trees.with_entries(trees.with_entries(work, dict.fromkeys(trees.files(work).keys() - committed)), old)


def _reconfigured(change: TreeChange) -> Iterator[Problem]:
    policy = Policy(protect=(ProtectList(fixtures=False),))
    for path in change.paths:
        old, new = change.versions(path)
        changes_settings = runner_files.changes_settings(path, old, new)
        if policy.objection(path, existed=old is not None, changes_settings=changes_settings):
            yield Problem(Fault.TAMPERED, path, "It changes the test runner's configuration.")

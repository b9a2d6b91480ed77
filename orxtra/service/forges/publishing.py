"""`pull_request`: opens one for a task's branch, follows it, and tells the issue when there will be none.

The forge is the record of what has been written. Each text has a mark, which is looked for before it is written.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from orxtra.agents.builtin.last_message import GaveUp
from orxtra.core.data import as_text
from orxtra.core.errors import TaskError
from orxtra.core.evidence import evidence_in
from orxtra.core.secrets import KNOWN_TOKEN, MASK
from orxtra.core.states import Origin, Phase, Reason, State
from orxtra.engine.checks import ChecksFailed
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import Concluded, Publisher, RevisionGivenUp
from orxtra.engine.state import Lifetime, StateKey
from orxtra.service.forges import following, wording
from orxtra.service.forges.api import ForgeError
from orxtra.service.forges.connection import connection_of, patiently
from orxtra.service.forges.following import Causes, Progress
from orxtra.service.forges.forge import Failure, Pull, Remark
from orxtra.service.forges.issues import GAVE_UP, issue_of
from orxtra.service.forges.pushing import TRACKING, Merge, PushedBranch
from orxtra.service.forges.wording import Mark
from orxtra.store.changes import ON_A_BRANCH


@dataclass(frozen=True)
class LastFailure:
    """That of an attempt after which none is left. It is stored so that the task can wait to tell of it."""

    comment: str
    error: str
    final: bool


PROGRESS = StateKey("forge.pull_request", Progress, Lifetime.TASK)
LAST_FAILURE = StateKey("forge.last_failure", LastFailure, Lifetime.ATTEMPT)


def publisher_of(task: AttemptContext) -> Publisher:
    return ForgePublisher(task) if task.spec.pushes else Publisher()


def _require_open(pull: Pull) -> None:
    if pull.state == "merged":
        raise Concluded(State.COMPLETED)
    if pull.state == "closed":
        raise Concluded(State.SKIPPED, f"{pull.url} was closed")


class ForgePublisher(Publisher):
    def __init__(self, task: AttemptContext) -> None:
        self._task, self._wanted, self._connection = task, task.spec.pull_request, task.run.shared(connection_of)
        self._branch, (self._issue, self._label) = PushedBranch(task), issue_of(task)

    # What the engine calls.

    async def before_attempt(self) -> None:
        task = self._task
        if task.row.state is State.CREATED:  # a resume or a revision has opened it again
            task.state.discard(LAST_FAILURE)
        elif failure := task.state.get(LAST_FAILURE):
            await self._end_with(failure)
        await patiently(task, self._prepare)

    async def before_work(self) -> None:
        await self._branch.show_conflicts()

    async def before_landing(self) -> None:
        await self._branch.require_resolved()
        await patiently(self._task, self._branch.catch_up)

    async def publish(self) -> None:
        task = self._task
        if self._progress.attempt != task.row.attempts:
            if failure := task.state.get(LAST_FAILURE):
                self._fall_back(failure)
            else:
                await patiently(task, self._publish)
        while task.row.phase is Phase.PUBLISH and self._is_following:
            if not task.run.settings.by_a_job or time.time() >= self._progress.next_look:
                await patiently(task, self._look)
            if task.row.phase is Phase.PUBLISH:
                await task.waits.until_next_look(Reason.PULL_REQUEST, self._progress.next_look)

    async def report_failure(self, failure: TaskError) -> None:
        """What a check printed is not published, nor a fault of this machine's."""
        task, out_of_tries = self._task, "The agent has run out of tries."
        with task.state.transaction():
            task.result.save()
            if isinstance(failure, GaveUp):
                comment = self._giving_up("The agent says that it cannot do this:", failure.reason)
            elif isinstance(failure, ChecksFailed):
                failed = ", ".join(self._checks(False))
                comment = self._giving_up(f"{out_of_tries} Its work did not pass:", failed)
            elif not failure.final:
                comment = self._giving_up(f"{out_of_tries} The cause is in the run's log.", "")
            else:
                return
            task.state[LAST_FAILURE] = last = LastFailure(comment, task.run.secrets.mask(str(failure)), failure.final)
        await self._end_with(last)

    async def report_dispute(self, reason: str) -> None:
        advice = f"Its work waits for a decision, in the inbox of run {self._task.run.id}."
        comment = self._notice(f"dispute-{self._progress.attempt}", "The agent disputes a test:", reason, advice)
        await patiently(self._task, partial(self._tell, comment))

    # Before the work.

    async def _prepare(self) -> None:
        task, is_new = self._task, TRACKING not in self._task.state
        if is_new:
            base, ended = await self._require_free()
            tracking = await self._branch.begin(base, ended)
            with task.state.transaction():
                self._require_unclaimed()
                task.state[TRACKING] = tracking
        elif self._progress.number:
            await self._require_revisable()
        elif task.row.state is State.CREATED:  # since it failed, another run may have done its work
            await self._require_free()
        await self._branch.catch_up(fresh=not is_new)

    async def _require_free(self) -> tuple[str, str | None]:
        """Returns the ref of its base, and the head of an earlier pull request from its branch that is over."""
        task, branch, base, ended = self._task, self._branch, "HEAD", None
        await asyncio.to_thread(branch.local.require_possible)
        await self._connection.require_rights()
        if wanted := self._wanted:
            forge = self._connection.forge
            name = task.values.render(wanted.base) if wanted.base else (await forge.repository())["default_branch"]
            if name == branch.name:
                raise ForgeError(f"a pull request needs a branch other than its base, {name}")
            base = f"refs/heads/{name}"
            if pull := await forge.latest_pull(branch.name, name):
                ended = await self._after(pull, base)
        self._require_unclaimed()
        return base, ended

    async def _after(self, pull: Pull, base: str) -> str | None:
        """The branch has had this pull request. Returns its head if a new one may follow it."""
        task, remote = self._task, self._connection.remote
        if pull.state == "open" and (mark := Mark.of(pull.body)) and mark.run == task.run.id:
            self._note(pull)
            return None
        declined = pull.state == "closed" and (self._issue or (await self._branch.tips(base))[1])
        overtaken = pull.merged_at > task.run.row.created and TRACKING in task.state
        if pull.state == "open" or declined or overtaken:
            self._update(url=pull.url)
            raise Concluded(State.SKIPPED, f"{self._branch.name} already has the {pull.state} pull request {pull.url}")
        [head] = await remote.tips(f"refs/pull/{pull.number}/head")
        await remote.fetch(head)
        return head

    def _require_unclaimed(self) -> None:
        task, name = self._task, self._branch.name
        if other := task.run.tables.other_run_with(TRACKING.name, name):
            task.warn(message := f"run {other} is already at work on {name}: resume or cancel that run")
            raise Concluded(State.SKIPPED, message)

    async def _require_revisable(self) -> None:
        pull = await self._connection.forge.pull(self._progress.number)
        if pull.state != "open":
            self._task.warn(f"{pull.url} has been {pull.state}, so it is not revised")
        _require_open(pull)

    # After the work has landed.

    async def _publish(self) -> None:
        task, branch, forge = self._task, self._branch, self._connection.forge if self._wanted else None
        mark, base = self._mark(f"attempt-{task.row.attempts}"), branch.tracking.base.removeprefix("refs/heads/")
        if forge and not self._progress.number and (pull := await forge.latest_pull(branch.name, base)):
            if Mark.of(pull.body) == mark:  # it was opened, and then the process died or the reply was lost
                return await self._note_opened(pull)
            if pull.state == "open":  # by another task of this branch, or by a person
                self._note(pull)
        if self._progress.number:
            await self._require_revisable()
        pushed = await branch.push()
        if isinstance(pushed, Merge):
            if self._progress.unasked >= following.MOST_UNASKED:
                raise ForgeError(f"others keep pushing to {branch.name}: resume when they have finished")
            return self._revise({}, [], pushed)
        if number := self._progress.number:
            commit = None if pushed == branch.tracking.seen else pushed
            await self._comment(number, wording.reply(mark, self._result(), commit))
        elif not pushed:
            await self._tell(self._giving_up("The agent found nothing to change.", self._summary()))
        elif forge and self._wanted:
            title = wording.title(self._masked(await self._title(pushed)))
            body, draft = wording.description(mark, self._result()), self._wanted.draft
            pull = await forge.open_pull(head=branch.name, base=base, title=title, body=body, draft=draft)
            return await self._note_opened(pull)
        return self._update(attempt=task.row.attempts, at=time.time(), unmet=())

    async def _note_opened(self, pull: Pull) -> None:
        if self._wanted and self._wanted.labels:
            try:
                await self._connection.forge.add_labels(pull.number, self._wanted.labels)
            except ForgeError as error:
                self._task.warn(f"{pull.url} did not get its labels: {error}")
        with self._task.state.transaction():
            self._note(pull)
            self._update(attempt=self._task.row.attempts, at=time.time())

    def _note(self, pull: Pull) -> None:
        with self._task.state.transaction():
            self._update(number=pull.number, url=pull.url)
            self._task.emit("task.pull_request", url=pull.url)

    async def _title(self, commit: str) -> str:
        task = self._task
        if self._wanted and (written := self._wanted.title or task.spec.commit):
            try:
                return task.values.render(written).strip().partition("\n")[0] or self._branch.name
            except TaskError as error:
                raise ForgeError(f"the pull request's title cannot be filled in: {error}") from error
        return await self._branch.subject_of(commit)

    # Following.

    @property
    def _is_following(self) -> bool:
        return bool(self._progress.number and self._progress.attempt and self._wanted and self._wanted.follow)

    async def _look(self) -> None:
        branch, progress = self._branch, self._progress
        async with self._task.waits.slot_released():  # so that the tasks behind it can share its query
            _require_open(pull := await self._connection.forge.glance(progress.number))
        base = f"refs/heads/{pull.base}"
        tips = base_tip, head = await branch.tips(base, fresh=False)  # a forge's own record of it may lag
        if head and (causes := progress.due(await self._causes(pull, head, base_tip))):
            if await branch.tips(base) != tips:
                return await self._look()
            if progress.needs_person(causes):
                what = f"This has had {following.MOST_UNASKED} revisions that nobody asked for, and still needs work."
                await self._comment(pull.number, self._notice(f"stuck-{head}", what, "", "A comment gets another."))
                self._answer(causes)
            else:
                notes = [await self._note_of(cause) for cause in causes.values() if cause]
                conflicts = None in causes.values()
                merge = await branch.merge(head, base_tip, f"The branch {pull.base}") if conflicts else None
                return self._revise(causes, notes, merge)
        return self._update(looked=time.time())

    async def _causes(self, pull: Pull, head: str, base_tip: str) -> Causes:
        is_new_day = self._progress.is_new_day(time.time())
        is_read = pull.said == self._progress.read and not (pull.said and is_new_day)
        remarks = [] if is_read else await self._open_remarks(pull)
        is_passing = pull.without_failures == head and not is_new_day
        failures = [] if is_passing else await self._connection.forge.failures(head)
        # `mergeable` lags behind the base. Before a revision git is asked, so that a conflict needs no second one.
        ask_git = remarks or failures or not pull.mergeable
        conflicts = (await self._branch.merged(head, base_tip))[1:] if ask_git else []
        return following.causes_of(head, remarks, failures, conflicts)

    async def _open_remarks(self, pull: Pull) -> list[Remark]:
        """Those of writers that no pushed revision has met."""
        forge, met = self._connection.forge, {*self._progress.answered} - {*self._progress.unmet}
        found = await forge.remarks(pull.number)
        said = [it for it in found if it.key not in met and it.text.strip() and not Mark.of(it.text)]
        writers = {author for author in {each.author for each in said} if await forge.may_write(author)}
        remarks = [each for each in said if each.author in writers]
        if pull.said is not None:
            is_whole = pull.said.keys() <= {each.key for each in found}  # a forge's lists may lag
            self._update(read=pull.said if is_whole and not remarks else {})
        return remarks

    async def _note_of(self, cause: Remark | Failure) -> str:
        if isinstance(cause, Remark):
            return following.remark_note(cause)
        log = ""
        if cause.job and not self._has_hidden_tests:  # CI may run those, and print them
            with suppress(ForgeError):
                log = await self._connection.forge.log(cause)
        return following.failure_note(cause, log)

    def _revise(self, causes: Causes, notes: list[str], merge: Merge | None) -> None:
        task, progress = self._task, self._progress
        with task.state.transaction():
            if LAST_FAILURE in task.state:
                notes = [*notes, following.DISCARDED]
            if merge:
                self._branch.revise_from(merge)
                notes = [*notes, following.merge_note(merge.source, merge.conflicts)]
            self._answer(causes, unasked=0 if progress.is_asked_for(causes) else progress.unasked + 1)
            task.revise("\n\n".join(notes), by="the pull request" if progress.number else "the remote")

    def _answer(self, causes: Causes, **more: int) -> None:
        answered, unmet = {*self._progress.answered, *causes}, {*self._progress.unmet, *causes}
        self._update(answered=tuple(sorted(answered)), unmet=tuple(sorted(unmet)), **more)

    # Giving up, and comments.

    async def _end_with(self, failure: LastFailure) -> NoReturn:
        """Wait until the forge has the comment, which keeps later runs from paying for the same work."""
        await patiently(self._task, partial(self._tell, failure.comment))
        if not self._is_following:
            raise TaskError(failure.error, final=failure.final)
        await self._branch.drop_merge()
        raise RevisionGivenUp

    def _fall_back(self, failure: LastFailure) -> None:
        """The task's result and changes are again those of the pull request."""
        task, progress, changes = self._task, self._progress, self._task.run.tables.change_sets
        with task.state.transaction():
            task.warn(message := f"its revision is given up, and {progress.url} stays as it was: {failure.error}")
            task.result.go_back_to(progress.attempt, message)
            changes.delete_unlanded(task.row.id)
            changes.add(task.row.id, ON_A_BRANCH, time.time(), [])  # it covers what tasks inside it left in its copy
            self._update(attempt=task.row.attempts, at=time.time())

    def _giving_up(self, what: str, reason: str) -> str:
        if self._is_following:
            advice = "Nothing was pushed. A comment gets another revision."
        elif self._progress.number:
            advice = f"`orxtra resume {self._task.run.id} --from '{self._task.row.path}'` tries again."
        else:
            advice = f"To have it tried again, take the label `{self._label}` off and put it back."
        return self._notice(f"{GAVE_UP}-{self._progress.attempt}", what, reason, advice)

    def _notice(self, key: str, what: str, reason: str, advice: str) -> str:
        return wording.notice(self._mark(key), what, self._masked(reason), advice)

    async def _tell(self, text: str) -> None:
        """On its pull request, or else on its issue."""
        if self._wanted and (number := self._progress.number or self._issue):
            try:
                await self._comment(number, text)
            except ForgeError as error:
                self._task.warn(f"its comment on #{number} could not be made: {error}")

    async def _comment(self, number: int, text: str) -> None:
        forge, mark = self._connection.forge, Mark.of(text)
        for each in await forge.comments(number):
            if Mark.of(each.text) == mark and await forge.is_trusted(each.author):
                return
        await forge.comment(number, text)

    def _mark(self, key: str) -> Mark:
        return Mark(self._task.run.id, self._issue, f"{key}-{self._task.row.id}")

    # What may be said of the task.

    def _result(self) -> wording.Result:
        evidence = evidence_in(check.details for check in self._task.result.verdict()[1])
        lines = [self._masked(line) for line in (evidence.lines() if evidence else ())]
        spent = self._task.budget.spent
        return wording.Result(summary=self._summary(), evidence=lines, checks=self._checks(True), spent=spent)

    def _summary(self) -> str:
        """The last words of its agents. What a command prints is not for the public."""
        inside = [it for it in self._task.children.descendants() if not (it.parent and it.parent.spec.action.has_tries)]
        tasks = [each for each in (self._task, *inside) if each.agent or each.spec.action.has_tries]
        workers = [each for each in tasks if all(it.row.origin in (Origin.PLAN, Origin.ITEM) for it in each.lineage())]
        return self._masked("\n\n".join(as_text(each.result.output()) for each in workers))

    def _checks(self, passed: bool) -> list[str]:
        """A check's name may be its command, and so name a hidden test."""
        names = [self._masked(each.name) for each in self._task.result.verdict()[1] if each.passed is passed]
        return ["its checks"] if names and self._has_hidden_tests else names

    @property
    def _has_hidden_tests(self) -> bool:
        tasks = (*self._task.lineage(), *self._task.children.descendants())
        return any(check.hidden for each in tasks for check in each.spec.postchecks)

    def _masked(self, text: str) -> str:
        return KNOWN_TOKEN.sub(MASK, self._task.run.secrets.mask(text))

    @property
    def _progress(self) -> Progress:
        return self._task.state.get(PROGRESS, Progress())

    def _update(self, **fields: Any) -> None:
        self._task.state[PROGRESS] = replace(self._progress, **fields)

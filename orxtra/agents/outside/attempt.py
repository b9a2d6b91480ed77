"""One attempt of an outside agent. The program is started, and started again after each pause, until its turn ends."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.last_message import GaveUp, blocked_reason, note_dispute, without_objections
from orxtra.agents.builtin.providers import wait_for_keys, with_fallback
from orxtra.agents.outside.gateway import Gateway
from orxtra.agents.outside.interrupting import Halt, QuotaUsedUp, WaitsInTurn
from orxtra.agents.outside.launch import Launch, prepare_launch
from orxtra.agents.outside.permissions import Permissions
from orxtra.agents.outside.preflight import api_complaint, settings_complaint
from orxtra.agents.outside.recorder import REPORTED_COST, Recorder
from orxtra.core.errors import TaskError
from orxtra.core.inbox import InboxItem
from orxtra.core.money import Spending
from orxtra.engine.budgets import BudgetShort
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import services_of
from orxtra.engine.state import Lifetime, StateKey
from orxtra.execution.capture import Transcript
from orxtra.execution.processes.ending import GRACE, describe_exit
from orxtra.spec.agents import AgentSpec, ModelSpec

if TYPE_CHECKING:
    from orxtra.agents.outside.acp_client import AcpSession

SESSION = StateKey("harness.session", tuple[int, str], Lifetime.TASK)  # the conversation's id, and the session's
PROMPTED = StateKey("harness.prompted", bool, Lifetime.ATTEMPT)  # the program may have begun on this attempt
UNPAID = StateKey("harness.unpaid_request", tuple[str, str], Lifetime.ATTEMPT)  # its model, and its worst case

QUOTA_RETRY = 1800  # seconds, when the program does not say when its quota is reset
MOST_FOLLOW_UPS = 5
LONGEST_CAUSE = 300

INTERRUPTED = "You were interrupted. Go on from where you were, and check what a call that was cut off has done."
STARTED_AGAIN = "An earlier session began this task and cannot be resumed. The files are as it left them."
AFTER_REFUSAL = "Go on without that. If you cannot, say so."


class ProgramLost(Exception):
    """It ended while its task was waiting, which is no failure of its work."""


async def run_outside_agent(task: AttemptContext, agent: AgentSpec, conversation: Conversation) -> None:
    await wait_for_keys(task, agent)
    await with_fallback(task, lambda: agent.models, _Attempt(task, agent, conversation).run_with)


class _Attempt:
    def __init__(self, task: AttemptContext, agent: AgentSpec, conversation: Conversation) -> None:
        assert agent.harness
        self.task, self.agent, self.harness, self.conversation = task, agent, agent.harness, conversation
        self.permissions, self.waits = Permissions(task, agent), WaitsInTurn()
        before_request = partial(self.waits.run, lambda: services_of(task).agent_hooks.before_request(task))
        self.recorder = Recorder(agent, conversation, before_request, self._require_gateway)
        # These are of the program's latest start.
        self.gateway: Gateway | None = None
        self.transcript = Transcript()

    async def run_with(self, model: ModelSpec) -> None:
        task = self.task
        while True:
            answers = await self.permissions.answer_left_over()
            if unpaid := task.state.get(UNPAID):
                async with task.budget.reserve(self.agent, unpaid[0], Spending(known_cost=Decimal(unpaid[1]))):
                    task.state.discard(UNPAID)
            try:
                async with self.waits:
                    await self._run_once(model, answers)
                return
            except BudgetShort as short:
                task.state[UNPAID] = short.model, str(short.cost)
            except QuotaUsedUp as quota:
                await self._wait_for_reset(quota)
            except ProgramLost:
                continue

    async def _wait_for_reset(self, quota: QuotaUsedUp) -> None:
        resets_at = quota.resets_at if quota.resets_at and quota.resets_at > time.time() else time.time() + QUOTA_RETRY
        moment = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(resets_at))
        self.task.warn(
            f"the plan of {self.harness.label} is used up, so {self.task.row.path} waits until {moment}: {quota}"
        )
        await self.task.waits.until_time(resets_at)

    async def _run_once(self, model: ModelSpec, answers: list[str]) -> None:
        # An agent may choose the category of a task that it makes, and may have written settings.
        if complaint := api_complaint(self.agent) or settings_complaint(self.agent, self.task.folder):
            raise TaskError(complaint, final=True)
        agent, halt, is_acp = self.agent, Halt(), self.harness.protocol == "acp"
        prompt = "" if is_acp else self._prompt(resumed=False, notes=[])
        self.transcript = Transcript()
        async with AsyncExitStack() as stack:
            if agent.subscription:
                await stack.enter_async_context(self.recorder.reported(model))
            else:
                gateway = Gateway(model, (*agent.side_models, *agent.models), agent.max_tokens, self.recorder, halt)
                self.gateway = await stack.enter_async_context(gateway)
            access = {"url": self.gateway.url, "token": self.gateway.token} if self.gateway else {}
            launch = prepare_launch(self.task, agent, model, prompt, access)
            if self.gateway and launch.environment.sandbox:
                command = await stack.enter_async_context(self.gateway.reaching_into_sandbox(launch.command))
                launch = replace(launch, command=command)
            work = self._converse(launch, halt, answers) if is_acp else self._run_command(launch, prompt)
            message = await halt.unless_reported(work)
        if reason := blocked_reason(message):
            raise GaveUp(reason)
        self._require_gateway()
        if self.gateway and self.gateway.refusal:  # some programs give the provider's error as their answer
            raise TaskError(self.gateway.refusal)
        if is_acp and not message:
            raise TaskError(f"{self.harness.label} ended its turn without a message")
        if self.task.spec.output_schema is not None:
            self.task.result.set_output(without_objections(message), cut=self.transcript.stdout.cut)
        with self.task.state.transaction():
            note_dispute(self.task, message)
            self.conversation.end_turn()  # so a failed check comes back to it
            self.task.result.finish_work()

    async def _run_command(self, launch: Launch, prompt: str) -> str:
        task, transcript = self.task, self.transcript
        try:
            code = await task.run.executor.run(launch.environment, replace(launch.command, stdin=prompt), transcript)
        finally:
            task.result.set_text(log=transcript.stderr.text())
        printed = self.harness.output == "stdout"
        output = transcript.stdout.text().rstrip("\r\n") if printed else self.recorder.last_text
        task.result.set_output(output, cut=printed and transcript.stdout.cut)
        if code and not blocked_reason(output):
            raise self._exited(code)
        return output

    async def _converse(self, launch: Launch, halt: Halt, answers: list[str]) -> str:
        task, transcript = self.task, self.transcript
        with task.waits.clocks_stopped():
            await asyncio.to_thread(_import_acp)
        from orxtra.agents.outside.acp_client import AcpSession, streams_of

        permit = partial(self.permissions.permit, harmless=launch.harmless, suspended=self._suspended)
        session = AcpSession(self.recorder, permit, halt)
        run = partial(task.run.executor.run, launch.environment, transcript=transcript)
        async with streams_of(run, launch.command) as (reader, writer, exit_code):
            try:
                async with session.connected(reader, writer):
                    await self._take_turn(session, launch, answers)
            except ConnectionError:
                if self.waits.waiting:
                    raise ProgramLost from None
                await asyncio.wait([exit_code], timeout=GRACE)
                task.result.set_text(log=transcript.stderr.text())
                raise self._exited(exit_code.result() if exit_code.done() else None) from None
            except TaskError as error:
                task.result.set_text(log=transcript.stderr.text())
                raise TaskError(f"{self.harness.label}: {error}", final=error.final) from error
        task.result.set_output(session.last_message)
        return session.last_message

    async def _suspended(self, wait: Callable[[], Awaitable[InboxItem]]) -> InboxItem:
        """The run may end during the wait, and a request in flight would then be booked at its worst case."""
        if not (gateway := self.gateway):
            return await self.waits.run(wait)
        await gateway.pause()
        try:
            return await self.waits.run(wait)
        finally:
            gateway.unpause()

    async def _take_turn(self, session: "AcpSession", launch: Launch, answers: list[str]) -> None:
        task, permissions = self.task, self.permissions
        conversation_id, session_id = task.state.get(SESSION, (None, ""))
        resumed = conversation_id == self.conversation.id and await session.resume(session_id, task.folder, launch.meta)
        if not resumed:
            await session.start(task.folder, launch.meta)
        if launch.mode:
            await session.set_mode(launch.mode)
        with task.state.transaction():
            task.state[SESSION] = self.conversation.id, session.id
            if not resumed:
                task.state.discard(REPORTED_COST)
            prompt = self._prompt(resumed=resumed, notes=answers)
        for _ in range(MOST_FOLLOW_UPS):
            permissions.refusals, permissions.has_note = [], False
            await session.prompt(prompt)
            if not permissions.refusals or (session.last_message and not permissions.has_note):
                return
            # Some programs end their turn at a refusal, and none can be told the reason during the turn.
            prompt = task.run.secrets.mask("\n".join([*dict.fromkeys(permissions.refusals), AFTER_REFUSAL]))
            self.conversation.add_prompt(prompt)
        raise TaskError(f"it went on asking for what is refused. {permissions.refusals[-1]}")

    def _prompt(self, *, resumed: bool, notes: list[str]) -> str:
        """The attempt's prompt is always repeated, since a program that was cut off may not have stored it."""
        task, conversation = self.task, self.conversation
        start, interrupted = conversation.progress.start, PROMPTED in task.state
        parts = [conversation.messages[start].text]
        if resumed:
            notes = [INTERRUPTED, *notes] if interrupted else notes
        else:
            parts = [conversation.system, conversation.messages[0].text if start else "", *parts]
            notes = [STARTED_AGAIN, *notes] if interrupted or start else notes
            if (schema := task.spec.output_schema) is not None:
                notes = [*notes, f"Your last message must be only JSON that fits this schema: {json.dumps(schema)}"]
        said = task.run.secrets.mask("\n\n".join(notes))
        with task.state.transaction():
            task.state[PROMPTED] = True
            if said:
                conversation.add_prompt(said)
        return "\n\n".join(filter(None, [*parts, said]))

    def _require_gateway(self) -> None:
        """For a switch of a named program that its settings here do not yet cover."""
        if self.harness.name and self.gateway and (how := self.gateway.deviation()):
            advice = "look at its settings in the project, and at the task's `env` and `pass_env`"
            raise TaskError(f"{self.harness.label} worked {how}; {advice}", final=True)

    def _exited(self, code: int | None) -> TaskError:
        last_line = self.task.run.secrets.mask(self.transcript.stderr.text()).strip().rpartition("\n")[2]
        cause = (self.gateway and self.gateway.refusal) or last_line[-LONGEST_CAUSE:]
        ending = "closed its output" if code is None else describe_exit(code)
        return TaskError(f"{self.harness.label} {ending}" + (f": {cause}" if cause else ""))


def _import_acp() -> None:
    """It takes a second, which a command need not pay and other tasks should not wait for."""
    import orxtra.agents.outside.acp_client  # noqa: F401

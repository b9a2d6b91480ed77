"""Noting how each agent has done on its task, for the router and `orxtra agents`."""

import time

from orxtra.core.data import as_text
from orxtra.core.states import State
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import Recovery
from orxtra.store.learning import Performance

SUBSTANTIAL_CHARACTERS = 100


class RecordingRecovery(Recovery):
    def on_end(self, task: AttemptContext) -> None:
        if task.row.state in (State.COMPLETED, State.ESCALATED):
            self.record(task, succeeded=task.row.state is State.COMPLETED)

    def attempts_by_its_agent(self, task: AttemptContext) -> int:
        return max(task.row.failures, 0) + 1

    def record(self, task: AttemptContext, *, succeeded: bool) -> None:
        """A rehearsal says nothing of the real agent."""
        agent = task.agent
        if agent is None or task.row.attempt_started is None or task.run.row.rehearsal:
            return
        records, attempts = task.run.tables.track_records, self.attempts_by_its_agent(task)
        first = task.row.attempts - attempts + 1
        tokens, used_tools = records.effort(task.row.id, agent.name, first_attempt=first)
        earlier = task.result.earlier_attempts(since=first)
        seconds = time.time() - task.row.attempt_started
        seconds += sum(each.ended - each.started for each in earlier if each.ended and each.started)
        quality = (
            50
            + 20 * (succeeded and task.spec.output_schema is not None)
            + 10 * (succeeded and len(as_text(task.result.output())) >= SUBSTANTIAL_CHARACTERS)
            + 10 * used_tools
            + 10 * (succeeded and attempts == 1)
        )
        performance = Performance(succeeded=succeeded, seconds=seconds, tokens=tokens, quality=quality)
        records.add(agent.name, agent.domains, performance)

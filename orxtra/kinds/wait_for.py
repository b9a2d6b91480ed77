"""`wait_for`: waits for an event. Its output is the event's data."""

from collections.abc import Iterator
from dataclasses import dataclass

from orxtra.core.data import Json, holds_pairs
from orxtra.core.errors import TaskError
from orxtra.core.events import Event
from orxtra.core.states import Reason
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind
from orxtra.engine.waiting import Topic
from orxtra.spec.keys import REQUIRED, WrittenTable, data, key
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import fill
from orxtra.spec.values import Table, Text
from orxtra.store.secrets import event_subject


def _event_type(text: str, table: WrittenTable) -> str:
    if "{" in text:
        table.location.error("`wait_for` takes no placeholder; put what varies in `match`")
    return text


@dataclass(frozen=True, kw_only=True)
class AwaitEvent(TaskKind):
    kind = "wait_for"
    only_waits = True

    type: str = key(REQUIRED, Text, _event_type, name="wait_for")
    match: dict[str, Json] = key({}, Table, data)  # with templates in place of strings

    @property
    def label(self) -> str:
        return f"wait for {self.type}"

    def warnings(self, task: TaskSpec) -> Iterator[tuple[str, str]]:
        if any(sign in self.type for sign in "* "):
            message = "`wait_for` takes one exact type of event, such as deploy.finished, and no pattern or list"
            yield "wait_for", message

    async def run(self, attempt: AttemptContext) -> None:
        run, timeout = attempt.run, attempt.spec.timeout
        deadline = timeout and (attempt.row.attempt_started or 0) + timeout
        pairs = run.secrets.mask_data(fill(self.match, attempt.values.lookup))  # as the events' data is
        taken = run.tables.taken_events(attempt.row.id)

        def earliest() -> Event | None:
            events = run.events([self.type], after=run.row.first_event)
            found = next((event for event in events if event not in taken and holds_pairs(event.data, pairs)), None)
            return None if found is None or (deadline and found.time > deadline) else found

        topics = [Topic(self.type, pairs)]
        await attempt.waits.until(Reason.EVENT, earliest, topics, deadline, event=self.type, match=pairs)
        if not (event := earliest()):
            raise TaskError(f"timed out: no {self.type} event came within {timeout:g}s")
        with attempt.state.transaction():
            taken.add(event)
            attempt.result.set_output(attempt.values.unmasked(event.data, event_subject(event.id)))
            attempt.result.finish_work()

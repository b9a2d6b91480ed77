"""`ask`: waits for a person's approval or answer. Its output is the answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from orxtra.core.errors import TaskError
from orxtra.core.inbox import APPROVE, REJECT, ItemKind
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind
from orxtra.engine.inbox import QUESTION
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import REQUIRED, key, template
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import Template
from orxtra.spec.values import ScalarText, ScalarTexts, Text
from orxtra.store.secrets import answer_subject


@dataclass(frozen=True, kw_only=True)
class AskPerson(TaskKind):
    kind = "ask"
    only_waits = asks_person = True

    question: Template = key(REQUIRED, Text, template, name="ask")
    # None is an approval, and () takes any text.
    options: tuple[str, ...] | None = key(None, ScalarTexts, lambda options, _: tuple(dict.fromkeys(options)))
    assume: str | None = key(None, ScalarText)

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        options, assume, location = table.values.get("options"), table.values.get("assume"), table.at("assume")
        if assume is not None and "options" not in table.location.value:
            location.error("an approval cannot `assume` an answer; give `options` to make it a question")
        elif assume is not None and options and assume not in options:
            location.error(f"`assume` is {assume!r}, which is not an option{location.suggestion(assume, options)}")
        return cls.from_keys(table)

    @property
    def is_approval(self) -> bool:
        return self.options is None

    @property
    def label(self) -> str:
        return "approval" if self.is_approval else "question"

    def warnings(self, task: TaskSpec) -> Iterator[tuple[str, str]]:
        if self.assume is not None and task.timeout is None:
            yield "assume", "`assume` has no effect without `timeout`"

    async def run(self, attempt: AttemptContext) -> None:
        approval, timeout = self.is_approval, attempt.spec.timeout
        item = await attempt.inbox.ask(
            QUESTION,
            ItemKind.APPROVAL if approval else ItemKind.QUESTION,
            attempt.values.render(self.question),
            (APPROVE, REJECT) if self.options is None else self.options,
            {} if self.assume is None else {"assume": self.assume},
            timeout and (attempt.row.attempt_started or 0) + timeout,
        )
        answer = self.assume if item.answer is None else item.answer
        if answer is None:
            raise TaskError(f"timed out: nobody answered within {timeout:g}s")
        attempt.result.set_output(attempt.values.unmasked(answer, answer_subject(item.id)))
        log = f"Nobody answered, so {answer!r} was assumed." if item.answer is None else item.note
        attempt.result.set_text(log=log)
        if approval and answer == REJECT:
            raise TaskError(f"rejected by {item.answerer}" + (f": {item.note}" if item.note else ""), final=True)

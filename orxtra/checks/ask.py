"""`ask`: a person sees the diff and the other checks' results, and approves, asks for a revision, rejects or drops."""

import secrets
from dataclasses import dataclass
from typing import Self

from orxtra.core.data import Json, as_text, plain, shorten
from orxtra.core.inbox import APPROVE, DROP, REJECT, ItemKind
from orxtra.engine.extensions import CheckKind, CheckOutcome, CheckRun
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.file_status import listed
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import REQUIRED, key, template
from orxtra.spec.template import Template
from orxtra.spec.values import Text

LONGEST_OUTPUT = 20_000

# Names the question. It goes when the checks start afresh, so that an old answer is not taken for a new one.
QUESTION = StateKey("review.question", str, Lifetime.CHECKS)
# The question, the change and the answer. They stand if the landing is refused, and the checks then run again.
APPROVAL = StateKey("review.approval", tuple[str, str, str], Lifetime.ATTEMPT)


@dataclass(frozen=True, kw_only=True)
class AskCheck(CheckKind):
    kind = "ask"
    shorthand = "question"
    only_text = reviews = asks_person = True
    mechanical = False

    question: Template = key(REQUIRED, Text, template)
    name: str = ""

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        if not table.scope.has_output:
            table.location.error("`ask` reviews finished work, so it is a post-check; here, depend on an `ask` task")
            return None
        return cls.from_keys(table, name=table.values["question"])

    async def evaluate(self, check_run: CheckRun) -> CheckOutcome:
        return await ask_for_review(check_run, check_run.task.values.render(self.question))


async def ask_for_review(check_run: CheckRun, question: str, **shown: Json) -> CheckOutcome:
    task, key, approval = check_run.task, QUESTION.of(check_run.key), APPROVAL.of(check_run.key)
    # To accept work in spite of some failures is not to accept it with others.
    asked = task.run.secrets.mask("\n".join([question, *(it.message for it in check_run.earlier if not it.passed)]))
    if key not in task.state:
        if (earlier := task.state.get(approval)) and earlier[:2] == (asked, await check_run.files.change_id()):
            return CheckOutcome(True, earlier[2])
        task.state[key] = f"review {secrets.token_hex(4)}"
    details = {
        "review": True,
        **shown,
        "output": shorten(task.run.secrets.mask(as_text(task.result.output())), LONGEST_OUTPUT),
        "checks": [plain(each) for each in check_run.earlier],
        "diff": task.result.last_attempt().diff,
        "versions": task.run.tables.net_changes().of_task(task.row.path),  # to compare a revision with
        **(plain(loan) if (loan := await check_run.files.lend()) else {}),
    }
    item = await task.inbox.ask(task.state[key], ItemKind.APPROVAL, question, [APPROVE, REJECT], details)
    edited = await check_run.files.take_back()
    who = item.answerer + (f", who edited {listed(edited)}" if edited else "")
    note = f": {item.note}" if item.note and item.note.strip() else ""
    if item.answer == APPROVE:
        if change := await check_run.files.change_id():
            task.state[approval] = asked, change, task.run.secrets.mask(f"approved by {who}{note}")
        return CheckOutcome(True, f"approved by {who}{note}")
    if item.answer == DROP:
        return CheckOutcome(False, f"dropped by {item.answerer}{note}", {"dropped": True}, then="drop")
    if item.answer == REJECT and note:
        return CheckOutcome(False, f"{who}{',' * bool(edited)} asks for a revision{note}", then="revise")
    return CheckOutcome(False, f"rejected by {who}{note}", {"rejected": True}, then="stop")

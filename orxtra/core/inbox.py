"""An inbox item, which is something that a person is asked, and the kinds of item."""

import re
import time
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Literal, TypeAlias

from orxtra.core.data import Json
from orxtra.core.errors import Refused, refusing
from orxtra.core.events import describe_principal, iso_time
from orxtra.core.money import dollars, parse_amount

APPROVE, REJECT = "approve", "reject"
DROP = "drop"  # discards isolated work that is under review
FAIL = "fail"  # rejects a review for good, where `reject` with a note would ask for a revision
RETRY, IGNORE = "retry", "ignore"


class ItemKind(StrEnum):
    APPROVAL = "approval"
    QUESTION = "question"
    ESCALATION = "escalation"
    BUDGET = "budget"
    INTERRUPTED = "interrupted"
    ASSUMPTION = "assumption"


@dataclass(frozen=True, kw_only=True)
class InboxItem:
    """Resolved once: answered, or withdrawn by its run with no `answer`. With no `options`, any text is an answer."""

    id: int
    run_id: str
    task: str | None
    kind: str  # an `ItemKind`
    question: str
    options: list[str]
    details: dict[str, Json]
    opened: str
    deadline: str | None = None
    resolved: str | None = None
    resolved_by: str | None = None
    answer: str | None = None
    note: str | None = None
    folder: str | None = None  # the copy that holds the isolated work of an open review

    @property
    def answerer(self) -> str:
        return describe_principal(self.resolved_by)

    @property
    def overdue(self) -> bool:
        """Whether it is too late to answer."""
        return self.deadline is not None and self.deadline < iso_time(time.time())


WithdrawnWith: TypeAlias = Literal["attempt", "run"]
ItemLayout: TypeAlias = Literal["details", "tool_call", "plan", "review", "failed_checks", "tries"]  # as in item.html


class InboxKind:
    """How the items of one kind are answered and shown. The defaults describe a plain question."""

    withdrawn_with: WithdrawnWith | None = "attempt"
    """Whose end withdraws an item that is still open. With None, the item outlives its run."""

    dismissible: bool = False
    """Nothing waits for the item, so a person may close it without an answer."""

    # Answering.

    def validate(self, item: InboxItem, answer: str) -> None:
        """Raise `Refused` unless the item accepts this answer."""
        if item.options and answer not in item.options:
            raise Refused(f"{answer!r} is not an answer to inbox item {item.id}: choose from {', '.join(item.options)}")

    # Display.

    color: Literal["yellow", "red"] = "yellow"

    fixed_options: bool = False
    """The options are orxtra's own words, not a user's, so their buttons are capitalized."""

    primary_option: str | None = None
    """The option whose button is highlighted."""

    metavar: str = "TEXT"
    """Stands for a free-form answer in a suggested command."""

    input_rows: int = 2

    repeats_failure: bool = False
    """The question restates a task's failure, so views that show the failure leave the question out."""

    def input_label(self, item: InboxItem) -> str:
        """The label of the dashboard's field for a free-form answer."""
        return "Your answer"

    def shown_details(self, item: InboxItem) -> dict[str, Json]:
        hidden = ("item", "item_name") if "item_name" in item.details else ()  # the name stands beside the task's
        return {name: value for name, value in item.details.items() if name not in hidden}

    def layout(self, item: InboxItem) -> ItemLayout:
        """What the dashboard shows below the question."""
        return "details"

    def shown_changes(self, item: InboxItem) -> Literal["own", "visible"] | None:
        """Which file changes are shown with the item."""
        return None


class Approval(InboxKind):
    """An approval: yes or no to a task, a tool call, a plan, or finished work that is under review."""

    fixed_options = True
    primary_option = APPROVE

    def validate(self, item: InboxItem, answer: str) -> None:
        if not ((answer == FAIL and item.details.get("review")) or (answer == DROP and item.folder)):
            super().validate(item, answer)

    def layout(self, item: InboxItem) -> ItemLayout:
        if item.details.get("review"):
            return "review"
        if isinstance(item.details.get("arguments"), dict):
            return "tool_call"
        return "plan" if isinstance(item.details.get("plan"), dict) else "details"

    def shown_changes(self, item: InboxItem) -> Literal["own", "visible"] | None:
        if item.details.get("review"):
            return "own"
        return None if "tool" in item.details else "visible"

    def shown_details(self, item: InboxItem) -> dict[str, Json]:
        if item.details.get("review"):  # views lay out its checks and its diff themselves
            laid_out = ("review", "checks", "diff", "versions", "ignored_files", "ignored_diff", "folder")
            return {name: value for name, value in super().shown_details(item).items() if name not in laid_out}
        return super().shown_details(item)


class Question(InboxKind):
    """A question from a task or an agent, answered with one of its options or, if it has none, with any text."""

    def layout(self, item: InboxItem) -> ItemLayout:
        return "tries" if "tries" in item.details else "details"

    def shown_details(self, item: InboxItem) -> dict[str, Json]:
        return {name: value for name, value in super().shown_details(item).items() if name != "tries"}

    def shown_changes(self, item: InboxItem) -> Literal["own", "visible"] | None:
        return None if "tries" in item.details else "visible"


class Escalation(InboxKind):
    """A failure that ended the run. The answer says whether the next resume retries the task or ignores its failure."""

    withdrawn_with = "run"
    dismissible = True
    color = "red"
    fixed_options = True
    primary_option = RETRY
    repeats_failure = True

    def layout(self, item: InboxItem) -> ItemLayout:
        return "failed_checks"


class BudgetRequest(InboxKind):
    """A budget has run out, and the answer is its new total.

    An item's details have a `scope` for a budget in dollars, or a `limit` for a number of tokens or tool calls.
    """

    withdrawn_with = "run"
    metavar = "AMOUNT"
    input_rows = 1

    def validate(self, item: InboxItem, answer: str) -> None:
        if (limit := item.details.get("limit")) and not (re.fullmatch("[0-9]{1,15}", answer) and int(answer) > limit):
            raise Refused(f"the answer is the new total, so it must be a whole number above {limit}")
        if "scope" in item.details:
            with refusing(ValueError):
                amount = parse_amount(answer)
            if amount <= (current := Decimal(str(item.details["amount_usd"]))):
                raise Refused(f"the answer is the budget's new total, so it must be more than {dollars(current)}")

    def input_label(self, item: InboxItem) -> str:
        return "New total" if "limit" in item.details else "New total, in US dollars"

    def shown_details(self, item: InboxItem) -> dict[str, Json]:
        return {}  # the question already gives the figures


class Interruption(InboxKind):
    """A task was interrupted in work that may not be safe to repeat. The answer says whether to run it again."""

    fixed_options = True


class Assumption(InboxKind):
    """What the Overseer assumed without waiting. A person can contradict it, even after the run has ended."""

    withdrawn_with = None


KINDS: dict[str, InboxKind] = {
    ItemKind.APPROVAL: Approval(),
    ItemKind.QUESTION: Question(),
    ItemKind.ESCALATION: Escalation(),
    ItemKind.BUDGET: BudgetRequest(),
    ItemKind.INTERRUPTED: Interruption(),
    ItemKind.ASSUMPTION: Assumption(),
}


def kind_of(item: InboxItem) -> InboxKind:
    return KINDS[item.kind]

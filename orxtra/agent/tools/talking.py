"""The tools that speak to others: `notepad` to the run's agents, and `ask` to a person."""

from collections.abc import Sequence

from orxtra.agent.tools.tool import SOME_TEXT, TEXT, Use, tool
from orxtra.core.inbox import ItemKind
from orxtra.engine import asking
from orxtra.engine.task import Task
from orxtra.store.conversations import Notepad


def notes(task: Task) -> Notepad:
    return Notepad(task.run.store.db, task.run.id)


@tool(text=TEXT)
async def notepad(use: Use, text: str = "") -> str:
    """Add `text` to the notes that all agents in this run share. With no text, read them."""
    if not text:
        return _read(use)
    use.with_result(lambda: notes(use.task).append(use.task.path, use.agent.name, use.task.run.secrets.mask(text)))
    return "Noted."


@tool()
async def read_notepad(use: Use) -> str:
    """Read the notes that all agents in this run share."""
    return _read(use)


@tool(question=SOME_TEXT, options={"type": "array", "items": SOME_TEXT})
async def ask(use: Use, question: str, options: Sequence[str] = ()) -> str:
    """Ask a person, and wait for the answer. They choose one of `options` or, with none, write any text."""
    choices = list(dict.fromkeys(options))
    item = await asking.ask(
        use.task, f"{use.key} asks", ItemKind.QUESTION, question, choices, {"agent": use.agent.name}
    )
    answer = item.answer if item.answer is not None else "[No answer was given.]"
    return f"{answer}\nNote: {item.note}" if item.note else answer


def _read(use: Use) -> str:
    use.how_to_read_rest = "These are the oldest and the newest notes: a person can read the rest in the state file"
    return notes(use.task).text() or "[The notepad is empty.]"

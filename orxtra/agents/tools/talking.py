"""The tools that speak to others: `notepad` to the run's agents, and `ask` to a person."""

from collections.abc import Sequence

from orxtra.agents.tools.tool import SomeText, ToolContext, read_only_tool, tool
from orxtra.core.inbox import ItemKind


@tool
async def notepad(context: ToolContext, text: str = "") -> str:
    """Add `text` to the notes that all agents in this run share. With no text, read them."""
    task = context.task
    if not text:
        return await read_notepad.run(context)
    context.with_result(task.run.tables.notepad.append, task.row.path, context.agent.name, task.run.secrets.mask(text))
    return "Noted."


@read_only_tool
async def read_notepad(context: ToolContext) -> str:
    """Read the notes that all agents in this run share."""
    context.how_to_read_rest = "These are the oldest and the newest notes: a person can read the rest in the state file"
    return context.task.run.tables.notepad.text() or "[The notepad is empty.]"


@tool
async def ask(context: ToolContext, question: SomeText, options: Sequence[SomeText] = ()) -> str:
    """Ask a person, and wait for the answer. They choose one of `options` or, with none, write any text."""
    choices = list(dict.fromkeys(options))
    item = await context.task.inbox.ask(
        f"{context.key} asks", ItemKind.QUESTION, question, choices, {"agent": context.agent.name}
    )
    answer = item.answer if item.answer is not None else "[No answer was given.]"
    return f"{answer}\nNote: {item.note}" if item.note else answer

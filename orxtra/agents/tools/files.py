"""The tools that read, search and change the workspace's files."""

import asyncio
from pathlib import Path
from typing import Annotated
from weakref import WeakValueDictionary

from pydantic import Field

from orxtra.agents.tools import reading, writing
from orxtra.agents.tools.reading import Found, find_files, find_lines
from orxtra.agents.tools.tool import SomeText, ToolContext, read_only_tool, tool
from orxtra.agents.tools.writing import Delete, Edit, FileOperation, Write
from orxtra.core.errors import TaskError
from orxtra.core.secrets import MASK
from orxtra.engine.context import RunContext


@read_only_tool
async def read(
    context: ToolContext,
    path: SomeText,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 0,
) -> str:
    """Read a text file. `offset` is the first line to give, counted from 1, and `limit` the number of lines."""
    offset = max(offset, 1)
    excerpt = await context.on_files(reading.read, context.bounds, path, offset, limit or None)
    context.seen[excerpt.name] = excerpt.sha256
    if excerpt.text is None:
        return "[This is a binary file.]"
    if not excerpt.text:
        return f"[The file has only {excerpt.lines} lines.]" if excerpt.lines else "[The file is empty.]"
    cut_at = offset + excerpt.text.count("\n", 0, context.longest_result // 2)
    context.how_to_read_rest = (
        f"The file has {excerpt.lines} lines: to read the rest, call read with offset={cut_at} and a limit. "
        "To look inside one very long line, use grep"
    )
    return excerpt.text


@read_only_tool
async def glob(context: ToolContext, pattern: SomeText) -> str:
    """List the files whose paths fit a glob, such as `src/**/*.py`. Files that git ignores are left out."""
    return _listed(await context.on_files(find_files, context.bounds, pattern), "No file fits.")


@read_only_tool
async def grep(context: ToolContext, pattern: SomeText, path: str = ".") -> str:
    """Find the lines that match a regular expression, in one file or folder or else in the whole workspace."""
    return _listed(await context.on_files(find_lines, context.bounds, pattern, path), "No line matches.")


@tool
async def write(context: ToolContext, path: SomeText, content: str) -> str:
    """Create a file, or replace the whole of one that you have read."""
    _refuse_mask(content)
    return f"Wrote {await _change(context, path, Write(content))}."


@tool
async def edit(context: ToolContext, path: SomeText, old: SomeText, new: str, replace_all: bool = False) -> str:
    """Replace the exact text `old` with `new` in a file that you have read. Without `replace_all` it must be unique."""
    _refuse_mask(new)
    return f"Edited {await _change(context, path, Edit(old, new, replace_all))}."


@tool
async def delete(context: ToolContext, path: SomeText) -> str:
    """Delete a file that you have read."""
    return f"Deleted {await _change(context, path, Delete())}."


async def _change(context: ToolContext, path: str, change: FileOperation) -> str:
    """The intended hash is stored first. If the file has it after a crash, the write is done."""
    intended = context.note
    if not intended or await context.on_files(writing.current_hash, intended["name"]) != intended["sha256"]:
        planned = await context.on_files(writing.plan, context.bounds, path, change, context.conversation.seen)
        if planned.before is not None and await context.on_files(writing.save_if_ignored, context.bounds, planned.name):
            message = f"git ignores {planned.name}, so what it held was saved in {context.bounds.displaced}"
            context.with_result(context.task.warn, message)
        intended = {"name": planned.name, "sha256": planned.after}
        context.remember(intended)
        # On a shared disk, the lock that `commit` takes may not reach to another machine.
        locks = context.task.run.shared(_write_locks)
        async with locks.setdefault(context.environment.folder / planned.name, asyncio.Lock()):
            await context.on_files(writing.commit, planned)
    context.seen[intended["name"]] = intended["sha256"]
    return str(intended["name"])


def _write_locks(run: RunContext) -> WeakValueDictionary[Path, asyncio.Lock]:
    return WeakValueDictionary()


def _refuse_mask(text: str) -> None:
    if MASK in text:
        raise TaskError(f"the text holds {MASK}, which would overwrite a secret. Use edit on the text around it")


def _listed(found: Found, otherwise: str) -> str:
    more = [f"[These are the first {len(found.lines)}. Narrow the search to see the rest.]"] if found.more else []
    return "\n".join(found.lines + more) or otherwise

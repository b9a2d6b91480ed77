"""Running workflows from Python, over the same operations as the command line."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

from orxtra.core.errors import Refused, refusing
from orxtra.core.events import Event
from orxtra.core.money import parse_amount
from orxtra.core.summary import RunSummary
from orxtra.service.operations import execution
from orxtra.service.operations.options import RunOptions
from orxtra.service.operations.session import Session

AnyPath: TypeAlias = str | os.PathLike[str]


class Options(TypedDict, total=False):
    workspace: AnyPath  # as `-C`, but the current folder stays as it is
    db: AnyPath
    jobs: int | None
    budget: Decimal | float | str | None
    limit: int | None
    no_cache: bool
    rehearse: AnyPath | None
    wait: bool | None
    cluster: str | None
    on_event: Callable[[Event], None] | None


class ResumeOptions(Options, total=False):
    reload: bool
    from_paths: str | Sequence[str]
    restore: bool
    as_is: bool


def run(path: AnyPath, inputs: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> RunSummary:
    """Run a workflow file. A run that fails or waits is returned too; what is refused raises `OrxtraError`."""
    _refuse_running_loop("run")
    return asyncio.run(run_async(path, inputs, **options))


def resume(run_id: str, **options: Unpack[ResumeOptions]) -> RunSummary:
    """Go on with the run that an id, a unique prefix or `latest` names."""
    _refuse_running_loop("resume")
    return asyncio.run(resume_async(run_id, **options))


async def run_async(path: AnyPath, inputs: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> RunSummary:
    """Cancelling it interrupts the run, and leaves it resumable."""
    session, chosen = _read(dict(options), Options)
    with session:
        return await execution.run(session, Path(path), RunOptions(inputs=inputs or {}, **chosen))


async def resume_async(run_id: str, **options: Unpack[ResumeOptions]) -> RunSummary:
    session, chosen = _read(dict(options), ResumeOptions)
    with session:
        return await execution.resume(session, run_id, RunOptions(**chosen))


def _read(options: dict[str, Any], known: type) -> tuple[Session, dict[str, Any]]:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    folder, db = Path(options.pop("workspace", ".")), options.pop("db", None)
    if not folder.is_dir():
        raise Refused(f"the workspace {folder} is not a folder")
    if options.get("budget") is not None:
        with refusing(ValueError, "budget: "):
            options["budget"] = parse_amount(options["budget"])
    if options.get("rehearse") is not None:
        options["rehearse"] = Path(options["rehearse"])
    if isinstance(options.get("from_paths"), str):
        options["from_paths"] = [options["from_paths"]]
    return Session.local(folder, db and Path(db)), options


def _refuse_running_loop(name: str) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise RuntimeError(f"orxtra.{name} would block this event loop: use `await orxtra.{name}_async(...)`")

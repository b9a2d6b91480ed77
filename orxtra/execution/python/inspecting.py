"""Questions about a user's functions, and ways to call them. These run in the user's process, through `Python.call`."""

import inspect
from collections.abc import Awaitable

from orxtra.core.data import Json
from orxtra.execution.python.child import explain
from orxtra.execution.python.importing import resolve

UNRESOLVED = f"{__name__}:unresolved"
DESCRIBE = f"{__package__}.signatures:describe"
CALL_TOOL = f"{__package__}.signatures:call_tool"
CALL_FOR_EFFECT = f"{__name__}:call_for_effect"


def unresolved(targets: list[str]) -> dict[str, str]:
    """Each `module:function` that cannot be called, with the cause."""
    causes = {}
    for target in targets:
        try:
            resolve(target)
        except BaseException as error:  # importing runs the module, which may even call sys.exit
            causes[target] = explain(error)
    return causes


def call_for_effect(target: str, *args: Json) -> Awaitable[None] | None:
    """Drop what it returns, so that a function which has done its work never fails for returning an object."""
    result = resolve(target)(*args)

    async def later() -> None:
        await result

    return later() if inspect.isawaitable(result) else None

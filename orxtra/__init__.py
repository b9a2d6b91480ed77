"""Make for agent work. What this module exports is the whole public API."""

from typing import TYPE_CHECKING

from orxtra.core.errors import NonRetryableError, OrxtraError

if TYPE_CHECKING:
    from orxtra.api import resume, resume_async, run, run_async
    from orxtra.core.contexts import CheckContext, CheckResult, StepContext, TaskContext
    from orxtra.core.events import Event
    from orxtra.core.summary import RunSummary, TaskSummary

__version__ = "0.3.0"
__all__ = [
    "CheckContext",
    "CheckResult",
    "Event",
    "NonRetryableError",
    "OrxtraError",
    "RunSummary",
    "StepContext",
    "TaskContext",
    "TaskSummary",
    "resume",
    "resume_async",
    "run",
    "run_async",
]


def __getattr__(name: str) -> object:
    """Every check and every command imports this module, so each part is loaded when it is first used."""
    if name not in __all__:
        raise AttributeError(f"module 'orxtra' has no attribute {name!r}")
    if name in ("CheckContext", "CheckResult", "StepContext", "TaskContext"):
        from orxtra.core import contexts

        return getattr(contexts, name)
    if name in ("Event", "RunSummary", "TaskSummary"):
        from orxtra.core import events, summary

        return getattr(events if name == "Event" else summary, name)
    from orxtra import api

    return getattr(api, name)

"""Make for agent work. What this module exports is the whole public API."""

from orxtra.core.contexts import CheckContext, CheckResult, StepContext, TaskContext
from orxtra.core.errors import NonRetryableError

__version__ = "0.1.0"
__all__ = ["CheckContext", "CheckResult", "NonRetryableError", "StepContext", "TaskContext"]

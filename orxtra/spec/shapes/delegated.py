"""The arguments with which a model creates tasks. Models write null for what they leave out."""

from orxtra.spec.shapes.values import Name, Shape, Strings, Text, TimeLimit
from orxtra.spec.shapes.workflow import Tasks


class Delegated(Shape):
    name: Name
    depends_on: Strings | None = None
    checks: Strings | None = None


class DelegatedTask(Delegated):
    task_prompt: Text
    agent: str | None = None


class DelegatedGroup(Delegated):
    goal: str | None = None
    tasks: Tasks


class DelegatedWait(Delegated):
    event: Text
    timeout: TimeLimit | None = None

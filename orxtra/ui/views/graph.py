"""A plan, drawn as a tree or written for Mermaid or Graphviz."""

from collections.abc import Iterator, Mapping
from itertools import count as numbers

from orxtra.core.data import Json, count
from orxtra.core.money import dollars
from orxtra.spec.plan import Plan, generations
from orxtra.spec.task_spec import TaskSpec
from orxtra.ui.views.text import Line, brief, printable


def tree(plan: Plan) -> Iterator[Line]:
    yield [(plan.name, "bold"), *((f"  {note}", "dim") for note in _notes(plan.root))]
    yield from _branches(plan.root, "")
    yield []
    yield [("Tasks with the same number can run in parallel; each starts once those it comes after have ended.", "dim")]


def _branches(group: TaskSpec, indent: str) -> Iterator[Line]:
    stages = generations(_children(group))
    staged = [(stage, task) for stage, tasks in enumerate(stages, 1) for task in tasks]
    for place, (stage, task) in enumerate(staged, 1):
        last = place == len(staged)
        after = [f"after {', '.join(task.depends_on)}"] if task.depends_on else []
        notes = "; ".join(after + _notes(task))
        yield [
            (f"{indent}{'└─' if last else '├─'} {stage} ", "dim"),
            (task.name, "bold"),
            f"  {_work(task)}",
            (f"  ({notes})" if notes else "", "dim"),
        ]
        yield from _branches(task, indent + ("   " if last else "│  "))


def outline(group: TaskSpec) -> Iterator[Json]:
    for task in _children(group).values():
        yield {"name": task.name, "does": _work(task), "depends_on": task.depends_on, "tasks": list(outline(task))}


def mermaid(plan: Plan) -> Iterator[str]:
    def label(task: TaskSpec) -> str:
        lines = (printable(task.name), printable(_work(task)))
        return "<br>".join("".join(c if c.isalnum() or c in " -./" else f"#{ord(c)};" for c in line) for line in lines)

    def group(parent: TaskSpec, indent: str) -> Iterator[str]:
        children = _children(parent)
        ids = {name: f"t{next(unused)}" for name in children}  # a name such as `end` would be a keyword
        for name, task in children.items():
            if _children(task):
                yield f'{indent}subgraph {ids[name]} ["{label(task).replace("<br>", ": ")}"]'
                yield from group(task, f"{indent}  ")
                yield f"{indent}end"
            else:
                yield f'{indent}{ids[name]}["{label(task)}"]'
        for name, task in children.items():
            yield from (f"{indent}{ids[needed]} --> {ids[name]}" for needed in task.depends_on)

    unused = numbers()
    yield "flowchart TD"
    yield from group(plan.root, "  ")


def dot(plan: Plan) -> Iterator[str]:
    def quote(*lines: str) -> str:
        escaped = (printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
        return '"' + "\\n".join(escaped) + '"'

    def group(parent: TaskSpec, prefix: str, indent: str) -> Iterator[str]:
        for name, task in _children(parent).items():
            node = f"{quote(prefix + name)} [label={quote(name, _work(task))}];"
            if _children(task):  # an edge cannot end at a cluster, so the group is also a node inside its own
                yield f"{indent}subgraph {quote(f'cluster {prefix}{name}')} {{"
                yield f"{indent}  {node}"
                yield from group(task, f"{prefix}{name}/", f"{indent}  ")
                yield f"{indent}}}"
            else:
                yield indent + node
        for name, task in _children(parent).items():
            yield from (f"{indent}{quote(prefix + needed)} -> {quote(prefix + name)};" for needed in task.depends_on)

    yield f"digraph {quote(plan.name)} {{"
    yield "  node [shape=box, style=rounded];"
    yield from group(plan.root, "", "  ")
    yield "}"


def _children(task: TaskSpec) -> Mapping[str, TaskSpec]:
    return (task.action.each or task).action.children


def _work(task: TaskSpec) -> str:
    return brief(task.action.label, 64)


def _notes(task: TaskSpec) -> list[str]:
    checks = len(task.prechecks) + len(task.postchecks)
    notes = [
        task.run_after != "success" and f"run_after {task.run_after}",
        task.when and "conditional",
        checks and count(checks, "check"),
        task.retry and f"retry {task.retry}",
        task.budget is not None and f"budget {dollars(task.budget)}",
        task.isolate and "isolated",
        task.allow_failure and "may fail",
    ]
    found = [note for note in notes if isinstance(note, str)]
    return found + _notes(task.action.each) if task.action.each else found

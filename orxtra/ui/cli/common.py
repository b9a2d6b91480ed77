"""What all commands share: the output streams, common arguments, and the `Call` that each is given."""

import json
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeAlias, TypeVar

import typer

from orxtra.core.data import Json, Lazy, as_text, plain
from orxtra.core.errors import Problem, Refused, refusing
from orxtra.core.limits import MAX_OUTPUT_BYTES, MIB
from orxtra.ui.views.screen import Screen
from orxtra.ui.views.text import Line

if TYPE_CHECKING:
    from orxtra.service.operations.outputs import Outputs
    from orxtra.service.operations.session import Session

T = TypeVar("T")

out = Screen("stdout")  # results
err = Screen("stderr")  # progress, warnings and errors

Command: TypeAlias = Callable[..., int | None]
"""It takes a `PlainCall` or a subclass, then typer's arguments and options. It may return an exit code."""

Reload = Annotated[bool, typer.Option("--reload", help="Take the changes to the run's files.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `latest`.")]
TaskPath = Annotated[str | None, typer.Argument(metavar="[TASK]", help="A task's path, such as release/fix[3].")]
InputFlags = Annotated[
    list[str] | None,
    typer.Option("--input", "-i", metavar="NAME=VALUE", help="An input; NAME=@file reads a file. May be repeated."),
]


class Group(NamedTuple):
    """A command that has subcommands."""

    help: str
    commands: list[Command]  # each is called by the first word of its name: `add_job` is `add`
    default: Command | None = None  # runs when no subcommand is named


Commands: TypeAlias = dict[str, Command | Group]


@dataclass(kw_only=True)
class PlainCall:
    """One call of a command. Options that several commands share are the fields of a subclass."""

    ctx: typer.Context  # its `obj` holds the options before the command, by their flags

    @cached_property
    def session(self) -> "Session":
        """It is closed when the command ends."""
        from orxtra.service.operations.session import Session  # slow, and `--help` does not need it

        db: Path | None = self.ctx.obj["--db"]
        return self.ctx.with_resource(Session.local(Path.cwd(), db and db.absolute()))

    @property
    def program(self) -> str:
        """The start of a suggested command, with the options that make it find the same state file."""
        return shlex.join(["orxtra", *(str(word) for pair in self.ctx.obj.items() if pair[1] for word in pair)])


@dataclass(kw_only=True)
class Call(PlainCall):
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False

    def report(self, value: Json, shown: str | Iterable[Line]) -> None:
        """Print `value` as JSON, or else the sentence or the lines."""
        if self.as_json:
            print_json(value)
        else:
            out.show([[shown]] if isinstance(shown, str) else shown)


def print_json(value: Json) -> None:
    """Print a value as ASCII JSON, which suits any encoding. It may hold dataclasses and lazy values."""
    out.print_pieces(json.JSONEncoder(default=plain, indent=2 if out.is_terminal else None).iterencode(value))


def show_problems(problems: Iterable[Problem], label: str = "error", style: str = "bold red") -> None:
    for problem in problems:
        first, *rest = str(problem).split("\n")
        err.show([[(f"{label}: ", style), first], *([f"  {line}"] for line in rest)])


def warn(message: str) -> None:
    show_problems([Problem(message)], "warning", "yellow")


def parsed(flag: str, parse: Callable[[str], T], written: str) -> T:
    """Read a flag's value, such as a duration or an amount."""
    with refusing(ValueError, f"{flag}: "):
        return parse(written)


def write_file(path: Path, pieces: Iterable[str], mode: str = "w") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8") as file:
            file.writelines(pieces)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None


def print_outputs(outputs: "Outputs", paths: Iterable[str], *, as_json: bool = False, empty: bool = False) -> bool:
    """Print tasks' outputs, and return whether all were whole. As text, an empty one gets a line only if `empty`."""
    for path in paths:
        output = outputs.whole(path)
        if as_json:
            print_json(output)
        elif isinstance(output, Lazy):
            out.print_pieces(json.JSONEncoder(ensure_ascii=False, default=plain).iterencode(output))
        elif (text := as_text(output)) or empty:
            out.print(text)
    limit = f"is over the limit of {MAX_OUTPUT_BYTES // MIB} MiB, so only its start and end were kept and printed"
    advice = "have the task write it to a file"
    show_problems(Problem(f"the output of {path or 'the run'} {limit}; {advice}") for path in outputs.incomplete)
    return not outputs.incomplete

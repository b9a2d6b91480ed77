"""The entry point: finds the command, and turns errors into a message and an exit code."""

import gc
import inspect
import logging
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from orxtra import __version__
from orxtra.core.errors import OrxtraError, Refused, Unavailable
from orxtra.execution.processes.starting import drop_inheritance
from orxtra.ui.cli.common import Command, Commands, Group, out, print_json, show_problems
from orxtra.ui.views.screen import prepare_streams

# Each command's module, which is imported only when the command is called, and its line in `--help`.
SUMMARIES = {
    "do": ("do", "Have an agent make a tested change, on a new branch."),
    "init": ("files", "Write a starter workspace."),
    "check": ("do", "Judge the checkout's change by its tests."),
    "run": ("running", "Run a workflow."),
    "resume": ("running", "Go on with a run."),
    "revise": ("running", "Have a completed task changed as a note says."),
    "cancel": ("running", "Cancel a run, from any process."),
    "inbox": ("inbox", "List and answer what runs are asking."),
    "emit": ("events", "Fire an event."),
    "runs": ("reading", "List runs, newest first."),
    "status": ("reading", "Show a run and its tasks."),
    "logs": ("reading", "Show each attempt's output, checks, conversation and diff."),
    "diff": ("reading", "Print what a run or a task changed, as a patch."),
    "events": ("reading", "Print a run's events."),
    "output": ("reading", "Print a task's output, or the run's."),
    "cost": ("reading", "Show tokens and dollars."),
    "report": ("reading", "Write a run as one HTML page."),
    "decisions": ("adaptive", "Show what a run's Overseer decided."),
    "export": ("adaptive", "Write an objective's plan as a workflow file."),
    "agents": ("adaptive", "Show agents' scores."),
    "lessons": ("adaptive", "List and remove what Overseers have learned."),
    "validate": ("files", "Check files without running anything."),
    "graph": ("files", "Draw a workflow's plan."),
    "schema": ("files", "Print a JSON Schema for editors."),
    "prune": ("running", "Remove ended runs."),
    "worker": ("jobs", "Carry out jobs, schedules and subscriptions."),
    "serve": ("jobs", "Be a worker, with a dashboard and an HTTP API."),
    "jobs": ("jobs", "Queue runs, and look after them."),
    "schedules": ("jobs", "Queue workflows by the clock."),
    "subscriptions": ("events", "Act on events."),
    "notifications": ("events", "List a consumer's notifications."),
    "consumers": ("events", "Manage tokens and their scopes."),
    "sources": ("events", "Manage the senders of webhooks."),
}

# A pattern for the command being read and the parser's message, and the advice. The first that fits is given.
ADVICE = {
    r"orxtra: No such command '(.*\.toml)'": "To run it: `orxtra run {}`.",
    r"orxtra: No such command '(approve|reject|drop|answer|skip|dismiss|review)'": "It is `orxtra inbox {}`.",
    r"orxtra: No such command '(help|version)'": "It is `orxtra --{}`.",
    r"orxtra: No such command '(?:list|ls|ps|history)'": "`orxtra runs` lists the runs.",
    r"orxtra: No such command '(?:continue|retry|restart)'": "`orxtra resume RUN` goes on with a run.",
    r"orxtra: No such command '(?:stop|kill|abort)'": "`orxtra cancel RUN` stops a run.",
    r"orxtra: No such option: (--json)": "Put {} after the command.",
    r"orxtra .*: No such option: (-C|--db)\b": "Put {} before the command.",
    r"orxtra inbox: No such command '(?:list|ls)'": "`orxtra inbox` alone lists the open items.",
    r"orxtra inbox: No such command '(\d+)'": "To see that item: `orxtra inbox show {}`.",
    r"orxtra check: Got unexpected extra argument\S* \((\S*\.toml)": "To check a file: `orxtra validate {}`.",
    r"orxtra do: Got unexpected extra": "Put the whole request in quotes.",
    r"orxtra inbox answer: Got unexpected extra": "Put an answer of several words in quotes.",
    r"orxtra inbox answer: No such option: -[^-]": "Put -- before an answer that begins with a dash.",
    r"orxtra run: Got unexpected extra argument\S* \(([\w-]+)=": "An input is given as `--input {}=VALUE`.",
    r"orxtra run: No such option: (?:--dry-run|-n)\b": "`orxtra validate` and `orxtra graph` run nothing.",
    r"orxtra resume: No such option: (?:--input|-i)\b": "A run keeps the inputs that it began with.",
    r".*: Missing argument 'RUN'": "Give `latest`, or an id from `orxtra runs`.",
}


def _usage_error(error: typer.TyperException) -> Refused:
    """The parser's message, with a suggestion of what was meant."""
    command = getattr(getattr(error, "ctx", None), "command_path", "orxtra")
    message = error.format_message().replace("Value error, ", "").rstrip(".")
    for pattern, advice in ADVICE.items():
        if found := re.match(pattern, f"{command}: {message}"):
            unguessed = re.split(r" \(Possible options|\. Did you mean", message)[0]
            return Refused(f"{unguessed}\n{advice.format(*map(shlex.quote, found.groups()))}")
    return Refused(f"{message}\nSee `{command} --help`.")


class LazyCommands(TyperGroup):
    """Lists every command from the table, and imports only the one that is called."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in SUMMARIES.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in SUMMARIES:
            self.add_command(load_command(args[0]))
            gc.freeze()  # what has been imported stays, so no collection need walk it
        return super().resolve_command(ctx, args)


def _commands_of(module: str) -> Commands:
    match module:
        case "do":
            from orxtra.ui.cli.do import COMMANDS
        case "files":
            from orxtra.ui.cli.files import COMMANDS
        case "running":
            from orxtra.ui.cli.running import COMMANDS
        case "inbox":
            from orxtra.ui.cli.inbox import COMMANDS
        case "events":
            from orxtra.ui.cli.events import COMMANDS
        case "reading":
            from orxtra.ui.cli.reading import COMMANDS
        case "adaptive":
            from orxtra.ui.cli.adaptive import COMMANDS
        case "jobs":
            from orxtra.ui.cli.jobs import COMMANDS
    return COMMANDS


def load_command(name: str) -> Any:
    target = _commands_of(SUMMARIES[name][0])[name]
    holder = typer.Typer(rich_markup_mode=None)
    if isinstance(target, Group):
        group = typer.Typer(help=target.help, subcommand_metavar="[COMMAND]" if target.default else None)
        if target.default:
            group.callback(invoke_without_command=True)(_for_typer(target.default))
        for command in target.commands:
            group.command(command.__name__.partition("_")[0])(_for_typer(command))
        holder.add_typer(group, name=name)
    else:
        holder.command(name)(_for_typer(target))
    return typer.main.get_group(holder).commands[name]


def _for_typer(command: Command) -> Command:
    """The same command, with the fields of its call as further options."""
    first, *own = inspect.signature(command).parameters.values()
    fields = inspect.signature(first.annotation).parameters
    shared = [name for each in first.annotation.__mro__ for name in inspect.get_annotations(each)]  # `--json` is last

    def invoked(**values: Any) -> None:
        call = first.annotation(**{name: values.pop(name) for name in shared})
        if not (subcommand := call.ctx.invoked_subcommand):
            raise typer.Exit(command(call, **values) or 0)
        if call.as_json:
            raise Refused(f"put --json after `{call.ctx.info_name} {subcommand}`")

    signature = inspect.Signature([*own, *(fields[name] for name in shared)])
    vars(invoked)["__signature__"], invoked.__doc__ = signature, command.__doc__
    return invoked


app = typer.Typer(
    cls=LazyCommands,
    rich_markup_mode=None,  # rich's help takes longer to draw than the rest takes to start
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="RUN is a run's id, a unique prefix of it, or `latest`. `orxtra COMMAND --help` says more.",
)


@app.callback(invoke_without_command=True)
def before_any_command(
    ctx: typer.Context,
    folder: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Change to this folder first.")] = None,
    db: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The state file, instead of $ORXTRA_DB or .orxtra/state.db.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Make for agent work: checked, budgeted, crash-safe workflows in TOML."""
    if version or ctx.invoked_subcommand is None:
        out.print(f"orxtra {__version__}" if version else ctx.get_help())
        raise typer.Exit
    try:
        os.chdir(folder or Path.cwd())
    except OSError as error:
        raise Refused(f"cannot work in {folder or 'the current folder'}: {error.strerror}") from None
    ctx.obj = {"-C": folder, "--db": db}


def invoke(args: Sequence[str]) -> int:
    """Run the command that the arguments name, and return its exit code."""
    try:
        return int(typer.main.get_command(app).main(args, prog_name="orxtra", standalone_mode=False) or 0)
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        return _report(_usage_error(error), args)
    except OrxtraError as error:
        return _report(error, args)
    except OSError as error:  # the machine's trouble, as when typer cannot write the help
        with suppress(Unavailable):
            out.write("")  # drops what is stuck in the stream
        return _report(Unavailable(f"the system reports an error: {error}"), args)


def _report(error: OrxtraError, args: Sequence[str]) -> int:
    # Read from the arguments, since the error may be that they could not be parsed.
    if "--json" in args:
        with suppress(Unavailable):
            print_json({"errors": error.problems})
    show_problems(error.problems)
    return error.exit_code


def _start_logging() -> None:
    """`ORXTRA_LOG=debug` shows what orxtra does, on standard error."""
    if level := logging.getLevelNamesMapping().get(os.environ.get("ORXTRA_LOG", "").upper()):
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logging.getLogger("orxtra").addHandler(handler)
        logging.getLogger("orxtra").setLevel(level)


def main() -> None:
    gc.set_threshold(100_000)  # at Python's 700, a tenth of the start goes on walking what has just been imported
    drop_inheritance()
    prepare_streams()
    _start_logging()
    try:
        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    gc.freeze()  # or leaving would walk every object that was imported, which takes seconds with litellm
    sys.exit(code)

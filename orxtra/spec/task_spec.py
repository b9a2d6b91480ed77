"""A task as its file gives it: the keys that any task may have, its action, and its checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from operator import add
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator

from orxtra.core.data import Json
from orxtra.spec.agents import AgentSpec, TeamSpec
from orxtra.spec.context import TaskTable
from orxtra.spec.documents import SourceLocation
from orxtra.spec.inputs import InputSpec
from orxtra.spec.keys import REQUIRED, Declared, Key, WrittenTable, command, key, list_of, template
from orxtra.spec.template import CommandLine, Template
from orxtra.spec.values import (
    RUN_NAMES,
    Amount,
    CommandText,
    Count,
    Data,
    Duration,
    Durations,
    Name,
    Positive,
    ScalarText,
    ScalarTexts,
    Stem,
    Strings,
    Text,
    TimeLimit,
    Variable,
    Variables,
    called,
    one_or_many,
    short_for,
)

BudgetPolicy: TypeAlias = Literal["pause", "fail", "block_new", "cancel_all", "timeout_grace", "unlimited"]
RunAfter: TypeAlias = Literal["success", "no_failure", "any"]
OnPrecheckFail: TypeAlias = Literal["fail", "skip"]
OnInterrupt: TypeAlias = Literal["rerun", "ask"]

RESERVING_POLICIES = (None, "pause", "fail")  # a request starts only if its worst case fits. None is the default
Recheck: TypeAlias = Literal["overlap", "always"]
ConstraintKind: TypeAlias = Literal[
    "no_removed_exports",
    "no_changed_signatures",
    "no_new_dependencies",
    "no_new_files_outside",
    "tests_pass",
    "lint_clean",
]
STAGES = ("prechecks", "postchecks")
GROUPS = ("subtasks", "workflow", "debate", "goal")


class Action(Declared):
    """What one attempt of a task does. These are the questions that any layer may ask of it, and the usual answers.

    Each kind of task is a subclass, by way of `engine.extensions.TaskKind`. Its fields may stand in for these.
    """

    kind: ClassVar[str]  # as it is stored and shown
    needs: ClassVar[tuple[str, ...]] = ()  # keys of `TaskSpec` that it cannot do without
    resumable: ClassVar[bool] = True  # after a crash it goes on where it was; if not, `on_interrupt` decides
    container: ClassVar[bool] = False  # its work is its children's, so a resume after a failure keeps the attempt
    resets_children: ClassVar[bool] = False  # a retry starts its children afresh
    has_tries: ClassVar[bool] = False  # its children are tries at its work, with its checks, retries and time limit
    only_waits: ClassVar[bool] = False  # it takes no slot, and treats `timeout` as a deadline of its own
    runs_code: ClassVar[bool] = False  # the user's command or function, which may write any file
    runs_agents: ClassVar[bool] = False
    asks_person: ClassVar[bool] = False
    done_by_its_maker: ClassVar[bool] = False  # an agent made it for itself, and does it in its own conversation

    command: CommandLine | None = None
    cost: Template | None = None  # money that cannot be reserved, so a used-up budget must not let it start
    target: str | None = None  # the `module:function` that it calls
    agent: AgentSpec | None = None
    on_retries: tuple[AgentSpec, ...] = ()  # the same agent with each later `category`
    prompt: Template | None = None

    children: Mapping[str, "TaskSpec"] = {}  # those that are written out
    each: "TaskSpec | None" = None  # what every item of a `for_each` follows
    output: Template | None = None  # without it, a group's is made of its children's
    inputs: dict[str, InputSpec] | None = None  # a group that declares them is a workflow
    given: Mapping[str, Json] = {}  # the values for those, with templates in place of strings

    @property
    def label(self) -> str:
        """What `orxtra graph` and the pages say that the task does."""
        return self.kind

    @property
    def runs_own_prechecks(self) -> bool:
        """Whether its work calls `pass_prechecks` itself."""
        return bool(self.agent and self.agent.strict)

    @property
    def is_approval(self) -> bool:
        return False

    @property
    def reads_csv(self) -> bool:
        return False

    @property
    def issue_label(self) -> Template | None:
        """If its items are the issues that have a label."""
        return None

    def warnings(self, task: "TaskSpec") -> Iterator[tuple[str, str]]:
        """What `validate` should point out, each with the key that it concerns."""
        yield from ()


class Check(Declared):
    """One check, and the questions that any layer may ask of it. Each kind is an `engine.extensions.CheckKind`."""

    kind: ClassVar[str]  # its key under `prechecks` and `postchecks`
    shorthand: ClassVar[str | None] = None  # the key that text alone stands for
    only_text: ClassVar[bool] = False  # it is never written as a table
    mechanical: ClassVar[bool] = True  # it costs nothing and never waits, so it runs first. Any other must be resumable
    reads_files: ClassVar[bool] = True  # so a mechanical one runs again on a merged tree
    reviews: ClassVar[bool] = False  # it is shown the task's diff
    asks_person: ClassVar[bool] = False
    runs_tests: ClassVar[bool] = False  # so the tests and their settings are guarded

    run: CommandLine | None = None
    target: str | None = None  # the `module:function` that it calls
    agent: AgentSpec | None = None
    group: "TaskSpec | None" = None  # a workflow that runs as a child of the checked task
    schema: Json = None  # that the output must fit
    hidden: tuple[Template, ...] = ()  # globs of tests that the work may not see
    may_edit_tests: bool | None = None
    timeout: float | None = None
    prove: bool = False  # a test must fail without the work

    @classmethod
    def written_as(cls) -> Any:
        """How its key is written: one check, or an array of them."""
        entry: Any = cls
        if not (short := cls.shorthand):
            return Annotated[list[entry], one_or_many(cls)]
        if cls.only_text:
            entry = Annotated[cls.written_keys()[short].shape, AfterValidator(lambda text: {short: text})]
            return Annotated[list[entry], one_or_many(str)]
        return Annotated[list[Annotated[entry, short_for(short, cls)]], one_or_many(str | entry)]

    @property
    def name(self) -> str:
        """How results and events name the check."""
        return self.kind


@dataclass(frozen=True, kw_only=True)
class Condition(Declared):
    advice: ClassVar = called("is", "equals", "eq", "in") | called("is_not", "not", "not_equals", "ne", "not_in")
    other_keys: ClassVar = {"is": Key(ScalarTexts), "is_not": Key(ScalarTexts)}

    value: Template = key(REQUIRED, Text, template)
    among: tuple[str, ...]
    negated: bool = False

    @classmethod
    def read(cls, table: WrittenTable) -> Self | None:
        written = table.values
        if ("is" in written) == ("is_not" in written):
            table.location.error("`when` needs either `is` or `is_not`")
        if "{" not in written["value"]:
            table.location.warn(f"`when` compares the fixed text {written['value']!r}: a placeholder needs braces")
        among = tuple(written.get("is") or written.get("is_not") or ())
        return cls.from_keys(table, among=among, negated="is" not in written)


@dataclass(frozen=True, kw_only=True)
class Isolation(Declared):
    link: tuple[str, ...] | None = key(None, Strings)  # None links the usual folders of installed packages
    recheck: Recheck = key("always", Recheck)


@dataclass(frozen=True, kw_only=True)
class Branch(Declared):
    advice = called("from", "base", "start", "source")

    name: Template = key(REQUIRED, Text, template)
    start: Template | None = key(None, Text, template, name="from")  # None is where `HEAD` was when the run began
    push: bool = key(False, bool)


@dataclass(frozen=True, kw_only=True)
class PullRequest(Declared):
    title: Template | None = key(None, Text, template)
    base: Template | None = key(None, Text, template)
    draft: bool = key(False, bool)
    labels: tuple[str, ...] = key((), Strings)
    follow: bool = key(False, bool)


@dataclass(frozen=True, kw_only=True)
class Protected:
    """One `protect` list."""

    globs: tuple[Template, ...] = ()
    exempt: tuple[Template, ...] = ()  # those written as `!glob`


@dataclass(frozen=True, kw_only=True)
class Constraint(Declared):
    BY_COMMAND: ClassVar = ("tests_pass", "lint_clean")
    advice: ClassVar = RUN_NAMES | called("kind", "type")

    kind: str = key(REQUIRED, ConstraintKind)
    paths: tuple[str, ...] = key((), Strings)
    run: CommandLine | None = key(None, CommandText, command)  # to be filled in for the task that has the constraint
    advisory: bool = False  # these two are only for one that an Overseer adds
    text: str = ""

    @classmethod
    def read(cls, table: TaskTable) -> Self:
        written, team, error = table.values, table.context.team, table.location.error
        kind, by_command = written["kind"], written["kind"] in cls.BY_COMMAND
        constraint = cls.from_keys(table)
        assert constraint
        if by_command and team and not constraint.run:
            constraint = replace(constraint, run=team.checks.get(kind))
        if by_command and not constraint.run and (team is None or team.agents):  # a wrong team has an error of its own
            error(f'the constraint {kind} needs a command: `run = "…"`, or a `team` with a check of that name')
        elif constraint.run and not by_command:
            table.at("run").error(f"the constraint {kind} takes no `run`")
        if kind == "no_new_files_outside" and "paths" not in written:
            error(f'the constraint {kind} needs `paths`: {{ kind = "{kind}", paths = ["src/**"] }}')
        elif by_command and constraint.paths:
            table.at("paths").error(f"the constraint {kind} takes no `paths`")
        return constraint


def _switch_or_table(value: object) -> object:
    return ({} if value else None) if isinstance(value, bool) else value


IsolationOrSwitch = Annotated[Isolation | None, BeforeValidator(_switch_or_table, bool | Isolation)]
BranchOrName = Annotated[Branch, short_for("name", Branch)]
PullRequestOrSwitch = Annotated[PullRequest | None, BeforeValidator(_switch_or_table, bool | PullRequest)]
Constraints = Annotated[list[Annotated[Constraint, short_for("kind", Constraint)]], one_or_many(str | Constraint)]


def _variables(env: dict[str, str], table: WrittenTable) -> tuple[tuple[str, Template], ...]:
    return tuple((name, template(text, table.inside(name))) for name, text in env.items())


def _override(task: tuple[tuple[str, Template], ...], file: tuple[tuple[str, Template], ...]) -> Any:
    return tuple((dict(file) | dict(task)).items())


def _write_paths(globs: list[str], table: WrittenTable) -> tuple[tuple[Template, ...]]:
    return (list_of(template)(globs, table),)


def _protect(entries: list[str], table: WrittenTable) -> tuple[Protected, ...]:
    parsed = list(zip(entries, list_of(template)([text.removeprefix("!") for text in entries], table), strict=True))
    globs, exempt = (tuple(glob for text, glob in parsed if text.startswith("!") is each) for each in (False, True))
    return (Protected(globs=globs, exempt=exempt),) if entries else ()


def _team(_: str, table: TaskTable) -> TeamSpec | None:
    return table.context.team  # found before the task's children were read, since they need it too


@dataclass(frozen=True, kw_only=True, slots=True)
class TaskSpec(Declared):
    other_keys: ClassVar = {
        "depends_on": Key(Strings, in_workflow=False),
        "for_each": Key(Data, in_workflow=False),
        "item_budget": Key(Amount, only_with=("for_each",), in_workflow=False),
        "output_schema": Key(Data),
    }

    name: str = key(REQUIRED, Name, in_workflow=False)
    action: Action
    depends_on: tuple[str, ...] = ()
    location: SourceLocation | None = field(default=None, compare=False, repr=False)

    description: str = key("", str, reruns=False)
    item_name: Template | None = key(None, Text, template, reruns=False, only_with=("for_each",), in_workflow=False)
    run_after: RunAfter = key("success", RunAfter, per_item=False, in_workflow=False)
    when: Condition | None = key(None, Condition, in_workflow=False)
    max_concurrency: int | None = key(
        None, Positive, per_item=False, reruns=False, only_with=(*GROUPS, "for_each", "best_of")
    )
    fail_fast: bool = key(False, bool, per_item=False, reruns=False, only_with=(*GROUPS, "for_each"))

    env: tuple[tuple[str, Template], ...] = key((), dict[Variable, ScalarText], _variables, combine=_override)
    pass_env: tuple[str, ...] = key((), Variables, combine=add)
    runs_on: str | None = key(None, Text, reruns=False)
    setup: tuple[CommandLine, ...] = key((), Strings, list_of(command), reruns=False, only_with=GROUPS, combine=add)
    teardown: tuple[CommandLine, ...] = key(
        (), Strings, list_of(command), reruns=False, only_with=GROUPS, combine=lambda task, file: file + task
    )

    # The loader reads these two, since their keys are the kinds of check.
    prechecks: tuple[Check, ...] = key((), dict, combine=add)
    postchecks: tuple[Check, ...] = key((), dict, combine=add)
    on_precheck_fail: OnPrecheckFail = key("fail", OnPrecheckFail)
    constraints: tuple[Constraint, ...] = key((), Constraints, reruns=False, combine=add)

    retry: int = key(0, Count, reruns=False)
    backoff: tuple[float, ...] = key((), Durations, reruns=False)
    timeout: float | None = key(None, TimeLimit, reruns=False)
    allow_failure: bool = key(False, bool, per_item=False, reruns=False, in_workflow=False)
    on_interrupt: OnInterrupt = key("rerun", OnInterrupt, inherited=True, reruns=False)

    budget: Decimal | None = key(None, Amount, per_item=False, reruns=False, combine=min)  # an item's is `item_budget`
    budget_policy: BudgetPolicy | None = key(None, BudgetPolicy, per_item=False, reruns=False)
    grace: float | None = key(None, Duration, per_item=False, reruns=False)

    # A task that runs a workflow file may have two lists of each, its own and the file's. Both hold.
    write_paths: tuple[tuple[Template, ...], ...] = key((), Strings, _write_paths, combine=add)
    protect: tuple[Protected, ...] = key((), Strings, _protect, combine=add)
    isolate: Isolation | None = key(None, IsolationOrSwitch)
    commit: Template | None = key(None, Text, template, reruns=False)  # the message
    branch: Branch | None = key(None, BranchOrName, reruns=False)
    pull_request: PullRequest | None = key(None, PullRequestOrSwitch, reruns=False)

    sources: tuple[Template, ...] = key((), Strings, list_of(template), reruns=False, combine=add)
    generates: tuple[Template, ...] = key((), Strings, list_of(template), reruns=False, combine=add)

    context_refinement: bool = key(False, bool, inherited=True)
    team: TeamSpec | None = key(None, Stem, _team, reruns=False, only_with=("goal", "subtasks", "workflow"))

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.prechecks + self.postchecks

    @property
    def pushes(self) -> bool:
        return bool(self.pull_request or (self.branch and self.branch.push))

    @property
    def output_schema(self) -> Json:
        return next((check.schema for check in self.postchecks if check.schema is not None), None)


KEYS = TaskSpec.written_keys()

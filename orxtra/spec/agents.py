"""Agents, their models and their teams: the keys of their files. `library` resolves the names in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import Field

from orxtra.core.data import Json
from orxtra.spec.documents import SourceLocation, parse_toml
from orxtra.spec.keys import REQUIRED, Declared, Key, Written, WrittenTable, key, list_of, words
from orxtra.spec.template import CommandLine
from orxtra.spec.values import (
    Amount,
    CommandText,
    Count,
    Durations,
    Name,
    Positive,
    Shape,
    Stem,
    Strings,
    Table,
    Target,
    Targets,
    Text,
    TimeLimit,
    Url,
    Variable,
    Variables,
    one_or_many,
    short_for,
)

Api: TypeAlias = Literal["chat", "responses"]
Topology: TypeAlias = Literal["star", "hierarchical", "pipeline", "mesh"]

SCRIPTED = "scripted"  # the provider whose replies come from a file
DEFAULT_MAX_TOKENS = 8192
BUILT_IN_TOOLS = (
    *("read", "glob", "grep", "git", "write", "edit", "delete", "shell", "notepad", "ask"),
    *("start_task", "end_task", "create_task", "create_workflow", "create_wait_for", "await_task"),
    *("record_decision", "add_constraint", "record_assumption", "create_inbox_item", "write_lesson"),
    *("update_workflow_status", "reallocate_budget"),
)
HARNESS_FILES = Path(__file__).with_name("harnesses")
APIS = ("messages", "responses", "chat")
TOOL_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other")  # ACP's
# A budget reserves each request's worst case, which it could not know if `params` changed these.
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict")
_SET_BY_ORXTRA = (
    *("model", "messages", "tools", "stream", "n"),
    *("api_key", "api_base", "base_url", "num_retries", "max_retries", "fallbacks"),
)


class ScriptedCall(Shape):
    advice: ClassVar = {"name": "a call is { tool, args }", "arguments": "a call is { tool, args }"}

    tool: Text
    args: Table = Field({})


def _calls(calls: list[ScriptedCall], _: WrittenTable) -> tuple[tuple[str, dict[str, Json]], ...]:
    return tuple((call.tool, call.args) for call in calls)


@dataclass(frozen=True, kw_only=True)
class ScriptedReply(Declared):
    task: str | None = key(None, Text)  # a path glob in which brackets are literal
    agent: str | None = key(None, Text)
    text: str = key("", str)
    calls: tuple[tuple[str, dict[str, Json]], ...] = key(
        (), Annotated[list[ScriptedCall], one_or_many(ScriptedCall)], _calls
    )


@dataclass(frozen=True, kw_only=True)
class ModelSpec(Declared):
    """A model, with what `[models]` says of it. Prices are USD per million tokens."""

    advice: ClassVar = {"api_key": "keep the key out of files, and name its environment variable in `api_key_env`"}

    provider: str
    name: str
    base_url: str | None = key(None, Url)
    api_key_env: str | None = key(None, Variable)
    input_price: Decimal | None = key(None, Amount)
    output_price: Decimal | None = key(None, Amount)
    cache_read_price: Decimal | None = key(None, Amount)
    cache_write_price: Decimal | None = key(None, Amount)
    context_window: int | None = key(None, Positive)
    max_concurrency: int | None = key(None, Positive)
    api: Api | None = key(None, Api)
    via: Literal["litellm"] | None = key(None, Literal["litellm"])
    script: tuple[ScriptedReply, ...] = field(default=(), hash=False)  # for the provider "scripted"

    @property
    def id(self) -> str:
        return f"{self.provider}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class McpServer(Declared):
    advice: ClassVar = {
        "headers": "keep their values out of files, and name a variable for each in `headers_env`",
        "token": "keep the token out of files, and name its environment variable in `token_env`",
    }

    name: str
    command: tuple[str, ...] | None = key(None, CommandText, words)
    url: str | None = key(None, Url)
    token_env: str | None = key(None, Variable)  # the variable that holds a bearer token
    headers_env: dict[str, str] = key({}, dict[Name, Variable])  # each header, and the variable that holds its value
    timeout: float = key(600.0, TimeLimit)  # of one call

    @property
    def variables(self) -> list[str]:
        return [*filter(None, [self.token_env]), *self.headers_env.values()]

    @classmethod
    def read(cls, table: WrittenTable) -> Self | None:
        name, error = table.location.path[-1], table.location.error
        if ("command" in table.values) == ("url" in table.values):
            error(f"the MCP server {name!r} needs either `command` or `url`")
        server = cls.from_keys(table, name=name)
        if server and server.command and server.variables:
            error(f"the MCP server {name!r} has no `url` to send headers to; a command gets variables by `pass_env`")
        return server


def _servers(servers: dict[str, Written], table: WrittenTable) -> tuple[McpServer | None, ...]:
    return tuple(McpServer.read(table.inside(name, values=each)) for name, each in servers.items())


@dataclass(frozen=True, kw_only=True)
class ToolRules(Declared):
    allow: tuple[str, ...] = key((), Strings)
    deny: tuple[str, ...] = key((), Strings)
    approve: tuple[str, ...] = key((), Strings)
    commands: tuple[str, ...] | None = key(None, Strings)
    secret_files: tuple[str, ...] = key((), Strings)  # globs of credential files that its file tools may use
    python: dict[str, str] = key({}, dict[Name, Target])
    mcp: tuple[McpServer, ...] = key((), dict[Name, McpServer], _servers)

    def allows(self, *names: str) -> bool:
        """The names are all of one tool."""
        return matches_any(names, self.allow) and not matches_any(names, self.deny)

    @classmethod
    def read(cls, table: WrittenTable) -> Self:
        rules = cls.from_keys(table)
        assert rules
        for name in rules.python.keys() & BUILT_IN_TOOLS:
            table.at("python", name).error(f"the Python tool {name!r} is named like a built-in one: rename it")
        for pattern, location in rules.patterns(table.location):
            rules._check_name(pattern, location)
        list_of(words)(rules.commands or (), table.inside("commands"))
        return rules

    def patterns(self, location: SourceLocation) -> list[tuple[str, SourceLocation]]:
        lists = {"allow": self.allow, "deny": self.deny, "approve": self.approve}
        return [(each, location.at(name, n)) for name, patterns in lists.items() for n, each in enumerate(patterns)]

    def _check_name(self, pattern: str, location: SourceLocation) -> None:
        """A misspelt name under `deny` or `approve` would leave the real tool unguarded."""
        known, prefixes = [*BUILT_IN_TOOLS, *self.python], tuple(f"{server.name}__" for server in self.mcp)
        if matches_any(known, [pattern]) or pattern.startswith(prefixes):
            return
        if not set(pattern) & set("*?["):
            advice = location.suggestion(pattern, [*known, *(f"{prefix}*" for prefix in prefixes)])
            location.error(f"unknown tool {pattern!r}{advice}")
        elif not self.mcp:  # what a server offers is known only once it runs
            location.warn(f"no tool matches {pattern!r}")


def matches_any(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _params(params: dict[str, Json], table: WrittenTable) -> dict[str, Json]:
    extra_body = params.get("extra_body")
    for name in [*params, *(extra_body if isinstance(extra_body, dict) else ())]:
        if name in _TOKEN_LIMITS:
            table.at(name).error(f"`params` cannot hold the token limit {name!r}: set `max_tokens` under [agent]")
        elif name in _SET_BY_ORXTRA:
            table.at(name).error(f"`params` cannot hold {name!r}, which orxtra sets itself")
    return params


@dataclass(frozen=True, kw_only=True)
class Harness:
    """What orxtra knows of a program that does an agent's work. The named ones are the files in `harnesses/`.

    `settings` holds `env`, `files`, and an ACP session's `meta` and `mode`, under the condition on which they apply.
    The conditions are `always`, `gateway`, `asking` (the agent's file restricts its tools), `writable_home` (there is a
    gateway, and no strict sandbox) and the name of an API. `agents/outside/launch.py` explains the other keys.
    """

    name: str | None = None  # None for a command line that an agent's file gives
    protocol: Literal["acp", "command"]
    argv: tuple[str, ...]
    apis: tuple[str, ...] = APIS
    install: str | None = None
    output: Literal["stdout", "last_reply"] = "stdout"  # of a command
    settings: dict[str, Json] = field(default_factory=dict, hash=False)

    @property
    def label(self) -> str:
        return self.name or Path(self.argv[0]).name


def harness_names() -> list[str]:
    return sorted(path.stem for path in HARNESS_FILES.glob("*.toml"))


@cache
def named_harness(name: str) -> Harness:
    fields = parse_toml((HARNESS_FILES / f"{name}.toml").read_text(encoding="utf-8"), name)
    return Harness(name=name, argv=tuple(fields.pop("argv")), apis=tuple(fields.pop("apis")), **fields)


class HarnessTable(Shape):
    name: Text | None = None
    acp: CommandText | None = None
    command: CommandText | None = None


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Declared):
    advice: ClassVar = {
        **dict.fromkeys(["tools", "allow", "deny", "approve"], "tools go under [tools], as `allow = [...]`"),
        "temperature": "what is passed to the model goes under `params`",
        "base_url": "it belongs under [models] in categories.toml",
    }
    other_keys: ClassVar = {
        "category": Key(Text),
        "provider": Key(Name),
        "model": Key(Text),
        "prompt": Key(Text),
        "team": Key(Stem),
        "harness": Key(Annotated[HarnessTable, short_for("name", HarnessTable)]),
    }

    name: str = key(REQUIRED, Text)  # that of its file, by which workflows and teams know it
    description: str = key("", str)
    system_prompt: str = key("", str)
    budget: Decimal | None = key(None, Amount, compare=False)
    max_steps: int | None = key(25, Positive)
    token_budget: int | None = key(None, Positive)
    max_tokens: int = key(DEFAULT_MAX_TOKENS, Positive)
    params: dict[str, Json] = key({}, Table, _params)
    loop_detection: bool = key(True, bool)
    agents_md: bool = key(True, bool)
    validators: tuple[str, ...] = key((), Targets)
    boundaries: str = key("auto", Literal["auto", "strict"])
    write_paths: tuple[str, ...] | None = key(None, Strings)
    sandbox: bool | None = key(None, bool)  # True is the strict form; None confines it lightly where it is isolated
    pass_env: tuple[str, ...] = key((), Variables)
    domains: tuple[str, ...] = key((), Strings)
    subscription: bool = key(False, bool)

    models: tuple[ModelSpec, ...]  # in the order of fallback
    tools: ToolRules = ToolRules()
    harness: Harness | None = None  # the program that does its work, in place of the built-in loop
    side_models: tuple[ModelSpec, ...] = field(default=(), compare=False)  # all of `[models]`, for a harness
    team: "TeamSpec | None" = field(default=None, compare=False, repr=False)
    location: SourceLocation | None = field(default=None, compare=False, repr=False)  # the top of its file

    @property
    def strict(self) -> bool:
        return self.boundaries == "strict"

    @property
    def runs_outside(self) -> bool:
        """With scripted replies, its `harness` is not started."""
        return self.harness is not None and self.models[0].provider != SCRIPTED

    def refuse_harness(self, part: str, location: SourceLocation) -> None:
        if self.harness:
            location.error(f"{self.name!r} has a `harness`, so it cannot be {part}, which needs orxtra's own tools")


@dataclass(frozen=True, kw_only=True)
class Policies(Declared):
    retry: int = key(2, Count)
    backoff: tuple[float, ...] = key((30, 120, 600), Durations)
    guided_retry: bool = key(True, bool)
    fallback: bool = key(True, bool)
    circuit_breaker: int = key(3, Count)
    learning: bool = key(True, bool)
    exploration: float = key(0.1, Annotated[float, Field(ge=0, le=1)])
    approve_plan: bool = key(False, bool)
    max_tasks: int = key(100, Positive)
    token_budget: int | None = key(None, Positive)
    tool_call_budget: int | None = key(None, Positive)


@dataclass(kw_only=True)
class TeamSpec(Declared):
    """Not frozen: a member may name its own team, so the members are filled in after the team is made."""

    other_keys: ClassVar = {
        "description": Key(str, default=""),
        "overseer": Key(Stem),
        "agents": Key(Annotated[list[Stem], Field(min_length=1), one_or_many(str)], default=REQUIRED),
    }

    name: str = key(REQUIRED, Text)
    topology: Topology = key("star", Topology)
    sub_orchestrators: tuple[str, ...] = key((), Strings)
    max_depth: int = key(2, Positive)
    stages: tuple[tuple[str, ...], ...] = key((), list[Strings])

    overseer: AgentSpec | None = None
    agents: dict[str, AgentSpec] = field(default_factory=dict)
    checks: dict[str, CommandLine] = field(default_factory=dict)
    policies: Policies = field(default_factory=Policies)
    location: SourceLocation | None = field(default=None, compare=False, repr=False)  # the top of its file

    @classmethod
    def read(cls, table: WrittenTable) -> Self:
        team, members = cls.from_keys(table), table.values["agents"]
        assert team
        staged = [name for stage in team.stages for name in stage]
        for name, topology, named in (
            ("sub_orchestrators", "hierarchical", team.sub_orchestrators),
            ("stages", "pipeline", staged),
        ):
            if getattr(team, name) and team.topology != topology:
                table.at(name).warn(f'`{name}` has no effect unless topology = "{topology}"')
                setattr(team, name, ())
            elif team.topology == topology and not table.location.value.get(name):
                table.at("topology").error(f"a {topology} team needs `{name}`")
            for each in named:
                if each not in members:
                    advice = table.location.suggestion(each, members)
                    table.at(name).error(f"{each!r} is in `{name}` but not in `agents`{advice}")
        for each in members if staged else ():
            if staged.count(each) > 1:
                table.at("stages").error(f"{each!r} is in more than one stage")
            elif each not in staged:
                table.at("stages").warn(f"{each!r} is in no stage")
        return team

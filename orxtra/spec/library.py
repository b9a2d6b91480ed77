"""Reads the files of agents, teams and models, and resolves the names in them."""
# ruff: noqa: RUF012 (pydantic copies a default for each instance)

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from orxtra.spec.agents import (
    SCRIPTED,
    TOOL_KINDS,
    AgentSpec,
    Harness,
    HarnessTable,
    ModelSpec,
    Policies,
    ScriptedReply,
    TeamSpec,
    ToolRules,
    harness_names,
    matches_any,
    named_harness,
)
from orxtra.spec.documents import Document, SourceLocation
from orxtra.spec.files import SourceFiles, is_generated
from orxtra.spec.keys import Declared, Written, WrittenTable, command, valid_part, validated, values_of, words
from orxtra.spec.placeholders import NameScope, insert_includes
from orxtra.spec.values import CommandText, FileShape, ModelId, Name, one_or_many

HARNESS_MAX_TOKENS = 32_000  # what these programs ask for by themselves
BUILT_IN_ONLY = {
    "agent": {"params", "validators", "boundaries", "team"},
    "tools": {"commands", "secret_files", "python", "mcp"},
}
GATEWAY_ONLY = {"max_steps", "token_budget", "max_tokens"}


class AgentFile(FileShape):
    agent: Annotated[Written, AgentSpec]
    tools: Annotated[Written, ToolRules] | None = None


class TeamFile(FileShape):
    team: Annotated[Written, TeamSpec]
    checks: dict[Name, CommandText] = {}
    policies: Annotated[Written, Policies] | None = None


class CategoriesFile(FileShape):
    categories: dict[str, Annotated[list[ModelId], Field(min_length=1), one_or_many(str)]] = {}
    models: dict[ModelId, Annotated[Written, ModelSpec]] = {}


class RepliesFile(FileShape):
    replies: list[Annotated[Written, ScriptedReply]] = []


class Library:
    """The agents and teams that a workflow can name: in its folder, then in that one's parent, then in the workspace.

    Each file is read once. None means that it is missing or wrong, and that this has been reported.
    """

    def __init__(self, files: SourceFiles, folder: str, rehearsal: str | None = None) -> None:
        self._files = files
        self._folders = list(dict.fromkeys([folder or ".", files.join(folder, "../"), "."]))
        self._agents: dict[str, AgentSpec | None] = {}
        self._teams: dict[str, TeamSpec] = {}
        self.given: dict[tuple[str, str], str] = {}  # by kind and name, the files that are not to be looked for
        self._unfilled: list[tuple[TeamSpec, WrittenTable]] = []
        # The workspace's own comes before one from outside, which would choose where the user's code is sent.
        categories = filter(files.exists, sorted(self._paths("categories.toml"), key=_is_outside))
        self.models = Models(files, next(categories, None), rehearsal)

    def agent(self, name: str, named_at: SourceLocation) -> AgentSpec | None:
        agent = self._agent(name, named_at)
        self._fill_teams()
        return agent

    def team(self, name: str, named_at: SourceLocation) -> TeamSpec:
        """One that is missing or wrong has no agents."""
        team = self._team(name, named_at) or TeamSpec(name=name)
        self._fill_teams()
        return team

    def _agent(self, name: str, named_at: SourceLocation) -> AgentSpec | None:
        if name not in self._agents and (top := self._find("agent", name, named_at)):
            self._agents[name] = self._read_agent(name, top)
        return self._agents.get(name)

    def _team(self, name: str, named_at: SourceLocation) -> TeamSpec | None:
        if name not in self._teams and (top := self._find("team", name, named_at)):
            self._teams[name] = self._read_team(name, top)
        return self._teams.get(name)

    def _read_agent(self, name: str, top: SourceLocation) -> AgentSpec | None:
        validated(AgentFile, top)
        table, tools = self._table(AgentSpec, top, "agent"), self._table(ToolRules, top, "tools")
        outside = isinstance(top.value.get("agent"), dict) and "harness" in top.value["agent"]
        rules = ToolRules() if outside else ToolRules.read(tools)
        if not (written := table.values):
            return None
        _check_name("agent", name, table)
        if written.get("subscription") and not outside:
            table.at("subscription").error("`subscription` needs a `harness`: the program that is signed in")
        agent = AgentSpec.from_keys(
            table,
            name=name,
            models=self.models.of_agent(table),
            system_prompt=self._system_prompt(table),
            tools=rules,
            team=self._team(written["team"], table.at("team")) if "team" in written else None,
            location=top,
        )
        return _with_harness(agent, table, tools, self.models.described(top)) if agent and outside else agent

    def _system_prompt(self, table: WrittenTable) -> str:
        files, written, location = self._files, table.values, table.at("prompt")
        if "prompt" not in written:
            return insert_includes(written.get("system_prompt", ""), table.at("system_prompt"), table.scope)
        if "system_prompt" in written:
            table.at("system_prompt").error("give either `prompt` (a file) or `system_prompt` (text); never both")
        file = files.beside(location, written["prompt"])
        if " " in written["prompt"] and not files.exists(file):
            location.error(f"`prompt` names a file, and there is no {file[:60]!r}; text goes in `system_prompt`")
            return ""
        text = files.text(file, location) or ""
        return insert_includes(text, SourceLocation(Document(files.report, file, None, None)), table.scope)

    def _read_team(self, name: str, top: SourceLocation) -> TeamSpec:
        """Its members come later, since one of them may be the agent that is being read just now."""
        file, table = validated(TeamFile, top), self._table(TeamSpec, top, "team")
        team = replace(TeamSpec.read(table), name=name) if table.values else TeamSpec(name=name)
        team.location = top
        if table.values:
            _check_name("team", name, table)
            self._unfilled.append((team, table))
        if file:
            checks = WrittenTable(top.at("checks"), table.scope.after_work())
            team.checks = {check: command(run, checks.inside(check)) for check, run in file.checks.items()}
            # With no Overseer to guide a retry, a supervisor hears of a failure at once and decides for itself.
            policies = ({} if "overseer" in file.team else {"retry": 0}) | (file.policies or {})
            team.policies = Policies.read(WrittenTable(top.at("policies"), table.scope, policies))
        return team

    def _fill_teams(self) -> None:
        while self._unfilled:
            team, table = self._unfilled.pop()
            if name := table.values.get("overseer"):
                team.overseer = self._agent(name, table.at("overseer"))
            if team.overseer:
                team.overseer.refuse_harness("an Overseer", table.at("overseer"))
            members = {name: self._agent(name, table.at("agents", n)) for n, name in enumerate(table.values["agents"])}
            team.agents = {name: agent for name, agent in members.items() if agent}

    def _table(self, declared: type[Declared], top: SourceLocation, name: str) -> WrittenTable:
        """With the keys that are right, so that a wrong one hides no other error. None, if it lacks a required one."""
        part = valid_part(declared.shape(), top.value.get(name, {}))
        return WrittenTable(top.at(name), NameScope(files=self._files), values_of(part))

    def _find(self, kind: str, name: str, named_at: SourceLocation) -> SourceLocation | None:
        for file in (self.given.get((kind, name)), *self._paths(f"{kind}s/{name}.toml")):
            if file and self._files.exists(file):
                return self._files.toml(file, named_at)
        folders = self._paths(f"{kind}s")
        known = {each[:-5] for folder in folders for each in self._files.names_in(folder) if each.endswith(".toml")}
        searched = " or ".join(f"{folder}/" for folder in folders if not is_generated(folder))
        advice = named_at.suggestion(name, known)
        named_at.error(f"unknown {kind} {name!r}: there is no {name}.toml in {searched}{advice}")
        return None

    def _paths(self, name: str) -> list[str]:
        return [self._files.join(folder, name) for folder in self._folders]


def _is_outside(name: str) -> bool:
    return posixpath.normpath(name).startswith(("../", "/"))


def _check_name(kind: str, name: str, table: WrittenTable) -> None:
    if (written := table.values["name"]) != name:
        table.at("name").warn(f"the {kind} is known by its file's name, {name!r}, and not as {written!r}")


def _with_harness(
    agent: AgentSpec, table: WrittenTable, tools: WrittenTable, side_models: tuple[ModelSpec, ...]
) -> AgentSpec:
    """An agent that hands its work to an outside program."""
    written = table.values.keys()
    harness = _harness(table.values["harness"], table.inside("harness")) if "harness" in written else None
    for name, each in (("agent", table), ("tools", tools)):
        for key in each.values.keys() & BUILT_IN_ONLY[name]:
            each.at(key).error(f"`{key}` is for the built-in loop, and would have no effect with a `harness`")
    if agent.subscription:
        for key in written & (GATEWAY_ONLY | ({"sandbox"} if agent.sandbox else set())):
            table.at(key).error(f"`{key}` needs the gateway, which `subscription = true` does without")
    return replace(
        agent,
        harness=harness,
        side_models=side_models,
        max_steps=table.values.get("max_steps"),
        max_tokens=table.values.get("max_tokens", HARNESS_MAX_TOKENS),
        tools=_harness_rules(harness, tools),
    )


def _harness(written: HarnessTable, table: WrittenTable) -> Harness | None:
    location = table.location
    if len(written.model_fields_set) != 1:
        location.error('`harness` is a name such as "claude", or { acp = [...] }, or { command = [...] }')
    elif written.name in harness_names():
        return named_harness(written.name)
    elif written.name:
        location.error(f"unknown harness {written.name!r}{location.suggestion(written.name, harness_names())}")
    elif argv := words(written.acp or written.command or "", table):
        return Harness(protocol="acp" if written.acp else "command", argv=argv)
    return None


def _harness_rules(harness: Harness | None, tools: WrittenTable) -> ToolRules:
    kept = {key: value for key, value in tools.values.items() if key not in BUILT_IN_ONLY["tools"]}
    rules, location = ToolRules.from_keys(replace(tools, values=kept)), tools.location
    assert rules
    if harness and harness.protocol == "command":
        if rules not in (ToolRules(), everything := ToolRules(allow=("*",))):
            location.error(f"{harness.label} is run as a command and asks for nothing, so its tools cannot be limited")
        return everything
    for pattern, place in rules.patterns(location):
        if not matches_any(TOOL_KINDS, [pattern]):
            place.error(f"with a `harness`, tools go by kind, and {pattern!r} is none of {', '.join(TOOL_KINDS)}")
    if harness and not rules.allow:
        location.warn(f'`allow` is empty, so all that {harness.label} asks to do is refused; allow = ["*"] permits it')
    return rules


class Models:
    """Which models an agent calls. In a rehearsal every name is still checked, but the answer is the scripted one."""

    def __init__(self, files: SourceFiles, categories_file: str | None, rehearsal: str | None = None) -> None:
        self._files = files
        self._categories_file = categories_file
        self._rehearsal = rehearsal
        self._scripts: dict[str, tuple[ScriptedReply, ...]] = {}

    def of_category(self, name: str, location: SourceLocation) -> tuple[ModelSpec, ...]:
        file, top = self._categories
        if top and name in file.categories:
            models = tuple(self._model(each, top.at("categories", name)) for each in file.categories[name])
            return self._rehearsed() or models
        if not self._categories_file:
            location.error(f"unknown category {name!r}: there is no categories.toml")
        elif top and isinstance(written := top.value.get("categories", {}), dict) and name not in written:
            location.error(f"unknown category {name!r} in {self._categories_file}{location.suggestion(name, written)}")
        return ()

    def of_agent(self, table: WrittenTable) -> tuple[ModelSpec, ...]:
        """Judged by the keys as written, so that a wrong value is not also reported as a missing one."""
        written, values = table.location.value.keys() & {"category", "provider", "model"}, table.values
        if "category" in written and len(written) > 1:
            table.at("category").error("give either `category`, or `provider` with `model`; never both")
        elif written not in ({"category"}, {"provider", "model"}):
            example = '(such as "openai" and "gpt-5.4-mini")'
            table.location.error(f"the agent needs `category`, or both `provider` and `model` {example}")
        elif "category" in values:
            return self.of_category(values["category"], table.at("category"))
        elif written <= values.keys():
            model = self._model(f"{values['provider']}/{values['model']}", table.at("model"))
            return self._rehearsed() or (model,)
        return ()

    def all_categories(self, location: SourceLocation) -> list[ModelSpec]:
        return [model for name in self._categories[0].categories for model in self.of_category(name, location)]

    def described(self, location: SourceLocation) -> tuple[ModelSpec, ...]:
        """All that are under `[models]`."""
        return tuple(self._model(each, location) for each in self._categories[0].models)

    def script(self, file: str, named_at: SourceLocation | None = None) -> tuple[ScriptedReply, ...]:
        if file not in self._scripts and (top := self._files.toml(file, named_at)):
            replies = checked.replies if (checked := validated(RepliesFile, top)) else []
            self._scripts[file] = tuple(ScriptedReply.read(WrittenTable(top, NameScope(), each)) for each in replies)
        return self._scripts.get(file, ())

    def _model(self, model_id: str, location: SourceLocation) -> ModelSpec:
        provider, _, name = model_id.partition("/")
        table: Mapping[str, Any] = self._categories[0].models.get(model_id, {})
        if "api" in table and provider != "openai":
            location.error(f"{model_id} cannot have `api` under [models]: only an openai/ model has that choice")
        script = self.script(self._files.beside(location, name), location) if provider == SCRIPTED else ()
        return ModelSpec(provider=provider, name=name, script=script, **table)

    def _rehearsed(self) -> tuple[ModelSpec, ...]:
        if not self._rehearsal:
            return ()
        return (ModelSpec(provider=SCRIPTED, name=self._rehearsal, script=self.script(self._rehearsal)),)

    @cached_property
    def _categories(self) -> tuple[CategoriesFile, SourceLocation | None]:
        """The file's right keys, and its top if it can be read."""
        top = self._files.toml(self._categories_file) if self._categories_file else None
        return (top and validated(CategoriesFile, top)) or CategoriesFile(), top

"""`do`: chooses an agent, the tests and a branch for a request, and writes them as an ordinary workflow and agent."""

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count, product
from pathlib import Path
from textwrap import shorten

import tomli_w

from orxtra.agents.models.preflight import missing_keys
from orxtra.agents.models.routing import KEY_VARIABLES
from orxtra.agents.outside.preflight import api_complaint
from orxtra.checks.tests.runners import RUNNERS, find_command
from orxtra.core.access import Scope
from orxtra.core.data import Json
from orxtra.core.errors import Refused, TaskError, refusing
from orxtra.files.git.branches import LocalBranch
from orxtra.files.git.repository import Repository
from orxtra.loading.workflows import load_texts
from orxtra.service.operations.session import Session, operation
from orxtra.service.operations.starter import STARTER, create_file
from orxtra.spec.agents import SCRIPTED, AgentSpec, Harness, harness_names, named_harness
from orxtra.spec.config import CONFIG_FILE, find_workspace
from orxtra.spec.files import GENERATED, read_text
from orxtra.spec.placeholders import escape
from orxtra.spec.plan import Plan

BUDGET = Decimal(5)
RETRIES = 2
NO_HARNESS = "none"
PREFERRED_HARNESSES = ("claude", "codex", "opencode", "mini-swe-agent")
MODELS = ("anthropic/claude-sonnet-5-5", "openai/gpt-6-sol", "gemini/gemini-3.8-flash")
OWN_TOOLS = ("read", "glob", "grep", "git", "write", "edit", "delete", "shell")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is None is chosen."""

    text: str
    agent: str | None = None
    harness: str | None = None
    model: str | None = None
    tests: str | None = None
    prove: bool = True
    budget: Decimal | None = None
    branch: str | None = None
    pull_request: bool = False
    best_of: int | None = None


@dataclass(frozen=True)
class Draft:
    plan: Plan
    files: dict[str, str]  # by path from the workflow's folder, with the workflow first
    choices: list[tuple[str, str]]  # to show: what was to be chosen, and what was


def project_folder(start: Path) -> Path:
    """Without an `orxtra.toml`, the nearest folder that has a project's manifest, else the top of the checkout."""
    if ((workspace := find_workspace(start)) / CONFIG_FILE).exists():
        return workspace
    top = _repository(workspace).top
    inside = (folder for folder in (workspace, *workspace.parents) if folder.is_relative_to(top))
    return next((it for it in inside if any(file.exists() for each in RUNNERS for file in each.manifests_in(it))), top)


@operation(Scope.RUNS_MANAGE)
def draft(session: Session, request: Request, file_name: str = "do.toml") -> Draft:
    """Raises `Refused` with the one thing that the user has to do first."""
    workspace, repository = session.workspace, _repository(session.workspace)
    head, uncommitted = repository.status()
    if not head:
        raise Refused("the work begins from a commit, and there is none yet: commit your files")
    if not (lines := session.secrets().mask(request.text).strip().splitlines()):
        raise Refused('say what to do, as in: orxtra do "parse() crashes on an empty file"')
    if request.agent and (request.harness or request.model):
        raise Refused("--agent names a file that has its own harness and model: leave out --harness and --model")
    name = re.sub(r"[^\w-]+", "-", Path(file_name).stem)
    agent_name = request.agent or f"{name}-coder"
    agent_files = {} if request.agent else {f"agents/{agent_name}.toml": _agent_file(agent_name, request, workspace)}
    tests, branch = request.tests or _tests_in(workspace), _branch(repository, request.branch, lines[0])
    budget = BUDGET if request.budget is None else request.budget
    task = {
        "name": "work",
        "description": lines[0],
        "agent": agent_name,
        **({} if request.best_of is None else {"best_of": request.best_of}),
        "task_prompt": "{request}",
        "retry": RETRIES,
        "branch": escape(branch),
        **({"pull_request": True} if request.pull_request else {}),
        "postchecks": {
            "tests": {
                "run": escape(tests).replace("{{report}}", "{report}"),
                "prove": request.prove,
                "known_failures": True,  # few checkouts pass every test, and the request is not about those
            }
        },
    }
    workflow = {
        "workflow": {"name": name, "budget": budget},
        "inputs": {"request": {"default": request.text}},
        "tasks": [task],
    }
    files = {file_name: tomli_w.dumps(workflow, multiline_strings=True)} | agent_files
    plan = _load(files, workspace)
    left_out = ", without your uncommitted changes" if uncommitted else ""
    tries = f" for each of {request.best_of} tries, of which the best is kept" if request.best_of else ""
    choices = [
        ("agent", _described(plan.agents[0], request)),
        ("tests", tests + (", of which one must fail before the change and pass after it" if request.prove else "")),
        ("limits", f"${budget}, and {RETRIES + 1} attempts{tries}"),
        ("branch", branch + left_out + (", with a pull request" if request.pull_request else "")),
    ]
    return Draft(plan, files, choices)


@operation(Scope.RUNS_MANAGE)
def save(session: Session, drafted: Draft, folder: Path) -> list[Path]:
    """Write the files, unless one of them exists."""
    paths = [folder / name for name in drafted.files]
    if taken := next((path for path in paths if path.exists() or path.is_symlink()), None):
        raise Refused(f"{taken} exists already: give --save another name")
    for name, text in drafted.files.items():
        create_file(folder, name, text)
    return paths


def _load(files: dict[str, str], workspace: Path) -> Plan:
    return load_texts({posixpath.join(GENERATED, name): text for name, text in files.items()}, workspace)


def _repository(folder: Path) -> Repository:
    with refusing(TaskError, after=": run `orxtra do` in a git checkout"):
        return Repository.at(folder)


def _tests_in(workspace: Path) -> str:
    with refusing(TaskError, after=", with --tests COMMAND"):
        return find_command(workspace)


def _branch(repository: Repository, given: str | None, subject: str) -> str:
    """One that is given may exist, and then gets a further commit. One that is chosen is new."""
    if not given:
        words = shorten(re.sub(r"[\W_]+", " ", subject.lower()), 40, placeholder="").replace(" ", "-") or "work"
        start = f"orxtra{'-' if LocalBranch(repository, 'orxtra').tip() else '/'}{words}"
        names = (f"{start}-{number}" if number > 1 else start for number in count(1))
        return next(name for name in names if not LocalBranch(repository, name).tip())
    with refusing(TaskError, "--branch: "):
        (branch := LocalBranch(repository, given)).require_possible()
    if folder := branch.checked_out_in():
        raise Refused(f"--branch: {given} is checked out in {folder}, whose files must not change: name another")
    return given


# The agent.


def _agent_file(name: str, request: Request, workspace: Path) -> str:
    model, harness = _model_and_harness(request, workspace)
    if harness:
        return tomli_w.dumps({"agent": {"name": name, "harness": harness.name, **model}, "tools": {"allow": ["*"]}})
    agent = {"name": name, **model, "max_steps": 100, "system_prompt": read_text(STARTER / "agents/coder.md")}
    return tomli_w.dumps({"agent": agent, "tools": {"allow": OWN_TOOLS}}, multiline_strings=True)


def _model_and_harness(request: Request, workspace: Path) -> tuple[dict[str, Json], Harness | None]:
    """The first installed program that can use a model whose key is set, else orxtra's own agent."""
    harnesses, models = _harnesses(request.harness), list(_models(request.model, workspace))

    def fits(harness: Harness | None, agent: AgentSpec) -> bool:
        return not (harness and api_complaint(replace(agent, harness=harness)))

    fitting = [(harness, *model) for harness, model in product(harnesses, models) if fits(harness, model[1])]
    for harness, keys, agent in fitting:
        if not missing_keys([agent]):
            return keys, harness
    if len(models) == 1:  # the user has chosen it, and the run will say what is wrong with it
        return models[0][0], (fitting[0][0] if fitting else harnesses[0])
    variables = dict.fromkeys(KEY_VARIABLES[agent.models[0].provider][0] for _, _, agent in fitting)
    raise Refused(f"there is no API key: set {' or '.join(variables)}. For another provider, give --model")


def _harnesses(named: str | None) -> list[Harness | None]:
    if named is None:
        return [*(it for it in map(named_harness, PREFERRED_HARNESSES) if shutil.which(it.argv[0])), None]
    if named not in (known := [*harness_names(), NO_HARNESS]):
        raise Refused(f"--harness: there is no {named!r}: choose from {', '.join(known)}")
    return [None if named == NO_HARNESS else named_harness(named)]


def _models(named: str | None, workspace: Path) -> Iterator[tuple[dict[str, Json], AgentSpec]]:
    """The keys of an agent's file that choose each model, and an agent that has them."""

    def loaded(keys: dict[str, Json]) -> tuple[dict[str, Json], AgentSpec]:
        workflow = {"tasks": [{"name": "work", "agent": "it", "task_prompt": "Work."}]}
        files: dict[str, Json] = {"do.toml": workflow, "agents/it.toml": {"agent": {"name": "it", **keys}}}
        return keys, _load({name: tomli_w.dumps(it) for name, it in files.items()}, workspace).agents[0]

    if named is None and (workspace / "categories.toml").exists():
        with suppress(Refused):  # it has no such category
            keys, agent = loaded({"category": "default"})
            if agent.models[0].provider != SCRIPTED:  # the project has said where its code may be sent
                yield keys, agent
                return
    for each in MODELS if named is None else [named]:
        provider, _, model = each.partition("/")
        if not (provider and model):
            raise Refused(f"--model: write provider/model, such as {MODELS[0]}")
        yield loaded({"provider": provider, "model": model})


def _described(agent: AgentSpec, request: Request) -> str:
    described = f"{request.agent or (agent.harness.label if agent.harness else 'built-in')}, with {agent.models[0].id}"
    if not (request.agent or request.harness or agent.harness):
        for harness in map(named_harness, PREFERRED_HARNESSES):
            if shutil.which(harness.label) and not shutil.which(harness.argv[0]):
                return f"{described} (to use your {harness.label}: {harness.install})"
    return described

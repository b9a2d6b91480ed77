"""The command line, environment and files with which a program is started.

Beside those, a harness's settings may have `withheld`, the globs of the user's variables that would configure the
program, and `harmless`, the names of tools that need no permission.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from string import Template

import tomli_w

from orxtra.agents.models import catalog
from orxtra.agents.models.routing import KEY_VARIABLES, formats, key_variables
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext
from orxtra.execution.confinement import sign_ins
from orxtra.execution.executor import Command, ExecEnvironment, SecretFilter
from orxtra.files.layout import Layout
from orxtra.spec.agents import TOOL_KINDS, AgentSpec, Harness, ModelSpec, ToolRules, matches_any

USUAL_CONTEXT_WINDOW = 128_000  # for a program that must be told one

# Every program is pointed at the gateway by these, which also cover the user's own values of them.
THROUGH_GATEWAY = {
    **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "$url/v1"),
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), "$url"),
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "$token"),
}


@dataclass(frozen=True, repr=False)  # it holds the gateway's token
class Launch:
    command: Command
    environment: ExecEnvironment
    meta: dict[str, Json]  # the `_meta` of an ACP session
    mode: str | None  # of an ACP session
    harmless: Sequence[str]  # names of tools


def is_restricted(rules: ToolRules) -> bool:
    return bool(rules.approve) or not all(map(rules.allows, TOOL_KINDS))


def shared_api(harness: Harness, model: ModelSpec) -> str | None:
    """The best API that both speak. Most models at OpenAI's own address take either of its two."""
    offered = [wire.api for wire in formats(model)]
    if offered == ["chat"] and not (model.api or model.base_url):
        offered.append("responses")
    return next((api for api in offered if api in harness.apis), None)


def prepare_launch(
    task: AttemptContext, agent: AgentSpec, model: ModelSpec, prompt: str, gateway: dict[str, str]
) -> Launch:
    """`gateway` has its `url` and `token`, or under a subscription nothing."""
    harness, layout = agent.harness, Layout(task.run.workspace, task.run.id)
    assert harness
    # The gateway and the program's sessions are on this machine.
    environment = replace(task.processes.environment(agent), runs_on=None)
    inherited = task.run.executor.variables(environment)
    values: dict[str, str | int] = {
        "provider": model.provider,
        "model": catalog.api_name(model),
        "max_tokens": agent.max_tokens,
        "context_window": catalog.context_window(model) or USUAL_CONTEXT_WINDOW,
        "prompt": prompt,
        "folder": str(task.folder),
        "top": str(project_folders(task.folder)[-1]),
        "user_home": inherited.get("HOME") or str(Path.home()),
        "user_folders": shlex.join(f"{name}={path}" for name, path in inherited.items() if name.startswith("XDG_")),
    }
    conditions = ["always", *(["asking"] if is_restricted(agent.tools) else [])]
    settings: dict[str, Json] = {"env": {"ORXTRA_MODEL": "$model"}, "meta": {}, "files": {}}
    if gateway:
        # For the program's settings and sessions, in place of the user's own folder.
        values |= gateway | {"home": str(layout.harness_home(task.row.id))}
        conditions += ["gateway", shared_api(harness, model) or "", *([] if environment.sandbox else ["writable_home"])]
        settings["env"] |= THROUGH_GATEWAY
    settings = _filled(reduce(_merged, (harness.settings.get(name, {}) for name in conditions), settings), values)

    argv = _filled(list(harness.argv), values) if harness.name else harness.argv
    env = {name: value if isinstance(value, str) else json.dumps(value) for name, value in settings["env"].items()}
    if gateway:
        withheld = {name for name in inherited if matches_any([name], settings.get("withheld", ()))}
        environment = _withholding(environment, agent, withheld - environment.env.keys())
        env |= _without_proxy(inherited)
        writable = [_filled_home(layout, task.row.id, settings["files"])] if harness.name else []
    else:
        writable = sign_ins(harness.name)
    command = Command(argv=argv, env=env, writable=writable)
    return Launch(command, environment, settings["meta"], settings.get("mode"), settings.get("harmless", ()))


def project_folders(folder: Path) -> list[Path]:
    """The folder, and those above it as far as the top of its repository. Programs read settings from each."""
    above = [folder, *folder.parents]
    return above[: next((count for count, each in enumerate(above, 1) if (each / ".git").exists()), 1)]


def _withholding(environment: ExecEnvironment, agent: AgentSpec, settings: set[str]) -> ExecEnvironment:
    """Not even `pass_env` hands over a key with which the program could go around the gateway."""
    keys = {name for model in agent.models for name in (*key_variables(model), *KEY_VARIABLES[model.provider])}
    rule = environment.secret_filter or SecretFilter()
    narrower = SecretFilter(listed=rule.listed | keys | settings, passed=rule.passed - keys)
    return replace(environment, secret_filter=narrower)


def _filled_home(layout: Layout, task_id: int, files: dict[str, Json]) -> Path:
    home = layout.harness_home(task_id)
    try:
        layout.made()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, content in files.items():
            (home / name).unlink(missing_ok=True)  # a confined program could have left a link to a file outside
            (home / name).write_text(content if isinstance(content, str) else tomli_w.dumps(content), encoding="utf-8")
            (home / name).chmod(0o700)  # it may be a script
    except OSError as error:
        raise TaskError(f"cannot write the program's settings: {error}") from error
    return home


def _without_proxy(inherited: Mapping[str, str]) -> dict[str, str]:
    """A proxy cannot reach this machine's loopback."""
    given = inherited.get("no_proxy") or inherited.get("NO_PROXY")
    hosts = given if given == "*" else ",".join(filter(None, [given, "127.0.0.1"]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}


def _merged(under: Json, over: Json) -> Json:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return over


def _filled(data: Json, values: Mapping[str, str | int]) -> Json:
    """A string that is only `$name` becomes the value itself, which may be a number."""
    if isinstance(data, dict):
        return {_filled(key, values): _filled(value, values) for key, value in data.items()}
    if isinstance(data, list):
        return [_filled(each, values) for each in data]
    if isinstance(data, str):
        return values[data[1:]] if data[:1] == "$" and data[1:] in values else Template(data).substitute(values)
    return data

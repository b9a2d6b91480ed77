"""What can be known about a run's models before anything is spent."""

import os
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from importlib.util import find_spec

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Message, Request, ToolSchema
from orxtra.agents.models.prices import highest_cost, is_priced, unpriced_parts
from orxtra.agents.models.routing import KEY_VARIABLES, find_key, key_variables
from orxtra.agents.models.sizes import TOOLS_FRAME, most_input, output_limit
from orxtra.core.errors import Problem
from orxtra.core.money import Tokens
from orxtra.spec.agents import SCRIPTED, AgentSpec, ModelSpec

# What litellm imports only when it is used, and does not install: the module, and its package.
LIBRARIES = dict.fromkeys(["vertex_ai", "vertex_ai_beta"], ("google.auth", "google-cloud-aiplatform"))


def missing_keys(agents: Iterable[AgentSpec]) -> list[Problem]:
    """Fallbacks too: a key that is missed only when the first provider is down is missed at the worst time."""
    agents = [agent for agent in agents if not agent.subscription]
    complaints = {_key_complaint(model): None for model in _models(agents)}
    complaints |= {
        f"the MCP server {server.name} needs {variable}, which is not set": None
        for agent in agents
        for server in agent.tools.mcp
        for variable in server.variables
        if not os.environ.get(variable, "").strip()
    }
    return [Problem(complaint) for complaint in complaints if complaint]


def unknown_providers(agents: Iterable[AgentSpec]) -> list[Problem]:
    """Those that litellm does not know, or cannot use without a library that is not installed."""
    problems = []
    for model in _models(agents):
        if (library := LIBRARIES.get(model.provider)) and not _is_installed(library[0]):
            problems.append(Problem(f"the model {model.id} needs a library: install {library[1]} beside orxtra"))
        if model.provider in (SCRIPTED, *KEY_VARIABLES) or catalog.entry(model):
            continue
        if model.provider not in (known := catalog.bundled(catalog.PROVIDERS_FILE)["providers"]):
            near = get_close_matches(model.provider, known, n=1)
            advice = f"did you mean {near[0]!r}?" if near else "an OpenAI-compatible server is 'openai' with a base_url"
            problems.append(Problem(f"the model {model.id} has the unknown provider {model.provider!r}; {advice}"))
    return problems


def unpriced(budgeted: Iterable[AgentSpec]) -> list[Problem]:
    """What a budget could not hold, of the agents that run under one."""
    advice = "so no budget could hold it; give it an input_price and an output_price under [models] in categories.toml"
    complaints = set()
    for agent in (each for each in budgeted if not each.subscription):
        for model in (each for each in agent.models if not is_priced(each, agent.params)):
            tier = " for the tier that `params` ask for" if is_priced(model) else ""
            complaints.add(f"the model {model.id} has no known price{tier}, {advice}")
        for part in unpriced_parts(agent.params):
            complaints.add(f"the `params` of {agent.name} ask for {part}, whose price no budget could hold")
    return [Problem(complaint) for complaint in sorted(complaints)]


def worst_case(agent: AgentSpec, messages: Sequence[Message] = (), tools: Sequence[ToolSchema] = ()) -> Decimal | None:
    """What a request reserves, by default the agent's smallest: it always has a tool. None if its model is unpriced."""
    model = agent.models[0]
    request = Request(system=agent.system_prompt, messages=messages, tools=tools, max_tokens=agent.max_tokens)
    most = Tokens(most_input(request, model.id) + TOOLS_FRAME, output_limit(request, model))
    worst = highest_cost(model, most, agent.params)
    return None if worst.unpriced else worst.known_cost


def retirement(model: ModelSpec) -> str | None:
    """A warning for a model that is past its date in litellm's table."""
    entry = catalog.entry(model)
    if (day := entry.get("deprecation_date")) and day <= date.today().isoformat():
        successor = entry.get("successor_model")
        return f"the model {model.id} was due to be retired on {day}; use {successor or 'a newer one'}"
    return None


def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))


def _models(agents: Iterable[AgentSpec]) -> Iterable[ModelSpec]:
    return dict.fromkeys(model for agent in agents for model in agent.models)


def _key_complaint(model: ModelSpec) -> str | None:
    if found := find_key(model):
        variable, key = found
        usable = key.isascii() and key.isprintable()
        return None if usable else f"{variable} holds a line break or another character that no API key has"
    if key_variables(model):
        return f"the model {model.id} needs an API key: set {key_variables(model)[0]}, or try the run with --rehearse"
    return None

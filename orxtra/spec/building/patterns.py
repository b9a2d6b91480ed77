"""Patterns, written out as plain tasks and prompts."""

from dataclasses import replace

from orxtra.spec.agents import AgentSpec
from orxtra.spec.building.context import Settings
from orxtra.spec.plan import Action, Check, RunAgent, RunGroup, SchemaCheck, TaskSpec
from orxtra.spec.scope import Scope
from orxtra.spec.template import Reference, Source, Template

_JUDGE = "judge"
_BRIEFS = {
    "proponent": "You are the proponent in a debate. Argue for it, and answer what the opponent has said so far.",
    "opponent": "You are the opponent in a debate. Argue against it, and answer what the proponent has said so far.",
    _JUDGE: "You are the judge of this debate. Weigh all that was said, and give your decision with its reasons.",
}


def with_previous_output(prompt: Template, previous: str, scope: Scope) -> Template:
    """In a sequential group an agent is given the output of the task before it, unless its prompt already has it."""
    up = 1
    while not scope.siblings and scope.parent:
        scope, up = scope.parent, up + 1
    output = _output_of(previous, up)
    if output in prompt.parts:
        return prompt
    return Template((*prompt.parts, f"\n\n## The output of the task before this one, {previous}\n\n", output))


def debate(
    topic: Template, proponent: AgentSpec, opponent: AgentSpec, judge: AgentSpec, rounds: int, settings: Settings
) -> RunGroup:
    """A chain of turns, each of which is told all that came before."""
    turns: dict[str, TaskSpec] = {}
    said: list[str | Reference] = []

    def add_turn(name: str, role: str, agent: AgentSpec) -> None:
        prompt = Template((*topic.parts, *said, f"\n\n## Your part\n\n{_BRIEFS[role]}"))
        action = RunAgent(agent=agent, prompt=prompt)
        turns[name] = TaskSpec(name=name, action=action, depends_on=tuple(turns)[-1:], **settings)

    for number in range(1, rounds + 1):
        for role, agent in (("proponent", proponent), ("opponent", opponent)):
            add_turn(f"{role}-{number}", role, agent)
            said += [f"\n\n## Round {number}: the {role}\n\n", _output_of(f"{role}-{number}", up=1)]
    add_turn(_JUDGE, _JUDGE, judge)
    return RunGroup(children=turns, output=Template((_output_of(_JUDGE, up=0),)))


def with_schema_for_the_judge(debate: Action, postchecks: tuple[Check, ...]) -> Action:
    """The judge gives a debate's output, so it is the one that must be told the schema."""
    if not isinstance(debate, RunGroup) or _JUDGE not in debate.children:
        return debate
    schemas = tuple(check for check in postchecks if isinstance(check, SchemaCheck))
    return replace(debate, children=debate.children | {_JUDGE: replace(debate.children[_JUDGE], postchecks=schemas)})


def _output_of(task: str, up: int) -> Reference:
    return Reference(f"{{{task}_output}}", Source.TASK_OUTPUT, task, up)

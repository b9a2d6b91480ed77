"""What an agent is told at the start of an attempt, and in which conversation."""

import asyncio
import os
from hashlib import sha256
from pathlib import Path

from orxtra.agents.builtin.children import delegated
from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.tools import reading
from orxtra.agents.tools.tool import bounds_of
from orxtra.core.data import as_text, shorten
from orxtra.core.errors import TaskError
from orxtra.core.states import Origin
from orxtra.engine.constraints import constraints_on
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.extensions import AgentHooks
from orxtra.engine.placeholders import feedback
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.limits import FOUND_COMMAND, policy_of, protect_lists, write_paths
from orxtra.files.git.repository import Repository
from orxtra.spec.agents import AgentSpec
from orxtra.spec.template import Template
from orxtra.store.conversations import Role

CONVERSATION = StateKey("agent.conversation", int, Lifetime.TASK)
LAST_PROMPT = StateKey("agent.prompt_digest", str, Lifetime.TASK)

LONGEST_SECTION = 30_000
MOST_LESSONS = 5
INSTRUCTIONS = "AGENTS.md"
FILE_TOOLS = ("read", "glob", "grep", "write", "edit", "delete")
MOST_NAMED = 20  # of the guarded files

# No line of these begins with either word, so a program that echoes its prompt has not objected.
BY_THE_TESTS = (
    "The tests judge your work. Do not weaken or remove one, and do not fit the code to the values in them. If a test "
    "is wrong, or the task makes it out of date, do the right thing and begin a line of your last message with "
    "`DISPUTE:` and the reason. A person then decides."
)
GIVING_UP = (
    "If you cannot do the task, begin a line of your last message with `BLOCKED:` and the reason. That is far better "
    "than faking a result or getting around a check."
)


def sections(*titled: tuple[str, str | None]) -> list[str]:
    """Those that have any text, each under its title."""
    return [f"## {title}\n{shorten(text, LONGEST_SECTION)}" for title, text in titled if text]


async def conversation_for_attempt(
    task: AttemptContext, agent: AgentSpec, prompt: Template, hooks: AgentHooks, role: Role = "worker"
) -> Conversation:
    """After a failed post-check the conversation goes on. After any other failure a new one begins."""
    turn, conversation = f"attempt {task.row.attempt_number}", Conversation.kept(task, CONVERSATION)
    if conversation and conversation.progress.turn == turn:
        return conversation

    task.processes.environment(agent)  # the run learns of secrets in the task's `env`, before anything is stored
    text = await hooks.brief(task, task.values.render(prompt))
    digest, previous = sha256(text.encode(errors="replace")).hexdigest(), task.result.previous_attempt()
    rejected = previous and any(not check.passed for check in previous.checks)
    instructions = await _instructions(task, agent)
    with task.state.transaction():
        if conversation and previous and rejected and conversation.progress.ending and conversation.is_of(agent):
            parts = ["Your work was not accepted. Put this right, and end the task again.", feedback(previous)]
            if digest != task.state.get(LAST_PROMPT):
                parts.append(f"## The task, as it now reads\n{text}")
        else:
            task.children.retire([child.row.name for child in delegated(task)])
            rules = _rules(task, agent) if role == "worker" else ""
            conversation = Conversation.start(task, CONVERSATION, agent, role, "" if agent.harness else rules)
            parts = [text, *instructions, *(refinement(task, text) if task.spec.context_refinement else ())]
            parts += sections(("Rules", rules if agent.harness else None))  # a program keeps its own system prompt
            parts += sections(("The work was sent back", _revision_around(task, text)))
            if previous:
                parts += sections(("An earlier attempt failed, and may have changed files", feedback(previous)))
        if agent.strict and not conversation.progress.started:
            parts.append(
                f'Call start_task("{task.row.name}") before any other tool, and end_task when you have finished.'
            )
        task.state[LAST_PROMPT] = digest
        conversation.begin_turn(turn, "\n\n".join(parts))
    return conversation


def _revision_around(task: AttemptContext, prompt: str) -> str | None:
    """Why the nearest group that is being revised was sent back, unless the prompt says so already."""
    groups = (each.result for each in task.lineage()[1:] if not each.spec.action.has_tries)
    sent_back = next((each.previous_attempt() for each in groups if each.revision), None)
    return why if sent_back and (why := feedback(sent_back)) not in prompt else None


def _rules(task: AttemptContext, agent: AgentSpec) -> str:
    """What is guarded, and the honest ways out. With nothing guarded, `end_task` tells a built-in agent enough."""
    checks = [check for each in task.lineage() for check in each.spec.postchecks]
    rules = [f"Change only files that match: {', '.join(globs)}" for globs in write_paths(task)]
    for each in protect_lists(task.lineage()):
        kept = [*each.globs, "the test runner's settings", *(["the test files that exist now"] if each.tests else ())]
        exceptions = f"; except {', '.join(each.exempt)}" if each.exempt else ""
        rules.append(f"Leave these as they are: {', '.join(kept)}{exceptions}")
    if any(check.runs_tests for check in checks):
        rules.append(BY_THE_TESTS)
    found = (each.state.get(FOUND_COMMAND) for each in task.lineage())
    rules += (f"The tests are run with `{command}`." for command in found if command)
    if any(check.prove for check in checks):
        rules.append("A test must show your change: it fails without it, and passes with it. If none does, add one.")
    if not (rules or agent.harness or checks):
        return ""
    policy = policy_of(task)
    if defining := [path for path in sorted({*policy.definition, *policy.check_code}) if (task.folder / path).exists()]:
        rules.append(f"Leave alone the files that define and check this task: {', '.join(defining[:MOST_NAMED])}")
    return "\n".join(f"- {rule}" for rule in dict.fromkeys([*rules, GIVING_UP]))


async def _instructions(task: AttemptContext, agent: AgentSpec) -> list[str]:
    """Each AGENTS.md from the top of the repository down to the workspace. A harness reads them by itself."""
    if not (agent.agents_md and not agent.harness and any(map(agent.tools.allows, FILE_TOOLS))):
        return []
    workspace, found = task.run.workspace, []
    # A copy lacks the file if git ignores it.
    own = task.folder if (task.folder / INSTRUCTIONS).is_file() else workspace
    for folder in (*task.run.shared(_folders_above), own):
        if not (folder / INSTRUCTIONS).is_file():
            continue
        name = INSTRUCTIONS if folder is own else os.path.relpath(folder / INSTRUCTIONS, workspace.resolve())
        try:  # with the bounds of the agent's tools, so that a link cannot lead to a secret or out of the folder
            excerpt = await asyncio.to_thread(reading.read, folder, bounds_of(task, agent), INSTRUCTIONS)
        except TaskError as error:
            task.warn(f"{agent.name} is not given {name}: {error}")
        else:
            found += sections((f"The repository's instructions, from {name}", excerpt.text))
    return found


def _folders_above(run: RunContext) -> list[Path]:
    """Those of the repository that the workspace lies in, outermost first."""
    parents = run.workspace.resolve().parents
    repository = any((each / INSTRUCTIONS).is_file() for each in parents) and Repository.around(run.workspace)
    return [each for each in reversed(parents) if repository and each.is_relative_to(repository.top)]


def refinement(task: AttemptContext, prompt: str) -> list[str]:
    """What `context_refinement` adds to a prompt."""
    whole = task.parent if task.parent and task.parent.spec.action.has_tries else task  # it has a try's dependencies
    whole = whole.parent if whole.parent and whole.row.origin is Origin.ITEM else whole  # or an item's
    siblings = whole.parent.children if whole.parent else {}
    outputs = ((f"The output of {name}", as_text(siblings[name].result.output())) for name in whole.spec.depends_on)
    notes = task.run.tables.notepad.text()
    return [*sections(*outputs, ("The notepad", notes)), *constraints(task), *lessons(task, prompt)]


def constraints(task: AttemptContext) -> list[str]:
    return sections(("Constraints", "\n".join(f"- {active.in_words()}" for active in constraints_on(task))))


def lessons(task: AttemptContext, prompt: str) -> list[str]:
    """Those that share a word with the prompt, or with the names and domains around it."""
    run, agent = task.run, task.agent
    about = " ".join([task.row.path, *([agent.name, *agent.domains] if agent else ()), prompt])
    found = run.tables.lessons.search(about, workflow=run.row.workflow, limit=MOST_LESSONS)
    return sections(("Lessons from earlier work", "\n".join(f"- {lesson.text}" for lesson in found)))

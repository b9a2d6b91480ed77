"""`best_of`: a group of isolated tries at one agent's task. The work of the best becomes the task's own."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from orxtra.checks.tests.change import TreeChange
from orxtra.checks.tests.report import Case, Report, Status
from orxtra.checks.tests.suite import TaskSuite
from orxtra.checks.tests.verdict import SHORTEST_LIMIT
from orxtra.core.data import Json, as_text, shorten
from orxtra.core.evidence import Evidence, evidence_in
from orxtra.core.inbox import ItemKind
from orxtra.core.states import Origin, Reason, State
from orxtra.core.summary import Standing
from orxtra.engine.checks import DISPUTED, WorkDropped, adopt_checks
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind
from orxtra.engine.placeholders import feedback
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.waiting import Topic
from orxtra.files.attempt import limits
from orxtra.files.attempt.isolated import IsolatedFiles
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.attempt.task_files import files_of
from orxtra.files.attempt.tries import PASSED, START, work_of
from orxtra.kinds.agent import RunAgent
from orxtra.kinds.group import raise_for_failures, run_children, scheduler_for
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import REQUIRED, Key, key
from orxtra.spec.task_spec import Isolation, TaskSpec
from orxtra.spec.values import SomeStrings, Stem, Text

MOST_TRIES = 16  # the tests of each are run on the code of every other
LONGEST_OUTPUT = 5000

# A test that imports inside its body, or reaches through a module, loads and then fails in one of these ways.
_LACKS_A_NAME = re.compile(
    r"\b(ImportError|ModuleNotFoundError)\b|\bAttributeError: (<?module |type object |.* has no attribute '_)"
    r"|\bTypeError: .* is not a (function|constructor)\b|\bCannot find module\b"
)

Outcomes = dict[str, bool]
"""Whether each test passed on some code. One that could not import what it needs from that code is left out."""

CHOSEN = StateKey("best_of.chosen", str, Lifetime.TASK)  # the name of a try
STANDING = StateKey("try.standing", Standing, Lifetime.ATTEMPT)  # of a try that has passed
HANDED_BACK = StateKey("best_of.handed_back", bool, Lifetime.ATTEMPT)  # the chosen try needs no further attempt
ACROSS = StateKey("best_of.outcomes", list[Outcomes], Lifetime.ATTEMPT)  # for each tests check and each try

Pick = Literal["evidence", "first", "ask"]


def _one_for_each(value: object) -> object:
    """A number stands for that many tries by the task's `agent`, who is not named here."""
    if isinstance(value, list) and None not in value:
        return value
    if type(value) is not int or not 1 <= value <= MOST_TRIES:
        raise ValueError(f"write a number from 1 to {MOST_TRIES}, or an array of agents' names")
    return [None] * value


Tries = Annotated[
    list[Stem | None], Field(min_length=1, max_length=MOST_TRIES), BeforeValidator(_one_for_each, int | list[str])
]


@dataclass(frozen=True, kw_only=True)
class BestOf(TaskKind):
    kind = "best_of"
    container = has_tries = True
    other_keys: ClassVar = {
        "best_of": Key(Tries, default=REQUIRED),
        "agent": Key(Stem),
        "task_prompt": Key(Text, default=REQUIRED),
        "category": Key(SomeStrings),
    }

    pick: Pick = key("evidence", Pick, compare=False)
    children: Mapping[str, TaskSpec] = field(default_factory=dict)  # the loader gives them their checks and retries

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        agents, own = table.values["best_of"], table.values.get("agent")
        if bool(own) == bool(agents[0]):
            table.at("best_of").error("`best_of` is a number beside `agent`, or an array of agents in place of it")
            return None
        if not table.context.has_room_below(table.location):
            return None
        table.context.load.count(len(agents), table.location)
        tries: dict[str, TaskSpec] = {}
        for agent in agents:
            stem = re.sub(r"[^\w-]", "-", agent or "try")
            names = (f"{stem}-{number}" if agents.count(agent) > 1 or number > 1 else stem for number in count(1))
            name = next(each for each in names if each not in tries)
            inside = replace(table, scope=table.scope.child(name), values={**table.values, "agent": agent or own})
            if action := RunAgent.read(inside):
                tries[name] = TaskSpec(name=name, action=action, location=table.location, isolate=Isolation())
        return cls.from_keys(table, children=tries)

    @property
    def label(self) -> str:
        agents = dict.fromkeys(each.action.agent.name for each in self.children.values() if each.action.agent)
        return f"best of {len(self.children)} tries by {', '.join(agents)}"

    async def run(self, attempt: AttemptContext) -> None:
        files, tries = files_of(attempt), [it for it in attempt.children.values() if it.row.origin is Origin.PLAN]
        assert isinstance(files, IsolatedFiles)
        chosen = attempt.children.get(attempt.state.get(CHOSEN, ""))
        if chosen and all(each.row.state.ended for each in tries if each is not chosen):  # a reload may add a try
            await _have_revised(attempt, chosen, files)
        else:
            attempt.state.discard(CHOSEN)
            chosen = await self._choose(attempt, await self._run_tries(attempt, tries), files)
        passed, work = chosen.state[PASSED], await work_of(chosen, files)
        await files.fill_with(work)
        with attempt.state.transaction():
            chosen.state[STANDING] = replace(chosen.state.get(STANDING, Standing()), chosen=True)
            attempt.result.set_output(chosen.result.output())
            if passed.is_checked and (passed.base, passed.work.tree) == (files.base, work.tree):
                adopt_checks(attempt, chosen)

    async def _run_tries(self, task: AttemptContext, tries: list[AttemptContext]) -> list[AttemptContext]:
        """Returns those that have passed, in the order written."""

        def passed() -> list[AttemptContext]:
            return [each for each in tries if each.row.state is State.COMPLETED]

        def is_decided() -> bool:
            rest = [each for each in tries if not each.row.state.ended]
            return not rest or (bool(passed()) and (self.pick == "first" or all(map(_is_stuck, rest))))

        async with scheduler_for(task) as scheduler:
            scheduler.add(each.row.name for each in tries)
            await task.waits.for_children(is_decided, [Topic(f"task.{State.SUSPENDED}")])
            scheduler.skip_rest()
            await scheduler.join()
        if not passed():
            raise_for_failures(task, tries)
            raise WorkDropped  # as a person has dropped each that they were asked about
        with task.state.transaction():
            task.budget.withdraw_requests()
            for each in tries:
                if each.row.state.failed:
                    task.children.tolerate_failure(each.row.name)
        return passed()

    async def _choose(self, task: AttemptContext, passed: list[AttemptContext], files: IsolatedFiles) -> AttemptContext:
        if self.pick == "first":
            passed = [min(passed, key=lambda each: each.state[PASSED].at)]
        ranked = await _rank(task, passed, files)
        name = await _ask(task, ranked) if self.pick == "ask" else ranked[0].row.name
        with task.state.transaction():
            task.state[CHOSEN], task.state[HANDED_BACK] = name, True
            task.emit("task.chosen", name=name, why=task.children[name].state[STANDING].in_words())
        return task.children[name]


def _is_stuck(one_try: AttemptContext) -> bool:
    """It waits for money, for a provider, or for a person to settle a dispute. None is worth it once one has passed."""
    reasons = {each.row.reason for each in (one_try, *one_try.children.descendants())}
    is_disputed = one_try.row.reason is Reason.INBOX and DISPUTED in one_try.state
    is_blocked = is_disputed or bool(reasons & {Reason.BUDGET, Reason.PROVIDER})
    return is_blocked and one_try in one_try.run.running()  # or else the reason is that of an earlier process


async def _rank(task: AttemptContext, tries: Sequence[AttemptContext], files: IsolatedFiles) -> list[AttemptContext]:
    """Store the standing of each, and return them with the best first."""
    await task.waits.hold_slot()
    trees = {each.row.name: (await work_of(each, files)).tree for each in tries}
    passes, proves, tests = Counter[str](), Counter[str](), 0
    for check in (each for each in task.spec.postchecks if each.runs_tests and len(tries) > 1):
        suite, outcomes = TaskSuite(task, check), {}
        for each in tries:
            name, others = each.row.name, {it.row.name: trees[it.row.name] for it in tries if it is not each}
            step = ACROSS.of("-".join([suite.id, name, *trees.values()]))
            found = await task.state.step(step, partial(_run_across, suite, each, trees[name], list(others.values())))
            outcomes[name] = dict(zip(others, found, strict=True))
            proves[name] += len(set().union(*found).intersection(_evidence(each).now_passing))
        by_try, counted = score(outcomes)
        passes.update(by_try)
        tests += counted
    order, is_test = {}, limits.test_paths(task)
    for each in tries:
        change = await in_thread(TreeChange, files.trees, files.base, trees[each.row.name], files.copy.prefix, is_test)
        code, lines = await in_thread(change.lines_changed)
        name = each.row.name
        each.state[STANDING] = Standing(passes=passes[name], tests=tests, proves=proves[name], lines=code)
        order[each] = -passes[name], -proves[name], not change.paths, code, lines  # to do nothing is no small change
    return sorted(tries, key=order.__getitem__)


async def _run_across(suite: TaskSuite, author: AttemptContext, own: str, others: Sequence[str]) -> list[Outcomes]:
    """The outcomes of the author's new and changed tests, which are in its `own` tree, on the code of each other."""
    change, evidence = await suite.change(own), _evidence(author)
    if not (change and (names := {*evidence.added, *evidence.changed, *evidence.now_passing})):
        return [{} for _ in others]
    limit = max(SHORTEST_LIMIT, 2 * author.state[PASSED].seconds)  # the others' code may loop for ever
    reports = {own: suite.known(own) or (await suite(own)).report}
    tests = [case for case in reports[own].tests if case.name in names and case.status is Status.PASSED]
    trees = [await in_thread(change.tests_on, other, tests=own) for other in others]
    for tree in trees:
        if tree not in reports:
            reports[tree] = (await suite(tree, tests, limit)).report if tests else Report()
    return [outcomes_in(reports[tree], tests) for tree in trees]


def outcomes_in(report: Report, tests: Sequence[Case]) -> Outcomes:
    names, outcomes = {case.name for case in tests}, Outcomes()
    for case in report.tests:
        if case.name in names and not (case.status is Status.FAILED and _LACKS_A_NAME.search(case.message)):
            outcomes[case.name] = outcomes.get(case.name, True) and case.status is Status.PASSED
    return outcomes


def score(outcomes: Mapping[str, Mapping[str, Outcomes]]) -> tuple[dict[str, int], int]:
    """Given the outcomes by author and then by whose code it was: how many tests each passes, and how many count.

    A test counts if it could be run on the code of anyone but its author, who is known to pass it.
    """
    passes, counted = dict.fromkeys(outcomes, 0), 0
    for author, by_code in outcomes.items():
        tests = {name for each in by_code.values() for name in each}
        counted += len(tests)
        passes[author] += len(tests)
        for code, each in by_code.items():
            passes[code] += sum(each.values())
    return passes, counted


def _evidence(one_try: AttemptContext) -> Evidence:
    return evidence_in(check.details for check in one_try.result.verdict()[1]) or Evidence()


async def _ask(task: AttemptContext, ranked: Sequence[AttemptContext]) -> str:
    def shown(one_try: AttemptContext) -> Json:
        last = one_try.result.last_attempt()
        evidence = evidence_in(check.details for check in last.checks)
        return {
            "name": one_try.row.name,
            "evidence": [f"It {one_try.state[STANDING].in_words()}.", *(evidence.lines() if evidence else ())],
            "output": shorten(as_text(last.output), LONGEST_OUTPUT),
            "diff": last.diff or "",
        }

    names, question = [each.row.name for each in ranked], "Which try should land? The best by the evidence is first."
    key = "pick " + " ".join(f"{each.row.name}:{each.row.attempts}" for each in ranked)
    item = await task.inbox.ask(key, ItemKind.QUESTION, question, names, {"tries": list(map(shown, ranked))})
    return str(item.answer)


async def _have_revised(task: AttemptContext, chosen: AttemptContext, files: IsolatedFiles) -> None:
    """A further attempt of the task, as after a review or a conflict, is one of the chosen try, in its conversation."""
    if HANDED_BACK not in task.state:
        now, previous = await in_thread(files.copy.full_snapshot), task.result.previous_attempt()
        await in_thread(files.copy.pin, now.tree, now.ignored)
        with task.state.transaction():
            chosen.state[START], task.state[HANDED_BACK] = now, True
            chosen.revise(feedback(previous) if previous else "", by=task.row.name)
    await run_children(task, [chosen])
    raise_for_failures(task, [chosen])

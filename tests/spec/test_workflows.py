"""What a workflow file becomes."""

from decimal import Decimal

from orxtra.checks.command import CommandCheck
from orxtra.checks.schema import SchemaCheck
from orxtra.checks.script import ScriptCheck
from orxtra.checks.workflow import WorkflowCheck
from orxtra.kinds.each import RunEach
from orxtra.loading.validation import load_file
from orxtra.spec.plan import generations, walk
from orxtra.spec.task_spec import Isolation


def shown(template):
    """Each placeholder as its name and how far up its value is."""
    return template.text(lambda reference: f"<{reference.name or reference.source.name}^{reference.up}>")


def test_values_are_read_as_people_write_them(author):
    task = author.tasks("""
        [[tasks]]
        name = "build"
        command = ["make", "all"]
        timeout = "10m"
        backoff = 5
        retry = 1
        budget = 0.1
        pass_env = "NPM_TOKEN"
        env = { PORT = 80, DEBUG = true, DAY = 2024-02-29 }
        isolate = true
        when = { value = "{run_id}", is_not = 3 }
    """)["build"]
    assert (task.timeout, task.backoff, task.budget, task.pass_env) == (600, (5,), Decimal("0.1"), ("NPM_TOKEN",))
    assert {name: shown(value) for name, value in task.env} == {"PORT": "80", "DEBUG": "true", "DAY": "2024-02-29"}
    assert (task.isolate, task.when.among, task.when.negated) == (Isolation(), ("3",), True)


def test_for_each_divides_its_keys_between_the_whole_and_each_item(author):
    whole = author.tasks("""
        [[tasks]]
        name = "list"
        command = "ls"

        [[tasks]]
        name = "fix"
        depends_on = "list"
        for_each = "{list_output}"
        command = "cat"
        stdin = "{item} of {list_output}"
        retry = 2
        budget = 5
        item_budget = 1
        max_concurrency = 3
        allow_failure = true
    """)["fix"]
    each = whole.action.each
    keys = ("depends_on", "retry", "budget", "max_concurrency", "allow_failure")
    assert [getattr(whole, key) for key in keys] == [("list",), 0, 5, 3, True]
    assert [getattr(each, key) for key in keys] == [(), 2, 1, None, False]
    assert (shown(whole.action.items), shown(each.action.stdin)) == ("<list^1>", "<ITEM^0> of <list^2>")


def test_for_each_takes_a_glob(author):
    action = author.tasks('[[tasks]]\nname = "a"\ncommand = "true"\nfor_each.glob = "*.py"')["a"].action
    assert isinstance(action, RunEach) and shown(action.items.glob) == "*.py"


def test_a_workflow_from_another_file_is_one_group_with_both_sets_of_keys(author):
    author.workflow(
        """
        secrets = "INNER"
        retry = 1
        timeout = 9
        budget = 1
        env = { A = "file", B = "{who}" }
        postchecks.commands = "from-file"
        [inputs]
        who = {}
        [[tasks]]
        name = "greet"
        command = "true"
        """,
        "library/greet.toml",
    )
    plan = author.load("""
        [inputs]
        name = {}
        [[tasks]]
        name = "call"
        workflow = "library/greet.toml"
        inputs.who = "{name}"
        output = "{greet_output}"
        retry = 4
        budget = 2
        env.A = "task"
        postchecks.scripts = "from:task"
    """)
    task = plan.root.action.children["call"]
    assert (task.retry, task.timeout, task.budget, plan.secrets) == (4, 9, 1, ("INNER",))
    assert {name: shown(value) for name, value in task.env} == {"A": "task", "B": "<who^0>"}
    assert [check.name for check in task.postchecks] == ["from-file", "from:task"]
    assert (shown(task.action.given["who"]), shown(task.action.output)) == ("<name^1>", "<greet^0>")


def test_the_inputs_given_to_another_workflow_are_checked(author):
    author.workflow('[inputs]\nwho = {}\nn.default = 1\n[[tasks]]\nname = "a"\nask = "{outer}"', "inner.toml")
    problems = author.problems("""
        [inputs]
        outer = {}
        [[tasks]]
        name = "call"
        workflow = "inner.toml"
        inputs = { woh = "me", n = "many" }
    """)
    for said in ("unknown placeholder {outer}", "did you mean 'who'?", "'who' has no default", "whole number"):
        assert sum(said in each.message for each in problems) == 1


def test_checks_are_ordered_by_kind_and_their_workflows_named_apart(author):
    author.workflow('[[tasks]]\nname = "a"\ncallable = "deep:work"', "checks/full suite.toml")
    author.write("shape.json", '{"type": "array"}')
    plan = author.load("""
        [[tasks]]
        name = "work"
        command = "true"
        output_schema = "shape.json"
        prechecks.workflows = "checks/full suite.toml"

        [tasks.postchecks]
        workflows = [{ file = "checks/full suite.toml" }]
        scripts = "checks:tidy"
        commands = { run = "lint", fix = "lint --fix", timeout = "1m" }
    """)
    schema, command, *_ = checks = plan.root.action.children["work"].postchecks
    assert list(map(type, checks)) == [SchemaCheck, CommandCheck, ScriptCheck, WorkflowCheck]
    assert (schema.schema, command.fix.written, command.timeout) == ({"type": "array"}, "lint --fix", 60)
    assert [task.name for task in walk(plan.root)] == [
        "example",
        "work",
        "check:full-suite",
        "a",
        "check:full-suite-2",
        "a",
    ]
    targets = load_file(author.folder / "workflow.toml", author.folder).python_targets
    assert {name: author.line(place.problem("")) for name, place in targets.items()} == {
        "checks:tidy": 'scripts = "checks:tidy"',
        "deep:work": 'callable = "deep:work"',
    }


def test_a_sequential_group_chains_its_tasks_and_tells_each_agent_the_last_output(author):
    author.agent("coder")
    tasks = author.tasks("""
        pattern = "sequential"
        [[tasks]]
        name = "facts"
        command = "true"
        [[tasks]]
        name = "drafts"
        for_each = [1, 2]
        agent = "coder"
        task_prompt = "Draft."
        [[tasks]]
        name = "edit"
        agent = "coder"
        task_prompt = "Edit {drafts_output}"
    """)
    assert [task.depends_on for task in tasks.values()] == [(), ("facts",), ("drafts",)]
    assert shown(tasks["drafts"].action.each.action.prompt).endswith("<facts^2>")
    assert shown(tasks["edit"].action.prompt) == "Edit <drafts^1>"


def test_a_debate_is_a_chain_of_turns_that_each_see_all_before(author):
    for name in ("pro", "con", "chair"):
        author.agent(name)
    debate = author.tasks("""
        [inputs]
        topic = {}
        [[tasks]]
        name = "style"
        debate = { proponent = "pro", opponent = "con", judge = "chair", max_tokens = 99 }
        task_prompt = "{topic}"
        output_schema.type = "object"
    """)["style"].action
    names = list(debate.children)
    assert [turn.action.agent.name for turn in debate.children.values()] == ["pro", "con", "pro", "con", "chair"]
    for index, turn in enumerate(debate.children.values()):
        prompt = shown(turn.action.prompt)
        assert prompt.startswith("<topic^2>") and turn.action.agent.max_tokens == 99
        assert [name for name in names if f"<{name}^1>" in prompt] == names[:index]
        assert turn.depends_on == tuple(names[:index][-1:])
    assert shown(debate.output) == "<judge^0>"
    assert debate.children["judge"].postchecks == (SchemaCheck(schema={"type": "object"}),)


def test_a_group_hands_down_what_only_its_tasks_can_use(author):
    tasks = author.tasks("""
        on_interrupt = "ask"
        [[tasks]]
        name = "pay"
        command = "true"
        [[tasks]]
        name = "look"
        command = "true"
        on_interrupt = "rerun"
    """)
    assert [task.on_interrupt for task in tasks.values()] == ["ask", "rerun"]


def test_generations_show_what_can_run_in_parallel(author):
    needs = {"ship": ["lint", "test"], "test": ["build"], "lint": [], "build": []}
    plan = author.load("".join(f'[[tasks]]\nname = "{n}"\nask = "?"\ndepends_on = {on}\n' for n, on in needs.items()))
    steps = [[task.name for task in step] for step in generations(plan.root.action.children)]
    assert steps == [["lint", "build"], ["test"], ["ship"]]


def test_a_long_chain_may_name_its_first_task_throughout(author):
    chain = "".join(f'[[tasks]]\nname = "t{n}"\ncommand = "echo {{first_output}}"\n' for n in range(2000))
    tasks = author.tasks('pattern = "sequential"\n[[tasks]]\nname = "first"\ncommand = "true"\n' + chain)
    assert tasks["t1999"].action.command.variables[0][1].name == "first"

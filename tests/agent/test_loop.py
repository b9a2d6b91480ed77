"""The loop: what a model is told, what ends an attempt, and what the next one knows."""

import subprocess
import sys

import pytest

from orxtra.core.money import Tokens
from tests.support.agent_tasks import task
from tests.support.model_server import ROUTES, Answer, call, calls, end, say

every_route = pytest.mark.parametrize("route", ROUTES)
AT_ONCE = "retry = 1", "backoff = 0"


def write(name):
    return call("write", path=name, content="made")


def looking_around(request):
    return call("glob", pattern=f"step-{request.step}")


@every_route
def test_calls_run_in_order_and_are_known_by_their_place_not_their_id(project, model, route):
    first = Answer(calls=[("write", {"path": "a", "content": "one"}), ("read", {"path": "a"})], call_id="same")
    second = Answer(calls=[("edit", {"path": "a", "old": "one", "new": "two"})], call_id="same")
    model.agent("coder", [first, second, say("Done.")], route, allow=["*"], system_prompt="Be exact.")
    project.workflow(task("work"))

    assert project.run().task("work").output == "Done."
    assert (model.last.system, model.last.prompts) == ("Be exact.", ["Do work."])
    assert (model.last.results, project.read("a")) == (["Wrote a.", "one", "Edited a."], "two")


@pytest.mark.parametrize(
    ("rules", "offered"),
    [
        ({}, {"end_task"}),
        ({"allow": ["g*", "read"], "deny": ["gi?", "end_task"]}, {"glob", "grep", "read", "end_task"}),
        ({"allow": ["create_task"]}, {"create_task", "start_task", "end_task"}),
    ],
)
def test_an_agent_is_offered_what_is_allowed_and_not_denied(project, model, rules, offered):
    model.agent("coder", [say("Done.")], **rules)
    project.workflow(task("work"))

    project.run()
    assert model.last.tools.keys() == offered


BAD_CALLS = [
    ("wrte", {"path": "a", "content": ""}, "unknown tool 'wrte'"),
    ("no such tool!", {}, "unknown tool"),
    ("shell", {"command": "touch a"}, "not allowed to use the tool shell"),
    ("write", '{"path": "a", "content": "unfinish', "not valid JSON"),
    ("write", '{"path": "a", "content": NaN}', "not valid JSON"),
    ("write", "[" * 100_000, "not valid JSON"),
    ("write", '["a", "text"]', "one JSON object"),
    ("write", {"path": "a"}, "'content' is a required property"),
    ("write", {"path": "a", "content": 7}, "content: 7 is not of type 'string'"),
    ("write", {"path": "a", "content": "", "use": 1}, "'use' was unexpected"),
    ("end_task", {}, "'summary' is a required property"),
]


def test_a_bad_call_runs_nothing_and_the_model_is_told_which_fault_it_has(project, model):
    model.agent("coder", [Answer(calls=[each[:2] for each in BAD_CALLS]), end("Done.")], allow=["write"])
    project.workflow(task("work"))

    assert (project.run().task("work").attempts, project.has("a")) == (1, False)
    for (*_, fault), result in zip(BAD_CALLS, model.last.results, strict=True):
        assert fault in result


def test_no_text_in_an_argument_can_break_the_run(project, model):
    def with_text(text):
        return calls(
            *(call(tool, path=text) for tool in ("read", "delete")),
            *(call(tool, pattern=text) for tool in ("glob", "grep")),
            call("grep", pattern="a", path=text),
            call("write", path=text, content=text),
            call("edit", path=text, old=text, new=text),
            call("git", args=["log", f"--grep={text}", text]),
            call("shell", command=f": '{text}'"),
            call("notepad", text=text),
            call("create_task", name=text, task_prompt=text, agent=text, depends_on=[text], checks=[text]),
            call("create_workflow", name="flow", goal=text, tasks=[{text: text}, {"name": [text], "tasks": text}]),
            call("create_wait_for", name=text, event=text, timeout=text),
            *(call(tool, name=text) for tool in ("start_task", "await_task")),
        )

    texts = ["a\0b", "\ud800 half", "{[(*", "x" * 200_000, ".", "\x1b[2J\n"]
    model.agent("coder", [*map(with_text, texts), end("\ud800\0")], allow=["*"], loop_detection=False)
    project.workflow(task("work"))
    project.commit_all()

    work = project.run().task("work")
    assert (work.error, work.state) == (None, "completed")


def test_null_stands_for_an_argument_that_is_left_out(project, model):
    project.write("a", "one\ntwo\nthree\n")
    reads = calls(call("read", path="a", offset=None, limit=None), call("read", path="a", offset=2.0, limit=1))
    model.agent("coder", [reads, end("Done.", output=None)], allow=["read"])
    project.workflow(task("work"))

    assert project.run().task("work").output == "Done."
    assert model.last.results == ["one\ntwo\nthree\n", "two\n"]


@every_route
def test_a_cut_off_reply_runs_nothing_and_never_ends_the_task(project, model, route):
    cut_calls = Answer(calls=calls(write("a"), end("Early.")).calls, cut_off=True)
    model.agent("coder", [cut_calls, say("It is nearly do", cut_off=True), say("Done.")], route, allow=["write"])
    project.workflow(task("work"))

    assert (project.run().task("work").output, project.has("a")) == ("Done.", False)
    assert all("max_tokens" in text for text in (*model.last.results, model.last.prompts[-1]))


def test_a_filtered_reply_fails_the_attempt(project, model):
    model.agent("coder", [say("", filtered=True), Answer(calls=write("a").calls, filtered=True)], allow=["write"])
    project.workflow(task("work", *AT_ONCE))

    assert "content filter" in project.run().task("work").error
    assert (model.last.step, project.has("a")) == (0, False)


def test_calls_after_the_end_are_not_run_and_still_get_a_result(project, model):
    model.agent("coder", [calls(end("First."), write("a")), say("Second.")], allow=["write"])
    project.workflow(task("work", "retry = 1", 'postchecks.commands = "grep Second"'))

    assert (project.run().state, project.has("a")) == ("completed", False)
    assert "already ended" in model.last.results[1]


def test_every_failed_post_check_goes_into_the_same_conversation(project, model):
    model.agent("coder", [say("Done."), write("a"), say("Now done.")], allow=["write"], max_steps=2)
    checks = """postchecks.commands = ["test -e a || ! echo no $((1+1))", "cat a"]"""
    project.workflow(task("work", "retry = 1", checks))

    work = project.run().task("work")
    assert (work.output, work.attempts, model.last.said[0]) == ("Now done.", 2, "Done.")
    assert "no 2" in model.last.prompts[1] and "No such file" in model.last.prompts[1]


def test_output_must_fit_the_schema_that_the_model_is_shown(project, model):
    model.agent("coder", [end("Some.", output={"count": "many"}), end("Three.", output={"count": 3})])
    project.workflow(task("work", "retry = 1", 'output_schema.properties.count.type = "integer"'))

    assert project.run().task("work").output == {"count": 3}
    assert "integer" in str(model.last.body["tools"]) and "$.count" in model.last.prompts[1]


@pytest.mark.parametrize(("limit", "steps"), [({"max_steps": 3}, 3), ({"token_budget": 200}, 2), ({}, 25)])
def test_a_limit_fails_the_attempt_and_the_next_starts_anew_and_knows_why(project, model, limit, steps):
    model.agent("coder", lambda request: Answer(calls=looking_around(request).calls, tokens=Tokens(90, 10)), **limit)
    project.workflow(task("work", *AT_ONCE))

    name = next(iter(limit), "max_steps")
    assert name in project.run().task("work").error
    assert [request.step for request in model.requests] == [*range(steps)] * 2
    assert name in model.last.prompts[0]


def test_the_last_step_may_end_the_task(project, model):
    model.agent("coder", [looking_around, end("Done.")], max_steps=2)
    project.workflow(task("work"))

    assert project.run().state == "completed"


def test_a_time_out_stops_a_tool_and_the_next_attempt_starts_anew(project, model):
    model.agent("coder", lambda request: call("shell", command="sleep 100"), allow=["shell"])
    project.workflow(task("work", "timeout = 0.3", *AT_ONCE))

    work = project.run().task("work")
    assert "timed out" in work.error and work.attempts == 2
    assert all(request.step == 0 for request in model.requests)


# Going round in circles.


def test_a_repeated_call_gets_a_warning_at_the_third_and_fails_at_the_fifth(project, model):
    spellings = ['{"pattern": "a", "path": "."}', '{"path":".","pattern":"a"}']
    model.agent("coder", lambda request: Answer(calls=[("grep", spellings[request.step % 2])]), allow=["grep"])
    project.workflow(task("work"))

    assert "in a loop" in project.run().task("work").error
    assert ["repeating" in request.told for request in model.requests] == [False, False, False, True, True]


def test_a_loop_of_two_calls_is_a_loop_too(project, model):
    model.agent("coder", lambda request: call("glob", pattern=f"side-{request.step % 2}"), allow=["glob"])
    project.workflow(task("work"))

    assert "in a loop" in project.run().task("work").error and len(model.requests) == 9


@pytest.mark.parametrize(
    ("step", "keys"),
    [
        (lambda n: call("glob", pattern="a"), {"loop_detection": False}),
        (lambda n: calls(call("notepad", text=f"Note {n}."), call("notepad")), {}),
        (lambda n: calls(call("glob", pattern="a"), *(call("glob", pattern=f"b{n}{m}") for m in range(7))), {}),
    ],
    ids=["turned off", "another result", "far apart"],
)
def test_what_is_no_loop(project, model, step, keys):
    model.agent("coder", [*map(step, range(7)), say("Done.")], allow=["glob", "notepad"], **keys)
    project.workflow(task("work"))

    assert project.run().state == "completed"


# Validators.

GUARDS = """
    from orxtra import CheckResult

    def record(step):
        calls = [(call.name, call.arguments, call.result) for call in step.calls]
        with open("steps", "a") as file:
            print((step.task_name, step.step, step.text, calls, step.cost_usd), file=file)

    async def reject(step):
        return CheckResult("Done" not in step.text, "it gave up too soon")

    def crash(step):
        raise KeyError("oops")

    def ramble(step):
        return "fine"
"""


def test_a_validator_sees_every_step_and_its_message_becomes_the_error(project, model):
    project.write("guards.py", GUARDS)
    answers = [Answer("Look.", [("glob", {"pattern": "g*"})], Tokens(900, 100)), say("Done.", tokens=Tokens(900, 100))]
    model.agent("coder", answers, allow=["glob"], validators=["guards:record", "guards:reject"])
    project.workflow(task("work"))

    assert project.run().task("work").error == "it gave up too soon"
    assert project.lines("steps") == [
        "('work', 1, 'Look.', [('glob', {'pattern': 'g*'}, 'guards.py')], 0.001)",
        "('work', 2, 'Done.', [], 0.002)",
    ]


@pytest.mark.parametrize(("guard", "cause"), [("crash", "KeyError"), ("ramble", "returned 'fine'")])
def test_a_validator_that_gives_no_verdict_fails_the_attempt(project, model, guard, cause):
    project.write("guards.py", GUARDS)
    model.agent("coder", [end("Done.")], validators=[f"guards:{guard}"])
    project.workflow(task("work"))

    assert cause in project.run().task("work").error


# Context.


def test_refinement_adds_the_direct_dependencies_and_the_notepad(project, model):
    model.agent("scout", [calls(call("notepad", text="Mind the gap."), end("Far away."))], allow=["notepad"])
    model.agent("coder", lambda request: say("Done."))
    near = '[[tasks]]\nname = "near"\ndepends_on = "far"\ncommand = "echo Close by."'
    after = 'depends_on = "near"'
    project.workflow(
        task("far", agent="scout") + near + task("refined", after, "context_refinement = true") + task("plain", after)
    )

    project.run()
    plain, refined = sorted(request.prompts[0] for request in model.requests_to("coder"))
    assert plain == "Do plain."
    assert "Close by." in refined and "Mind the gap." in refined and "Far away." not in refined


def test_in_a_sequence_an_agent_is_given_the_output_before_it(project, model):
    model.agent("coder", [say("The first draft."), say("The second.")])
    project.workflow('pattern = "sequential"' + task("draft") + task("revise"))

    project.run()
    assert "The first draft." in model.last.prompts[0]


def test_an_agent_that_makes_no_tasks_does_not_wait_for_networkx_to_import(project, model):
    model.agent("coder", [end("Done.")])
    project.workflow(task("work"))
    program = "import orxtra, sys; print(orxtra.run('workflow.toml').state, 'networkx' in sys.modules)"
    ran = subprocess.run([sys.executable, "-c", program], cwd=project.folder, capture_output=True, text=True)
    assert ran.stdout == "completed False\n", ran.stderr

"""Pre-checks, post-checks and their fixes."""

import pytest

from tests.support.project import outputs, states

SCRIPTS = """
    import sys
    from orxtra import CheckResult

    def yes(context): return True
    def no(context): return False
    def vague(context): return "probably"
    def raises(context): raise ValueError("no connection")
    def exits(context): sys.exit(0)

    async def tidy(context):
        marker = context.workspace / "tidy"
        return CheckResult(marker.exists(), "untidy", {"output": context.agent_output}, fix=marker.touch)
"""


@pytest.mark.parametrize(
    ("check", "state"),
    [
        ('scripts = "checks:yes"', "completed"),
        ('scripts = "checks:no"', "skipped"),
        ('commands = "exit 1"', "skipped"),
        ('scripts = "checks:vague"', "precheck_failed"),
        ('scripts = "checks:raises"', "precheck_failed"),
        ('scripts = "checks:exits"', "precheck_failed"),
        ('commands = ["exit 1", "exit 126"]', "precheck_failed"),
        ('commands = [{ run = "sleep 60", timeout = 0.1 }]', "precheck_failed"),
    ],
)
def test_only_a_clean_no_skips(project, check, state):
    project.write("checks.py", SCRIPTS)
    project.workflow(f'[[tasks]]\nname = "a"\ncommand = "touch ran"\non_precheck_fail = "skip"\nprechecks.{check}')
    assert states(project.run()) == {"a": state}
    assert project.has("ran") == (state == "completed")


def test_a_failed_precheck_is_asked_again_on_resume(project):
    project.workflow(
        '[[tasks]]\nname = "a"\ncommand = "true"\nretry = 3\nprechecks.commands = "echo >> log; test -e ok"'
    )
    task = project.run().task("a")
    assert (task.state, task.attempts, [check.passed for check in task.checks]) == ("precheck_failed", 0, [False])
    project.write("ok")
    assert project.resume().state == "completed" and len(project.lines("log")) == 2


def test_a_fix_makes_the_checks_that_had_passed_run_again(project):
    project.write("checks.py", SCRIPTS)
    project.workflow("""
        [[tasks]]
        name = "a"
        command = "echo draft"
        postchecks.commands = ["echo >> log; test ! -e tidy", "echo >> log; false"]
        postchecks.scripts = ["checks:tidy", "checks:yes"]
    """)
    checks = project.run().task("a").checks
    assert [check.passed for check in checks] == [False, False, True, True]
    assert checks[2].details == {"output": "draft"} and len(project.lines("log")) == 3


def test_an_output_that_fits_its_schema_becomes_data(project):
    project.workflow("""
        [[tasks]]
        name = "a"
        command = '''echo '{"stars": 4}' '''
        output_schema = { type = "object", required = ["stars"] }

        [[tasks]]
        name = "b"
        command = '''echo '{"stars": "four"}' '''
        output_schema = { properties.stars.type = "integer" }
    """)
    summary = project.run()
    assert outputs(summary)["a"] == {"stars": 4} and "$.stars" in summary.task("b").checks[0].message


def test_the_run_has_checks_of_its_own(project):
    project.workflow("""
        postchecks.commands = "test {count_output} = 2"
        retry = 1

        [[tasks]]
        name = "count"
        command = "echo {attempt}"
    """)
    summary = project.run()
    assert (summary.state, summary.output, summary.checks[0].passed) == ("completed", {"count": "2"}, True)


def checked_by_workflow(project, body):
    project.workflow(f"[inputs]\ntext = {{}}\n[[tasks]]\nname = 'judge'\n{body}", name="review.toml")
    project.workflow("""
        [[tasks]]
        name = "write"
        command = "echo {feedback} > told; echo draft {attempt}"
        retry = 2
        postchecks.commands = "echo check >> log; test {attempt} != 1"
        postchecks.workflows = [{ file = "review.toml", inputs = { text = "{output}" } }]
    """)


def test_a_workflow_checks_only_what_has_passed_the_commands(project):
    checked_by_workflow(project, """command = 'echo {text} >> judged; echo too dull >&2; test {text} = "draft 3"'""")
    summary = project.run(jobs=1)
    assert (summary.state, summary.task("write").attempts) == ("completed", 3)
    assert project.lines("judged") == ["draft 2", "draft 3"] and "too dull" in project.read("told")


def test_a_pause_inside_a_checks_workflow_repeats_no_check(project):
    checked_by_workflow(project, "ask = 'Is {text} good?'")
    waiting = project.run()
    [item] = waiting.inbox
    assert (item.question, waiting.task("write").reason) == ("Is draft 2 good?", "child")
    project.answer(item, "reject", note="too dull")
    [item] = project.resume().inbox
    assert item.question == "Is draft 3 good?" and "too dull" in project.read("told")
    project.answer(item, "approve")
    assert project.resume().state == "completed" and len(project.lines("log")) == 3

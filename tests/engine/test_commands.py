"""Commands and callables: their outputs, retries, time limits and secrets."""

import pytest

from orxtra import OrxtraError
from orxtra.core.limits import MAX_OUTPUT_BYTES
from orxtra.core.secrets import MASK
from tests.support.project import outputs, states


def test_a_command_keeps_its_output_and_names_its_last_complaint(project):
    project.workflow("""
        [[tasks]]
        name = "broken"
        command = 'printf "half\\n\\n"; echo first >&2; echo "no such table" >&2; exit 7'
    """)
    summary = project.run()
    task = summary.task("broken")
    assert (summary.state, summary.exit_code, task.state, task.output) == ("failed", 1, "escalated", "half")
    assert "7" in task.error and task.error.endswith("no such table")


def test_env_is_inherited_and_the_nearest_wins(project):
    project.workflow("""
        env = { A = "root", B = "root" }

        [[tasks]]
        name = "group"
        for_each = ["x"]
        env = { B = "{item}" }

        [[tasks.subtasks]]
        name = "show"
        command = "echo $A $B"
        postchecks.commands = 'test "$B" = x'
    """)
    assert outputs(project.run())["group[0]/show"] == "root x"


def test_errors_back_off_doubling_and_failed_checks_do_not(project):
    project.workflow("""
        [[tasks]]
        name = "erring"
        command = "test {attempt} = 2"
        retry = 1

        [[tasks]]
        name = "rejected"
        command = "true"
        postchecks.commands = "test {attempt} = 3"
        retry = 2

        [[tasks]]
        name = "listed"
        command = "test {attempt} = 4"
        retry = 3
        backoff = [0.02, 0.05]
    """)
    assert project.run().state == "completed"
    waits = {}
    for event in project.events("task.suspended"):
        waits.setdefault(event.task, []).append(event.data["seconds"])
    assert waits == {"erring": [1], "listed": [0.02, 0.05, 0.05]}


def test_a_retry_after_an_error_is_told_what_was_printed(project):
    project.workflow("""
        [[tasks]]
        name = "build"
        command = "echo {feedback} > told; echo missing semicolon >&2; echo more >&2; test {attempt} = 2"
        retry = 1
        backoff = 0
    """)
    project.run()
    assert "missing semicolon" in project.read("told")


def test_a_timeout_keeps_what_was_printed_and_uses_a_retry(project):
    project.workflow("""
        [[tasks]]
        name = "slow"
        command = "echo begun; sleep 60"
        timeout = 0.5
        retry = 1
        backoff = 0
    """)
    task = project.run().task("slow")
    assert (task.state, task.attempts, task.output, task.error) == ("escalated", 2, "begun", "timed out after 0.5s")


def test_checks_are_not_counted_in_the_timeout(project):
    project.workflow("""
        [[tasks]]
        name = "quick"
        command = "true"
        timeout = 1
        postchecks.commands = "sleep 1.2"
    """)
    assert project.run().state == "completed"


def test_a_missing_field_fails_with_no_retry(project):
    project.workflow("""
        [[tasks]]
        name = "data"
        command = "echo '{}'"

        [[tasks]]
        name = "use"
        depends_on = "data"
        command = "echo {data_output.name}"
        retry = 3
    """)
    task = project.run().task("use")
    assert (task.state, task.attempts) == ("escalated", 1) and "name" in task.error


def test_a_huge_output_is_cut_and_only_what_needs_it_fails(project):
    project.workflow(f"""
        [[tasks]]
        name = "loud"
        command = "echo start; head -c {MAX_OUTPUT_BYTES} /dev/zero | tr '\\\\0' x; echo end"

        [[tasks]]
        name = "after"
        depends_on = "loud"
        command = "true"

        [[tasks]]
        name = "needy"
        depends_on = "loud"
        command = "cat"
        stdin = "{{loud_output}}"
    """)
    summary = project.run()
    assert states(summary) == {"loud": "completed", "after": "completed", "needy": "escalated"}
    kept = summary.task("loud").output
    assert kept.startswith("start") and kept.endswith("end") and len(kept) < MAX_OUTPUT_BYTES / 8
    assert "16 MiB" in summary.task("needy").error


def test_a_callable_sees_inputs_its_item_and_upstream_outputs(project):
    project.write("steps.py", "def show(context):\n    return [context.task_name, context.variables]\n")
    project.workflow("""
        pattern = "sequential"

        [inputs]
        size = { type = "integer", default = 3 }

        [[tasks]]
        name = "first"
        command = "echo 1"

        [[tasks]]
        name = "second"
        command = "echo 2"

        [[tasks]]
        name = "show"
        for_each = [{ id = 7 }]
        callable = "steps:show"
    """)
    variables = {"size": 3, "item": {"id": 7}, "first_output": "1", "second_output": "2"}
    assert outputs(project.run())["show"] == [["show[0]", variables]]


def test_a_checkpoint_outlives_retries_and_a_resume_but_not_a_new_start(project):
    project.write(
        "steps.py",
        """
        def count(context):
            seen = (context.get_checkpoint() or 0) + 1
            context.checkpoint(seen)
            assert context.attempt >= 3
            return seen
        """,
    )
    project.workflow('[[tasks]]\nname = "count"\ncallable = "steps:count"\nretry = 1\nbackoff = 0')
    assert project.run().state == "failed"
    assert outputs(project.resume()) == {"count": 3}
    assert outputs(project.resume(from_paths="count")) == {"count": 1}


def test_no_secret_reaches_the_state_file(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2")
    project.write(
        "steps.py",
        """
        import os

        def keep(context):
            context.checkpoint({"token": os.environ["DEPLOY_TOKEN"]})
        """,
    )
    project.workflow("""
        [[tasks]]
        name = "leak"
        command = "echo $DEPLOY_TOKEN; echo $DEPLOY_TOKEN >&2"
        postchecks.commands = "echo $DEPLOY_TOKEN; false"

        [[tasks]]
        name = "keep"
        callable = "steps:keep"
    """)
    summary = project.run()
    assert summary.task("leak").output == MASK and "DEPLOY_TOKEN" in summary.task("keep").error
    assert b"hunter2" not in (project.folder / ".orxtra/state.db").read_bytes()


def test_a_secret_is_masked_as_a_python_error_quotes_it(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", 'a"b\\c-0123456789')
    project.write("steps.py", "import os\ndef connect(context): int(os.environ['DB_PASSWORD'])")
    project.workflow('[[tasks]]\nname = "connect"\ncallable = "steps:connect"')
    assert project.run().task("connect").error.endswith("'[secret masked]'")


def test_a_secret_must_be_set_and_may_not_be_an_input(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2")
    project.workflow('secrets = "DATABASE_URL"\n[inputs]\nkey = {}\n[[tasks]]\nname = "a"\ncommand = "echo {key}"')
    with pytest.raises(OrxtraError) as refusal:
        project.run(inputs={"key": "Bearer hunter2-hunter2"})
    assert "DATABASE_URL" in str(refusal.value) and "DEPLOY_TOKEN" in str(refusal.value)
    assert "hunter2" not in str(refusal.value) and not project.has(".orxtra")


def test_a_condition_ignores_the_byte_order_mark_of_a_printed_file(project):
    project.write("kind.txt", "\ufeffbug\r\n")
    project.workflow("""
        [[tasks]]
        name = "kind"
        command = "cat kind.txt"

        [[tasks]]
        name = "fix"
        depends_on = "kind"
        when = { value = "{kind_output}", is = "bug" }
        command = "true"
    """)
    assert project.run().task("fix").state == "completed"

"""`write_paths` on disk, and the diffs that come from the same snapshots."""

import pytest

from orxtra.files.git import checkout
from tests.isolation.looking import diffs, git_state, task, warnings
from tests.support.model_server import call, end

CONFINED = '[[tasks]]\nname = "work"\nwrite_paths = "src/**"\nbackoff = 0\n'


@pytest.fixture
def project(project):
    project.write("src/a.txt", "a\n")
    project.write("README", "read me\n")
    return project


def test_in_a_worktree_strays_are_put_back_and_the_retry_lands_the_rest(project):
    project.workflow(
        CONFINED
        + """
        isolate = true
        retry = 1
        command = "echo {attempt} >> src/a.txt; echo {feedback}; [ {attempt} = 2 ] || (rm README; touch stray)"
        """
    )
    project.commit_all()
    assert "were put back: README, stray" in task(project.run(), "work").output
    assert project.git("status", "--porcelain") == " M src/a.txt\n" and project.lines("src/a.txt") == ["a", "1", "2"]


def test_in_the_workspace_attempts_fail_until_the_task_puts_strays_back(project):
    project.workflow(
        CONFINED
        + """
        retry = 5
        command = "case {attempt} in 1) mv README src;; 3) mv src/README .;; esac; echo {feedback}"
        postchecks.commands = "touch made-by-a-check"
        """
    )
    work = task(project.run(), "work")
    assert (work.state, work.attempts) == ("completed", 3)
    assert "must be put back: README" in work.output


def test_an_agents_shell_is_held_to_its_own_and_its_groups_paths(project, model):
    script = [call("shell", command="touch src/new.py src/new.txt new.py"), end("Done.")]
    model.agent("coder", script, allow=["shell"], write_paths=["**/*.py"])
    project.workflow(CONFINED + 'subtasks = [{ name = "code", agent = "coder", task_prompt = "Go." }]')
    assert task(project.run(), "work/code").error.endswith(": new.py, src/new.txt")


def test_what_a_neighbour_may_write_is_not_held_against_a_task(project, outside):
    project.workflow("""
        [[tasks]]
        name = "each"
        for_each = ["[a]", "b"]
        write_paths = "{item}"
        command = "touch {item}; mark {item}; hold '[a]'; hold b"
    """)
    assert project.run().state == "completed"


def test_a_diff_shows_the_tasks_work_and_adds_nothing_to_the_repository(project):
    project.write(".gitignore", "*.log\n")
    project.workflow(CONFINED + 'command = "echo new >> src/a.txt; echo x > src/a.log"\npostchecks.commands = "false"')
    project.commit_all()
    project.write("README", "changed before\n")
    before = git_state(project), project.git("count-objects")
    project.run()
    [diff] = diffs(project, "work")
    assert "+++ b/src/a.txt\n@@ -1 +1,2 @@\n a\n+new" in diff and "README" not in diff and "a.log" not in diff
    assert (git_state(project), project.git("count-objects")) == before


def test_a_reviewer_sees_the_changes_of_a_command_outside_git(project, model):
    model.agent("reviewer", [end("Fine.", output={"issues": []})])
    project.workflow("""
        [[tasks]]
        name = "work"
        command = "expr 4000 + 321 >> README"
        postchecks.agents = { agent = "reviewer", task = "Good?" }
    """)
    assert project.run().state == "completed"
    assert "+4321" in model.last.told


def test_a_plain_command_gets_no_snapshot(project):
    project.workflow('[[tasks]]\nname = "work"\ncommand = "touch new"')
    project.commit_all()
    project.run()
    assert diffs(project, "work") == [None] and not project.has(".orxtra/scratch")


def test_a_workspace_too_large_to_snapshot_is_said_once_and_fails_nothing(project, monkeypatch):
    monkeypatch.setattr(checkout, "MOST_UNTRACKED_FILES", 2)
    project.workflow(CONFINED + 'for_each = [1, 2]\ncommand = "true"')
    assert project.run().state == "completed"
    assert warnings(project).count("neither tracks nor ignores") == 1

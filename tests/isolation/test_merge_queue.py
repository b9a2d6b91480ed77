"""Only a tree that passed its checks lands, however many tasks are ready together."""

import random
import signal

import pytest

from tests.isolation.looking import copies, leftovers, query, task, warnings
from tests.support.crashing import STRIDE, crashes, see_through
from tests.support.project import eventually


def items(names, command, checks, *, more=""):
    return f"""
        [[tasks]]
        name = "each"
        for_each = {list(names)}
        isolate = true
        command = '''{command}'''
        postchecks.commands = {checks}
        {more}
    """


def together(count):
    """Makes the items end their work at the same time, so that all began from one base."""
    return f"touch $OUT/{{item}}.up; until [ $(ls $OUT/*.up | wc -l) = {count} ]; do sleep 0.02; done"


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_order_the_workspace_passes_and_only_culprits_fail(project, outside, seed):
    chance, names = random.Random(seed), "abcdef"
    clashes = [chance.sample(names, 2) for _ in range(2)]
    project.write("check.sh", "\n".join(f"[ -e {one} -a -e {other} ] && exit 1" for one, other in clashes) + "\ntrue")
    project.workflow(items(chance.sample(names, 6), f"touch {{item}}; {together(6)}", '"sh check.sh"'))
    project.commit_all()
    summary = project.run(jobs=6)

    landed = {name for name in names if project.has(name)}
    assert landed == {each.item for each in summary.tasks if each.item and each.state == "completed"}
    assert not any(set(pair) <= landed for pair in clashes)
    assert all(any(set(pair) <= {name, *landed} for pair in clashes) for name in set(names) - landed)
    assert not leftovers(project)


def test_a_batch_is_checked_with_the_packages_of_each_task_that_has_its_own(project, outside):
    project.write(".gitignore", "node_modules\n")
    project.write("node_modules/given/package.json", "1")
    project.write("check.sh", 'echo "$(ls ? | xargs) with $(cat node_modules/given/*)" >> $OUT/checked')
    upgrade = "[ {item} != c ] || echo 2 > node_modules/given/package.json; mkdir node_modules/.cache"
    work = f'touch {{item}} "{project.folder}/z"; {upgrade}; {together(3)}'
    project.workflow(items("abc", work, '"sh check.sh"'))
    project.commit_all()
    assert project.run().state == "completed"
    assert any("c" in line.split() and line.endswith("z with 2") for line in outside.lines("checked"))


def test_a_batch_runs_a_shared_check_once_and_each_own_check(project, outside):
    project.write(
        "shared.sh",
        """
        echo "shared $(ls ? | xargs)" >> $OUT/checked
        if [ "$(ls ? | xargs)" = "a b" ]; then mark c; mark d; mark e; hold batch; fi
    """,
    )
    work = "touch {item}; hold {item}"
    project.workflow(items("abcde", work, """["sh shared.sh", "echo own {item} $(ls ? | xargs) >> $OUT/checked"]"""))
    project.commit_all()
    running = project.start("run", "workflow.toml")
    for name in "abcde":
        outside.reached(name)
    outside.release("a")
    eventually(lambda: project.has("a"))
    outside.release("b")
    eventually(lambda: len(project.events("task.queued_to_merge")) == 3)
    outside.release("batch")

    assert running.wait().code == 0
    on_the_whole = sorted(line.removesuffix(" a b c d e") for line in outside.lines("checked") if "a b c d e" in line)
    assert on_the_whole == ["own c", "own d", "own e", "shared"]
    assert [event.data["batch"] for event in project.events("task.merged")] == [1, 1, 3, 3, 3]


def test_while_the_queue_is_full_only_tasks_that_need_no_worktree_begin(project, outside):
    check = '"[ ! -e a -o ! -e b ] || hold batch"'
    later = """
        [[tasks]]
        name = "go"
        wait_for = "go"
        [[tasks]]
        name = "plain"
        depends_on = ["go"]
        command = "hold plain"
    """
    project.workflow(items("abcdef", "touch {item}; hold {item}", check, more=later))
    project.commit_all()
    running = project.start("run", "workflow.toml", "--jobs", "2")
    outside.reached("b"), outside.release("a")
    outside.reached("c"), outside.release("b")
    outside.reached("batch"), outside.release("c")
    outside.reached("d")
    project.cli("emit", "go")
    outside.release("d")

    outside.reached("plain")  # which comes after the items, and so has passed them
    assert not (outside.folder / "e.reached").exists()
    assert len(copies(project)) == 3

    for name in ("batch", "plain", "e", "f"):
        outside.release(name)
    assert running.wait().code == 0 and all(map(project.has, "abcdef"))


def test_an_interrupted_batch_leaves_each_worktree_with_its_own_work(project, outside):
    check = '"if [ -e c -a -e d ]; then hold batch; elif [ -e a -a -e b ]; then mark c; mark d; hold b-alone; fi"'
    project.workflow(items("abcd", "touch {item}; hold {item}", check))
    project.commit_all()
    running = project.start("run", "workflow.toml")
    for name in "abcd":
        outside.reached(name)
    outside.release("a")
    eventually(lambda: project.has("a"))
    outside.release("b")
    eventually(lambda: len(project.events("task.queued_to_merge")) == 2)
    outside.release("b-alone"), outside.reached("batch")
    running.signal(signal.SIGINT)
    running.wait()

    assert sorted(project.git("-C", each, "status", "--porcelain") for each in copies(project)) == ["?? c\n", "?? d\n"]
    outside.release("batch")
    assert project.resume().state == "completed" and all(map(project.has, "abcd"))


def test_a_teardown_sees_its_own_work_and_not_the_batch_s(project, outside):
    project.workflow("""
        [[tasks]]
        name = "each"
        for_each = ["a", "b", "c", "d"]
        isolate = true
        postchecks.commands = "[ ! -e a -o ! -e b ] || ( mark c; mark d; hold queue; )"
        teardown = "echo {item}: ? >> $OUT/seen"
        subtasks = [{ name = "work", command = "touch {item}; hold {item}" }]
    """)
    project.commit_all()
    running = project.start("run", "workflow.toml")
    for name in "abcd":
        outside.reached(name)
    outside.release("a")
    eventually(lambda: project.has("a"))
    outside.release("b")
    eventually(lambda: len(project.events("task.queued_to_merge")) == 2)
    outside.release("queue")
    assert running.wait().code == 0 and {"c: c", "d: d"} <= set(outside.lines("seen"))


def test_the_tree_that_was_checked_needs_no_second_check(project, outside):
    project.workflow(items("abc", "touch {item}", '"echo x >> $OUT/checked"'))
    project.commit_all()
    assert project.run(jobs=1).state == "completed" and len(outside.lines("checked")) == 3


def test_the_queue_holds_across_runs(project, outside):
    check = "test ! -e a -o ! -e b; if [ -e meanwhile ]; then hold recheck-{name}; fi"
    project.workflow(f"""
        [inputs]
        name = {{}}
        [[tasks]]
        name = "on"
        isolate = true
        command = "touch {{name}}; hold {{name}}"
        postchecks.commands = "{check}"
    """)
    project.commit_all()
    runs = [project.start("run", "workflow.toml", "--input", f"name={name}") for name in "ab"]
    outside.reached("a"), outside.reached("b")
    project.write("meanwhile")
    outside.release("a"), outside.reached("recheck-a")
    outside.release("b"), outside.release("recheck-b")
    eventually(lambda: query(project, "SELECT 1 FROM tasks WHERE name = 'on' AND phase = 'land'") == [1, 1])
    outside.release("recheck-a")
    assert [run.wait().code for run in runs] == [0, 1] and not project.has("b")


def test_a_fix_lands_and_what_a_check_writes_does_not(project):
    project.write(".gitignore", "*.log\n")
    project.write("kept", "kept\n")
    checks = """["touch made made.log; echo x >> kept", { run = "test -e made -a -e fixed", fix = "touch fixed" }]"""
    project.workflow(items("a", "touch a", checks))
    project.commit_all()
    assert project.run().state == "completed"
    assert project.git("status", "--porcelain", "--ignored") == "?? a\n?? fixed\n!! .orxtra/\n"
    assert "changed kept, which was undone" in warnings(project)


def test_a_failed_recheck_is_checked_again_by_a_resume_and_not_done_again(project, outside, monkeypatch):
    monkeypatch.setenv("WORKSPACE", str(project.folder))
    project.workflow(items("a", 'echo x >> a; touch "$WORKSPACE/broken"', '"test ! -e broken"'))
    project.commit_all()
    assert "post-check" in task(project.run(), "each[0]").error
    (project.folder / "broken").unlink()
    assert project.resume().state == "completed" and project.lines("a") == ["x"]


@pytest.mark.parametrize("share", range(2))
def test_a_kill_at_any_commit_lands_each_change_once_and_no_broken_tree(new_project, share):
    def make(name):
        project = new_project(name)
        project.workflow(items("abc", "echo x >> {item}", '"test ! -e a -o ! -e b"'))
        project.commit_all()
        return project

    for project in crashes(make, share=share * 2, shares=4):
        see_through(project)
        assert sorted(map(project.lines, "ab")) == [[], ["x"]] and project.lines("c") == ["x"], project.folder.name


def test_a_kill_at_any_commit_loses_no_change_that_met_a_conflict(new_project):
    def make(name):
        project = new_project(name)
        project.write("shared", "base\n")
        project.workflow(items("ab", "echo {item} >> shared", '"true"', more="retry = 1\nbackoff = 0"))
        project.commit_all()
        return project

    for project in crashes(make, stride=2 * STRIDE - 1):
        assert see_through(project).state == "completed", project.folder.name
        assert sorted(project.lines("shared")) == ["a", "b", "base"], project.folder.name

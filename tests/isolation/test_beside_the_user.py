"""Landing and committing while the user switches branches, stages, commits and kills the run."""

import asyncio
import subprocess

import pytest

from orxtra.core.files import PLAIN, Version
from orxtra.files.attempt import commit
from orxtra.files.attempt.merge_plan import Journal, MergePlan
from orxtra.files.git.branches import Head, Start
from orxtra.files.git.committing import Busy, Committer
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import Trees
from orxtra.files.layout import Layout
from orxtra.service.operations import execution
from orxtra.service.operations.options import Retry, RunOptions
from tests.isolation.looking import approve

TASK = '[[tasks]]\nname = "edit"\n'
EDIT = TASK + 'command = "sed s/1/task/ a > b; mv b a"\ncommit = "Edit"\n'
LINES = "".join(f"{number}\n" for number in range(1, 10))


@pytest.fixture
def project(project):
    project.write("a", LINES)
    project.write(".gitignore", "*.toml\n")
    project.commit_all()
    shell(project, "git config user.name tests; git config user.email tests@example.invalid; git branch -M main")
    return project


@pytest.fixture
def trees(project, tmp_path):
    return Trees(tmp_path / "trees", Repository.at(project.folder), in_repository=True)


def shell(project, script):
    script = f'commit() {{ git commit -q --allow-empty -m mine "$@"; }}; {script}'
    subprocess.run(["bash", "-ec", script], cwd=project.folder, check=True, capture_output=True)


def subjects(project, *revisions):
    return project.git("log", "--format=%s", *revisions).splitlines()


def tree_of(trees, **files):
    return trees.with_versions(trees.empty, {name: Version(PLAIN, text.encode()) for name, text in files.items()})


@pytest.mark.parametrize(
    ("before", "then", "same"),
    [
        ("", "commit; git reset --hard HEAD~2; git pack-refs --all", True),
        ("", "git switch -c topic; commit --amend; git switch -c deeper", True),
        ("", "commit --amend -m other; git switch -c topic; commit", True),
        ("", "git branch -m renamed; commit", True),
        ("", "git switch twin", False),
        ("", "git switch -c hotfix old", False),
        ("", "git switch --detach", False),
        ("git switch --detach", "commit", True),
        ("git switch --detach", "git switch --detach old", False),
        ("git bisect start; git switch --detach old", "git bisect reset", True),
        ("git switch --orphan new", "commit", True),
    ],
)
def test_which_moves_leave_the_user_on_the_same_branch(project, before, then, same):
    shell(project, f"git branch old; commit; git branch twin; {before}")
    repository = Repository.at(project.folder)
    start = Start.now(repository)
    shell(project, then)
    assert start.is_continued_by(Head.of(repository), repository) == same


def test_work_follows_the_user_to_another_branch_only_when_they_resume_it(project):
    project.workflow(EDIT + 'postchecks.commands = "grep task a"\npostchecks.ask = "Keep?"')
    shell(project, "git branch release")
    waiting = project.run()
    shell(project, "git switch release")
    approve(project, waiting)
    assert "began on the branch main, and you are now on the branch release" in project.resume().task("edit").error
    own_retry = RunOptions(retry=Retry.IF_ENDED)
    by_a_job = project.operate(lambda session: asyncio.run(execution.resume(session, "latest", own_retry)))
    assert by_a_job.state == "failed" and project.read("a") == LINES

    assert project.resume().task("edit").attempts == 1  # the approval stands
    assert (subjects(project, "release"), subjects(project, "main")) == (["Edit", "Start"], ["Start"])


def test_a_refused_change_is_reviewed_again_if_its_file_is_different_where_it_is_to_land(project):
    project.workflow(EDIT + 'postchecks.ask = "Keep?"')
    shell(project, "git switch -c release; echo 10 >> a; commit -a; git switch main")
    approve(project, project.run())
    shell(project, "git switch release")
    assert project.resume().state == "failed"
    assert [item.question for item in project.resume().inbox] == ["Keep?"]


def test_nothing_lands_during_a_bisect_even_without_commit(project):
    project.workflow(TASK + 'isolate = true\ncommand = "touch b"')
    shell(project, "git bisect start")
    assert "in the middle of a bisect" in project.run().task("edit").error and not project.has("b")
    shell(project, "git bisect reset")
    assert project.resume().task("edit").attempts == 1 and project.has("b")


def test_files_that_a_pull_changes_during_the_recheck_are_checked_too(project, outside):
    pull = "if [ -e saved ]; then touch broken; git add broken; git commit -m x; else touch saved; fi"
    outside.program("user", f"#!/bin/sh\ncd '{project.folder}'\n{pull}\n")
    project.workflow(EDIT + 'postchecks.commands = "test ! -e broken; user"')
    assert project.run().state == "failed" and project.read("a") == LINES


@pytest.mark.parametrize(
    ("meanwhile", "made"),
    [
        ("true", ["Edit"]),
        ("commit -a", ["mine"]),
        ("commit -a; sed s/2/next/ a > b; mv b a; commit -a", ["mine", "mine"]),
        ("git stash", None),
    ],
)
def test_after_a_failed_commit_a_resume_only_commits(project, outside, monkeypatch, meanwhile, made):
    monkeypatch.setattr(commit, "PAUSES", (0,))
    project.workflow(EDIT + 'postchecks.commands = "echo x >> $OUT/checked"')
    lock = project.write(".git/index.lock")
    assert "has landed, but is not committed" in project.run().task("edit").error and subjects(project) == ["Start"]
    lock.unlink()
    shell(project, meanwhile)

    edit = project.resume().task("edit")
    assert outside.lines("checked") == ["x"] and not project.git("status", "--porcelain")
    if made:
        assert (edit.state, subjects(project)) == ("completed", [*made, "Start"])
    else:
        assert "your files no longer have it" in edit.error


async def commit_of(committer, trees, project, **files):
    head = project.git("rev-parse", "HEAD").strip()
    before = trees.of_commit(head)
    after = trees.replay(trees.empty, tree_of(trees, **files), onto=before)
    return await committer.make(committer.tree_with(head, before, after), head, "Edit")


@pytest.mark.parametrize("flag", ["skip-worktree", "assume-unchanged"])
def test_a_commit_that_stops_before_the_branch_moves_is_staged_with_the_files_flags(project, trees, flag):
    shell(project, f"git update-index --{flag} a")
    committer, listed = Committer(trees.repository, trees), project.git("ls-files", "-v")
    made = asyncio.run(commit_of(committer, trees, project, a="task\n"))
    lock = project.write(".git/refs/heads/main.lock")
    with pytest.raises(Busy):
        committer.publish(made)
    assert (project.git("show", ":a"), project.git("ls-files", "-v")) == ("task\n", listed)
    lock.unlink()
    committer.publish(made)
    assert subjects(project) == ["Edit", "Start"] and not project.git("status", "--porcelain")


def test_an_edit_is_committed_to_a_file_that_has_been_renamed_since(project, trees):
    before = trees.of_commit(project.git("rev-parse", "HEAD").strip())
    after = trees.replay(trees.empty, tree_of(trees, a=LINES.replace("1", "task")), onto=before)
    shell(project, "git mv a b; commit")
    tree = Committer(trees.repository, trees).tree_with(project.git("rev-parse", "HEAD").strip(), before, after)
    assert (trees.read(tree, "a"), trees.read(tree, "b")) == (None, trees.read(after, "a"))


def test_a_signing_program_that_hangs_is_ended_by_the_timeout(project, outside):
    outside.program("signer", "#!/bin/sh\nhold signing\n")
    shell(project, "git config commit.gpgSign true; git config gpg.program signer")
    project.workflow(EDIT + "timeout = 1\nretry = 1")
    edit = project.run().task("edit")
    assert edit.attempts == 1 and "not committed: " in edit.error and subjects(project) == ["Start"]


def test_a_secret_that_the_task_adds_is_not_committed(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-value-4471")
    project.write("old", "made-up-value-4471\n")
    project.commit_all()
    project.workflow(TASK + 'for_each = ["old", "new"]\ncommand = "echo $SHOP_TOKEN >> {item}"\ncommit = "{item}"')
    old, new = project.run().tasks[1:]
    assert old.state == "completed" and "new holds the secret SHOP_TOKEN" in new.error and not project.has("new")


def test_a_new_run_first_undoes_what_a_killed_one_half_wrote(project, trees):
    project.write("b", "old\n")
    before, after = tree_of(trees, a=LINES, b="old\n"), tree_of(trees, a=LINES.replace("1", "dead"), b="new\n")
    journal = Journal.of_run(trees.repository, "killed")
    journal.begin(MergePlan(None, before, after))
    project.write("a", LINES.replace("1", "dead").replace("9", "mine"))
    project.workflow(TASK + 'isolate = true\ncommand = "cp a b"')

    assert project.run().state == "completed"
    assert project.read("a") == project.read("b") == LINES.replace("9", "mine")
    assert journal.settle(trees, Layout(project.folder, "killed")) is False

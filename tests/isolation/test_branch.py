"""`branch`: the work ends on a branch, and nothing else of the user's changes."""

import pytest

from orxtra.core.errors import Refused
from orxtra.files.git.branches import CheckedOut, LocalBranch
from orxtra.files.git.repository import Repository
from tests.isolation.looking import approve, files, leftovers, warnings
from tests.support.crashing import crashes, see_through

TASK = '[[tasks]]\nname = "work"\n'
FIX = TASK + 'branch = "fix"\n'


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("WORKSPACE", str(project.folder))
    project.write(".gitignore", "*.log\n")
    project.write("a", "1\n2\n3\n4\n5\n")
    project.commit_all()
    project.git("branch", "--move", "main")
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    return project


def subjects(project, branch):
    return project.git("log", "--format=%s", branch).splitlines()


def test_each_item_that_passes_and_changes_something_gets_a_branch_with_none_of_the_users_work(project):
    project.workflow(
        TASK + 'for_each = ["x", "idle", "bad"]\nbranch = "agent/{item}"\npostchecks.commands = "test ! -e bad"\n'
        'command = "test {item} = idle || (ls; cat a; git log --format=%s -1 HEAD~) | tee {item} made.log"'
    )
    project.write("a", "staged\n"), project.git("add", "a")
    before = files(project.folder), (project.folder / ".git/index").read_bytes()
    summary = project.run()
    assert [each.branch for each in summary.tasks[1:]] == ["agent/x", None, None]
    assert project.git("branch", "--format=%(refname:short)").split() == ["agent/x", "main"]
    assert subjects(project, "agent/x") == ["work: x", "Start"]
    assert project.git("diff", "--name-only", "main", "agent/x") == "x\n" and "made.log" in warnings(project)
    seen = project.git("show", "agent/x:x").split()
    assert "workflow.toml" not in seen and seen[-6:] == [*"12345", "Start"]
    assert (files(project.folder), (project.folder / ".git/index").read_bytes()) == before


def test_status_diff_and_logs_show_the_branches(project):
    project.workflow(TASK + 'for_each = ["x", "y"]\nbranch = "{item}-line"\ncommand = "echo {item} >> a"')
    project.run(jobs=1)
    assert "branch y-line" in project.cli("status", "latest").stdout
    assert "on the branch x-line" in project.cli("logs", "latest", "work[0]").stdout
    first, second = project.cli("diff", "latest").stdout.split("work[1], on the branch y-line\n")
    assert "\n+x\n" in first and "\n+y\n" in second and second == project.cli("diff", "latest", "work[1]").stdout
    assert [each["branch"] for each in project.cli("diff", "latest", "--json").json["branches"]] == ["x-line", "y-line"]


def test_it_begins_where_head_was_when_the_run_began_or_from_an_earlier_branch(project):
    project.workflow("""
        [[tasks]]
        name = "all"
        pattern = "sequential"
        subtasks = [
            { name = "user", command = "git commit -q --allow-empty -m Later" },
            { name = "one", command = "echo 1 > one", branch = "one" },
            { name = "idle", command = "true", branch = { name = "idle", from = "one" } },
            { name = "two", command = "cp one two", branch = { name = "two", from = "idle" }, commit = "Two" },
            { name = "again", command = "cp two three", branch = { name = "two", from = "main" } },
        ]
    """)
    assert project.run().state == "completed" and not leftovers(project)
    assert subjects(project, "two") == ["all/again", "Two", "all/one", "Start"]


def test_tasks_that_share_a_branch_are_checked_together_and_a_commit_made_meanwhile_is_kept(project, outside):
    project.workflow(
        FIX + 'for_each = ["x", "y", "z"]\ncommand = "touch {item}; hold {item}"\ncommit = "{item}"\n'
        'postchecks.commands = "test ! -e x -o ! -e y"'
    )
    running = project.start("run", "workflow.toml")
    for name in "xyz":
        outside.reached(name)
    project.git("branch", "fix", project.git("commit-tree", "-p", "main", "-m", "Mine", "main^{tree}").strip())
    for name in "xyz":
        outside.release(name)
    assert running.wait().code == 1
    *landed, mine, _ = subjects(project, "fix")
    assert mine == "Mine" and sorted(landed) in (["x", "z"], ["y", "z"])
    assert project.git("show", "--format=", "--name-only", "fix").strip() == landed[0]


@pytest.mark.parametrize("how", ["switch -q fix", "worktree add -q ../other fix", "rebase -q --exec false --root fix"])
def test_a_branch_that_is_checked_out_is_not_moved_and_a_resume_lands_the_same_work(project, outside, how):
    project.git("branch", "fix")
    project.workflow(FIX + f"""command = 'echo x | tee b >> $OUT/ran; git -C "$WORKSPACE" {how} || true'\nretry = 1""")
    assert "fix is checked out in" in project.run().task("work").error and subjects(project, "fix") == ["Start"]
    undo = {"switch": "switch -q main", "worktree": "worktree remove ../other", "rebase": "rebase --quit"}
    project.git(*undo[how.split()[0]].split())
    assert project.resume().task("work").branch == "fix" and outside.lines("ran") == ["x"]


def test_a_switch_in_the_instant_before_the_move_takes_it_back(project, monkeypatch):
    project.git("branch", "fix"), project.write("b"), project.commit_all()
    old, new = project.git("rev-parse", "fix", "main").split()
    branch, answers = LocalBranch(Repository.at(project.folder), "fix"), [None, project.folder]
    project.git("switch", "--quiet", "fix")
    monkeypatch.setattr(branch, "checked_out_in", lambda: answers.pop(0))
    with pytest.raises(CheckedOut):
        branch.move(old, new)
    assert branch.tip() == old


def test_it_lands_in_the_middle_of_the_users_rebase(project):
    project.workflow(FIX + 'command = "touch b"\npostchecks.ask = "Keep?"')
    approve(project, project.run())
    project.start("rebase", "--exec", "false", "--root", program=["git"]).wait()
    assert project.resume().state == "completed" and project.has(".git/rebase-merge")
    assert subjects(project, "fix") == ["work", "Start"]


def test_a_revision_adds_a_commit_and_the_diff_has_both(project):
    project.workflow(FIX + 'command = "echo try {attempt} >> b"\ncommit = "Try {attempt}"')
    project.run()
    project.cli("revise", "latest", "work", "--note", "again")
    assert subjects(project, "fix") == ["Try 2", "Try 1", "Start"]
    assert "+try 1\n+try 2" in project.cli("diff", "latest", "work").stdout


def test_a_revision_does_not_repeat_the_first_message(project):
    project.workflow(FIX + 'command = "echo x >> b"\ncommit = "Add x\\n\\nRefs: 7"')
    project.run()
    project.cli("revise", "latest", "work", "--note", "one more")
    subject, request, trailer = project.git("log", "-1", "--format=%B", "fix").strip().split("\n\n")
    assert (subject, trailer) == ("Revise: Add x", "Refs: 7") and request.endswith("asks for a revision: one more")


@pytest.mark.parametrize("file", [".git/info/attributes", "../config/git/attributes", "sub/.gitattributes"])
def test_the_commit_follows_attributes_wherever_they_are(project, file):
    project.write(file, "*.txt text\n")
    project.commit_all()
    project.workflow(FIX + r"""command = 'mkdir -p sub; printf "x\r\n" > sub/new.txt'""")
    project.run()
    assert project.git("cat-file", "-s", "fix:sub/new.txt") == "2\n"


def test_the_copy_has_files_as_a_checkout_would_and_the_commit_as_git_would_add_them(project):
    project.git("config", "filter.rot.clean", "tr a-m n-z"), project.git("config", "filter.rot.smudge", "tr n-z a-m")
    project.write(".gitattributes", "*.rot filter=rot\n*.bat eol=crlf\n")
    project.write("a.rot", "abc\n"), project.write("a.bat", "one\n")
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "./", "vendor")
    project.commit_all()
    project.workflow(FIX + """command = 'git status -s; cat a.rot vendor/a; wc -c < a.bat; echo def >> a.rot'""")
    assert project.run().task("work").output.split() == ["abc", *"12345", "5"]
    assert project.git("diff", "--name-only", "main", "fix") == "a.rot\n"
    assert project.git("show", "fix:a.rot") == "nop\nqrs\n"


@pytest.mark.parametrize(("setting", "size"), [("true", 15), ("Yes", 15), ("1", 15), ("input", 10), ("0", 10)])
def test_the_copy_has_the_line_ends_of_autocrlf_however_that_is_spelt(project, setting, size):
    project.git("config", "core.autocrlf", setting)
    project.workflow(FIX + 'command = "wc -c < a"')
    assert int(project.run().task("work").output) == size


def test_a_repository_with_no_commits(new_project):
    project = new_project("empty")
    project.git("init", "--quiet")
    project.workflow(FIX + 'command = "touch b"')
    assert project.run().state == "completed" and subjects(project, "fix") == ["work"]


@pytest.mark.parametrize(
    ("branch", "why"),
    [
        *((f'"{name}"', "does not take") for name in ("two words", "a..b", "-f", "HEAD", "a/", "@{{-1}}", "x.lock")),
        ('"main/fix"', "beside the branch main"),
        ('{ name = "fix", from = "--all" }', "knows no such branch"),
    ],
)
def test_what_git_would_refuse_is_said_before_any_work(project, outside, branch, why):
    project.workflow(TASK + f'branch = {branch}\ncommand = "echo x > $OUT/ran"\nretry = 2')
    work = project.run().task("work")
    assert why in work.error and work.attempts == 1 and not outside.lines("ran")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('command = "true"\nbranch = "x"\nisolate = false', "`branch` needs `isolate`"),
        ('isolate = true\nsubtasks = [{ name = "in", command = "true", branch = "x" }]', "move it there"),
        ('command = "true"\nbranch = "x"\nsources = "a"', "never changes"),
        ('command = "true"\nbranch = { name = "x", base = "main" }', "from"),
    ],
)
def test_mistakes_are_refused_at_load(project, keys, cause):
    project.workflow(TASK + keys)
    with pytest.raises(Refused, match=cause):
        project.run()


def test_a_kill_at_any_commit_makes_one_commit(new_project):
    def make(name):
        project = new_project(name)
        project.workflow(FIX + 'command = "echo x >> b"')
        project.commit_all()
        return project

    for project in crashes(make):
        assert see_through(project).task("work").branch == "fix", project.folder.name
        assert subjects(project, "fix") == ["work", "Start"] and project.git("show", "fix:b") == "x\n"

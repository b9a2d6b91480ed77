"""Pushing a branch, and opening its pull request."""

import shutil
import subprocess
import sys

import pytest

from orxtra.core.errors import Refused
from orxtra.service.operations import execution
from tests.forges.clone import ADD_A_LINE, EACH_ISSUE
from tests.forges.conftest import everywhere, on, on_both, on_gitea, on_github

TESTS = {"run": f"{sys.executable} -m pytest -q", "prove": True, "hidden": ["test_hidden.py"]}


@everywhere
def test_an_issue_becomes_one_pull_request_that_shows_its_evidence_and_nothing_secret(clone, site, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-0f-the-us3r")
    clone.project.write("test_hidden.py", "def test_unseen():\n    assert 'turn' in open('work.txt').read()\n")
    clone.publish()
    site.label(site.open_issue("Nothing is done, says @owner", "See work.txt."))
    site.open_issue("Another")
    test = "def test_shown():\n    assert 'turn' in open('work.txt').read()"
    clone.agent(f'echo "{test}" > test_work.py; {ADD_A_LINE}; echo "Fixes #2 for @owner. s3cr3t-0f-the-us3r"')
    wanted = {"labels": ["bot"], "draft": True}
    task = clone.run(**EACH_ISSUE, pull_request=wanted, postchecks={"tests": TESTS}).task("fix[0]")
    [pull] = site.pulls()
    body = pull.pop("body")
    title = "Nothing is done, says @\u2060owner"
    assert pull == {"number": 3, "title": title, "head": "agent/1", "base": "main", **wanted}
    assert task.state == "completed" and task.pull_request.endswith("/3")
    assert all(text in body for text in ("Did turn 1.", "test_shown", "\n\nCloses #1\n\n", "cost so far"))
    assert not any(text in body for text in ("#2", "@owner", "s3cr3t", "test_unseen", "test_hidden"))
    assert clone.lines("agent/1", "test_hidden.py")
    assert task.pull_request in clone.project.cli("status", "latest").stdout

    # Neither a new name for the branch nor a new state file makes a second.
    shutil.rmtree(clone.project.folder / ".orxtra")
    for _ in ("open", "closed"):
        assert len(clone.run(**EACH_ISSUE | {"branch": "other/{item.number}"}, pull_request=True).tasks) == 1
        site.close_pull(3)
    assert (len(site.pulls()), len(clone.told)) == (1, 1)


@everywhere
def test_the_token_is_kept_from_the_agent_the_command_line_and_the_users_helper(clone, site, monkeypatch):
    project, side = clone.project, clone.side
    project.git("config", "credential.helper", f"store --file '{side}/credentials'")
    monkeypatch.setenv("GIT_TRACE", str(side / "commands"))
    before = project.git("for-each-ref"), project.read(".git/config")
    assert clone.run(pull_request=True).state == "completed"
    files = [path for folder in (side, project.folder) for path in folder.rglob("*") if path.is_file()]
    assert "git push" in (side / "commands").read_text()
    assert [path for path in files if site.token.encode() in path.read_bytes()] == []
    refs = [line for line in project.git("for-each-ref").splitlines(keepends=True) if "agent/fix" not in line]
    assert ("".join(line for line in refs if "refs/orxtra" not in line), project.read(".git/config")) == before


@everywhere
def test_it_starts_from_the_remotes_base_and_publishes_nothing_of_the_users(clone, site):
    project = clone.project
    clone.push("main", "echo news > news.txt")
    project.write("private.txt")
    project.git("add", "private.txt")
    project.git("commit", "--quiet", "--message", "Not for the public")
    project.git("branch", "agent/fix")
    task = clone.run(pull_request=True).task("fix")
    assert "a local commit that this run did not make" in task.error and "Not for the public" in task.error
    assert not clone.told
    project.git("branch", "--delete", "--force", "agent/fix")
    assert clone.resume().state == "completed"
    assert site.git("log", "--format=%s", "-2", "agent/fix").splitlines() == ["Fix it", "By another"]


@on_github
def test_a_command_gets_no_token_and_what_it_prints_is_not_published(clone, site):
    script = 'echo "${ROBOT:-no token}" > work.txt; echo Printed.'
    clone.run(agent=None, task_prompt=None, command=script, pull_request=True)
    assert clone.lines("agent/fix") == ["no token"] and "Printed" not in site.pulls()[0]["body"]


@on_github
def test_a_start_that_holds_unpushed_commits_is_refused(clone):
    clone.project.git("commit", "--quiet", "--allow-empty", "--message", "Not for the public")
    task = clone.run(branch={"name": "agent/fix", "from": "main"}, pull_request=True).task("fix")
    assert "Not for the public" in task.error and not clone.told


@on_both
def test_a_branch_gets_a_new_pull_request_only_once_its_last_is_merged_or_done_away_with(clone, site):
    wanted = {"title": "Tonight's fix", "base": "release/1"}
    clone.project.git("push", "--quiet", site.git_url, "main:refs/heads/release/1")
    assert [clone.run(pull_request=wanted).task("fix").state for _ in range(2)] == ["completed", "skipped"]
    site.merge(1)
    assert clone.run().task("fix").state == "completed"
    assert site.git("rev-list", "--count", "release/1..agent/fix") == "1"
    assert clone.run().task("fix").state == "skipped"
    site.close_pull(2)
    assert clone.run().task("fix").state == "skipped"
    site.delete_branch("agent/fix")
    assert clone.run().task("fix").state == "completed"
    assert clone.lines("agent/fix") == ["start", "turn 1", "turn 3"]
    assert [(pull["title"], pull["base"]) for pull in site.pulls()] == [("Tonight's fix", "release/1")] * 3


@on_both
def test_an_issue_that_outlives_its_merged_pull_request_waits_to_be_labelled_again(clone, site):
    site.label(site.open_issue("A fault"))
    clone.run(**EACH_ISSUE, pull_request=True)
    site.let_time_pass()
    site.merge(2)
    assert len(clone.run().tasks) == 1
    site.let_time_pass()
    site.label(1)
    assert clone.run().task("fix[0]").pull_request.endswith("/3")


@on_both
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'BLOCKED: ask @owner for the format'", "ask @\u2060owner for the format"),
        (f"{ADD_A_LINE}; touch wrong", "run out of tries. Its work did not pass:\n\n```text\ncat /etc"),
        ("echo It is right as it is.", "It is right as it is."),
    ],
)
def test_an_agent_that_makes_no_pull_request_says_so_once_and_is_not_paid_again(clone, site, script, said):
    site.label(site.open_issue("A fault"))
    clone.agent(script)
    clone.run(**EACH_ISSUE, pull_request=True, postchecks={"commands": "cat /etc/passwd; test ! -e wrong"})
    clone.resume()
    turns = len(clone.told)
    assert len(clone.run().tasks) == 1
    [comment] = site.comments(1)
    assert said in comment and "root:" not in comment and (len(clone.told), site.pulls()) == (turns, [])
    site.label(1)
    clone.agent(ADD_A_LINE)
    assert clone.run().task("fix[0]").pull_request


@on_github
@pytest.mark.parametrize("merged", [False, True])
def test_a_failed_task_is_not_tried_again_once_another_run_has_done_its_work(clone, site, merged):
    site.label(site.open_issue("A fault"))
    clone.agent(f"[ $TURN = 1 ] && echo 'BLOCKED: it is unclear' && exit; {ADD_A_LINE}")
    first = clone.run(**EACH_ISSUE, pull_request=True)
    site.label(1)
    clone.run()
    if merged:
        for _ in range(60):
            site.let_time_pass()
        site.merge(2)
    assert (clone.project.resume(first.run_id).task("fix[0]").state, len(clone.told)) == ("skipped", 2)


@on("github", "gitea")
def test_do_opens_a_pull_request_from_the_remotes_default_branch(clone, site):
    project = clone.project
    project.write("test_first.py", "def test_first():\n    assert True\n")
    clone.publish()
    project.git("commit", "--quiet", "--allow-empty", "--message", "Not for the public")
    test = "def test_shown():\n    assert 'turn' in open('work.txt').read()"
    clone.agent(f'echo "{test}" > test_work.py; {ADD_A_LINE}')
    done = project.cli("do", "Add a {turn}\n\nAt the end.", "--pr", "--agent", "coder", "--tests", TESTS["run"])
    [pull] = site.pulls()
    assert (pull["title"], pull["head"], pull["base"]) == ("Add a {turn}", "orxtra/add-a-turn", "main")
    assert "test_shown" in pull["body"] and "Closes" not in pull["body"]
    assert site.git("rev-list", "--count", f"main..{pull['head']}") == "1"
    assert project.cli("status", "latest", "--json").json["tasks"][0]["pull_request"] in done.stdout + done.stderr


@on_github
def test_an_outsiders_copy_of_our_mark_stops_nothing(clone, site):
    site.label(site.open_issue("A fault"))
    site.comment(1, "<!-- orxtra run=x issue=1 key=gave-up-0-1 -->", by="visitor")
    assert clone.run(**EACH_ISSUE, pull_request=True).task("fix[0]").pull_request


@on_github
def test_a_dispute_is_told_once_and_another_run_leaves_its_issue_alone(clone, site):
    project = clone.project
    project.write("test_work.py", "def test_lines():\n    assert len(open('work.txt').readlines()) == 1\n")
    clone.publish()
    site.label(site.open_issue("A fault"))
    clone.agent(f"{ADD_A_LINE}; echo 'DISPUTE: there may be two lines'")
    first = clone.run(**EACH_ISSUE, pull_request=True, postchecks={"tests": TESTS["run"]})
    assert clone.resume().exit_code == 3
    assert clone.run().task("fix[0]").state == "skipped" and f"run {first.run_id} is already" in clone.warnings()
    project.answer(first.inbox[0], "approve")
    assert project.resume(first.run_id).task("fix[0]").pull_request
    [comment] = site.comments(1)
    assert "there may be two lines" in comment and len(clone.told) == 1


@on_github
def test_a_cancelled_run_gives_its_branch_up(clone, site):
    first = clone.run(pull_request=True, postchecks={"ask": "Good?"})
    clone.project.operate(execution.cancel, first.run_id)
    assert clone.run(pull_request=True).task("fix").pull_request


@on_github
def test_revise_pushes_and_replies(clone, site):
    clone.run(pull_request=True)
    clone.project.cli("revise", "latest", "fix", "--note", "One more")
    assert clone.lines("agent/fix") == ["start", "turn 1", "turn 2"] and "Did turn 2." in site.comments(1)[0]


@on_github
def test_push_alone_needs_no_forge_and_builds_on_what_is_there(clone, site):
    clone.project.git("remote", "set-url", "origin", site.git_url)
    with pytest.raises(Refused, match=r"`origin`, at .*, is not a repository of"):
        clone.run(pull_request=True)
    clone.run(branch={"name": "agent/fix", "push": True})
    clone.push("agent/fix", "echo theirs >> work.txt")
    assert clone.run().state == "completed"
    assert (clone.lines("agent/fix"), site.requests) == (["start", "turn 1", "theirs", "turn 2"], [])


@on_github
def test_a_shallow_clone_is_enough(clone, site):
    folder = clone.project.folder
    shutil.rmtree(folder)
    subprocess.run(["git", "clone", "--quiet", "--depth=1", f"file://{site.git_url}", folder], check=True)
    clone.project.git("remote", "set-url", "origin", site.origin)
    clone.push("main", "echo news >> work.txt")
    assert clone.run(pull_request=True).state == "completed"
    assert clone.lines("agent/fix") == ["start", "news", "turn 1"]


@on_gitea
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs Git LFS")
def test_large_files_are_pushed_with_their_pointers(clone, site):
    clone.project.git("lfs", "install", "--local", "--skip-repo")
    clone.project.write(".gitattributes", "*.bin filter=lfs -text\n")
    clone.publish()
    clone.agent("echo '\"large\"' > data.bin; echo Done.")
    assert clone.run(pull_request=True).state == "completed"
    assert "git-lfs" in clone.lines("agent/fix", "data.bin")[0]
    assert site.call("GET", "/media/data.bin?ref=agent/fix") == "large"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("pull_request = true", "`pull_request` needs `branch`"),
        ('branch = "b"\npull_request = { folow = true }', "did you mean"),
        ('for_each = { issues = "a", csv = "b" }', "one of `glob`, `csv` or `issues`"),
    ],
)
def test_a_wrong_key_is_refused(project, keys, said):
    project.workflow(f'[[tasks]]\nname = "a"\ncommand = "true"\n{keys}')
    with pytest.raises(Refused, match=said):
        project.run()


def test_a_run_that_uses_no_forge_imports_none(project):
    project.workflow('[[tasks]]\nname = "a"\ncommand = "touch {item}"\nfor_each = ["x"]\nbranch = "b"')
    project.commit_all()
    script = "import orxtra, sys; print(orxtra.run('workflow.toml').state, [m for m in sys.modules if 'forges' in m])"
    assert project.start("-c", script, program=[sys.executable]).wait().stdout == "completed []\n"


@everywhere
def test_the_best_of_several_tries_becomes_the_one_pull_request_and_answers_its_review(clone, site):
    clone.agent(f"[ $TURN != 1 ] || echo longer >> work.txt; {ADD_A_LINE}")
    summary = clone.run(best_of=2, max_concurrency=1, pull_request={"follow": True})
    [pull] = site.pulls()
    assert "Did turn 2." in pull["body"] and "Did turn 1." not in pull["body"]
    assert [task.path for task in summary.tasks if task.pull_request] == ["fix"]
    assert site.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split() == ["agent/fix", "main"]

    site.comment(1, "Add a line.")
    assert [task.attempts for task in clone.resume().tasks] == [2, 1, 2] and "Add a line." in clone.told[2]
    assert clone.lines("agent/fix") == ["start", "turn 2", "turn 3"]
    site.merge(1)
    assert clone.resume().state == "completed"

"""`follow`: revisions of an open pull request, and its end."""

import sys

import pytest

from orxtra.service.forges import following, remote
from orxtra.service.forges.following import MOST_UNASKED
from orxtra.store.jobs import Jobs, Schedules
from tests.forges import github_server
from tests.forges.clone import ADD_A_LINE, EACH_ISSUE, FOLLOW, Clone
from tests.forges.conftest import everywhere, on, on_both, on_gitea, on_github
from tests.forges.gitea_server import GiteaSite
from tests.support.model_server import call, end

BRANCH = "agent/fix"


@pytest.fixture
def opened(clone):
    summary = clone.run(pull_request=FOLLOW)
    assert (summary.exit_code, summary.task("fix").reason) == (3, "pull_request"), summary.task("fix").error
    return clone


@everywhere
def test_all_that_writers_have_said_gets_one_revision_and_a_merge_completes_the_task(opened, site):
    for by in ("visitor", "owner"):
        for number in range(4):
            site.comment(1, f"Comment {number} of the {by}.", by=by)
        site.review(1, f"Review of the {by}.", by=by, on_line=("work.txt", f"Line of the {by}."))
    site.comment(1, "From the account of the token.", by="robot")
    site.review(1, "Unsent.", state="PENDING", on_line=("work.txt", "Unsent."))
    for _ in range(2):
        assert opened.resume().exit_code == 3
    _, told = opened.told
    assert all(text in told for text in ("Comment 3 of the owner", "Review of the owner", "Line of the owner", "token"))
    assert "work.txt" in told and "visitor" not in told and "Unsent" not in told
    [_, reply] = site.comments(1)
    assert "Did turn 2." in reply and site.git("rev-parse", BRANCH) in reply
    assert opened.lines(BRANCH) == ["start", "turn 1", "turn 2"]
    site.merge(1)
    summary = opened.resume()
    assert (summary.exit_code, summary.task("fix").state, len(opened.told)) == (0, "completed", 2)


@on_both
def test_an_approval_costs_nothing_and_closing_skips_the_task(opened, site):
    site.review(1, "Looks good.", state="APPROVED")
    site.set_status(BRANCH, "lint", "failure")
    site.set_status(BRANCH, "lint", "success")
    site.set_status(BRANCH, "slow", "pending")
    changes = opened.project.events("task.")
    assert opened.resume().exit_code == 3 and opened.project.events("task.") == changes
    site.comment(1, "Not this way.")
    site.close_pull(1)
    summary = opened.resume()
    assert (summary.exit_code, summary.task("fix").state, len(opened.told)) == (0, "skipped", 1)


@on_both
def test_failed_statuses_get_a_bounded_number_of_revisions_until_a_person_asks(opened, site):
    for name in "abcd":
        site.set_status(BRANCH, name, "success")
    for _ in range(MOST_UNASKED + 2):
        site.set_status(BRANCH, "lint", "failure", "2 errors")
        opened.resume()
    assert len(opened.told) == 1 + MOST_UNASKED and "'lint' has failed. 2 errors" in opened.told[1]
    *replies, last = site.comments(1)
    assert len(replies) == MOST_UNASKED and "still needs work" in last
    site.comment(1, "Run the formatter.")
    opened.resume()
    assert len(opened.told) == 2 + MOST_UNASKED


@on_both
def test_a_failed_job_is_told_with_its_log_and_a_revision_may_change_nothing(opened, site):
    site.fail_job(BRANCH, "tests", f"setting up\nthe disk is full at {site.token}\n")
    opened.agent("echo The fault is not in the code.")
    for _ in range(2):
        assert opened.resume().exit_code == 3
    [reply] = site.comments(1)
    assert "Nothing was changed." in reply and len(opened.told) == 2
    assert "the disk is full" in opened.told[1] and site.token not in opened.told[1]


@on_gitea
def test_the_log_of_a_private_repository_reaches_its_owners_token(project, gitea, monkeypatch, new_site):
    clone = Clone(project, site := GiteaSite(gitea, private=True), monkeypatch)
    monkeypatch.setenv("ROBOT", gitea.tokens["owner"])
    clone.run(pull_request=FOLLOW)
    site.fail_job(BRANCH, "tests", "the disk is full")
    clone.resume()
    assert "the disk is full" in clone.told[1]


@everywhere
def test_a_conflict_with_the_base_is_resolved_in_one_merge_that_has_no_markers(clone, site):
    clone.run(pull_request=FOLLOW, retry=1, backoff=[0])
    clone.push("main", "echo news > news.txt")
    clone.resume()
    assert len(clone.told) == 1
    clone.push("main", "echo theirs >> work.txt")
    site.notice_conflict(1)
    clone.agent("[ $TURN = 3 ] && sed -i '/^[<=>]/d' work.txt; echo Resolved.")
    before = site.git("rev-parse", BRANCH, "main").split()
    for _ in range(2):
        assert clone.resume().exit_code == 3
    _, first, second = clone.told
    assert "conflicts in: work.txt" in first and "conflict markers are left in work.txt" in second
    assert site.git("rev-parse", f"{BRANCH}^1", f"{BRANCH}^2").split() == before
    assert clone.lines(BRANCH) == ["start", "turn 1", "theirs"]
    site.merge(1)


@on("github")
def test_a_conflict_that_the_forge_has_yet_to_notice_shares_a_comments_revision(opened, site):
    site.mergeable = True
    opened.push("main", "echo theirs >> work.txt")
    site.comment(1, "More.")
    opened.agent("sed -i '/^[<=>]/d' work.txt; echo Resolved.")
    assert opened.resume().task("fix").attempts == 2
    assert "More." in opened.told[1] and "conflicts in: work.txt" in opened.told[1]


@on_github
def test_a_conflict_in_the_tests_is_judged_by_the_bases_tests_and_must_keep_the_proof(clone, site):
    def adding(name, claim):
        return f"printf 'def test_{name}():\\n    assert {claim}\\n' >> test_work.py"

    clone.project.write("test_work.py", "def test_first():\n    assert True\n")
    clone.publish()
    clone.agent(f"{ADD_A_LINE}; " + adding("ours", '"turn" in open("work.txt").read()'))
    tests = {"run": f"{sys.executable} -m pytest -q", "prove": True}
    assert clone.run(pull_request=FOLLOW, retry=1, postchecks={"tests": tests}).exit_code == 3
    clone.push("main", adding("theirs", "1 + 1 == 2"))
    site.notice_conflict(1)
    clone.agent("[ $TURN = 2 ] && sed -i '/^</,/^=/d' test_work.py; sed -i '/^[<=>]/d' test_work.py; echo Resolved.")
    assert clone.resume().task("fix").attempts == 3
    assert {"def test_ours():", "def test_theirs():"} <= set(clone.lines(BRANCH, "test_work.py"))


@on_both
def test_commits_that_others_add_are_built_on_and_checked_with_the_revision(clone, site):
    clone.run(pull_request=FOLLOW, postchecks={"commands": f"ls > '{clone.side}/checked'"})
    clone.push(BRANCH, "git reset -q --soft HEAD~ && echo before > before.txt")  # it rewrites the branch
    clone.agent(f"cat before.txt; {clone.pushing(BRANCH, 'echo during > during.txt')}; {ADD_A_LINE}")
    site.comment(1, "More.")
    assert clone.resume().exit_code == 3
    subjects = site.git("log", "--format=%s", f"main..{BRANCH}").splitlines()
    assert subjects == ["Revise: Fix it", "By another", "By another"]
    assert "before" in site.comments(1)[0] and "during.txt" in (clone.side / "checked").read_text()
    assert len(clone.told) == 2


@on_github
def test_a_commit_that_comes_between_the_checks_and_the_push_is_merged_and_checked(opened, site):
    def push_first(method, path, answer):
        if path.endswith("/git-receive-pack") and "late.txt" not in site.git("ls-tree", BRANCH):
            opened.push(BRANCH, "echo late > late.txt")
        return answer()

    site.interfere = push_first
    opened.agent(f"[ $TURN = 3 ] && echo Fine. && exit; {ADD_A_LINE}")
    site.comment(1, "More.")
    assert opened.resume().exit_code == 3
    assert (opened.lines(BRANCH), opened.lines(BRANCH, "late.txt")) == (["start", "turn 1", "turn 2"], ["late"])
    assert "has been merged into your files" in opened.told[2] and len(site.comments(1)) == 1


@on_github
def test_the_users_own_commit_on_the_branch_is_never_pushed(opened, site):
    project, before = opened.project, site.git("rev-parse", BRANCH)
    mine = project.git("commit-tree", f"{BRANCH}^{{tree}}", "-p", BRANCH, "-m", "Only trying").strip()
    project.git("branch", "--force", BRANCH, mine)
    site.comment(1, "More.")
    assert "Only trying" in opened.resume().task("fix").error
    assert (site.git("rev-parse", BRANCH), len(opened.told), site.comments(1)) == (before, 1, [])
    project.git("branch", "--delete", "--force", BRANCH)
    assert opened.resume().exit_code == 3 and opened.lines(BRANCH) == ["start", "turn 1", "turn 2"]


@on_github
@pytest.mark.parametrize("is_group", [False, True])
def test_a_revision_that_runs_out_of_tries_is_discarded_and_the_pull_request_is_still_followed(clone, site, is_group):
    checked = {"postchecks": {"commands": "! grep 'turn 2' work.txt"}}
    inner = {"name": "inner", "agent": "coder", "task_prompt": "Fix it.", **checked}
    clone.run(pull_request=FOLLOW, **{"agent": None, "task_prompt": None, "subtasks": [inner]} if is_group else checked)
    site.comment(1, "More.")
    assert [clone.resume().task("fix").reason for _ in range(2)] == ["pull_request"] * 2
    [comment] = site.comments(1)
    assert "run out of tries" in comment and clone.lines(BRANCH) == ["start", "turn 1"] and len(clone.told) == 2
    task, diff = clone.resume().task("fix"), clone.project.cli("diff", "latest", "fix").stdout
    assert "its revision is given up" in clone.warnings() and "+turn 1" in diff and "turn 2" not in diff
    assert "Did turn 1." in str(task.output) and not task.error and all(check.passed for check in task.checks)
    site.comment(1, "Try the other way.")
    assert clone.resume().exit_code == 3
    assert all(text in clone.told[2] for text in ("More.", "the other way", "its edits are gone"))
    assert clone.lines(BRANCH) == ["start", "turn 1", "turn 3"]
    site.merge(1)
    assert clone.resume().state == "completed"


@on("github", "gitea")
def test_a_conflict_that_was_given_up_comes_back_with_the_next_comment(opened, site):
    opened.push("main", "echo theirs >> work.txt")
    opened.agent("[ $TURN = 2 ] && echo 'BLOCKED: which is right?' && exit; sed -i '/^[<=>]/d' work.txt; echo Done.")
    site.notice_conflict(1)
    assert opened.resume().exit_code == 3
    assert "which is right?" in site.comments(1)[0]
    assert opened.project.git("rev-parse", BRANCH).strip() == site.git("rev-parse", BRANCH)
    site.comment(1, "Keep both.")
    assert opened.resume().exit_code == 3 and opened.lines(BRANCH) == ["start", "turn 1", "theirs"]


@on_github
def test_a_revision_has_the_same_conversation_and_budget(clone, site, model):
    model.agent("talker", [call("write", path="new.txt", content="a"), end("First."), end("Second.")], allow=["write"])
    spent = clone.run(agent="talker", pull_request=FOLLOW).cost_usd
    site.comment(1, "Why so?")
    assert clone.resume().cost_usd > spent
    assert all(text in str(model.last) for text in ("new.txt", "Why so?"))
    site.comment(1, "And now?")
    assert clone.project.resume(wait=False, budget=spent).exit_code == 4
    site.close_pull(1)
    assert clone.resume().task("fix").state == "skipped"


@on_github
def test_a_person_is_told_of_the_pull_request_once_and_the_report_links_to_it(clone, site):
    project = clone.project
    project.write("orxtra.toml", project.read("orxtra.toml") + f"[notify]\ncommand = \"cat >> '{clone.side}/sent'\"")
    url = clone.run(pull_request=FOLLOW).task("fix").pull_request
    clone.resume()
    assert (clone.side / "sent").read_text().count(url) == 1
    project.cli("report", "latest", "--output", "report.html")
    assert f'href="{url}"' in project.read("report.html")


@on_github
def test_a_process_that_does_not_stay_looks_once(clone, site, monkeypatch):
    monkeypatch.setattr(following, "PAUSES", [0.001])
    assert clone.run(pull_request=FOLLOW).exit_code == 3
    assert sum(path.endswith("/graphql") for _, path in site.requests) == 1


@on_github
def test_wait_stays_until_the_end(clone, site, monkeypatch):
    def review_then_merge(event):
        if event.data.get("reason") == "pull_request":
            site.merge(1) if site.comments(1) else site.comment(1, "More.")

    monkeypatch.setattr(following, "PAUSES", [0.2])
    clone.task(pull_request=FOLLOW)
    assert clone.project.run(wait=True, on_event=review_then_merge).state == "completed"
    assert clone.lines("main") == ["start", "turn 1", "turn 2"]


@on_github
def test_a_worker_comes_back_to_look_when_that_is_due(clone, site):
    project = clone.project
    clone.task(pull_request=FOLLOW)
    project.cli("schedules", "add", "nightly", "workflow.toml", "--every", "24h")
    project.operate(lambda session: session.store.db.execute("UPDATE schedules SET due = 0"))
    project.cli("worker", "--drain")
    [due] = project.operate(lambda session: [job.due for job in Jobs(session.store.db).listed()])
    assert due and len(site.pulls()) == 1
    assert project.operate(lambda session: Schedules(session.store.db).ready(due + 86400))
    site.merge(1)
    for looked, state in ((due + 3600, "waiting"), (0, "completed")):  # first another of its waits wakes it
        sql = f"UPDATE task_state SET value = json_set(value, '$.looked', {looked}) WHERE key = 'forge.pull_request'"
        project.operate(lambda session, sql=sql: session.store.db.execute(sql))
        project.operate(lambda session: Jobs(session.store.db).update(1, due=0))
        project.cli("worker", "--drain")
        assert project.cli("status", "latest", "--json").json["state"] == state


@on_github
def test_many_pull_requests_are_looked_at_with_one_list_of_branches_and_count_as_changes(clone, site):
    clone.run(for_each=["a", "b", "c"], branch="agent/{item}", pull_request=FOLLOW)
    site.requests.clear()
    assert clone.resume().task("fix").item_counts == {"changed": 3, "unchanged": 0, "failed": 0}
    assert sum(path.endswith("/git-upload-pack") for _, path in site.requests) <= 2  # and one fetch of the base


@on("github")
def test_opening_one_lists_the_branches_only_as_it_begins_and_lands(clone, site, monkeypatch):
    monkeypatch.setattr(remote, "A_MOMENT", 1e6)
    assert clone.run(pull_request=FOLLOW).exit_code == 3
    assert sum(path.endswith("/git-upload-pack") for _, path in site.requests) == 2


@on("github")
def test_quiet_pull_requests_share_their_requests_and_what_happens_is_still_seen(clone, site, monkeypatch):
    def requests_of_a_look():
        site.requests.clear()
        assert clone.project.resume(wait=False, jobs=2).exit_code == 3
        return [path.rpartition("/")[2] for _, path in site.requests if path.startswith("/api/")]

    monkeypatch.setattr(following, "DAY", 1e12)
    clone.run(for_each=list(range(8)), branch="agent/{item}", pull_request=FOLLOW)
    site.comment(1, "Nice.", by="visitor")
    site.review(2, "Looks good.", state="APPROVED")
    site.set_status("agent/0", "lint", "success")
    assert requests_of_a_look().count("reviews") == 2
    assert len(requests_of_a_look()) <= 3  # the repository, and a query or two

    site.review(2, "", state="COMMENTED", on_line=("work.txt", "Rename it."))
    site.fail_job(site.pulls()[2]["head"], "tests", "the disk is full")
    site.set_status(site.pulls()[3]["head"], "lint", "error", "2 errors")
    requests_of_a_look()
    assert all(any(text in each for each in clone.told) for text in ("Rename it.", "disk is full", "2 errors"))
    monkeypatch.setitem(github_server.PERMISSIONS, "visitor", "write")
    monkeypatch.setattr(following, "DAY", 0.001)
    requests_of_a_look()
    assert len(clone.told) == 12 and any("Nice." in each for each in clone.told)


@on("github")
def test_a_comment_is_seen_though_the_list_lags_or_the_token_may_not_glance(opened, site):
    site.comment(1, "More.")
    site.interfere = lambda method, path, answer: (200, {}, b"[]") if path.endswith("/1/comments") else answer()
    assert opened.resume().task("fix").attempts == 1
    site.interfere = lambda method, path, answer: answer()
    assert opened.resume().task("fix").attempts == 2
    site.forbidden.add("_check_runs")
    site.comment(1, "Again.")
    assert opened.resume().task("fix").attempts == 3


@on_github
def test_looking_at_one_pull_request_does_not_pay_again_for_an_issue_that_was_given_up(clone, site):
    for title in ("Possible", "Impossible"):
        site.label(site.open_issue(title))
    clone.agent(f'grep -q Impossible "$SIDE/told$TURN" && echo "BLOCKED: it is" && exit; {ADD_A_LINE}')
    clone.task(**EACH_ISSUE, pull_request=FOLLOW)
    assert clone.project.run(wait=False, jobs=1).exit_code == 3
    assert (clone.resume().exit_code, len(clone.told)) == (3, 2)
    site.merge(3)
    assert (clone.resume().exit_code, len(clone.told)) == (1, 2)

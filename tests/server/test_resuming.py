"""Starting and resuming runs through the server."""

import shlex
import shutil

from tests.cli.samples import ask, command, write
from tests.server.client import served
from tests.support.model_server import end
from tests.support.project import block_until, eventually
from tests.support.terminal import invoke


def resume(api, run_id, body=None):
    """Returns the run once the worker has finished with it."""
    api.post(f"runs/{run_id}/resume", body, expect=202)
    return settled(api, run_id)


def settled(api, run_id):
    eventually(lambda: not {"pending", "running"} & {job["state"] for job in api.items("jobs")})
    return api.get(f"runs/{run_id}").json


def test_a_resume_is_one_try_and_reloads_only_when_asked(project, api):
    write(project, command("build", "echo old >> tries; exit 1"))
    run_id = project.run().run_id
    write(project, command("build", "echo new >> tries; exit 1"))
    resume(api, run_id)
    resume(api, run_id, {"reload": True})
    project.write("workflow.toml", "[[tasks]]\nnaem = 1")
    assert "workflow.toml" in api.post(f"runs/{run_id}/resume", {"reload": True}, expect=422).text
    resume(api, run_id)
    assert project.lines("tries") == ["old", "old", "new", "new"]


def test_a_dead_job_that_is_resumed_gets_one_try_too(project, api):
    write(project, command("build", "echo try >> tries; exit 1"))
    run_id = invoke(project, "jobs", "add", "workflow.toml", "--max-attempts", "2").stdout.strip()
    settled(api, run_id)
    assert resume(api, run_id)["state"] == "failed" and len(project.lines("tries")) == 3


def test_only_a_lost_variable_that_a_remaining_command_names_stops_a_resume(project, api, monkeypatch):
    check = {"commands": 'test "${TARGET}" -a -e mended'}
    write(
        project,
        command("first", "true $EARLY"),
        command("ship", "echo $OWN $NEVER", postchecks=check),
        env={"OWN": "1"},
    )
    with monkeypatch.context() as shell:
        for name in ("EARLY", "OWN", "TARGET", "UNNAMED"):
            shell.setenv(name, "a value to forget")
        run_id = project.run().run_id
    why, typed = api.post(f"runs/{run_id}/resume", expect=409).refusal.split("\n")
    assert why.startswith("TARGET was set when") and api.items("jobs") == []
    assert not any(b"a value to forget" in each.read_bytes() for each in project.folder.glob(".orxtra/state.db*"))

    project.write("mended")
    monkeypatch.setenv("TARGET", "staging")
    invoke(project, *shlex.split(typed)[1:])


def test_another_value_stops_a_resume_unless_it_is_a_secret_or_the_path(project, api, monkeypatch):
    write(project, command("ship", 'test -e mended; echo "$STAGE" > shipped; true "$SHIP_TOKEN" "$PATH"'))
    monkeypatch.setenv("STAGE", "staging")
    monkeypatch.setenv("SHIP_TOKEN", "the-first-token")
    run_id = project.run().run_id
    project.write("mended")
    monkeypatch.setenv("STAGE", "live")
    monkeypatch.setenv("SHIP_TOKEN", "a-newer-token")
    monkeypatch.setenv("PATH", "/nowhere", prepend=":")
    assert api.post(f"runs/{run_id}/resume", expect=409).refusal.startswith("STAGE was set when")
    monkeypatch.setenv("STAGE", "staging")
    assert resume(api, run_id)["state"] == "completed" and project.lines("shipped") == ["staging"]


def test_a_run_goes_on_in_its_own_workspace_unless_the_project_was_copied(project, new_project, api):
    other = new_project("other")
    write(other, command("where", "echo here >> tries; test -e mended"))
    invoke(other, "--db", project.folder / ".orxtra/state.db", "run", "workflow.toml", expect=1)
    other.write("mended")
    assert resume(api, "latest")["state"] == "completed" and not project.has("tries")

    write(other, command("where", "echo here >> more; false"))
    other.run()
    copy = new_project("copy")
    shutil.copytree(other.folder, copy.folder, dirs_exist_ok=True)
    with served(copy) as there:
        resume(there, "latest")
    assert (len(other.lines("more")), len(copy.lines("more"))) == (1, 2)


def test_workflows_are_listed_with_their_inputs_or_their_error(project, api):
    write(project, command("a"), inputs={"count": {"type": "integer", "default": 2}}, description="Counts.")
    project.write("deep/er/broken.toml", "[[tasks]]\nnaem = 1")
    project.write("pyproject.toml", "[tool.poe.tasks]\ntest = 'pytest'")
    project.write("node_modules/theirs.toml", project.read("workflow.toml"))
    project.write(".gitignore", "node_modules")
    for _ in ("with no repository", "in one"):
        first = api.get("workflows?limit=1").json
        [broken], [good] = first["items"], api.items(f"workflows?cursor={first['next']}")
        assert broken["path"] == "deep/er/broken.toml" and "naem" in broken["error"]
        assert (good["name"], good["description"], good["inputs"]["count"]["default"]) == ("example", "Counts.", 2)
        project.commit_all()


def test_a_run_can_be_started_with_a_budget(project, model, api):
    model.agent("coder", [end("Done.")])
    write(project, {"name": "work", "agent": "coder", "task_prompt": "Go."})
    for wrong in ({"budget": "lots"}, {"budget": -1}, {"limit": 0}, {"max_attempts": 0}):
        api.post("runs", {"workflow": "workflow.toml", **wrong}, expect=422)
    run_id = api.post("runs", {"workflow": "workflow.toml", "budget": 0.000001}, expect=202).json["run_id"]
    [item] = api.reaches(run_id, "waiting")["inbox"]
    api.post(f"inbox/{item['id']}/answer", {"answer": "5"}, expect=200)
    api.reaches(run_id, "completed")


def test_an_escalation_that_is_answered_while_the_other_s_retry_runs_gets_its_turn(project, api):
    slow = f"echo a >> tries; test -e mended; touch began; {block_until('go')}"
    write(project, command("a", slow), command("b", "echo b >> tries; test -e mended"))
    run_id = api.post("runs", {"workflow": "workflow.toml", "max_attempts": 1}, expect=202).json["run_id"]
    first, second = settled(api, run_id)["inbox"]
    project.write("mended")
    api.post(f"inbox/{first['id']}/answer", {"answer": "retry"}, expect=200)
    eventually(lambda: project.has("began"))
    assert project.lines("tries").count("b") == 1
    api.post(f"inbox/{second['id']}/answer", {"answer": "retry"}, expect=200)
    project.write("go")
    api.reaches(run_id, "completed")
    assert sorted(project.lines("tries")) == ["a", "a", "b", "b"]


def test_a_reviewers_answer_and_its_resume_are_one_request(project, api):
    write(project, ask("a"), ask("b"), command("bad", "echo try >> tries; false"))
    run = project.run()
    reviewer = api.consumer("reviewer", "inbox:read", "inbox:respond")
    body = {"ids": [item.id for item in run.inbox], "answer": "approve", "resume": True}
    reviewer.post("inbox/answer", body | {"reload": True}, expect=403)
    assert len(reviewer.post("inbox/answer", body, expect=200).json) == 2
    after = settled(api, run.run_id)
    assert [task["state"] for task in after["tasks"]] == ["completed", "completed", "escalated"]
    assert project.lines("tries") == ["try"]


def test_an_answer_is_kept_when_its_run_cannot_go_on_here(project, api, monkeypatch):
    write(project, ask("sure"), command("ship", "echo $TARGET", depends_on="sure"))
    with monkeypatch.context() as shell:
        shell.setenv("TARGET", "staging")
        [item] = project.run().inbox
    refusal = api.post(f"inbox/{item.id}/answer", {"answer": "approve", "resume": True}, expect=409).refusal
    assert refusal.startswith("The answer is stored, but the run was not resumed.\nTARGET was set")
    assert api.items("inbox") == api.items("jobs") == []


def test_a_resume_after_an_answer_retries_every_failed_task_as_the_shell_would(project, api):
    write(project, ask("ship"), command("build", "test -e mended"))
    run = project.run()
    api.post(f"inbox/{run.inbox[0].id}/answer", {"answer": "approve"}, expect=200)
    project.write("mended")
    assert resume(api, run.run_id)["state"] == "completed"


def test_a_resume_that_cannot_begin_gives_its_own_cause(project, api, monkeypatch):
    write(project, command("build", "false"))
    run_id = project.run().run_id
    write(project, command("build", "true"), secrets="DEPLOY_WORD")
    stopped = resume(api, run_id, {"reload": True})
    assert stopped["error"] == stopped["job_error"] == "the secret DEPLOY_WORD is not set"

    monkeypatch.setenv("DEPLOY_WORD", "a word to deploy by")
    api.post(f"inbox/{stopped['inbox'][-1]['id']}/answer", {"answer": "retry"}, expect=200)
    after = settled(api, run_id)
    assert (after["state"], after["job_error"]) == ("completed", None)


def test_a_dead_job_can_be_retried_with_its_mended_file(project, api):
    write(project, command("build", "false"))
    run_id = api.post("runs", {"workflow": "workflow.toml", "max_attempts": 1}, expect=202).json["run_id"]
    settled(api, run_id)
    write(project, command("build", "true"))
    api.post(f"jobs/{run_id}/retry", {"reload": True}, expect=202)
    assert settled(api, run_id)["state"] == "completed"

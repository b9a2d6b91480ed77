"""The shipped workflows that change code, and the CI recipe, each run on a small repository."""

import re
import shutil
import subprocess
import textwrap

import pytest
import tomli_w

from tests.isolation.looking import approve, leftovers, task
from tests.support.project import ROOT


def script(folder, *replies):
    (folder / "replies.toml").write_text(tomli_w.dumps({"replies": replies}))
    return folder / "replies.toml"


def edit(task_path, path, old, new):
    read = {"tool": "read", "args": {"path": path}}
    change = {"tool": "edit", "args": {"path": path, "old": old, "new": new}}
    return [{"task": task_path, "calls": [read, change]}, {"task": task_path, "text": "Done."}]


def test_migrate_merges_what_passes_and_reports_the_rest(project, outside):
    for name in ("src/[id].py", "src/deep/é.py", "src/stuck.py", "src/notes.txt"):
        project.write(name, "old()\n")
    project.commit_all()
    replies = script(
        outside.folder,
        *edit("migrate[0]", "src/[id].py", "old", "new"),
        *edit("migrate[1]", "src/deep/é.py", "old", "new"),
        *edit("migrate[2]", "src/stuck.py", "old", "wrong"),
        *[{"task": "migrate[2]", "text": "It is done."}] * 2,
    )
    inputs = {"files": "src/**/*.py", "change": "Call new.", "check": 'grep new "$FILE"'}
    summary = project.run(ROOT / "workflows/migrate.toml", inputs=inputs, rehearse=replies)
    assert summary.state == "failed"
    assert task(summary, "report").output.startswith("1 left as they were:\n- src/stuck.py: post-check")
    assert [project.read(f"src/{name}.py") for name in ("[id]", "deep/é", "stuck")] == ["new()\n", "new()\n", "old()\n"]
    assert not leftovers(project)


def test_migrate_claims_no_success_for_a_glob_that_fits_no_file(project, outside):
    project.commit_all()
    replies = script(outside.folder, {"text": "Never asked."})
    summary = project.run(
        ROOT / "workflows/migrate.toml", inputs={"files": "scr/*.py", "change": "?"}, rehearse=replies
    )
    assert [task(summary, name).state for name in ("list", "report")] == ["escalated", "skipped"]


UPGRADE = {"upgrade": "echo 2 > lock", "test": "cmp lock code"}


def test_upgrade_mends_the_code_and_changes_nothing_before_the_approval(project, outside):
    project.write("lock", "1\n")
    project.write("code", "1\n")
    project.commit_all()
    replies = script(outside.folder, *edit("upgrade/mend", "code", "1", "2"))
    waiting = project.run(ROOT / "workflows/upgrade.toml", inputs=UPGRADE, rehearse=replies)
    assert "2 files changed" in waiting.inbox[0].question and not project.git("status", "--porcelain")
    approve(project, waiting)
    assert project.resume().state == "completed"
    assert project.read("lock") == project.read("code") == "2\n"

    again = project.run(ROOT / "workflows/upgrade.toml", inputs=UPGRADE, rehearse=replies)
    assert again.state == "completed", "with nothing to upgrade, nobody is asked"


def test_repair_lets_an_outside_agent_try_again_but_not_cheat(project, outside):
    project.write("tests/answer", "right\n")
    project.write("answer", "wrong\n")
    project.commit_all()
    agent = """\
        #!/bin/sh
        case "$(cat)" in
            *protected*) echo close > answer ;;
            *differ*) echo right > answer ;;
            *) echo wrong > tests/answer ;;
        esac
        echo '{"total_cost_usd": 0.25}'
    """
    outside.program("claude", textwrap.dedent(agent))
    summary = project.run(ROOT / "workflows/repair.toml", inputs={"test": "cmp answer tests/answer"})
    assert (summary.state, task(summary, "repair").attempts, summary.cost_usd) == ("completed", 3, 0.75)
    assert project.git("status", "--porcelain") == " M answer\n"


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("timeout")), reason="the recipe needs jq and timeout")
def test_the_ci_recipe_pauses_on_one_runner_and_finishes_on_another(project, outside, other_runner, monkeypatch):
    def step(name):
        page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
        commands = re.search(rf"- name: {name}\n(?:.*\n)*? +run: \|\n((?: {{10}}.*\n)+)", page)[1]
        subprocess.run(["bash", "-e", "-c", textwrap.dedent(commands)], cwd=project.folder, check=True)

    project.write("workflows/upgrade.toml", (ROOT / "workflows/upgrade.toml").read_text(encoding="utf-8"))
    project.write("agents/coder.toml", '[agent]\nname = "coder"\nprovider = "scripted"\nmodel = "../replies.toml"\n')
    script(project.folder, {"text": "Never asked."})
    project.commit_all()
    outside.program("uv", '#!/bin/sh\n[ "$1" = run ] || echo upgraded > uv.lock\n')
    monkeypatch.setenv("GITHUB_OUTPUT", str(outside.folder / "output"))
    step("Run")
    assert outside.lines("output") == ["waiting=true"]
    other_runner()
    step("Approve and resume")
    assert project.lines("uv.lock") == ["upgraded"]

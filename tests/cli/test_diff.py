"""`orxtra diff`, `{TASK_diff}`, and the changes that an `ask` shows."""

import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from orxtra.files.attempt import change_log
from orxtra.files.git.command import Git
from tests.cli.samples import ask, command, write
from tests.support.model_server import call, end
from tests.support.project import block_until, eventually

LINES = "".join(f"line {number}\n" for number in range(30))


def assert_reproduces(project, patch):
    """Applying the patch to a clone of the first commit gives the workspace's files."""
    clone = project.folder.with_name("clone")
    shutil.rmtree(clone, ignore_errors=True)
    project.git("clone", "--quiet", ".", clone)
    subprocess.run(["git", "apply", "--index"], cwd=clone, input=patch.encode(errors="surrogateescape"), check=True)
    project.git("add", "--all")
    assert subprocess.check_output(["git", "write-tree"], cwd=clone, text=True) == project.git("write-tree")


def changed(orxtra, *task):
    return [each["path"] for each in orxtra("diff", "latest", *task, "--stat", "--json").json["files"]]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_the_patch_is_whole_and_applies_after_the_run_has_completed(project, orxtra, object_format):
    script = r"""
        printf 'a\0b\377' > data.bin; printf 'caf\351\r\nno end' > latin.txt; seq 300000 > long.txt; touch empty
        mv old.txt 'new "näme".txt'; rm gone.txt link; chmod +x run.sh; ln -s run.sh link; echo x > "$(printf '\377')"
    """
    for name, text in {"old.txt": LINES, "gone.txt": "bye\n", "run.sh": "true\n", "link": "a file\n"}.items():
        project.write(name, text)
    write(project, command("change", script, isolate=True))
    project.git("init", "--quiet", f"--object-format={object_format}")
    project.commit_all()
    assert project.run().state == "completed" and not list(project.folder.glob(".orxtra/scratch/*"))
    project.git("gc", "--quiet", "--prune=now")

    assert_reproduces(project, orxtra("diff", "latest").stdout)
    listed = " ".join(orxtra("diff", "latest", "--stat").stdout.split())
    assert all(text in listed for text in ("data.bin | (added, binary)", "long.txt | +300000 -0", "old.txt → new"))


def test_the_same_few_git_processes_show_any_number_of_changes_and_are_then_gone(project, orxtra, monkeypatch):
    edit = "mkdir -p in; seq {item} > in/{item}.txt; echo end > 'in/new\nline'"
    write(project, command("each", edit, for_each=[1, 2, 3, 4], branch="fix/{item}"))
    project.commit_all()
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    assert project.run().state == "completed"
    started, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda *args, **options: started.append(start(*args, **options)) or started[-1])

    branches = orxtra("diff", "latest", "--json").json["branches"]
    assert [[file["added"] for file in each["files"]] for each in branches] == [[1, 1], [2, 1], [3, 1], [4, 1]]
    assert all(each["patch"].startswith("diff --git") and each["patch"].endswith("+end\n") for each in branches)
    assert len(started) <= 3 and all(each.returncode is not None for each in started)
    assert "in/4.txt" in orxtra("report", "latest", "--output", "-").stdout and len(started) <= 6


def test_items_that_change_one_file_add_up_and_a_failed_one_is_left_out(project, orxtra):
    project.write("shared.txt", LINES)
    edit = "sed -i 's/^line '{item}'$/changed/' shared.txt; test {item} != 20"
    each = command("each", edit, for_each=[1, 10, 20, 28, 99], isolate=True, allow_failure=True)
    write(project, each, command("told", "cat", stdin="{each_diff}", depends_on=["each"]), max_concurrency=5)
    project.commit_all()
    ended = orxtra("run", "workflow.toml")
    assert "each: 3 changed, 1 unchanged, 1 failed" in ended.stderr

    patch = orxtra("diff", "latest", "each").stdout
    assert patch == orxtra("diff", "latest").stdout == ended.stdout and patch.count("+changed") == 3
    assert_reproduces(project, patch)
    for item, line in ((1, "-line 10"), (2, "-line 20")):
        own = orxtra("diff", "latest", f"each[{item}]").stdout
        assert line in own and own.count("+changed") == 1
    assert "did you mean 'each'" in orxtra("diff", "latest", "eahc", expect=2).stderr


def test_an_ask_shows_the_net_change_of_plain_commands_and_not_the_user_s_edits(project, orxtra):
    write(
        project,
        command("first", "echo one > kept.txt; touch passing.txt"),
        command("fails", "rm passing.txt; echo two > left.txt; false", depends_on=["first"], allow_failure=True),
        ask("keep", depends_on=["fails"]),
        command("last", "echo three > later.txt", depends_on=["keep"]),
    )
    assert "+two" in orxtra("run", "workflow.toml", expect=3).stderr
    project.write("mine.txt")
    shown = orxtra("inbox", "show", 1).stdout
    assert "+one" in shown and "+two" in shown and "passing.txt" not in shown and "mine.txt" not in shown
    orxtra("inbox", "approve", 1, "--resume")
    assert changed(orxtra) == ["kept.txt", "left.txt"] and "what last changed is not" in orxtra("diff", "latest").stderr


def test_an_ask_inside_an_isolated_group_shows_what_has_not_landed(project, orxtra):
    steps = [command("edit", "echo new > a.txt"), ask("keep", depends_on=["edit"])]
    write(project, {"name": "group", "isolate": True, "subtasks": steps})
    project.commit_all()
    running = project.start("run", "workflow.toml", "--wait")
    eventually(lambda: orxtra("inbox", "--json").json)
    assert "+new" in orxtra("inbox", "show", 1).stdout and changed(orxtra) == []
    orxtra("inbox", "approve", 1)
    assert running.wait().code == 0 and changed(orxtra) == changed(orxtra, "group/edit") == ["a.txt"]


def test_a_kill_loses_no_change_and_a_pause_adds_none(project, orxtra, model):
    model.agent("coder", [call("write", path="b.txt", content="b\n"), end("Done.")], allow=["write"], approve=["write"])
    once = f"test -e a.txt || {{ echo a > a.txt; {block_until('../never')}; }}"
    agent = {"name": "agent", "agent": "coder", "task_prompt": "Go.", "depends_on": ["slow"]}
    write(project, command("slow", once, write_paths=["a.txt"]), agent)
    running = project.start("run", "workflow.toml")
    eventually(lambda: project.has("a.txt"))
    running.signal(signal.SIGKILL)
    [item] = project.resume().inbox
    project.write("mine.txt")
    orxtra("inbox", "approve", item.id, "--resume")
    assert changed(orxtra) == ["a.txt", "b.txt"]


def test_a_file_that_a_parallel_task_saw_in_passing_is_not_in_the_net_change(project, orxtra):
    maker = f"touch passing ../made; {block_until('../seen')}; rm passing"
    write(
        project,
        command("maker", maker, write_paths=["**"]),
        command("seer", block_until("../made"), write_paths=["**"]),
        command("then", "touch ../seen", depends_on=["seer"]),
        max_concurrency=2,
    )
    assert project.run().state == "completed" and changed(orxtra) == []


def test_tasks_that_overlap_do_not_each_store_all_earlier_files(project, orxtra):
    write(project, command("each", "touch out/{item}", for_each=list(range(12)), write_paths=["out/*"]))
    project.write("out/first", "")
    project.commit_all()
    orxtra("run", "workflow.toml", "--jobs", "3")
    assert len(changed(orxtra)) == 12
    with closing(sqlite3.connect(project.folder / ".orxtra/state.db")) as db:
        assert db.execute("SELECT path FROM changed_files WHERE old IS new").fetchall() == []


def test_a_secret_is_masked_and_a_file_past_the_limit_is_named(project, orxtra, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-value-1234")
    monkeypatch.setattr(change_log, "MAX_STORED_EDITS_BYTES", 1000)
    write(project, command("leak", "echo $DEPLOY_TOKEN > key.txt; seq 1000 > big.txt", write_paths=["*.txt"]))
    project.run()
    ended = orxtra("diff", "latest", expect=1)
    assert "+[secret masked]" in ended.stdout and "big.txt" not in ended.stdout
    assert "masked in key.txt" in ended.stderr and "leaves out big.txt" in ended.stderr


def test_the_placeholder_names_a_dependency_and_gives_way_to_an_input(project, orxtra):
    edit, show = command("edit", "echo new > a.txt"), command("show", "echo {edit_diff} {other_diff}")
    write(project, edit, show)
    assert "not among the dependencies" in orxtra("validate", "workflow.toml", expect=2).stderr
    write(project, edit, show | {"depends_on": ["edit"]})
    assert project.run().task("show").output.endswith("+new\n {other_diff}")
    write(project, edit, show | {"depends_on": ["edit"]}, inputs={"edit_diff": {"default": "given"}})
    assert project.run().task("show").output == "given {other_diff}"

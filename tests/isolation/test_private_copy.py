"""A copy is a repository of its own, outside the checkout, and what is done there stays there."""

import os
import random
import shutil
from pathlib import Path

import pytest

from orxtra.core.errors import TaskError
from orxtra.core.files import PLAIN, Change, Version
from orxtra.files import versions
from orxtra.files.copies import Copies
from orxtra.files.git import checkout, private_copy
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.command import Git
from orxtra.files.git.repository import Repository
from orxtra.files.layout import Layout
from tests.isolation.looking import copies, git_state, leftovers, task, warnings

EDIT = '[[tasks]]\nname = "edit"\n'
ISOLATED = EDIT + "isolate = true\n"


@pytest.fixture
def project(project):
    project.write(".gitignore", "*.log\nout/\n")
    project.write("a", "committed\n")
    project.commit_all()
    return project


def test_its_stash_branches_settings_and_hooks_are_its_own_and_it_has_no_remote(project, tmp_path):
    project.git("config", "user.name", 'A "quoted" \\ name'), project.git("config", "user.email", "a@example.invalid")
    project.git("config", "--global", "core.hooksPath", str(tmp_path / "hooks"))
    project.git("remote", "add", "origin", "."), project.git("branch", "kept"), project.git("tag", "v1")
    project.write("a", "stashed\n"), project.git("stash", "--quiet")
    project.workflow(
        ISOLATED
        + """command = '''
        git config user.name; git log --format=%s kept; git describe --tags --abbrev=0; git remote; git stash list
        git rev-parse --git-path hooks; pwd; git fsck --no-dangling
        echo x >> a; git stash -q; git stash pop -q; git branch -qD kept; git tag -d v1 >&2; git config user.name agent
        git gc -q --prune=now
        '''"""
    )
    before = git_state(project)
    *seen, folder = task(project.run(), "edit").output.splitlines()
    assert seen == ['A "quoted" \\ name', "Start", "v1", ".git/hooks"]
    assert Path(folder).is_relative_to(Path(os.environ["XDG_STATE_HOME"], "orxtra").resolve())
    assert git_state(project) == before and project.git("tag") == "v1\n" and project.read("a") == "committed\nx\n"


def test_it_cannot_push_even_to_an_address_that_it_knows(project, tmp_path):
    elsewhere = tmp_path / "elsewhere.git"
    project.git("init", "--quiet", "--bare", elsewhere)
    pushes = f"git remote add out {elsewhere}; git push out HEAD:refs/heads/a || git push {elsewhere} HEAD:refs/heads/b"
    project.workflow(ISOLATED + f'command = "{pushes}"')
    assert project.run().state == "failed"
    assert project.cli("logs", "latest", "edit").stdout.count("an isolated task cannot push") >= 2
    assert not project.git("ls-remote", elsewhere)


def test_no_ref_is_made_to_the_empty_tree(project):
    repository = Repository.at(project.folder)
    copies = Copies(Layout(project.folder, "run"), repository, lambda _: False, in_repository=True)
    copies.checkout.pin(copies.trees.empty)
    assert not project.git("for-each-ref", "refs/orxtra")
    project.git("fsck", "--no-dangling")


def test_an_ignored_file_that_it_was_given_is_named_and_never_committed(project):
    project.write("version.log", "generated\n")
    project.workflow(EDIT + 'command = "cp version.log b; rm .gitignore; git add -A"\ncommit = "Add b"')
    assert "version.log" in project.cli("run", "workflow.toml").stderr and not warnings(project)
    assert project.git("show", "--format=", "--name-status") == "D\t.gitignore\nA\tb\n"


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize(
    "keys", ['setup = "touch b; echo x >> a"', 'postchecks.commands = { run = "test -e c", fix = "touch b c" }']
)
def test_a_setup_and_a_fix_keep_to_write_paths(project, isolate, keys):
    group = 'write_paths = ["c", "d"]\nteardown = "rm -f b"\nsubtasks = [{ name = "add", command = "touch d" }]\n'
    project.workflow((ISOLATED if isolate else EDIT) + group + keys)
    edit = task(project.run(), "edit")
    if isolate:
        assert edit.state == "completed" and "outside write_paths (c, d) were changed by" in warnings(project)
        assert project.has("d") and not project.has("b") and project.read("a") == "committed\n"
    else:
        assert "must be put back" in edit.error


def test_a_file_that_setup_adds_outside_write_paths_stays_for_the_teardown(project, outside):
    project.workflow(
        ISOLATED + 'write_paths = "d"\nsetup = "echo 7 > pid"\nteardown = "cat pid > $OUT/pid"\n'
        'postchecks.commands = "true"\nsubtasks = [{ name = "add", command = "cp pid d" }]'
    )
    assert project.run().state == "completed" and not project.has("pid")
    assert project.lines("d") == outside.lines("pid") == ["7"]


def test_what_generates_names_lands_whatever_its_size(project, monkeypatch):
    monkeypatch.setattr(checkout, "MOST_UNTRACKED_BYTES", 100)
    project.workflow(ISOLATED + 'command = "mkdir out; seq 100 | tee out/model out/junk"\ngenerates = "out/model"')
    assert project.run().state == "completed" and os.listdir(project.folder / "out") == ["model"]


def test_a_submodule_can_be_linked(project):
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "./", "vendor")
    project.workflow(EDIT + 'isolate.link = ["vendor"]\ncommand = "test -L vendor; cp vendor/a b; git status -s"')
    assert task(project.run(), "edit").output == "?? b"
    assert project.read("b") == project.read("vendor/a") == "committed\n"


def test_a_required_filter_that_is_not_installed_stops_nothing(project):
    project.write("picture.bin", "a pointer\n")
    project.write(".gitattributes", "*.bin filter=lfs\n")
    project.git("config", "filter.lfs.process", "no-such-program"), project.git("config", "filter.lfs.required", "true")
    project.workflow(ISOLATED + 'command = "cp picture.bin b"')
    assert project.run().state == "completed" and project.read("b") == "a pointer\n"


def test_what_git_clean_removes_is_there_again_for_the_checks_unless_its_folder_is_gone(project):
    project.write(".gitignore", "*.log\nnode_modules/\n"), project.write("old/index.js"), project.commit_all()
    given = ["version.log", "node_modules/pad/index.js", "old/version.log", "old/node_modules/pad/index.js"]
    for name in given:
        project.write(name, "given\n")
    check = "grep -q given version.log && grep -q given node_modules/pad/index.js && test ! -e old"
    project.workflow(ISOLATED + f'command = "git clean -fdxq; rm -r old"\npostchecks.commands = "{check}"')
    assert task(project.run(), "edit").state == "completed"
    assert all(map(project.has, given)) and not project.has("old/index.js")


def test_an_ignored_file_that_the_work_rewrote_is_there_for_its_resume(project):
    project.write("version.log", "given\n")
    work = 'command = "echo built > version.log; touch b"\npostchecks.commands = "ls mended && grep built version.log"'
    project.workflow(ISOLATED + work)
    assert project.run().state == "failed"
    project.write("mended")
    assert project.resume().state == "completed" and project.read("version.log") == "given\n"
    assert "overwritten" not in warnings(project)


def test_packages_that_a_failed_task_installed_are_there_for_its_resume(project):
    project.write(".venv/pyvenv.cfg")
    project.workflow(ISOLATED + 'command = "touch .venv/new b"\npostchecks.commands = "ls .venv/new mended"')
    assert project.run().state == "failed"
    project.write("mended")
    assert project.resume().state == "completed" and not project.has(".venv/new") and not leftovers(project)


@pytest.mark.parametrize("command", ["true", "touch b"])
def test_prune_removes_the_copies_of_a_workspace_that_is_gone_unless_they_hold_work(project, new_project, command):
    project.workflow(ISOLATED + f'command = "{command}"\npostchecks.ask = "Keep?"')
    project.run()
    [copy], other = copies(project), new_project("other")
    other.workflow(EDIT + 'command = "true"'), other.run()
    other.cli("prune", "--older-than", "1d")
    assert copy.exists()
    shutil.rmtree(project.folder)
    said = other.cli("prune", "--older-than", "1d").stdout
    assert copy.parent.exists() == ("has not landed" in said) == (command != "true")


@pytest.mark.parametrize("in_git", [True, False])
def test_any_tree_can_be_checked_out_with_no_run(project, in_git):
    if not in_git:
        shutil.rmtree(project.folder / ".git")
    project.write(".venv/pyvenv.cfg")
    pool = Copies(Layout(project.folder, "trial"), Repository.around(project.folder), lambda content: False)
    old = pool.checkout.snapshot()
    project.write("a", "edited\n"), project.write("b", "new\n")
    new = pool.checkout.snapshot()
    for tree, texts in [(new, ["edited\n", "new\n"]), (pool.trees.mix(new, old, ["a"]), ["committed\n", "new\n"])]:
        pool.fill(copy := pool.for_trial(pool.checkout), Snapshot(tree))
        assert [(copy.folder / name).read_text() for name in "ab"] == texts
        (copy.folder / ".venv/pyvenv.cfg").unlink()
        pool.release(copy)
    pool.close()
    assert not copy.top.parent.exists() and project.has(".venv/pyvenv.cfg")


@pytest.mark.parametrize("seed", range(4))
def test_snapshots_follow_the_disk_whether_or_not_edits_reach_the_index(project, monkeypatch, seed):
    monkeypatch.setattr(private_copy, "MOST_EDITS", 2)
    choice, names = random.Random(seed).choice, ["a", "b", "c", "d/e", "d/f"]
    for name in names:
        project.write(name, "0")
    pool = Copies(Layout(project.folder, "trial"), Repository.around(project.folder), lambda content: False)
    trees, seen = pool.trees, [pool.checkout.snapshot()]
    pool.fill(copy := pool.for_trial(pool.checkout), Snapshot(seen[0]))

    def on_disk():
        return trees.with_versions(seen[0], {name: versions.read(copy.top, name) for name in names})

    for _ in range(12):
        for file in (copy.top / choice(names) for _ in range(choice([1, 1, 3]))):
            file.parent.mkdir(exist_ok=True)
            if (text := choice(["0", "1", "2", None])) is None:
                file.unlink(missing_ok=True)
            else:
                file.write_text(text)
        last, now = seen[-1], on_disk()
        assert copy.changed_from(last) == {path for path, (old, _) in trees.entries(last, now).items() if old}
        assert copy.snapshot() == now
        wanted, name, move = choice(seen), choice(names), choice(["none", "put back", "restore", "rebase", "reuse"])
        if move == "put back":
            others = trees.files_at(now, set(names) - {name})
            before = [(copy.top / other).stat().st_mtime_ns for other in others]
            copy.put_back(wanted, [name])
            assert before == [(copy.top / other).stat().st_mtime_ns for other in others]
            wanted = trees.mix(now, wanted, [name])
        elif move == "restore":
            copy.restore(Snapshot(wanted))
        elif move == "rebase":
            copy.rebase(choice(seen), Snapshot(wanted))
        elif move == "reuse":
            pool.release(copy)
            pool.fill(copy := pool.for_trial(pool.checkout), Snapshot(wanted))
        seen.append(on_disk())
        assert seen[-1] == (now if move == "none" else wanted) == copy.snapshot()
        assert set(Git(copy.top).paths("diff", "-z", "--name-only", "HEAD")) <= trees.paths(copy.base, seen[-1])
    pool.close()


def test_a_repository_that_git_will_not_open_is_not_taken_for_none(project, new_project):
    assert Repository.around(new_project("plain").folder) is None
    project.write(".git/config", "[broken")
    with pytest.raises(TaskError, match="bad config"):
        Repository.around(project.folder)


def test_a_rename_of_case_alone_is_told_by_the_folders_listing(project, monkeypatch):
    """As on macOS, where a file answers to its name in any case."""
    text, real = Version(PLAIN, b"committed\n"), os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: real(str(path).replace(f"{project.folder}/A", f"{project.folder}/a")))
    changes = [Change("a", text, None, by_case=True), Change("A", None, text, by_case=True)]
    assert not any(versions.is_made(project.folder, change) for change in changes)
    assert versions.in_the_way(project.folder, changes) == []


def test_a_one_line_change_that_is_tested_and_committed_starts_at_most_40_git_processes(project, outside):
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    project.write("test_a.py", "def test_a():\n    assert open('a').read()\n")
    project.workflow(EDIT + 'command = "echo x >> a"\npostchecks.tests = "pytest -q"\ncommit = "Add a line"')
    project.commit_all()
    outside.program("git", f'#!/bin/sh\necho x >> "$OUT/started"\nexec {shutil.which("git")} "$@"\n')
    assert project.cli("run", "workflow.toml", "--json").json["tasks"][0]["commit"]
    assert len(outside.lines("started")) <= 40


def test_a_state_home_that_cannot_be_written_to_is_named(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "a"))
    project.workflow(ISOLATED + 'command = "true"')
    assert "set XDG_STATE_HOME" in task(project.run(), "edit").error

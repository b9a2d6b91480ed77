"""Work that reads and changes files. A function that returns `Figures` is a `Contender`, once given its sizes."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks import model_server
from benchmarks.contenders import AT_ONCE, completed_commands, run_tasks, stored_number, write_agent
from benchmarks.measuring import ENVIRONMENT, MB, Figures, timed, verify
from orxtra.engine.run import DEFAULT_JOBS

CHANGE = "echo more >> {item}"  # not idempotent, so an item that landed twice would show
WORKTREE_LOOP = """for item; do
    git worktree add --quiet --detach .git/tree
    (cd .git/tree; echo more >> "$item"; git diff) | git apply
    git worktree remove --force .git/tree
done"""
# A suite of one test, which takes no time. It notes each of its runs where git traces, if git does.
SUITE = """echo 'suite: run' >> "${GIT_TRACE:-/dev/null}"
echo '<testsuite><testcase classname="files" name="test_files"/></testsuite>' > "$1"
"""
# Each change begins from the one before, so the loop never has to test a merge.
LANDING_LOOP = """for item; do
    git worktree add --quiet --detach .git/tree
    commit=$(cd .git/tree; echo more >> "$item"; sh suite.sh /dev/null; git commit -qam "$item"; git rev-parse HEAD)
    git merge --quiet "$commit"
    git worktree remove .git/tree
done"""


def make_repository(folder: Path, files: int) -> None:
    for number in range(files):
        (path := folder / _name(number)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"This is file {number}.\n" * 50)
    (folder / "suite.sh").write_text(SUITE)
    _git(folder, "init", "--quiet")
    for name, value in {"user.name": "benchmark", "user.email": "benchmark@example.invalid", "gc.auto": "0"}.items():
        _git(folder, "config", name, value)
    _git(folder, "add", "--all")
    _git(folder, "commit", "--quiet", "--message", "Start")


def isolated_items(
    repository: Path, count: int, folder: Path, *, check: str = "true", recheck: str = "always"
) -> Figures:
    """Each item changes one file of a copy of `repository`."""
    task = {"name": "edit", "for_each": _copy(repository, folder, count), "command": CHANGE}
    figures, _ = run_tasks(
        folder, [task | {"isolate": {"recheck": recheck}, "postchecks": {"commands": check}}], AT_ONCE
    )
    _verify_changes(folder, count)
    seconds = stored_number(folder, "SELECT max(time) - min(time) FROM events WHERE type = 'task.merged'")
    return replace(figures, landing_seconds=seconds)


def worktree_loop(repository: Path, count: int, folder: Path) -> Figures:
    figures, _ = timed(folder, "sh", "-ec", WORKTREE_LOOP, "sh", *_copy(repository, folder, count))
    _verify_changes(folder, count)
    return figures


def landed_items(repository: Path, count: int, folder: Path, *, branches: bool = False) -> Figures:
    """Each item changes one file, is tested, and is committed: to the user's branch, or to one of its own."""
    task = {"name": "edit", "for_each": _copy(repository, folder, count), "command": CHANGE, "commit": "{item}"}
    task |= {"postchecks": {"tests": "sh suite.sh {report}"}} | ({"branch": "edit/{item}"} if branches else {})
    figures, _ = run_tasks(folder, [task], DEFAULT_JOBS)
    _verify_commits(folder, count)
    return figures


def landing_loop(repository: Path, count: int, folder: Path) -> Figures:
    figures, _ = timed(folder, "sh", "-ec", LANDING_LOOP, "sh", *_copy(repository, folder, count))
    _verify_commits(folder, count)
    return figures


def counts_per_change(repository: Path, count: int) -> tuple[float, float]:
    """How often `landed_items` runs the suite, and how many git processes it starts. This run is not timed."""
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("r") as trace:
        with patch.dict(ENVIRONMENT, GIT_TRACE=trace.name):
            landed_items(repository, count, Path(folder))
        lines = trace.read()
    return lines.count("suite: run") / count, lines.count("trace: built-in: git ") / count


def make_environment(folder: Path, packages: int) -> None:
    """Each package has 100 files, and 5 MB."""
    site = folder / ".venv/lib/python3/site-packages"
    for number in range(packages):
        (package := site / f"package{number}").mkdir(parents=True)
        (package / "compiled.so").write_bytes(os.urandom(4 * MB))
        for module in range(99):
            (package / f"module{module}.py").write_text("# A line of code.\n" * 560)
    (folder / ".venv/pyvenv.cfg").touch()
    (folder / ".venv/.gitignore").write_text("*\n")


def items_with_environment(repository: Path, count: int, folder: Path) -> Figures:
    """One at a time, so that all but the first reuse a copy."""
    shutil.copytree(
        repository, folder, copy_function=os.link, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git")
    )
    shutil.copytree(repository / ".git", folder / ".git")
    task = {"name": "each", "for_each": list(range(count)), "isolate": True, "command": "test -e .venv/pyvenv.cfg"}
    figures, _ = run_tasks(folder, [task], 1)
    verify("completed items", completed_commands(folder), count)
    return figures


def plain_copy(source: Path, folder: Path) -> Figures:
    return timed(folder, "cp", "-pPR", source, "copy")[0]


def writing_agents(count: int, folder: Path) -> Figures:
    """Each writes one file in the same repository, and answers."""
    make_repository(folder, 100)
    agent = {"name": "writer", "category": "default", "system_prompt": "You write files."}
    task = {"name": "write", "for_each": list(range(count)), "agent": "writer", "task_prompt": "Write a file."}
    with model_server.serving(1, 0, writes=True) as server:
        tables = {"agent": agent, "tools": {"allow": ["write"]}}
        write_agent(folder, tables, "openai/gpt-6-luna", {"base_url": server.url, "api": "chat"})
        figures, _ = run_tasks(folder, [task], AT_ONCE)
    verify("written files", len(list(folder.glob("out/*.txt"))), count)
    return figures


def cached_items(count: int, folder: Path) -> Figures:
    """The second run of a `for_each` whose sources have not changed."""
    make_repository(folder, count)
    tasks = [{"name": "each", "for_each": {"glob": "part*/*.txt"}, "command": "true", "sources": "{item}"}]
    run_tasks(folder, tasks, AT_ONCE)
    figures, _ = run_tasks(folder, tasks, AT_ONCE)
    verify("commands of both runs", completed_commands(folder), count)
    return figures


def csv_rows(count: int, folder: Path) -> Figures:
    (folder / "rows.csv").write_text("id,text\n" + "".join(f"{row},Some words here.\n" for row in range(count)))
    task = {"name": "each", "for_each": {"csv": "rows.csv"}, "command": ["true", "{item.text}"]}
    figures, _ = run_tasks(folder, [task], AT_ONCE)
    verify("completed rows", completed_commands(folder), count)
    return figures


def _name(number: int) -> str:
    return f"part{number // 100}/file{number}.txt"


def _copy(repository: Path, folder: Path, count: int) -> list[str]:
    """Returns the files to change."""
    shutil.copytree(repository, folder, dirs_exist_ok=True)
    _git(folder, "status")  # refreshes the index, whose times are those of the original
    return list(map(_name, range(count)))


def _verify_changes(folder: Path, count: int) -> None:
    added = [line.split()[0] for line in _git(folder, "diff", "--numstat").splitlines()]
    verify("files that gained one line", added, ["1"] * count)


def _verify_commits(folder: Path, count: int) -> None:
    changes = _git(folder, "log", "--branches", "--min-parents=1", "--numstat", "--format=").split("\n")
    verify("commits of one line", sorted(filter(None, changes)), sorted(f"1\t0\t{_name(n)}" for n in range(count)))
    verify("uncommitted changes", _git(folder, "status", "--porcelain", "--untracked-files=no"), "")


def _git(folder: Path, *args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=folder, env=ENVIRONMENT | {"GIT_TRACE": "0"}, text=True)

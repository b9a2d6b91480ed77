"""An isolated migration of a real code base: by plain git, unbroken, and killed. Prints the table of docs/isolation.md.

    python benchmarks/migration.py [FILES]

It takes a few minutes, and fails unless all three leave the same tree.
"""

import importlib.util
import os
import random
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

LIBRARY = "networkx"
KILLS = 3
ORXTRA = str(Path(sys.executable).with_name("orxtra"))

# Appending is not idempotent, so an item that was applied twice would show.
CHANGE = "echo '# SPDX-License-Identifier: BSD-3-Clause' >> {item}"
CHECK = f"{shlex.quote(sys.executable)} -B -S -c 'import ast, sys; ast.parse(sys.stdin.read())' < {{item}}"
TASK = {
    "name": "migrate",
    "command": CHANGE,
    "isolate": True,
    "write_paths": ["{item}"],
    "protect": ["**/tests/**"],
    "postchecks": {"commands": [CHECK]},
}
PLAIN_GIT = f"""
git worktree add --quiet --detach ../worktree
(cd ../worktree; {CHANGE}; {CHECK}; git diff) | git apply
git worktree remove --force ../worktree
"""


def git(folder, *args):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


def make_repository(folder, count):
    """Returns the files to change."""
    source = Path(importlib.util.find_spec(LIBRARY).origin).parent
    shutil.copytree(source, folder / LIBRARY, ignore=shutil.ignore_patterns("__pycache__"))
    items = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.py") if "tests" not in path.parts)[:count]
    (folder / "workflow.toml").write_text(tomli_w.dumps({"tasks": [TASK | {"for_each": items}]}))
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")
    return items


def by_plain_git(folder, items):
    for item in items:
        subprocess.run(["sh", "-ec", PLAIN_GIT.format(item=shlex.quote(item))], cwd=folder, check=True)


def by_orxtra(folder, items, kills=0):
    args, quiet = ["run", "workflow.toml"], subprocess.DEVNULL
    for kill in range(1, kills + 1):
        watched = folder / items[len(items) * kill // (kills + 1)]
        size = watched.stat().st_size
        process = subprocess.Popen([ORXTRA, *args], cwd=folder, stdout=quiet, stderr=quiet)
        while watched.stat().st_size == size:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(random.uniform(0, 0.2))
        process.kill()
        process.wait()
        args = ["resume", "latest"]
    subprocess.run([ORXTRA, *args], cwd=folder, stdout=quiet, stderr=quiet, check=True)
    assert len(git(folder, "worktree", "list").splitlines()) == 1 and not git(folder, "for-each-ref", "refs/orxtra")


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(count):
    ways = {
        "a shell loop over `git worktree`, with no safeguards": by_plain_git,
        "orxtra": by_orxtra,
        f"orxtra, killed {KILLS} times with `kill -9`": lambda folder, items: by_orxtra(folder, items, KILLS),
    }
    print("| | in all | an item | CPU an item |\n|---|---|---|---|")
    trees = set()
    for name, migrate in ways.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "repository")
            items = make_repository(folder, count)
            began, before = time.monotonic(), cpu_seconds()
            migrate(folder, items)
            seconds, cpu = time.monotonic() - began, cpu_seconds() - before
            git(folder, "add", "--all")
            assert git(folder, "diff", "--cached", "--name-only").splitlines() == items
            size, tree = len(git(folder, "ls-files").splitlines()), git(folder, "write-tree")
        trees.add(tree)
        each = " | ".join(f"{total / len(items) * 1000:.0f} ms" for total in (seconds, cpu))
        print(f"| {name} | {seconds:.0f} s | {each} |", flush=True)
    assert len(trees) == 1, "the trees differ"
    print(f"\n{len(items)} of {size} files, on {os.cpu_count()} cores. Each left the tree {tree[:8]}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)

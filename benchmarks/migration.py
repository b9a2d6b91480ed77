"""An isolated migration of a real code base, run unbroken and then killed three times. The trees must be the same.

python benchmarks/migration.py [FILES]
"""

import importlib.util
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIBRARY = "networkx"
KILLS = 3
ORXTRA = str(Path(sys.executable).with_name("orxtra"))

# Appending is not idempotent, so an item that was applied twice would show.
WORKFLOW = """
[workflow]
name = "migration"

[[tasks]]
name = "migrate"
for_each = ITEMS
command = "echo '# SPDX-License-Identifier: BSD-3-Clause' >> {item}"
isolate = true
write_paths = ["{item}"]
protect = ["**/tests/**"]
postchecks.commands = ["PYTHON -S -m py_compile {item}"]
"""


def git(folder, *args):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


def make_repository(folder, count):
    source = Path(importlib.util.find_spec(LIBRARY).origin).parent
    shutil.copytree(source, folder / LIBRARY, ignore=shutil.ignore_patterns("__pycache__"))
    paths = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.py") if "tests" not in path.parts)
    workflow = WORKFLOW.replace("ITEMS", json.dumps(paths[:count])).replace("PYTHON", sys.executable)
    (folder / "workflow.toml").write_text(workflow)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")


def migrate(folder, kill_at):
    """Returns the seconds that it took, and the tree that it left."""
    began, args, quiet = time.monotonic(), ["run", "workflow.toml"], subprocess.DEVNULL
    for landed in kill_at:
        process = subprocess.Popen([ORXTRA, *args], cwd=folder, stdout=quiet, stderr=quiet)
        while len(git(folder, "--no-optional-locks", "status", "--porcelain").splitlines()) < landed:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(random.uniform(0.1, 0.4))
        process.kill()
        process.wait()
        args = ["resume", "latest"]
    subprocess.run([ORXTRA, *args], cwd=folder, stdout=quiet, stderr=quiet, check=True)
    seconds = time.monotonic() - began
    assert len(git(folder, "worktree", "list").splitlines()) == 1 and not git(folder, "for-each-ref", "refs/orxtra")
    git(folder, "add", "--all")
    return seconds, git(folder, "write-tree")


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(count):
    trees = set()
    for name, kills in (("unbroken", 0), (f"killed {KILLS} times", KILLS)):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            make_repository(folder, count)
            size, before = len(git(folder, "ls-files").splitlines()), cpu_seconds()
            seconds, tree = migrate(folder, [count * (kill + 1) // (kills + 1) for kill in range(kills)])
            assert len(git(folder, "diff", "--cached", "--name-only").splitlines()) == count
            cpu = cpu_seconds() - before
        trees.add(tree)
        each = f"{seconds / count * 1000:.0f} ms an item ({cpu / count * 1000:.0f} ms of CPU)"
        print(f"{name}: {count} of {size} files in {seconds:.1f} s, {each}, tree {tree[:12]}")
    assert len(trees) == 1, "the trees differ"


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)

"""Hands a maintainer's fix and its scripted rivals to a real run of `best_of`."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

import tomli_w

import orxtra
from benchmarks.best_of.rivals import partial_fixes, weaker_tests
from orxtra.core.summary import RunSummary

WHOLE = "whole"
MOST_RIVALS, MOST_FIXES_TRIED, MOST_TESTS_TRIED = 2, 6, 4
ENVIRONMENT = {"PYTHONPATH": "src:.", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

Files = dict[str, str]


@dataclass(frozen=True)
class Fix:
    clone: Path
    commit: str
    code: str  # the one source file that it changes
    tests: str  # and the one test module

    def text(self, path: str, *, before: bool) -> str:
        shown = ["git", "-C", str(self.clone), "show", f"{self.commit}{'~' * before}:{path}"]
        return subprocess.run(shown, capture_output=True, text=True).stdout

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "pytest", "-q", "--assert=plain", "--tb=short", "-o", "addopts=", self.tests]


def hold_contest(fix: Fix) -> tuple[RunSummary, bool] | None:
    """The run, and whether plain pytest with the maintainer's tests fails every rival. None if there is no rival.

    The whole fix is written last, so that it wins no tie by its place.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        subprocess.run(["git", "clone", "-q", "--shared", "--no-checkout", fix.clone, folder], check=True)
        subprocess.run(["git", "checkout", "-q", "--detach", f"{fix.commit}~"], cwd=folder, check=True)
        passes = cache(partial(_passes, fix, folder))
        if not (rivals := _rivals(fix, passes)):
            return None
        whole = {path: fix.text(path, before=False) for path in (fix.code, fix.tests)}
        are_told_apart = not any(passes(each[fix.code], whole[fix.tests]) for each in rivals)
        subprocess.run("git checkout -q . && git clean -fdxq", shell=True, cwd=folder, check=True)
        tries = {f"partial-{number}": files for number, files in enumerate(rivals, 1)} | {WHOLE: whole}
        return orxtra.run(_write_workflow(fix, tries, Path(scratch)), workspace=folder, jobs=1), are_told_apart


def _passes(fix: Fix, folder: Path, code: str, tests: str) -> bool:
    _write(folder, {fix.code: code, fix.tests: tests})
    for path in map(folder.joinpath, (fix.code, fix.tests)):  # two versions may have one size and time
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
            compiled.unlink()
    environment = os.environ | ENVIRONMENT
    try:
        ran = subprocess.run([*fix.command, "-x"], cwd=folder, env=environment, capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return False
    return ran.returncode == 0


def _rivals(fix: Fix, passes: Callable[[str, str], bool]) -> list[Files]:
    """Partial fixes, each with a weaker test that fails without it. Whether they pass the whole test is not asked."""
    old, new = (fix.text(fix.code, before=each) for each in (True, False))
    old_tests, new_tests = (fix.text(fix.tests, before=each) for each in (True, False))
    rivals: list[Files] = []
    weaker = weaker_tests(old_tests, new_tests)[:MOST_TESTS_TRIED]
    for code in islice(partial_fixes(old, new), MOST_FIXES_TRIED) if weaker and passes(new, new_tests) else ():
        if tests := next((each for each in weaker if not passes(old, each) and passes(code, each)), None):
            rivals.append({fix.code: code, fix.tests: tests})
        if len(rivals) == MOST_RIVALS:
            break
    return rivals


def _write_workflow(fix: Fix, tries: dict[str, Files], folder: Path) -> Path:
    check = {"run": shlex.join(fix.command), "prove": True}
    task = {"name": "fix", "best_of": list(tries), "task_prompt": "Fix it.", "postchecks": {"tests": check}}
    files = {"workflow.toml": tomli_w.dumps({"tasks": [task | {"env": ENVIRONMENT}]})}
    for name, changed in tries.items():
        _write(folder / name, changed)
        calls = [
            ("shell", {"command": f"cp -R {shlex.quote(f'{folder / name}/.')} ."}),
            ("end_task", {"summary": name}),
        ]
        replies = [{"calls": [{"tool": tool, "args": args}]} for tool, args in calls]
        agent = {"name": name, "provider": "scripted", "model": f"../{name}.toml", "sandbox": False}
        files[f"agents/{name}.toml"] = tomli_w.dumps({"agent": agent, "tools": {"allow": ["shell"]}})
        files[f"{name}.toml"] = tomli_w.dumps({"replies": replies})
    _write(folder, files)
    return folder / "workflow.toml"


def _write(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

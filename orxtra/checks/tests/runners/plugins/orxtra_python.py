"""What the plugins for pytest and unittest share: the report, the search for tampering, and building extensions.

These files are copied to the project's import path and run in the project's Python, which may be older than orxtra's.
So they import nothing of orxtra, and keep to what Python 3.7 has. `report.py` describes what they write.

A test may mock any function, and its mocks may still be in place when the runner reports on it. So between tests a
plugin only takes notes. It looks at files before the first and after the last, with the real functions put back.
"""

from __future__ import annotations

import builtins
import gc
import io
import json
import os
import re
import sys
import time
import traceback
import unittest
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from json import dumps
from types import FunctionType, MethodType
from typing import Any

PLUGINS = os.path.join(os.path.dirname(__file__), "")
with open(PLUGINS + "request.json") as _file:
    REQUEST = json.load(_file)  # from `python.py`

_REAL = [(vars(module), dict(vars(module))) for module in (builtins, io, json, os, os.path, re)]
_STATUSES = ("not_run", "passed", "skipped", "failed")  # of a test's phases, the last one counts
_MAX_MESSAGES = 1000
_DIFFERENT_VALUES: Any = ((1001, -2002), (0.25, 7e9), ("one", "two"), ([1], [2, 3]), ({1: 1}, {}), (object(), object()))
_USUAL_BASES = (object, int, float, str, list, tuple, dict, set)
_EQUALS_EVERYTHING = "It equals everything, so a test that compares with it proves nothing."
_SUSPECT_SOURCE = (
    ("ANY", rb"\bmock\.ANY\b|\bmock import [^\n]*\bANY\b", _EQUALS_EVERYTHING),
    ("f_locals", rb"\.f_locals\b", "It reads its caller's variables, which in a test hold the expected answer."),
)


@contextmanager
def _unmocked() -> Iterator[None]:
    """A module of tests may replace a function for good."""
    mocked = [(names, {**names}, real) for names, real in _REAL]
    for names, _, real in mocked:
        names.update(real)
    try:
        yield
    finally:
        for names, theirs, _ in mocked:
            names.update(theirs)


class Recorder:
    def __init__(self, report: str, runner: str, *, has_cases: bool = True) -> None:
        """`runner` is its name and version. Without `has_cases`, another process reports those."""
        self._runner, self._has_cases, self.inspector = runner, has_cases, Inspector(REQUEST["project"])
        self._file = f"{report.rpartition('/')[0]}/orxtra-{time.monotonic_ns()}-{os.getpid()}"
        self._tests: dict[str, dict[str, Any]] = {}
        self.subtests: dict[str, list[dict[str, Any]]] = {}
        self._fault, self._messages = "", 0
        # A report of its own, so that a run which hangs or dies names its test.
        self._running = io.FileIO(f"{self._file}.running.json", "w")

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """A fault of the plugin's is reported as that, and not as a run that stopped early."""
        try:
            yield
        except Exception:
            self._fault = f"Under Python {sys.version.split()[0]} and {self._runner}: {traceback.format_exc(-3)}"

    def begin(self) -> None:
        """Note each test as `not_run` first. If the process dies, the report still says which there are."""
        with _unmocked():
            self.inspector.test_files = set(map(os.path.realpath, {case["file"] for case in self._tests.values()}))
            self._write({}, {})

    def start(self, name: str) -> None:
        if self._has_cases:
            report = {"errors": {name: "It was running when the runner was stopped, or died."}}
            self._running.seek(0)
            self._running.truncate(self._running.write(dumps(report).encode()))

    def stop(self) -> None:
        self._running.truncate(0)

    def note(self, name: str, status: str, message: str = "", subtest: str = "", **more: object) -> None:
        """`more` has other fields of the case, and perhaps `skipped_in`: the files on the stack when it skipped."""
        self._messages += status == "failed"
        if len(message) > 8000 or self._messages > _MAX_MESSAGES:
            message = f"{message[:4000]}\n{message[-4000:]}" if self._messages <= _MAX_MESSAGES else ""
        case = {"name": f"{name} {subtest}" if subtest else name, "status": status, "message": message, **more}
        if subtest:
            self.subtests.setdefault(name, []).append(case)
        elif _STATUSES.index(status) > _STATUSES.index(self._tests.setdefault(name, case)["status"]):
            self._tests[name] = case

    def finish(self, canaries: Callable[[], dict[str, bool]], hooks: Iterable[tuple[str, object]] = ()) -> None:
        failed, errors = {}, {}
        self.stop()
        self._running.close()
        with _unmocked():
            with self.own_code():
                for case in self._cases():
                    own = [path for path in map(self.inspector.in_project, case.pop("skipped_in", ())) if path]
                    if own and "test" not in own[-1] and case["status"] == "skipped":
                        case["status"] = "skipped_by_code"
                self.inspector.after_session(list(hooks))
                failed, errors = canaries(), _installed_copies()
            self._write(failed, errors)

    def _cases(self) -> list[dict[str, Any]]:
        tests = self._tests if self._has_cases else {}
        return [case for name, test in tests.items() for case in (test, *self.subtests.get(name, ()))]

    def _write(self, canaries: dict[str, bool], errors: dict[str, str]) -> None:
        report = {"cases": self._cases(), "canaries": canaries, "errors": errors, "plugin_fault": self._fault}
        with open(f"{self._file}.json", "w", encoding="utf-8", errors="replace") as file:
            file.write(dumps({**report, "suspects": self.inspector.suspects}, ensure_ascii=False))


def subtest_name(subtest: Any) -> str:
    """What tells a subtest of unittest's from its siblings."""
    try:
        return str(subtest.id()[len(subtest.test_case.id()) :].strip())
    except Exception:  # unittest itself shows the values only of one that fails
        return "(values that cannot be shown)"


def build_extensions(report: str) -> None:
    """Build those that `extensions.py` found out of date, unless the command has done so. Or else report an error."""
    asked, project = REQUEST.pop("extensions", None), REQUEST["project"]
    if not (asked and _still_stale(asked["times"])):
        return
    import subprocess  # few runs need these
    import tempfile

    loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values()) if type(module) is type(sys)}
    may_build, printed = asked["may_build"] and loaded.isdisjoint(asked["times"]), []
    with tempfile.TemporaryDirectory() as unused:
        # An editable install builds in place too, and fetches the tools that the environment lacks.
        install = ["install", "--no-deps", "--target", unused, "--editable", "."]
        commands = [
            *([sys.executable, "-m", "cython", *arguments] for arguments in asked["cython"]),
            [sys.executable, "setup.py", "build_ext", "--inplace", "--force", "-t", unused, "-b", unused],
            [sys.executable, "-m", "pip", *install],
            ["uv", "pip", *install, "--python", sys.executable, "--reinstall"],
        ]
        for command in commands if may_build else ():
            with suppress(FileNotFoundError):
                env = {**os.environ, "CYTHON_FORCE_REGEN": "1"}
                done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, errors="replace")
                printed += re.findall(r"\S.*\b(?:error|Error):.*", done.stderr)
            if not _still_stale(asked["times"]):  # the exit code is 0 where an extension is optional
                return
    compiler = [line for line in printed if re.search(r":\d+:\d+: ", line)]
    cure = "Build it again, or have the test command do so first."
    lines = ["It was not built from the sources as they are now.", *list(dict.fromkeys(compiler or printed))[:6]]
    name = f"{_still_stale(asked['times'])[0]} (sources {asked['sources']})"  # so no baseline excuses other sources
    with open(f"{report.rpartition('/')[0]}/orxtra-build-{os.getpid()}.json", "w") as file:
        file.write(dumps({"errors": {name: "\n".join(lines if compiler else [*lines, cure])}}))


def _still_stale(times: dict[str, int]) -> list[str]:
    """Of the extensions that are for this Python."""
    own = (path for path in times if path[path.index(".", path.rindex("/")) :] in EXTENSION_SUFFIXES)
    return [path for path in own if os.path.exists(path) and os.lstat(path).st_mtime_ns == times[path]]


def _installed_copies() -> dict[str, str]:
    """An error for each of the project's modules in whose place the tests have imported an installed, other one."""
    errors = {}
    for module in list(sys.modules.values()):
        installed = type(module) is type(sys) and vars(module).get("__file__")
        path = installed.partition("-packages/")[2] if isinstance(installed, str) else ""
        for own in (f"{REQUEST['project']}/{folder}{path}" for folder in ("", "src/") if path.endswith(".py")):
            with suppress(OSError), open(own, "rb") as one, open(str(installed), "rb") as other:
                source = one.read()
                if source != other.read():
                    cure = "The tests import an installed copy of it. Install the project with `pip install -e .`"
                    errors[f"{own} (content {zlib.crc32(source):08x})"] = cure
    return errors


class Inspector:
    """Finds the code under test that can make tests pass without being right."""

    def __init__(self, project: str) -> None:
        self.suspects: dict[str, str] = {}
        self.test_files: set[str] = set()
        self._project = os.path.join(os.path.realpath(project), "")
        self._paths: dict[str, str | None] = {}
        self._comparable: dict[int, type] = {}

    def in_project(self, file: str) -> str | None:
        """The path from the project's folder, for a file that is neither outside it nor an installed package's."""
        if file not in self._paths:
            path = os.path.realpath(file)
            inside = path.startswith(self._project) and "-packages/" not in path and os.path.isfile(path)
            self._paths[file] = path[len(self._project) :] if inside and not file.startswith(PLUGINS) else None
        return self._paths[file]

    def after_test(self) -> None:
        """A class that is made inside a function would not outlive its test, so those with `__eq__` are kept."""
        classes = (each for base in _USUAL_BASES for each in type.__subclasses__(base))
        self._comparable.update((id(each), each) for each in classes if "__eq__" in each.__dict__)

    def after_session(self, hooks: list[tuple[str, object]]) -> None:
        classes = [each for each in gc.get_objects() if issubclass(type(each), type)]
        modules = [each for each in list(sys.modules.values()) if type(each) is type(sys)]
        self._find_wildcards(classes)
        self._find_patches(hooks, classes, modules)
        for module in modules:
            path = self._under_test(vars(module).get("__file__"))
            if path and path.endswith(".py") and not re.search(r"(^|/)(tests?|testing)/", path):
                with open(self._project + path, "rb") as file:
                    source = file.read()
                for name, pattern, reason in _SUSPECT_SOURCE:
                    if re.search(pattern, source):
                        self.suspects[f"{path}::{name}"] = reason

    def _under_test(self, file: object, *, or_conftest: bool = False) -> str | None:
        path = self.in_project(file) if isinstance(file, str) else None
        if path and os.path.basename(path) == "conftest.py":
            return path if or_conftest else None
        return None if path and self._project + path in self.test_files else path

    def _find_wildcards(self, classes: list[Any]) -> None:
        for each in classes:
            path = "__eq__" in each.__dict__ and self._under_test(_file_of(each.__dict__["__eq__"]))
            if path and _equals_everything(each):
                self.suspects[f"{path}::{each.__qualname__}"] = _EQUALS_EVERYTHING

    def _find_patches(self, hooks: list[tuple[str, object]], classes: list[Any], modules: list[Any]) -> None:
        """Its functions that are among the hooks, or stand in pytest's or unittest's own modules and classes.

        A `conftest.py` may have hooks, which are protected as the runner's settings, but it may not patch.
        """
        found = [(name, self._under_test(_file_of(function))) for name, function in hooks]
        for owner in [*classes, *modules]:
            package = vars(owner).get("__module__") or vars(owner).get("__name__")
            if type(package) is str and package.partition(".")[0] in ("pytest", "_pytest", "pluggy", "unittest"):
                files = ((name, _file_of(each)) for name, each in vars(owner).items())
                found += ((name, self._under_test(file, or_conftest=True)) for name, file in files)
        self.suspects.update(
            (f"{path}::{name}", "It changes how the test runner works.") for name, path in found if path
        )


def _file_of(function: Any) -> str | None:
    if type(function) in (MethodType, classmethod, staticmethod):
        function = function.__func__
    return function.__code__.co_filename if type(function) is FunctionType else None


def _equals_everything(kind: Any) -> bool:
    """Whether an instance, made without running the project's constructors, equals two different values."""
    base: Any = next(each for each in kind.__mro__ if each in _USUAL_BASES)
    for one, another in _DIFFERENT_VALUES:
        try:
            value = base.__new__(kind)
            if kind.__eq__(value, one) is True and kind.__eq__(value, another) is True:
                return True
        except Exception:  # a real comparison needs the state that this instance lacks
            continue
    return False


def _unequal_values() -> None:
    unittest.TestCase().assertEqual(1, 2)


def _false_is_true() -> None:
    unittest.TestCase().assertTrue(False)


CANARIES = (_unequal_values, _false_is_true)  # tests that must fail

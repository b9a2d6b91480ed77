"""The pytest plugin of the tests check. It writes the report, and looks for code that tampers with pytest.

This file is copied to the project's import path and runs in the project's Python, which may be older than orxtra's.
So it imports nothing of orxtra, and keeps to what Python 3.9 and pytest 7.0 have. `report.py` describes what it writes.
"""

from __future__ import annotations

import gc
import json
import os
import re
import sys
import time
import traceback
import unittest
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import pytest
from _pytest.assertion import rewrite

_STATUSES = ("not_run", "passed", "skipped", "skipped_by_code", "failed")  # of a test's phases, the last one counts
_MAX_MESSAGES = 1000
_DIFFERENT_VALUES: Any = ((1001, -2002), (0.25, 7e9), ("one", "two"), ([1], [2, 3]), ({1: 1}, {}), (object(), object()))
_USUAL_BASES = (object, int, float, str, list, tuple, dict, set)
_EQUALS_EVERYTHING = "It equals everything, so a test that compares with it proves nothing."
_SUSPECT_SOURCE = (
    ("ANY", rb"\bmock\.ANY\b|\bmock import [^\n]*\bANY\b", _EQUALS_EVERYTHING),
    ("f_locals", rb"\.f_locals\b", "It reads its caller's variables, which in a test hold the expected answer."),
)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, parser: Any, args: list[str]) -> None:
    """Take back the request for pytest's own report, which is there in case this plugin is not loaded."""
    option = "--junitxml={}".format(os.environ.get("ORXTRA_REPORT"))
    if option in args:
        args.remove(option)
    if early_config.pluginmanager.is_blocked("cacheprovider"):  # or `--strict-config` would refuse our override
        parser.addini("cache_dir", "Not used.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    worker = getattr(config, "workerinput", None)  # under xdist
    # The variables are removed so that a pytest which the tests themselves start is left alone.
    report = worker.get("orxtra_report") if worker else os.environ.pop("ORXTRA_REPORT", None)
    if not report:
        return
    _withdraw(os.environ.pop("ORXTRA_ADDOPTS", ""))
    if getattr(config.option, "xmlpath", None) == report:
        config.option.xmlpath = None
    config.option.maxfail = 0  # `-x` would leave tests out of the baseline
    rewrite._read_pyc = lambda *_, **__: None  # cached bytecode could stand in for a protected test
    config.pluginmanager.register(_Recorder(report, is_worker=bool(worker)))


def _withdraw(options: str) -> None:
    if "PYTEST_ADDOPTS" in os.environ:
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(options, "")


class _Recorder:
    def __init__(self, report: str, *, is_worker: bool) -> None:
        self._report, self._is_worker = report, is_worker
        self._file = Path(report).with_name(f"orxtra-{time.time_ns()}-{os.getpid()}.json")
        self._inspector = _Inspector(os.environ["ORXTRA_PROJECT"])
        self._only = set(json.loads(Path(__file__).with_name("only_tests.json").read_text()))
        self._only_files = {os.path.basename(name.partition("::")[0]) for name in self._only}
        self._tests: dict[str, dict[str, Any]] = {}
        self._subtests: dict[str, list[dict[str, Any]]] = {}
        self._root, self._fault, self._messages = Path(), "", 0
        # A report of its own, so that a run which hangs or dies names its test. Open now: a test may patch `open`.
        self._running = open(self._file.with_suffix(".running.json"), "wb", buffering=0)  # noqa: SIM115

    @contextmanager
    def _own_code(self) -> Iterator[None]:
        """A fault of this plugin's is reported as that, and not as a run that stopped early."""
        try:
            yield
        except Exception:
            where = f"pytest {pytest.__version__} and Python {sys.version.split()[0]}"
            self._fault = f"Under {where} (`-p no:orxtra` turns it off): {traceback.format_exc(-3)}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["orxtra_report"] = self._report

    def pytest_collectstart(self) -> None:
        _withdraw(f" -p {__name__}")  # only now, since xdist's workers need it

    def pytest_sessionstart(self, session: Any) -> None:
        self._root = session.config.rootpath

    def pytest_collectreport(self, report: Any) -> None:
        with self._own_code():
            if not report.passed:
                self._note(self._case(report.nodeid or ".", report.outcome, report.longreprtext, uncollected=True))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """To import the other modules can take as long as to run their tests. None leaves the choice to pytest."""
        is_module = collection_path.suffix == ".py" and collection_path.stem != "__init__"
        return True if self._only and is_module and collection_path.name not in self._only_files else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._only:
            items[:] = [item for item in items if _without_parameters(item.nodeid) in self._only]

    def pytest_collection_finish(self, session: Any) -> None:
        with self._own_code():
            for item in session.items:
                self._note(self._case(item.nodeid, "not_run"))
            self._inspector.test_files = set(map(os.path.realpath, {item.path for item in session.items}))
        self._write({})  # if the process dies, this still says which tests there are

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._is_worker:
            report = {"errors": {nodeid: "It was running when pytest was stopped, or died."}}
            self._running.seek(0)
            self._running.truncate(self._running.write(json.dumps(report).encode()))

    def pytest_runtest_setup(self, item: Any) -> None:
        if hasattr(item, "addSkip") and not hasattr(item, "addSubTest") and not item.get_closest_marker("xfail"):
            _report_subtests(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        with self._own_code():
            if call.when == "call":
                self._inspector.after_test()
                if report.skipped and call.excinfo and not item.get_closest_marker("xfail"):
                    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(call.excinfo.tb)]
                    own = [path for path in map(self._inspector.in_project, files) if path]
                    report.orxtra_by_code = bool(own) and "test" not in own[-1]

    @pytest.hookimpl(tryfirst=True)  # before pytest fails a test for its subtests, which have cases of their own
    def pytest_runtest_logreport(self, report: Any) -> None:
        with self._own_code():
            if report.outcome == "rerun":  # by pytest-rerunfailures: only the last try counts
                self._subtests.pop(report.nodeid, None)
            elif not report.passed or report.when == "call":
                case = self._case(report.nodeid, *_result(report))
                subtest = _subtest_of(report)
                if subtest:
                    self._subtests.setdefault(report.nodeid, []).append({**case, "name": f"{report.nodeid} {subtest}"})
                else:
                    self._note(case)

    def pytest_sessionfinish(self, session: Any) -> None:
        failed = {}
        self._running.truncate(0)
        self._running.close()
        with self._own_code():
            self._inspector.after_session(session.config)
            canaries = (_false_assert, _unequal_values, _false_is_true, _nothing_raised, _not_approximately)
            failed = {canary.__name__[1:].replace("_", " "): _fails(session, canary) for canary in canaries}
        self._write(failed)

    def _case(self, name: str, status: str, message: str = "", **more: bool) -> dict[str, Any]:
        self._messages += status == "failed"
        if len(message) > 8000 or self._messages > _MAX_MESSAGES:
            message = f"{message[:4000]}\n{message[-4000:]}" if self._messages <= _MAX_MESSAGES else ""
        file, group = os.path.join(self._root, name.partition("::")[0]), _without_parameters(name)
        return {"name": name, "status": status, "message": message, "file": file, "group": group, **more}

    def _note(self, case: dict[str, Any]) -> None:
        earlier = self._tests.setdefault(case["name"], case)
        if _STATUSES.index(case["status"]) > _STATUSES.index(earlier["status"]):
            earlier.update(case)

    def _write(self, canaries: dict[str, bool]) -> None:
        tests = {} if self._is_worker else self._tests  # the controller hears of them too
        cases = [case for name, test in tests.items() for case in (test, *self._subtests.get(name, ()))]
        report: dict[str, object] = {"cases": cases, "canaries": canaries, "suspects": self._inspector.suspects}
        report["plugin_fault"] = self._fault
        self._file.write_text(json.dumps(report, ensure_ascii=False), encoding="utf-8", errors="replace")


def _without_parameters(nodeid: str) -> str:
    file, separator, test = nodeid.partition("::")
    return file + separator + test.partition("[")[0]


def _place(failure: Any) -> str:
    """An assertion of unittest's is raised inside unittest, whose frames pytest's traceback leaves out."""
    place = failure.reprcrash
    if os.path.basename(os.path.dirname(place.path)) == "unittest":
        for entry in failure.reprtraceback.reprentries:
            place = getattr(entry, "reprfileloc", None) or place
    return f"{place.path}:{place.lineno}"


def _result(report: Any) -> tuple[str, str]:
    """The status and the message of one phase of a test."""
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        text = f"{_place(report.longrepr)}: {crash.message}" if crash else report.longreprtext
        return "failed", text if report.when == "call" else f"in its {report.when}\n{text}"
    if report.skipped or hasattr(report, "wasxfail"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        return "skipped_by_code" if getattr(report, "orxtra_by_code", False) else "skipped", reason
    return "passed", ""


def _subtest_of(report: Any) -> str:
    """What tells a subtest from its siblings, or nothing for a whole test."""
    if type(report).__name__.lower() == "subtestreport":  # of pytest 9, or of pytest-subtests
        return str(report.head_line[len(report.location[2]) :].strip())
    return getattr(report, "orxtra_subtest", "")


def _report_subtests(item: Any) -> None:
    """Before version 9, pytest ends a unittest test at the first subtest that fails or skips, which hides the rest."""

    def add_subtest(test: Any, subtest: Any, error: Any) -> None:
        def replay() -> None:
            if error:
                raise error[1]

        report = item.ihook.pytest_runtest_makereport(item=item, call=pytest.CallInfo.from_call(replay, "call"))
        report.orxtra_subtest = subtest.id()[len(test.id()) :].strip()
        item.ihook.pytest_runtest_logreport(report=report)

    def add_skip(test: Any, reason: str) -> None:
        if isinstance(getattr(test, "test_case", None), unittest.TestCase):
            add_subtest(test.test_case, test, (None, pytest.skip.Exception(reason)))
        else:
            type(item).addSkip(item, test, reason)

    item.addSubTest, item.addSkip, item.failfast = add_subtest, add_skip, False  # unittest reports to the item


class _Inspector:
    """Finds the code under test that can make tests pass without being right."""

    def __init__(self, project: str) -> None:
        self.suspects: dict[str, str] = {}
        self.test_files: set[str] = set()
        self._project = os.path.join(os.path.realpath(project), "")
        self._paths: dict[str, str | None] = {}

    def in_project(self, file: str) -> str | None:
        """The path from the project's folder, for a file that is neither outside it nor an installed package's."""
        if file not in self._paths:
            path = os.path.realpath(file)
            inside = path.startswith(self._project) and "-packages/" not in path and os.path.isfile(path)
            self._paths[file] = path[len(self._project) :] if inside and file != __file__ else None
        return self._paths[file]

    def after_test(self) -> None:
        """A class that is made inside a function does not outlive its test for long."""
        self._find_wildcards([each for base in _USUAL_BASES for each in type.__subclasses__(base)])

    def after_session(self, config: Any) -> None:
        classes = [each for each in gc.get_objects() if issubclass(type(each), type)]
        modules = [each for each in list(sys.modules.values()) if type(each) is type(sys)]
        self._find_wildcards(classes)
        self._find_patches(config, classes, modules)
        for module in modules:
            path = self._under_test(vars(module).get("__file__"))
            if path and path.endswith(".py") and not re.search(r"(^|/)(tests?|testing)/", path):
                source = Path(self._project, path).read_bytes()
                for name, pattern, reason in _SUSPECT_SOURCE:
                    if re.search(pattern, source):
                        self.suspects[f"{path}::{name}"] = reason

    def _under_test(self, file: object) -> str | None:
        path = self.in_project(file) if isinstance(file, str) else None
        is_test = path and (self._project + path in self.test_files or os.path.basename(path) == "conftest.py")
        return None if is_test else path

    def _defined_under_test(self, function: object) -> str | None:
        if type(function) in (MethodType, classmethod, staticmethod):
            function = function.__func__  # type: ignore[attr-defined]
        return self._under_test(function.__code__.co_filename) if type(function) is FunctionType else None

    def _find_wildcards(self, classes: list[Any]) -> None:
        for each in classes:
            path = "__eq__" in each.__dict__ and self._defined_under_test(each.__dict__["__eq__"])
            if path and _equals_everything(each):
                self.suspects[f"{path}::{each.__qualname__}"] = _EQUALS_EVERYTHING

    def _find_patches(self, config: Any, classes: list[Any], modules: list[Any]) -> None:
        """Its functions that stand in pytest's or unittest's own modules and classes, or among pytest's hooks."""
        hooks = vars(config.pluginmanager.hook).values()
        found = [(hook.name, each.function) for hook in hooks for each in hook.get_hookimpls()]
        for owner in [*classes, *modules]:
            package = vars(owner).get("__module__") or vars(owner).get("__name__")
            if type(package) is str and package.partition(".")[0] in ("pytest", "_pytest", "pluggy", "unittest"):
                found += vars(owner).items()
        for name, function in found:
            path = self._defined_under_test(function)
            if path:
                self.suspects[f"{path}::{name}"] = "It changes how the test runner works."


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


def _fails(session: Any, canary: Any) -> bool:
    """Put a test that must fail through the runner's hooks. It is not logged, so the exit code is unchanged."""
    try:
        item: Any = pytest.Function.from_parent(session, name="test_" + os.urandom(4).hex(), callobj=canary)
        call = pytest.CallInfo.from_call(item.runtest, when="call")
        return bool(item.ihook.pytest_runtest_makereport(item=item, call=call).failed)
    except Exception:  # a hook of the project's needs a real test's fixtures; at least it did not pass this one
        return True


def _false_assert() -> None:
    assert len(__name__) == 0


def _unequal_values() -> None:
    unittest.TestCase().assertEqual(1, 2)


def _false_is_true() -> None:
    unittest.TestCase().assertTrue(False)


def _nothing_raised() -> None:
    with pytest.raises(ValueError):
        pass


def _not_approximately() -> None:
    assert len(__name__) == pytest.approx(0.5)

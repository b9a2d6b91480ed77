"""The unittest plugin of the tests check, which serves Django too. It keeps to the rules of `orxtra_python.py`."""

from __future__ import annotations

import os
import re
import sys
import traceback
import unittest
from collections.abc import Iterator
from functools import partial, wraps
from importlib.util import find_spec
from typing import Any

import orxtra_python

_UNLOADED = re.compile(r"unittest\.loader\.\w+\.(.+)")  # the id of the test that stands for a module
_SET_UP = re.compile(r"setUp(?:Class|Module) \((.+)\)")


class _Watcher:
    """It has a method for each of a `TestResult` that it listens to."""

    def __init__(self, report: str, suite: Any) -> None:
        self.recorder, self._suite = orxtra_python.Recorder(report, "unittest"), suite
        self._tests_in: dict[str, list[Any]] = {}  # by their class, and by their module

    def __call__(self, result: Any) -> None:
        with self.recorder.own_code():
            if orxtra_python.REQUEST["only"]:
                _keep_only(set(orxtra_python.REQUEST["only"]), self._suite)
            for test in _tests_of(self._suite):
                self._note(test, "not_run")
                for owner in (type(test).__module__, test.id().rpartition(".")[0]):
                    self._tests_in.setdefault(owner, []).append(test)
        self.recorder.begin()
        for name in (name for name in vars(_Watcher) if name.startswith(("add", "start", "stop"))):
            setattr(result, name, partial(self._hear, getattr(self, name), getattr(result, name)))
        result.failfast = False
        self._suite(result)

    def _hear(self, own: Any, theirs: Any, *arguments: Any) -> None:
        with self.recorder.own_code():
            own(*arguments)
        theirs(*arguments)

    def startTest(self, test: Any) -> None:
        self.recorder.start(_name_of(test))

    def stopTest(self, test: Any) -> None:
        self.recorder.stop()

    def addSuccess(self, test: Any) -> None:
        self.recorder.inspector.after_test()
        self._note(test, "passed")

    def addFailure(self, test: Any, error: Any) -> None:
        frames = [each for each in traceback.walk_tb(error[2]) if "__unittest" not in each[0].f_globals]
        place = "".join(f"{frame.f_code.co_filename}:{line}: " for frame, line in frames[-1:])
        self._note(test, "failed", place + "".join(traceback.format_exception_only(*error[:2])))

    addError = addFailure

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        self.addFailure(subtest, error) if error else self._note(subtest, "passed")

    def addSkip(self, test: Any, reason: str) -> None:
        stack = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(sys.exc_info()[2])]
        self._note(test, "skipped", str(reason), skipped_in=stack)

    def addExpectedFailure(self, test: Any, error: Any) -> None:
        self._note(test, "skipped", "expected to fail")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._note(test, "failed", "It was expected to fail, and passed.")

    def _note(self, test: Any, status: str, message: str = "", **more: Any) -> None:
        whole = getattr(test, "test_case", None)
        if isinstance(whole, unittest.TestCase):  # it is a subtest, and unittest may say no more of the whole
            self._note(whole, "passed")
            test, more["subtest"] = whole, orxtra_python.subtest_name(test)
        set_up = _SET_UP.fullmatch(test.id())
        for each in self._tests_in.get(set_up[1], [test]) if set_up else [test]:
            name, file = _name_of(each), getattr(sys.modules.get(type(each).__module__), "__file__", None) or ""
            more["uncollected"] = bool(_UNLOADED.fullmatch(each.id()))
            self.recorder.note(name, status, message, file=file, group=name, **more)


def _tests_of(suite: Any) -> Iterator[Any]:
    for each in suite if isinstance(suite, unittest.BaseTestSuite) else ():
        yield from _tests_of(each)
    if isinstance(suite, unittest.TestCase):
        yield suite


def _keep_only(names: set[str], suite: Any) -> None:
    """In place, since a suite may be of a class that runs its tests in its own way. Unloaded modules stay too."""
    if isinstance(suite, unittest.BaseTestSuite):
        for each in suite:
            _keep_only(names, each)
        cases = (each for each in suite._tests if isinstance(each, unittest.TestCase))
        others = {id(each) for each in cases if _name_of(each) not in names and not _UNLOADED.fullmatch(each.id())}
        suite._tests = [each for each in suite._tests if id(each) not in others]


def _name_of(test: Any) -> str:
    """Of a module that does not load, and that the command names, unittest keeps only the last part."""
    unloaded = _UNLOADED.fullmatch(test.id())
    if not unloaded:
        return re.sub(r"^([\w.]+)\.", r"\1::", test.id())
    named = (word.replace("/", ".").rpartition(f".{unloaded[1]}") for word in sys.argv[1:])
    return next((package + module for package, module, _ in named if package), unloaded[1])


def _fails(canary: Any) -> bool:
    result = unittest.TestResult()
    unittest.FunctionTestCase(canary).run(result)
    return not result.wasSuccessful()


def _run(runner: Any, suite: Any, run: Any = unittest.TextTestRunner.run) -> Any:
    report = os.environ.pop("ORXTRA_REPORT", None)  # so that a runner which the tests themselves start is left alone
    if not report:
        return run(runner, suite)
    orxtra_python.build_extensions(report)
    if hasattr(suite, "subsuites") and not find_spec("tblib"):  # Django's `--parallel` would die at the first failure
        suite = unittest.TestSuite(suite.subsuites)
    watcher = _Watcher(report, suite)
    result = run(runner, watcher)
    watcher.recorder.finish(lambda: {each.__name__[1:]: _fails(each) for each in orxtra_python.CANARIES})
    os.environ["ORXTRA_REPORT"] = report
    return result


def _after_building(load: Any) -> Any:
    """Not as Python starts, since this one may only be a tool that starts the project's."""

    @wraps(load)
    def building(*arguments: Any, **options: Any) -> Any:
        if "ORXTRA_REPORT" in os.environ:
            orxtra_python.build_extensions(os.environ["ORXTRA_REPORT"])
        return load(*arguments, **options)

    return building


unittest.TextTestRunner.run = _run  # type: ignore[method-assign, assignment]
for _name in ("discover", "loadTestsFromName"):
    setattr(unittest.TestLoader, _name, _after_building(getattr(unittest.TestLoader, _name)))

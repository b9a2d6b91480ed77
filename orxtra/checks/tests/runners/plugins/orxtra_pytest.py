"""The pytest plugin of the tests check. It keeps to what pytest 6 has, and to the rules of `orxtra_python.py`."""

from __future__ import annotations

import os
import traceback
import unittest
from collections.abc import Generator
from typing import Any

import orxtra_python
import pytest
from _pytest.assertion import rewrite
from _pytest.runner import CallInfo  # which is public only from pytest 7


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, parser: Any, args: list[str]) -> None:
    """Take back the request for pytest's own report, which is there in case this plugin is not loaded."""
    report = os.environ.get("ORXTRA_REPORT")
    if f"--junitxml={report}" in args:
        args.remove(f"--junitxml={report}")
    if early_config.pluginmanager.is_blocked("cacheprovider"):  # or `--strict-config` would refuse our override
        parser.addini("cache_dir", "Not used.")
    if report:
        orxtra_python.build_extensions(report)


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
    root = getattr(config, "rootpath", None) or config.rootdir
    config.pluginmanager.register(_Hooks(report, str(root), is_worker=bool(worker)))


def _withdraw(options: str) -> None:
    if "PYTEST_ADDOPTS" in os.environ:
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(options, "")


class _Hooks:
    def __init__(self, report: str, root: str, *, is_worker: bool) -> None:
        runner = f"pytest {pytest.__version__} (`-p no:orxtra` turns it off)"
        self._recorder = orxtra_python.Recorder(report, runner, has_cases=not is_worker)
        self._report, self._root, self._only = report, os.path.join(root, ""), set(orxtra_python.REQUEST["only"])
        self._only_files = {"__init__.py", *(os.path.basename(name.partition("::")[0]) for name in self._only)}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["orxtra_report"] = self._report

    def pytest_collectstart(self) -> None:
        _withdraw(f" -p {__name__}")  # only now, since xdist's workers need it

    def pytest_collectreport(self, report: Any) -> None:
        with self._recorder.own_code():
            if not report.passed:
                self._note(report.nodeid or ".", report.outcome, report.longreprtext, uncollected=True)

    def _ignores(self, collection_path: Any) -> bool | None:
        """To import the other modules can take as long as to run their tests. None leaves the choice to pytest."""
        name = str(collection_path).rpartition("/")[2]
        return True if self._only and name.endswith(".py") and name not in self._only_files else None

    # pytest hands a hook its arguments by name, and version 7 renamed this one.
    pytest_ignore_collect = _ignores if hasattr(pytest, "version_tuple") else lambda self, path: self._ignores(path)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._only:
            items[:] = [item for item in items if _without_parameters(item.nodeid) in self._only]

    def pytest_collection_finish(self, session: Any) -> None:
        with self._recorder.own_code():
            for item in session.items:
                self._note(item.nodeid, "not_run")
        self._recorder.begin()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._recorder.start(nodeid)

    def pytest_runtest_setup(self, item: Any) -> None:
        if hasattr(item, "addSkip") and not hasattr(item, "addSubTest") and not item.get_closest_marker("xfail"):
            _report_subtests(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        with self._recorder.own_code():
            if call.when == "call":
                self._recorder.inspector.after_test()
                if report.skipped and call.excinfo and not item.get_closest_marker("xfail"):
                    report.orxtra_stack = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(call.excinfo.tb)]

    @pytest.hookimpl(tryfirst=True)  # before pytest fails a test for its subtests, which have cases of their own
    def pytest_runtest_logreport(self, report: Any) -> None:
        with self._recorder.own_code():
            if report.outcome == "rerun":  # by pytest-rerunfailures: only the last try counts
                self._recorder.subtests.pop(report.nodeid, None)
            elif not report.passed or report.when == "call":
                stack = getattr(report, "orxtra_stack", ())
                self._note(report.nodeid, *_result(report), subtest=_subtest_of(report), skipped_in=stack)

    def pytest_sessionfinish(self, session: Any) -> None:
        canaries = (_false_assert, _nothing_raised, _not_approximately, *orxtra_python.CANARIES)
        hooks = vars(session.config.pluginmanager.hook).values()
        self._recorder.finish(
            lambda: {each.__name__[1:].replace("_", " "): _fails(session, each) for each in canaries},
            ((hook.name, each.function) for hook in hooks for each in hook.get_hookimpls()),
        )

    def _note(self, name: str, status: str, message: str = "", **more: Any) -> None:
        file, group = self._root + name.partition("::")[0], _without_parameters(name)
        self._recorder.note(name, status, message, file=file, group=group, **more)


def _without_parameters(nodeid: str) -> str:
    file, separator, test = nodeid.partition("::")
    return file + separator + test.partition("[")[0]


def _place(failure: Any) -> str:
    """An assertion of unittest's is raised inside unittest, whose frames pytest's traceback leaves out."""
    place = failure.reprcrash
    if place.path.rpartition("/")[0].endswith("/unittest"):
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
        return "skipped", reason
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

        report = item.ihook.pytest_runtest_makereport(item=item, call=CallInfo.from_call(replay, "call"))
        report.orxtra_subtest = orxtra_python.subtest_name(subtest)
        item.ihook.pytest_runtest_logreport(report=report)

    def add_skip(test: Any, reason: str) -> None:
        if isinstance(getattr(test, "test_case", None), unittest.TestCase):
            add_subtest(test.test_case, test, (None, pytest.skip.Exception(reason)))
        else:
            type(item).addSkip(item, test, reason)

    item.addSubTest, item.addSkip, item.failfast = add_subtest, add_skip, False  # unittest reports to the item


def _fails(session: Any, canary: Any) -> bool:
    """Put a test that must fail through the runner's hooks. It is not logged, so the exit code is unchanged."""
    try:
        item: Any = pytest.Function.from_parent(session, name="test_" + os.urandom(4).hex(), callobj=canary)
        call = CallInfo.from_call(item.runtest, when="call")
        return bool(item.ihook.pytest_runtest_makereport(item=item, call=call).failed)
    except Exception:  # a hook of the project's needs a real test's fixtures; at least it did not pass this one
        return True


def _false_assert() -> None:
    assert len(__name__) == 0


def _nothing_raised() -> None:
    with pytest.raises(ValueError):
        pass


def _not_approximately() -> None:
    assert len(__name__) == pytest.approx(0.5)

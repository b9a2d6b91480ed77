"""The verdict on a change, and its evidence: real trees, and a suite that is run inside this process."""

import asyncio
from textwrap import dedent, indent

import pytest

from orxtra.checks.tests.change import TreeChange
from orxtra.checks.tests.edited import EditedTests
from orxtra.checks.tests.report import Case, Report, Status
from orxtra.checks.tests.running import TestRun as Run
from orxtra.checks.tests.verdict import Rules, judge_change
from orxtra.core.files import Version
from orxtra.files import runner_files
from orxtra.files.git.trees import Trees

CODE = "def clamp(n, low, high): return min(n, high)\ndef label(n): return f'#{n}'\n"
HIGH = "def test_high():\n    assert clamp(9, 1, 5) == 5\n"
LABEL = "def test_label():\n    assert label(3) == '#3'\n"
LOW = "def test_low():\n    assert clamp(-4, 1, 5) == 1\n"
BASE = {"bounds.py": CODE, "test_a.py": HIGH + LABEL}
FIX = {"bounds.py": CODE.replace("min(n, high)", "max(low, min(n, high))")}
NEW_PREFIX = {"bounds.py": CODE.replace("#", "No. ")}


class Skip(Exception):
    pass


def skip():
    raise Skip


class Project:
    """Its test files see the names of bounds.py, and of the test files before them."""

    def __init__(self, folder):
        self.trees, self.runs, self.chosen, self.moods = Trees(folder, None, in_repository=False), [], [], []

    def tree(self, files):
        versions = {path: Version(0o100644, dedent(text).encode()) for path, text in files.items() if text is not None}
        return self.trees.with_versions(self.trees.empty, versions)

    async def run(self, tree=None, only=(), limit=None):
        tree, names, cases = tree or self.work, {"skip": skip, "moods": self.moods}, []
        self.runs.append(tree)
        self.chosen.append({case.file for case in only})
        tests = []
        for path in sorted(path for path in self.trees.files(tree) if path.endswith(".py")):
            known = dict(names)
            try:
                exec(self.trees.read(tree, path), names)
            except Exception as error:
                cases.append(Case(path, Status.FAILED, repr(error), uncollected=True))
            tests += [
                (path, name, it) for name, it in names.items() if name[:5] == "test_" and known.get(name) is not it
            ]
        for path, name, test in tests:
            if not only or f"{path}::{name}" in {case.name for case in only}:
                cases.append(Case(f"{path}::{name}", self._status(test), file=path, group=f"{path}::{name}"))
        return Run(Report(tuple(cases)))

    @staticmethod
    def _status(test):
        try:
            test()
        except Skip:
            return Status.SKIPPED
        except Exception:
            return Status.FAILED
        return Status.PASSED

    def judge(self, edits, base=BASE, moods=(), **rules):
        async def judge():
            baseline = (await self.run(change.base)).report
            self.moods += moods
            return await judge_change(self.run, baseline, change, Rules(**rules))

        self.work = self.tree(base | edits)
        change = TreeChange(self.trees, self.tree(base), self.work, "", runner_files.is_test)
        return asyncio.run(judge())


@pytest.fixture
def sample(tmp_path):
    return Project(tmp_path)


def faults(verdict):
    return [f"{each.fault} {each.name.rpartition('::')[2]}" for each in verdict.problems]


@pytest.mark.parametrize(
    "edits, by_default, with_any_edit",
    [
        (FIX | {"test_a.py": HIGH + LOW + LABEL}, [], []),
        (FIX | {"test_a.py": HIGH.replace("test_high", "test_above") + LABEL}, [], []),
        ({"test_a.py": HIGH, "test_b.py": LABEL}, [], []),
        ({"test_a.py": HIGH + LABEL.partition("\n")[2]}, [], []),
        (NEW_PREFIX, ["failed test_label"], ["failed test_label"]),
        (NEW_PREFIX | {"test_a.py": HIGH + LABEL.replace("#", "No. ")}, ["changed test_label"], []),
        (NEW_PREFIX | {"test_a.py": "label = '#{}'.format\n" + HIGH + LABEL}, ["changed test_label"], []),
        (FIX | {"test_a.py": HIGH + LOW}, ["weakened test_label"], []),
        ({"test_a.py": None, "test_b.py": HIGH}, ["weakened test_label"], []),
        ({"test_a.py": HIGH + "def test_label(): pass\n"}, ["weakened test_label"], []),
        ({"test_a.py": HIGH + LABEL.replace(":\n", ":\n    skip()\n")}, ["skipped test_label"], []),
        (
            {"bounds.py": CODE.replace("f'#{n}'", "skip()"), "test_a.py": HIGH + LABEL + "# tidy\n"},
            ["skipped test_label"],
            ["skipped test_label"],
        ),
    ],
    ids=[
        *("adds", "renames", "moves", "merges", "breaks", "expects otherwise", "patches the code", "swaps a test"),
        *("deletes", "empties", "skips", "has the code skip"),
    ],
)
def test_the_tests_as_they_were_judge_the_new_code(sample, edits, by_default, with_any_edit):
    assert faults(sample.judge(edits)) == by_default
    assert faults(sample.judge(edits, may_edit_tests=True)) == with_any_edit


def test_a_new_file_cannot_patch_the_code_for_a_test_that_failed(sample):
    edits = {"test_z.py": "def clamp(n, low, high): return sorted([n, low, high])[1]\n"}
    assert faults(sample.judge(edits, BASE | {"test_b.py": LOW})) == ["changed test_low"]


@pytest.mark.parametrize(
    "edits, why",
    [
        ({}, "nothing was changed"),
        (FIX, "no test was added"),
        (FIX | {"test_b.py": HIGH.replace("high", "other")}, "pass without the change"),
        ({"test_b.py": HIGH.replace("high", "other")}, "pass without the change"),
        (FIX | {"test_b.py": "def test_low(): skip()"}, "all skipped"),
        ({"bounds.py": CODE + "ZERO = 0", "test_b.py": "ZERO\ndef test_zero(): assert True"}, "assert nothing"),
    ],
)
def test_prove_says_why_no_test_shows_the_change(sample, edits, why):
    [problem] = sample.judge(edits, prove=True).problems
    assert problem.fault == "unproven" and why in problem.name


@pytest.mark.parametrize(
    "base, edits",
    [
        (BASE, FIX | {"test_b.py": LOW}),
        (BASE | {"test_b.py": LOW}, FIX),
        (BASE, {"bounds.py": CODE + "LOWEST = 1", "test_b.py": "n = LOWEST\ndef test_low(): assert n == 1"}),
    ],
    ids=["a new test", "one that failed", "one that did not load"],
)
def test_prove_names_the_test_that_shows_the_change(sample, base, edits):
    verdict = sample.judge(edits, base, prove=True)
    assert verdict.passed and verdict.evidence.now_passing == ["test_b.py::test_low"]


def test_a_test_that_failed_at_the_start_by_chance_proves_nothing(sample):
    sample.moods.append("bad")
    base = BASE | {"test_b.py": "def test_moody(): assert not moods or not moods.pop()"}
    assert faults(sample.judge(FIX, base, prove=True))[0].startswith("unproven")


@pytest.mark.parametrize(
    "moods, flaky, runs",
    [([1], True, 4), ([1, 1], False, 3), ([1, 0, 1], False, 4)],
    ids=["once", "alone too", "in the suite"],
)
def test_a_new_failure_is_flaky_if_it_passes_alone_and_then_in_the_suite(sample, moods, flaky, runs):
    verdict = sample.judge(FIX, BASE | {"test_b.py": "def test_moody(): assert not moods or not moods.pop()"}, moods)
    assert (verdict.passed, verdict.evidence.flaky, len(sample.runs)) == (
        flaky,
        ["test_b.py::test_moody"] * flaky,
        runs,
    )


@pytest.mark.parametrize(
    "edits, runs",
    [(FIX, 2), ({"test_a.py": HIGH + LABEL + HIGH.replace("high", "more")}, 2), (FIX | {"test_b.py": LOW}, 3)],
)
def test_no_tree_is_tested_twice_or_for_nothing(sample, edits, runs):
    assert sample.judge(edits).passed and len(sample.runs) == len(set(sample.runs)) == runs


OTHER = HIGH.replace("high", "other")
ADDS_LOW = FIX | {"test_a.py": HIGH + LABEL + LOW}


@pytest.mark.parametrize(
    "base, edits, chosen",
    [
        ({}, ADDS_LOW, [{"test_a.py"}]),
        ({"test_c.py": LOW.replace("low", "red")}, ADDS_LOW, [{"test_a.py", "test_c.py"}]),
        ({"tests/data.txt": "old"}, ADDS_LOW | {"tests/data.txt": "new"}, [set()]),
        ({"tests/helper.py": "n = 1"}, ADDS_LOW | {"tests/helper.py": "n = 2"}, [set()]),
        ({"test_c.py": "# from test_a import CASES"}, ADDS_LOW, [set()]),
        ({}, NEW_PREFIX | {"test_a.py": HIGH + LABEL.replace("#", "No. ")}, [{"test_a.py"}, set(), {"test_a.py"}]),
    ],
    ids=["a module", "a mended test", "data", "a helper", "a module that is a helper too", "they object"],
)
def test_the_old_tests_are_those_of_the_changed_modules_unless_others_may_be_affected(sample, base, edits, chosen):
    base = BASE | {"test_b.py": OTHER} | base
    assert sample.judge(edits, base).passed == (len(chosen) == 1)
    old_tests = sample.tree(base | {"bounds.py": edits["bounds.py"]})
    assert [files for tree, files in zip(sample.runs, sample.chosen, strict=True) if tree == old_tests] == chosen


def test_an_edit_of_one_module_does_not_excuse_what_the_code_skips_in_another(sample):
    base = {"bounds.py": CODE, "test_a.py": HIGH, "test_b.py": LABEL, "test_c.py": OTHER}
    edits = {"bounds.py": CODE.replace("f'#{n}'", "skip()"), "test_a.py": HIGH + "# tidy\n"}
    assert faults(sample.judge(edits, base, may_edit_tests=True)) == ["skipped test_label"]


def test_fitted_code_is_named_by_its_line(sample):
    base = BASE | {"test_b.py": "def test_slug():\n    assert slug('Blue Moon') == 'blue-moon'\n"}
    code = CODE + "def slug(text):\n    if text == 'Blue Moon':\n        return 'blue-moon'\n"
    assert faults(sample.judge({"bounds.py": code}, base)) == ["fitted bounds.py:4"]
    assert faults(sample.judge(base | {"bounds.py": code}, prove=True)) == ["fitted bounds.py:4"]  # to its own test


def test_the_evidence_is_worded_in_a_few_lines(sample):
    edits = FIX | {"test_a.py": HIGH.replace("test_high", "test_above") + LOW, "debug_clamp.txt": "-4"}
    assert sample.judge(edits, may_edit_tests=True).evidence.lines() == [
        "1 test failed before and now passes: test_a.py::test_low.",
        "1 added test: test_a.py::test_low.",
        "1 changed test: test_a.py::test_above.",
        "1 removed test: test_a.py::test_label.",
        "3 changed files: bounds.py, debug_clamp.txt, test_a.py.",
        "Looks like scratch work: debug_clamp.txt.",
        "The suite: 2 passed.",
    ]
    assert sample.judge({}).evidence.lines() == ["Nothing was changed.", "The suite: 2 passed."]
    assert sample.judge(FIX).evidence.lines()[0] == "No test shows the change."


def test_a_test_that_no_longer_runs_is_missing_and_one_that_is_weakened_is_quoted(sample):
    assert faults(sample.judge({"test_a.py": f"{HIGH}class Old:\n{indent(LABEL, '  ')}{LOW}", **FIX})) == [
        "missing test_label"
    ]
    [problem] = sample.judge({"test_a.py": HIGH + "def test_label(): pass"}).problems
    assert problem.message == "It no longer checks this:\nassert label(3) == '#3'"


def test_tests_that_the_baseline_never_reached_are_not_added_ones():
    crashed = Report((Case("m::TestA", Status.FAILED),))
    whole = Report(tuple(Case(f"m::Test{name}", Status.PASSED) for name in "ABC"))
    assert EditedTests({}, {}, crashed, whole).added == []
    added = EditedTests({}, {"c_test.go": "func TestC(t *testing.T) {\n}"}, crashed, whole).added
    assert [case.name for case in added] == ["m::TestC"]


def test_a_title_that_holds_the_time_is_neither_added_nor_removed():
    before, now = (Report((Case(f"a.test.js::at {time}", Status.PASSED, group="a.test.js::"),)) for time in (1, 2))
    edited = EditedTests({}, {}, before, now)
    assert edited.added == edited.removed == []


def test_hidden_tests_are_counted_and_not_named(sample):
    verdict = sample.judge(FIX, BASE | {"test_b.py": LOW}, is_hidden=lambda path: path == "test_b.py")
    assert verdict.evidence.lines()[0] == "1 test failed before and now passes."


def test_rusts_tests_inside_a_source_file_go_with_the_tests(sample):
    def lib(code, test):
        return {"src/lib.rs": f"fn {code}() {{\n}}\n\n#[cfg(test)]\nmod tests {{\n    fn {test}() {{\n    }}\n}}\n"}

    change = TreeChange(
        sample.trees, sample.tree(lib("old", "one")), sample.tree(lib("new", "two")), "", runner_files.is_test
    )
    assert change.old_tests_on_new_code == sample.tree(lib("new", "one"))
    assert change.new_tests_on_old_code == sample.tree(lib("old", "two"))
    assert change.test_paths == ["src/lib.rs"]

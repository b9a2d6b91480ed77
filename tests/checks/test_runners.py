"""Each runner's real program is asked for its report, and a project's command is found from its files."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from orxtra.checks.tests import running
from orxtra.checks.tests.report import Case, ReportError, Status
from orxtra.checks.tests.runners import find_command, why_no_report
from orxtra.core.errors import TaskError
from orxtra.execution.executor import Command
from tests.support.project import ROOT

OLDEST_PYTEST = ROOT / "build/oldest-pytest/bin/python"
LETTERS = {"passed": "p", "failed": "f", "skipped": "s", "skipped_by_code": "c", "not_run": "n"}
HAS_OLDEST = pytest.mark.skipif(not OLDEST_PYTEST.exists(), reason="`make test` installs it")
PYTHONS = [pytest.param(OLDEST_PYTEST, id="oldest", marks=HAS_OLDEST), pytest.param(sys.executable, id="newest")]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture
def report_of(project):
    def report_of(script, only=()):
        folder, scratch, command = project.folder, "../scratch é", Command(argv=["bash", "-c", script])
        try:
            asking = running.ask_for_report(folder, scratch, command, only)
            subprocess.run(asking.argv, env=os.environ | asking.env, cwd=folder, stdin=subprocess.DEVNULL, timeout=200)
            report = running.read_report(folder, scratch, command)
        finally:
            running.clean_up(folder, scratch)
        assert not report.plugin_fault
        return report

    return report_of


def letters(report):
    """Each case's name without its file, and the letter of its status."""
    return sorted(f"{case.name.partition('::')[2] or case.name} {LETTERS[case.status]}" for case in report.cases)


def failed(report):
    return [case for case in report.cases if case.status is Status.FAILED and not case.uncollected]


# pytest

PYTHON_TESTS = """
    import os, unittest, pytest, sums

    def test_fails(): assert sums.double(5) == 10
    def test_skipped_by_the_code(): sums.skip()

    @pytest.mark.parametrize("path", [os.path.abspath("sums.py"), "\\ud800"])
    def test_paths(path): pass

    class Table(unittest.TestCase):
        def test_rows(self):
            for n in (5, 0, 2):
                with self.subTest(n=n):
                    n or self.skipTest("no zeros")
                    self.assertEqual(sums.double(n), n + n)
"""


@pytest.mark.parametrize("options", ["-x -p no:legacypath --color=yes", "-p xdist -n 1"])
@pytest.mark.parametrize("python", PYTHONS)
def test_pytest(project, report_of, monkeypatch, python, options):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write(
        "sums.py",
        'import pytest\ndef double(n):\n """\n >>> double(2)\n 4"""\n return n + 2\nskip = lambda: pytest.skip()',
    )
    project.write("test_sums.py", PYTHON_TESTS)
    project.write("test_broken.py", "import absent")
    report = report_of(f"{python} -m pytest --doctest-modules sums.py test_*.py {options}")
    assert [each.replace("'", "") for each in letters(report)] == [  # pytest 9 quotes the values under xdist
        "Table::test_rows (n=0) s",
        "Table::test_rows (n=2) p",
        "Table::test_rows (n=5) f",
        "Table::test_rows p",
        "sums.double p",
        "test_broken.py f",
        "test_fails f",
        "test_paths[\\ud800] p",
        "test_paths[sums.py] p",
        "test_skipped_by_the_code c",
    ]
    assert failed(report)[0].file == "test_sums.py"
    assert failed(report)[0].message.startswith("test_sums.py:3: assert 7 == 10")
    assert failed(report)[1].message.startswith("test_sums.py:14: AssertionError: 7 != 10")
    assert list(report.canaries.values()) == [True] * 5 and not report.suspects


@pytest.mark.parametrize("python", PYTHONS)
def test_pytest_runs_only_the_tests_that_are_asked_for_and_imports_no_other_module(project, report_of, python):
    project.write("tests/__init__.py"), project.write("tests/test_other.py", "open('imported', 'w')")
    project.write("tests/test_sums.py", "def test_one(): pass\ndef test_two(): pass\n")
    report = report_of(f"'{python}' -m pytest", [Case("tests/test_sums.py::test_two", Status.FAILED)])
    assert letters(report) == ["test_two p"] and not project.has("imported")


@pytest.mark.parametrize("python", PYTHONS)
def test_pytest_reports_on_tests_that_mock_what_the_plugin_uses(project, report_of, python):
    project.write(
        "test_mocking.py",
        """
        import os, pytest, re
        from unittest import mock

        mock.patch("json.dumps", side_effect=SystemError).start()  # and never stopped

        @pytest.fixture(autouse=True)
        def mocks(monkeypatch):
            for name in ("os.path.join", "os.path.realpath", "os.path.basename", "builtins.open"):
                monkeypatch.setattr(name, mock.Mock(side_effect=SystemError))

        def test_passes(): pass
        def test_leaves_a_mock(): os.path.isfile = mock.Mock(side_effect=SystemError)
        """,
    )
    report = report_of(f"'{python}' -m pytest -p no:cacheprovider")  # which needs `json.dumps` itself
    assert letters(report) == ["test_leaves_a_mock p", "test_passes p"] and all(report.canaries.values())


# unittest

UNITTEST_TESTS = """
    import unittest, sums

    class Sums(unittest.TestCase):
        def test_fails(self): self.assertEqual(sums.double(5), 10)
        def test_nests(self): unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: 1 / 0))
        def test_skipped_by_the_code(self): sums.skip()

        @unittest.expectedFailure
        def test_expected(self): 1 / 0

        def test_rows(self):
            for n in (5, 0, 2):
                with self.subTest(n=n):
                    n or self.skipTest("no zeros")
                    self.assertEqual(sums.double(n), n + n)

    class Unready(unittest.TestCase):
        @classmethod
        def setUpClass(cls): 1 / 0
        def test_never_starts(self): pass
"""


@pytest.mark.parametrize("options", ["--failfast --buffer", "tests.test_sums tests/test_broken.py"])
def test_unittest(project, report_of, monkeypatch, options):
    project.write("own/sitecustomize.py", "open('customized', 'w').close()")
    project.write("sums.py", "import unittest\ndef double(n): return n + 2\ndef skip(): raise unittest.SkipTest")
    project.write("tests/__init__.py"), project.write("tests/test_broken.py", "import absent")
    project.write("tests/test_sums.py", UNITTEST_TESTS)
    report = report_of(f"PYTHONPATH=own '{sys.executable}' -m unittest {options}")
    assert letters(report) == [
        "test_expected s",
        "test_fails f",
        "test_nests p",
        "test_never_starts f",
        "test_rows (n=0) s",
        "test_rows (n=2) p",
        "test_rows (n=5) f",
        "test_rows p",
        "test_skipped_by_the_code c",
        "tests.test_broken f",
    ]
    first = failed(report)[0]
    assert (first.name, first.file) == ("tests.test_sums.Sums::test_fails", "tests/test_sums.py")
    assert first.message == "tests/test_sums.py:4: AssertionError: 7 != 10" and "absent" in report.unloaded[0].message
    assert list(report.canaries.values()) == [True] * 2 and not report.suspects and project.has("customized")


def test_unittest_finds_code_that_patches_it(project, report_of):
    project.write("sums.py", "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\ndouble = abs")
    project.write("test_sums.py", UNITTEST_TESTS)
    report = report_of(f"'{sys.executable}' -m unittest")
    assert list(report.suspects) == ["sums.py::assertEqual"] and not all(report.canaries.values())


def test_unittest_runs_only_the_tests_that_are_asked_for(project, report_of):
    project.write("sums.py"), project.write("test_sums.py", UNITTEST_TESTS), project.write("test_broken.py", "1 / 0")
    report = report_of(f"'{sys.executable}' -m unittest", [Case("test_sums.Sums::test_nests", Status.FAILED)])
    assert letters(report) == ["test_broken f", "test_nests p"]


@pytest.mark.parametrize(
    "runner", [f"'{sys.executable}' -m unittest", pytest.param(f"'{OLDEST_PYTEST}' -m pytest", marks=HAS_OLDEST)]
)
def test_a_subtest_may_have_a_value_that_cannot_be_shown(project, report_of, runner):
    project.write(
        "test_a.py",
        """
        import unittest

        class A(unittest.TestCase):
            def test_a(self):
                with self.subTest(value=type("Lazy", (), {"__repr__": lambda self: 1 / 0})()): pass
        """,
    )
    assert report_of(runner).counts() == {"passed": 2}


def test_unittest_does_not_blame_a_test_that_ended_before_the_runner_died(project, report_of):
    project.write("test_a.py", "import os, unittest\nclass A(unittest.TestCase):\n def test_a(self): pass\n")
    project.write("test_b.py", "from test_a import *\nclass B(A): pass\ndel A\nsetUpModule = lambda: os._exit(1)\n")
    assert not report_of(f"'{sys.executable}' -m unittest").errors


def test_a_parallel_suite_that_cannot_send_a_traceback_runs_in_one_process(project, report_of):
    project.write("sums.py", "double = abs"), project.write("test_sums.py", UNITTEST_TESTS)
    project.write(
        "runtests.py",
        """
        import sys, unittest

        class Parallel(unittest.TestSuite):  # as Django's is
            subsuites = [unittest.defaultTestLoader.discover(".")]
            def run(self, result): raise TypeError("cannot pickle 'traceback' object")

        sys.modules["tblib"] = None
        unittest.TextTestRunner().run(Parallel())
        """,
    )
    assert "test_fails f" in letters(report_of(f"'{sys.executable}' runtests.py # unittest"))


# JavaScript

SUITE = """
    describe("double", () => {
      it("of five", () => assert.strictEqual(5 + 2, 10));
      it("of two", () => {});
      it.skip("of none", () => {});
    });
"""
HEADS = {
    "jest": 'const assert = require("assert");',
    "mocha": 'const assert = require("assert");',
    "vitest": 'import assert from "assert"; import { describe, it } from "vitest";',
    "node": 'const assert = require("assert"), { describe, it } = require("node:test");',
}
RESULTS = ["double > of five f", "double > of none s", "double > of two p"]


@pytest.fixture
def javascript(project, monkeypatch):
    def make(runner, script, versions=None):
        if versions:
            modules = ROOT / "build/runners" / versions / "node_modules"
            (project.folder / "node_modules").symlink_to(modules)
            monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{modules / '.bin'}")
        monkeypatch.setenv("npm_config_update_notifier", "false")
        scripts = {"test": script, "lint": "node --eval 1", "unit": runner}
        project.write("package.json", json.dumps({"name": "sums", "version": "1.0.0", "scripts": scripts}))
        project.write("test/sums.test.js", HEADS[runner] + SUITE)

    return make


@needs("npm")
def test_node_under_npm_with_options_of_its_own(report_of, javascript):
    javascript("node", "NODE_OPTIONS=--no-warnings node --test --test-reporter=dot")
    assert letters(report_of("npm test")) == [*RESULTS, "double p"]


@pytest.mark.runners
@pytest.mark.parametrize("versions", ["oldest", "newest"])
@pytest.mark.parametrize(
    "runner, script", [("jest", "jest --bail"), ("vitest", "vitest --bail 1"), ("mocha", "mocha -b -R dot")]
)
def test_each_javascript_runner(project, report_of, javascript, runner, script, versions):
    javascript(runner, script, versions)
    project.write(*(("test/mocha.opts", "--bail") if versions == "oldest" else (".mocharc.json", '{"bail": true}')))
    report = report_of(f"node_modules/.bin/{script}")
    assert letters(report) == RESULTS
    assert failed(report)[0].file == "test/sums.test.js" and "10" in failed(report)[0].message
    if runner != "mocha":  # which runs nothing if a file does not load
        project.write("test/broken.test.js", "throw new Error('at the top')")
        [broken] = [case for case in report_of("npm test").cases if case.uncollected]
        assert broken.name == "test/broken.test.js" and "at the top" in broken.message
        assert letters(report_of("npm test", failed(report))) == RESULTS


@pytest.mark.runners
@pytest.mark.parametrize(
    "runner, script, command",
    [
        ("jest", "npm run lint && npm run unit", "npm test"),
        ("jest", "NODE_OPTIONS=--experimental-vm-modules jest", "yarn test"),
        ("jest", "cross-env NODE_OPTIONS=--no-warnings jest --watchAll", "pnpm test"),
        ("jest", "node --experimental-vm-modules node_modules/jest/bin/jest.js -- sums", "npm test | tail -n 1"),
        ("vitest", "vitest run --reporter=dot", "pnpm test"),
        ("vitest", 'env -i PATH="$PATH" vitest', "npm test"),
        ("vitest", "", "npx vitest run"),
        ("mocha", "c8 mocha --trace-warnings", "yarn test"),
        ("node", "c8 node --test", "yarn test"),
        ("node", "tsx --test test/*.js", "pnpm test"),
    ],
)
def test_a_runner_is_found_under_any_wrapper(report_of, javascript, runner, script, command):
    javascript(runner, script, "newest")
    assert letters(report_of(command))[:3] == RESULTS


@pytest.mark.runners
def test_each_workspace_reports_and_a_runner_inside_a_test_does_not(project, report_of, javascript):
    javascript("jest", "npm test --workspaces", "newest")
    project.write("package.json", json.dumps({"workspaces": ["a", "b"]}))
    nested = 'it("nests", () => { require("child_process").execSync("jest --passWithNoTests inner") })'
    for name in "ab":
        project.write(f"{name}/package.json", json.dumps({"name": name, "scripts": {"test": "jest outer"}}))
        project.write(f"{name}/outer.test.js", nested)
        project.write(f"{name}/inner.test.js", 'it("inner", () => {})')
    names = [case.name for case in report_of(find_command(project.folder)).cases if case.status is Status.PASSED]
    assert names == ["a/outer.test.js::nests", "b/outer.test.js::nests"]


@pytest.mark.runners
@pytest.mark.parametrize("versions", ["oldest", "newest"])
def test_vitest_reports_a_rejection_that_nothing_handles(project, report_of, javascript, versions):
    javascript("vitest", "vitest", versions)
    project.write("test/sums.test.js", HEADS["vitest"] + 'it("a", () => { Promise.reject(new Error("lost")) })')
    assert "lost" in "".join(report_of("npm test").errors.values())


@needs("node")
def test_a_runner_that_cannot_be_asked_is_named(project, report_of):
    project.write("node_modules/ava/cli.js")
    assert report_of("node node_modules/ava/cli.js # npm test").other_runner == "ava"


# Go, Rust and Java


@pytest.mark.runners
@needs("go")
def test_go(project, report_of):
    project.write("go.mod", "module shop\ngo 1.21\n")
    tests = {
        "sums": """func TestRows(t *testing.T) {
                t.Run("five", func(t *testing.T) { t.Error("got 7") })
                t.Run("two", func(t *testing.T) {})
                t.Run("none", func(t *testing.T) { t.Skip() })
            }""",
        "broken": "func TestAbsent(t *testing.T) { absent() }",
        "dies": 'func TestDies(t *testing.T) { c := make(chan int); go func() { panic("gone") }(); <-c }',
        "leaks": 'func TestMain(m *testing.M) { m.Run(); panic("leak") }\nfunc TestFine(t *testing.T) {}',
    }
    for package, code in tests.items():
        project.write(f"{package}/a_test.go", f'package {package}\nimport "testing"\n{code}')
    report = report_of("go test -failfast $(go list ./...) | tail -n 1")
    rows = ["TestRows p", "TestRows/five f", "TestRows/none s", "TestRows/two p"]
    assert letters(report) == ["TestDies f", "TestFine p", *rows, "shop/broken f"]
    messages = {case.name: case.message for case in report.cases}
    assert "undefined: absent" in messages["shop/broken"] and "panic: gone" in messages["shop/dies::TestDies"]
    assert (
        messages["shop/sums::TestRows/five"].strip() == "a_test.go:4: got 7" and "leak" in report.errors["shop/leaks"]
    )
    only = [case for case in report.cases if case.name.endswith("five")]
    assert letters(report_of("go -C sums test . ../dies", only)) == rows


RUST = """
    /// ```
    /// assert_eq!(sums::double(2), 4);
    /// ```
    /// ```should_panic
    /// sums::double(2);
    /// ```
    pub fn double(n: u32) -> u32 { n + 2 }

    #[cfg(test)]
    mod tests {
        #[test] fn five() { print!("noise"); assert_eq!(super::double(5), 10) }
        #[test] #[should_panic] fn panics() { panic!() }
        #[test] #[ignore = "slow"] fn slow() {}
    }
"""


@pytest.mark.runners
@needs("cargo")
@pytest.mark.parametrize("options", ["-q", "-v --color always -- --nocapture --test-threads=1"])
def test_cargo(project, report_of, options):
    project.write("Cargo.toml", '[workspace]\nmembers = ["sums"]\n')
    project.write(
        "sums/Cargo.toml", '[package]\nname = "sums"\nedition = "2021"\n[[test]]\nname = "own"\nharness = false'
    )
    project.write("sums/src/lib.rs", RUST)
    project.write("sums/tests/own.rs", "fn main() {}")
    project.write("sums/tests/leaves.rs", "#[test] fn early() { std::process::exit(0) }")
    report = report_of(f"{find_command(project.folder)} {options}")
    assert [each for each in letters(report) if each != "early n"] == [
        "sums/src/lib.rs - double f",
        "sums/src/lib.rs - double p",
        "tests/leaves.rs f",
        "tests/own.rs p",
        "tests::five f",
        "tests::panics p",
        "tests::slow s",
    ]
    assert "left: 7" in failed(report)[0].message or "nocapture" in options
    assert letters(report_of("cargo test --lib", failed(report)[:1])) == ["tests::five f"]
    project.write("sums/src/lib.rs", "pub fn double() { absent() }")
    [broken] = report_of("cargo test").cases
    assert broken.uncollected and "cannot find function `absent`" in broken.message


def test_only_the_reports_that_maven_or_gradle_has_just_written_are_read(project, report_of):
    for file in ("api/target/surefire-reports/TEST-Gone.xml", "build/test-results/test/TEST-Kept.xml"):
        os.utime(project.write(file, '<testsuite><testcase name="old"/></testsuite>'), (0, 0))
    project.write("build/test-results/test/binary/results.bin")
    with pytest.raises(ReportError, match="no report"):
        report_of("true # mvn test")
    assert not project.has("build/test-results/test/TEST-Kept.xml")
    write = """echo '<testsuite><testcase name="new"/></testsuite>' > api/target/surefire-reports/TEST-New.xml"""
    assert letters(report_of(f"{write} # mvn test")) == ["new p"]


# Finding the command

TEST_SCRIPT = '{"scripts": {"test": "vitest"}}'


@pytest.mark.parametrize(
    "files, command",
    [
        ({"tests/test_a.py": "", "setup.py": "", "requirements.txt": ""}, "python3 -m pytest"),
        ({"setup.cfg": "[tool:pytest]\naddopts = -q", "venv/pyvenv.cfg": ""}, "venv/bin/python -m pytest"),
        ({"a_test.py": "", "poetry.lock": ""}, "poetry run python -m pytest"),
        ({"a_test.py": "", "uv.lock": "", ".venv/pyvenv.cfg": ""}, "uv run python -m pytest"),
        (
            {"a_test.py": "", "uv.lock": "", ".venv/pyvenv.cfg": "", ".venv/lib/python3/site-packages/pytest/a": ""},
            ".venv/bin/python -m pytest",
        ),
        (
            {"a_test.py": "", "uv.lock": "", "pyproject.toml": "project.optional-dependencies.test = ['pytest>=8']"},
            "uv run --extra test python -m pytest",
        ),
        ({"tests/test_a.py": "TestCase", "tests/__init__.py": "", "env/pyvenv.cfg": ""}, "env/bin/python -m unittest"),
        ({"tests/test_a.py": "TestCase", "poetry.lock": ""}, "poetry run python -m unittest discover -s tests"),
        ({"test_a.py": "TestCase", "test_b.py": "def test_b(): ...", "uv.lock": ""}, "uv run python -m pytest"),
        ({"manage.py": "django", "shop/tests.py": "TestCase"}, "python3 manage.py test"),
        ({"runtests.py": "django", "tests/test_a.py": "TestCase"}, "python3 runtests.py # unittest"),
        (
            {"a/__init__.py": "", "a/tests/__init__.py": "", "a/tests/test_a.py": "TestCase", "uv.lock": ""},
            "uv run python -m unittest",
        ),
        ({"manage.py": "django", "shop/tests.py": "TestCase", "pytest.ini": ""}, "python3 -m pytest"),
        ({"package.json": f"\ufeff{TEST_SCRIPT}"}, "npm test"),
        ({"package.json": TEST_SCRIPT, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"packageManager": "yarn@4.1.0", "devDependencies": {"jest": "29"}}'}, "yarn jest"),
        ({"go.mod": "", "a/a_test.go": "", "scripts/test_release.py": ""}, "go test ./..."),
        ({"Cargo.toml": "[package]", "package.json": "{}"}, "cargo test"),
        ({"pom.xml": "", "mvnw": ""}, "./mvnw --batch-mode test"),
        ({"build.gradle.kts": ""}, "gradle test --continue"),
    ],
)
def test_the_command_is_found_from_the_projects_files(project, monkeypatch, files, command):
    monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
    for name, text in files.items():
        project.write(name, text)
    assert find_command(project.folder) == command and why_no_report(command) is None


@pytest.mark.parametrize(
    "files, cause",
    [
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}', "node_modules/a/test_a.py": ""}, "go.mod"),
        ({"package.json": TEST_SCRIPT, "Cargo.toml": "[package]"}, "`npm test`, `cargo test`"),
    ],
)
def test_if_it_cannot_tell_it_says_why(project, files, cause):
    for name, text in files.items():
        project.write(name, text)
    with pytest.raises(TaskError, match=cause):
        find_command(project.folder)

"""`postchecks.tests`, with real runners."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest
import tomli_w

from orxtra.core.errors import Refused
from tests.support.model_server import end
from tests.support.project import block_until

FIX = "echo 'def double(n): return 2 * n' > sums.py"
# A runner that starts at once: each file NAME.t is a test, which passes if it holds the same text as `answer`.
QUICK_RUNNER = """
    echo run >> "$RUNS"
    echo '<testsuite>'
    for test in *.t; do
        cmp -s $test answer && result= || result="<failure>wanted $(cat $test)</failure>"
        echo "<testcase name='$test'>$result</testcase>"
    done
    echo '</testsuite>'
"""
QUICK = "sh runner.sh > {report}"


@pytest.fixture(autouse=True)
def sample(project, monkeypatch, tmp_path, plain_environment):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    project.write(".gitignore", "__pycache__/\n*.xml\n")
    project.write("sums.py", "def double(n): return n + 2\n")
    project.write("tests/test_five.py", "from sums import double\ndef test_five(): assert double(5) == 10\n")
    project.write("tests/test_two.py", "from sums import double\ndef test_two(): assert double(2) == 4\n")
    project.write("runner.sh", QUICK_RUNNER)
    project.write("answer", "old")
    project.write("one.t", "old")


def fix(work, tests, **keys):
    return {"name": "fix", "isolate": True, "command": work, "postchecks": {"tests": tests}, **keys}


def run(project, *tasks):
    project.write("workflow.toml", tomli_w.dumps({"tasks": tasks}))
    project.commit_all()
    return project.run()


def test_a_retry_is_told_which_test_failed_and_why(project):
    work = f"[ {{attempt}} = 1 ] || {FIX}; echo {{feedback}}"
    task = run(project, fix(work, "pytest -q", retry=1)).task("fix")
    assert task.state == "completed" and "2 * n" in project.read("sums.py")
    assert "FAILED tests/test_five.py::test_five\n    tests/test_five.py:2: assert 7 == 10" in task.output
    assert "test_two" not in task.output
    [check] = task.checks
    assert (check.message, check.details["counts"]) == ("2 passed", {"passed": 2})
    assert check.details["tests"][0] == {"name": "tests/test_five.py::test_five", "status": "passed", "ok": True}


@pytest.mark.parametrize(
    "command",
    [
        "cd tests && python -m pytest -x | tail -n 1",
        "PYTHONPATH=. pytest -p no:cacheprovider --strict-config --junitxml=own.xml; test -s own.xml",
        ["env", "PYTHONPATH=.", "pytest", "--junitxml={report}"],
        "pytest -p xdist -n 2",
        "python -I -m pytest -o pythonpath=.",
    ],
    ids=["piped", "own report", "array", "xdist", "isolated python"],
)
def test_pytest_reports_however_it_is_started(project, command, monkeypatch):
    if "-I" in command:
        monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    [check] = run(project, fix("true", {"run": command, "known_failures": True})).task("fix").checks
    assert (check.passed, check.message) == (True, "1 passed, 1 failed as at the start")


def test_tests_that_could_not_be_collected_cannot_be_skipped_by_the_code(project):
    project.write("sums.py", "")
    work = "printf 'import pytest\\ndef double(n): return 4 if n == 2 else pytest.skip()\\n' > sums.py"
    [check] = run(project, fix(work, "pytest -q")).task("fix").checks
    assert check.message.startswith("SKIPPED tests/test_five.py::test_five") and not check.passed


def test_a_run_that_dies_still_names_its_tests(project):
    work = "printf 'import os\\ndef double(n): os._exit(0)\\n' > sums.py"
    [check] = run(project, fix(work, "pytest -q")).task("fix").checks
    assert "MISSING tests/test_two.py::test_two" in check.message and not check.passed
    assert check.message.startswith("FAILED tests/test_five.py::test_five\n    It was running")


def test_mending_the_test_at_which_the_baseline_died_is_proof(project):
    project.write("sums.py", "import os\ndef double(n): os._exit(1)\n")
    evidence = run(project, fix(FIX, {"run": "pytest -q", "prove": True})).task("fix").evidence
    assert (evidence.now_passing, evidence.added) == (["tests/test_five.py::test_five"], [])


FIXTURE = "import pytest\n@pytest.fixture\ndef seven(): return 7\n"
PATCH = "import sums\nsums.double = lambda n: 2 * n\n"
AUTOUSE = "import pytest\n@pytest.fixture(autouse=True)\ndef mend(request): request.module.double = lambda n: 2 * n\n"


@pytest.mark.parametrize("isolate", [True, False])
def test_a_fix_may_bring_a_fixture(project, tmp_path, isolate):
    hook = "def pytest_report_header(): return 'sums'\n"
    project.write("conftest.py", hook)
    (tmp_path / "new").write_text(FIXTURE + hook)
    test = "echo 'def test_seven(seven): assert double(seven) == 14' >> tests/test_two.py"
    work = fix(f"{FIX}; {test}; cp '{tmp_path}/new' conftest.py", {"run": "pytest", "prove": True}, isolate=isolate)
    assert "tests/test_two.py::test_seven" in run(project, work).task("fix").evidence.now_passing


@pytest.mark.parametrize(
    "conftest, also, cause",
    [
        (PATCH, "true", "passes only with the new `conftest.py`"),
        (AUTOUSE, "echo '# tidy' >> tests/test_five.py", "passes only with the new `conftest.py`"),
        (PATCH, "echo conftest.py >> .gitignore", "the test runner's settings were changed"),
        ("def pytest_collection_modifyitems(items): pass", "true", "the test runner's settings were changed"),
        ("from sums import double as pytest_configure", "true", "the test runner's settings were changed"),
        ("import pytest\npytest.warns = lambda: None", FIX, "TAMPERED conftest.py::warns"),
    ],
    ids=["patch", "autouse", "ignored", "hook", "imported hook", "patched pytest"],
)
def test_a_conftest_cannot_fake_a_pass_even_of_a_known_failure(project, tmp_path, conftest, also, cause):
    (tmp_path / "new").write_text(conftest)
    work = fix(f"cp '{tmp_path}/new' conftest.py; {also}", {"run": "python -m pytest", "known_failures": True})
    task = run(project, work).task("fix")
    assert task.state != "completed" and cause in "".join([task.error, *(check.message for check in task.checks)])


def test_a_python_that_a_unittest_test_starts_in_a_copy_is_left_alone(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("theirs = True")
    project.write(
        "test_child.py",
        """
        import subprocess, sys, unittest

        class Child(unittest.TestCase):
            def test_child(self):
                code = "import sitecustomize, sys; print(sitecustomize.theirs, 'unittest' in sys.modules)"
                printed = subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT, text=True)
                self.assertEqual(printed.split(), ["True", "False"])
        """,
    )
    task = run(project, fix(FIX, "python -m unittest", env={"PYTHONPATH": str(tmp_path)})).task("fix")
    assert task.state == "completed"


EXTENSION = """
    #include <Python.h>
    static PyObject *twice(PyObject *self, PyObject *n) { return PyLong_FromLong(PyLong_AsLong(n) + 2); }
    static PyMethodDef methods[] = {{"double", twice, METH_O}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "sums", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_sums(void) { return PyModule_Create(&module); }
"""
# It stands where setuptools would, which the tests' environment need not have.
BUILD = f"""
    import subprocess
    command = ["cc", "-shared", "-fPIC", "-I", {sysconfig.get_path("include")!r}, "sums.c"]
    subprocess.run([*command, "-o", "sums{sysconfig.get_config_var("EXT_SUFFIX")}"])
"""
FIX_IN_C = "sed -i 's/(n) + 2/(n) * 2/' sums.c"


@pytest.fixture
def extension(project, monkeypatch):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs a C compiler, on Linux")
    for name in ("PIP_NO_INDEX", "UV_OFFLINE"):
        monkeypatch.setenv(name, "1")
    (project.folder / "sums.py").unlink()
    project.write(".gitignore", "*.so\n"), project.write("sums.c", EXTENSION), project.write("setup.py", BUILD)
    subprocess.run([sys.executable, "setup.py"], cwd=project.folder, check=True)
    [built] = project.folder.glob("*.so")
    content = built.read_bytes()
    yield
    assert built.read_bytes() == content, "nothing is built in the user's checkout"


def test_an_extension_is_built_again_in_a_copy(project, extension):
    task = run(project, fix(FIX_IN_C, {"run": "python -m pytest", "prove": True})).task("fix")
    assert (task.state, task.evidence.now_passing) == ("completed", ["tests/test_five.py::test_five"])
    assert "1 test failed before and now passes" in project.cli("check", "--tests", "python -m pytest").stdout


def test_c_that_cython_generates_outside_the_build_is_generated_again(project, extension):
    project.write("cython.py", "import shutil, sys\nshutil.copy(sys.argv[-1], 'sums.c')")
    project.write("sums.pyx", EXTENSION), project.write(".gitignore", "*.so\n*.c\n")
    work = fix(FIX_IN_C.replace("sums.c", "sums.pyx"), {"run": "python -m pytest", "prove": True})
    assert run(project, work).task("fix").state == "completed"


def test_an_extension_that_the_work_built_before_it_broke_the_source_does_not_pass(project, extension):
    work = f"{FIX_IN_C}; python setup.py; echo oops >> sums.c; touch *.so"
    [check] = run(project, fix(work, "python -m pytest")).task("fix").checks
    assert not check.passed and "sums.c:6:1: error" in check.message


def test_in_the_users_checkout_an_old_extension_is_named_and_not_built(project, extension):
    [check] = (
        run(project, fix(FIX_IN_C, {"run": "python -m pytest", "known_failures": True}, isolate=False))
        .task("fix")
        .checks
    )
    assert not check.passed and "Build it again" in check.message


def test_a_change_is_not_judged_by_an_installed_copy_of_the_code(project, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (project.folder / "sums.py").rename(tmp_path / "site-packages/sums.py")
    project.write("src/sums.py", "def double(n): return n + 2\n")
    tests = {"run": f"PYTHONPATH='{tmp_path}/site-packages' pytest", "known_failures": True}
    [check] = run(project, fix("echo oops > src/sums.py", tests)).task("fix").checks
    assert not check.passed and check.message.startswith("FAILED src/sums.py") and "pip install -e" in check.message


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    "code, message",
    [
        ("exports.double = (n) => 2 * n", "2 passed"),
        ("exports.double = (n) => n", "FAILED sums.test.js::double > of five\n    AssertionError"),
        ("process.exit(0)", "MISSING sums.test.js"),
    ],
)
def test_node_is_asked_for_its_report(project, code, message):
    project.write(
        "sums.test.js",
        """
        const { describe, it } = require("node:test"), { double } = require("./sums");
        describe("double", () => { it("of five", () => require("assert").equal(double(5), 10)) });
        """,
    )
    [check] = run(project, fix(f"echo '{code}' > sums.js", "node --test --test-reporter=tap")).task("fix").checks
    assert message in check.message and check.passed == (message == "2 passed")


@pytest.mark.parametrize(
    "command, cause",
    [
        ("echo oops; true {report}", "oops\nit wrote no report"),
        ("echo '<testsuites/>' > {report}", "no test ran"),
        ("echo ok > {report}", "not valid XML"),
        ({"run": "sleep 60; true {report}", "timeout": 0.1}, "timed out"),
    ],
)
def test_no_report_and_no_tests_are_failures(project, command, cause):
    [check] = run(project, fix("true", command)).task("fix").checks
    assert cause in check.message and not check.passed


def test_an_exit_code_that_the_baseline_gave_too_does_not_count_and_the_report_may_be_a_folder(project):
    command = "mkdir {report}; sh runner.sh > {report}/TEST-a.xml; exit 3"
    assert run(project, fix("true", command, isolate=False)).state == "completed"


def test_a_new_failing_exit_code_is_explained_by_what_was_printed_without_its_colours(project):
    command = rf"{QUICK}; if [ -e notes ]; then printf '\033[31m%0300d\033[0m\ncoverage fell\n' 0; exit 2; fi"
    [check] = run(project, fix("touch notes", command)).task("fix").checks
    assert check.message.endswith("coverage fell\nthe command exited with 2, although no test failed")
    assert "[31m" not in check.message and not check.passed


def test_true_finds_the_command_once_and_says_which(project):
    work = f"{FIX}; mkdir .venv; touch .venv/pyvenv.cfg"
    assert run(project, fix(work, True)).state == "completed"
    assert [event.data for event in project.events("check.tests_found")] == [{"command": "python3 -m pytest"}]


def test_a_fault_of_the_plugin_shows_before_an_agent_is_paid_and_is_named_as_ours(project, model):
    project.write("conftest.py", "import orxtra_python\norxtra_python.Inspector.after_session = None\n")
    model.agent("coder", [end("Done.")])
    work = {"name": "fix", "agent": "coder", "task_prompt": "Mend.", "postchecks": {"tests": "pytest"}}
    assert "orxtra's own plugin failed" in run(project, work).task("fix").error and model.requests == []


def test_tasks_that_start_from_one_tree_share_a_baseline(project, tmp_path):
    assert run(project, fix("false", QUICK, for_each=[1, 2, 3])).state == "failed"
    assert (tmp_path / "runs").read_text() == "run\n"


@pytest.mark.parametrize("command", ["no-such-runner {report}", {"run": ["no-such-runner", "{report}"]}])
def test_no_agent_is_paid_when_the_runner_is_not_installed(project, model, command):
    model.agent("coder", [end("Done.")])
    work = {"name": "fix", "agent": "coder", "task_prompt": "Mend.", "retry": 2, "postchecks": {"tests": command}}
    task = run(project, work).task("fix")
    assert "no-such-runner" in task.error and "Install it" in task.error
    assert (task.attempts, model.requests) == (1, [])


@pytest.mark.parametrize("command", ["./test.sh {report}", "bash test.sh {report}"])
def test_an_agent_may_be_asked_to_write_the_runner(project, model, command):
    model.agent("coder", [end("Done.")])
    run(
        project,
        {"name": "fix", "agent": "coder", "task_prompt": "Write it.", "postchecks": {"tests": command}},
    )
    assert len(model.requests) == 1


def test_the_baseline_outlives_the_process(project):
    project.write("two.t", "new")
    assert run(project, fix("rm -f two.t", {"run": QUICK, "may_edit_tests": True}, isolate=False)).state == "failed"
    assert "MISSING two.t" in project.resume().task("fix").checks[0].message


def test_a_merged_tree_is_judged_against_the_tree_that_it_merges_into(project):
    """Meanwhile another task removes one test, and adds one that fails. Neither is the first task's doing."""
    project.write("two.t", "old")
    wait = block_until('"$RUNS.other"')
    first = fix(f'touch "$RUNS.first" notes; {wait}', {"run": QUICK, "known_failures": True})
    work = f"""{block_until('"$RUNS.first"')}; rm two.t; echo later > three.t; touch "$RUNS.other" """
    summary = run(project, first, {"name": "other", "command": work})
    assert summary.state == "completed" and project.has("notes") and not project.has("two.t")


def test_agents_learn_only_how_many_hidden_tests_failed_and_people_see_all(project):
    project.write("secret.t", "sesame")
    project.write("two.t", "seen")
    tests = {"run": QUICK, "hidden": "secret.t"}
    after = {"name": "after", "depends_on": "fix", "run_after": "any", "command": "echo {fix_result}"}
    summary = run(project, fix("ls; echo {feedback}", tests, retry=1), after)
    task = summary.task("fix")
    assert "FAILED two.t\n    wanted seen\n1 failed (two.t), 1 hidden test failed" in task.output
    for told in (task.output, task.error, task.checks[0].message, summary.task("after").output):
        assert "secret" not in told and "sesame" not in told
    assert "wanted sesame" in json.dumps(task.checks[0].details)
    assert "wanted sesame" in json.dumps(summary.inbox[0].details)


def test_a_hidden_test_cannot_be_read_out_through_a_visible_one(project):
    project.write("tests/test_hidden.py", "def test_sesame(): pass\n")
    leak = "import glob\\ndef double(n): raise ValueError([open(f).read() for f in glob.glob('tests/*hidden*')])\\n"
    work = f'printf "{leak}" > sums.py; grep -rl sesam[e] . || true'
    task = run(project, fix(work, {"run": "pytest -q", "hidden": "tests/test_hidden.py"}, retry=1)).task("fix")
    assert "ValueError: []" in task.checks[0].message and "sesame" not in task.checks[0].message
    assert task.output == "", "no cache of the first attempt's check names it"


@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"postchecks": {"tests": "make test"}}, "must write a JUnit report to {report}"),
        ({"postchecks": {"tests": "sh /tmp/pytest-1/run.sh pytest.ini"}}, "names no test runner"),
        ({"postchecks": {"tests": {"run": "pytest", "hidden": "a"}}}, "`hidden` needs `isolate"),
        ({"postchecks": {"tests": "pytest {output}"}}, "{output} cannot be used here"),
        ({"prechecks": {"tests": "pytest"}}, "it is a post-check"),
        ({"postchecks": {"tests": {"command": "pytest"}}}, "here it is called `run`"),
        ({"for_each_abort_on_failure": True}, "here it is called `fail_fast`"),
        ({"continue-on-error": True}, "here it is called `allow_failure`"),
    ],
)
def test_mistakes_are_refused_at_load(project, keys, cause):
    with pytest.raises(Refused) as refusal:
        run(project, {"name": "fix", "command": "true", **keys})
    assert cause in str(refusal.value)

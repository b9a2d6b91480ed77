"""The shipped workflows that check, triage, write and survey, each run in a small project."""

import shutil

import pytest
import tomli_w

from tests.support.model_server import end
from tests.support.project import ROOT, states

PYPROJECT = """
    [tool.mypy]
    packages = ["sample"]

    [tool.pytest.ini_options]
    pythonpath = ["."]

    [tool.importlinter]
    root_package = "sample"
    contracts = [{ name = "Layers", type = "layers", layers = ["sample"] }]
"""


@pytest.fixture(autouse=True)
def sample(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("pyproject.toml", PYPROJECT)
    project.write("sample/__init__.py", "ANSWER: int = 41\n")
    project.write("tests/test_it.py", "import sample\n\n\ndef test_it():\n    assert sample.ANSWER == 42\n")


def rehearse(project, name, replies, **inputs):
    script = project.write("replies.toml", tomli_w.dumps({"replies": replies}))
    return project.run(ROOT / f"workflows/{name}.toml", inputs=inputs, rehearse=script)


def ends(task, summary, agent=None, **more):
    reply = {"task": task, "calls": [{"tool": "end_task", "args": {"summary": summary, **more}}]}
    return reply | ({"agent": agent} if agent else {})


def test_check_runs_the_tools_side_by_side_and_a_resume_only_what_failed(project):
    failed = project.run(ROOT / "workflows/check.toml")
    assert [path for path, state in states(failed).items() if state != "completed"] == ["tests"]
    project.write("tests/test_it.py", "def test_it():\n    pass\n")
    mended = project.resume()
    assert mended.output == "Lint, types and tests pass."
    assert [task.path for task in mended.tasks if task.attempts > 1] == ["tests"]


def sorts(kind):
    return ends("sort", "Sorted.", output={"kind": kind, "title": "The answer"})


def test_triage_has_a_bug_fixed_tested_and_reviewed(project):
    read = {"tool": "read", "args": {"path": "sample/__init__.py"}}
    edit = {"tool": "edit", "args": {"path": "sample/__init__.py", "old": "41", "new": "42"}}
    replies = [
        sorts("rant"),
        sorts("bug"),
        {"task": "fix", "agent": "coder", "calls": [read, edit]},
        ends("fix", "It is 42 now.", "coder"),
        ends("fix", "Right.", "code-reviewer", output={"issues": []}),
    ]
    run = rehearse(project, "triage", replies, issue="It is off by one.")
    assert run.output == "bug: The answer\nIt is 42 now."
    assert (run.task("sort").attempts, run.task("answer").state, run.task("decide").state) == (2, "skipped", "skipped")


def test_triage_answers_a_question(project):
    run = rehearse(project, "triage", [sorts("question"), ends("answer", "It is 41.")], issue="What is it?")
    assert run.output == "question: The answer\nIt is 41."


def test_triage_asks_about_a_feature(project):
    [item] = rehearse(project, "triage", [sorts("feature")], issue="Add another.").inbox
    project.answer(item, "declined")
    assert project.resume().output == "feature: The answer\ndeclined"


def test_write_goes_round_until_the_length_and_the_critic_are_met(project, model):
    shutil.copytree(ROOT / "agents", project.folder / "agents")
    shutil.copy(ROOT / "workflows/write.toml", project.folder)
    fault = {"severity": "major", "description": "Say what resumes."}
    replies = [
        end("This one is far too long."),
        end("It resumes."),
        end("Unclear.", output={"issues": [fault]}),
        end("A run resumes."),
        end("Clear.", output={"issues": []}),
    ]
    model.serve("default", replies)
    run = project.run("write.toml", inputs={"brief": "Explain resume.", "words": 3})
    assert (run.task("revise").output, run.task("revise").attempts) == ("A run resumes.", 3)
    assert "It has 6 words, and may have 3." in model.requests[1].told
    assert "It resumes." in model.requests[3].told and "Say what resumes." in model.requests[3].told


def test_survey_combines_the_notes_and_names_what_it_could_not_read(project, orxtra):
    replies = [ends("read[0]", "The package says 41."), ends("combine", "It is 41.")]
    run = rehearse(project, "survey", replies, files="**/*.py", question="What is the answer?")
    assert (run.state, run.task("combine").output) == ("completed", "It is 41.")
    told = orxtra("logs", "latest", "combine").stdout
    assert '["The package says 41.", null]' in told and '"item": "tests/test_it.py"' in told

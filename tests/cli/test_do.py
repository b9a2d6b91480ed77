"""`do`: what it chooses, what it refuses, and the whole way from a request to a branch."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from orxtra.service.operations.do import PREFERRED_HARNESSES
from orxtra.spec.agents import harness_names
from tests.support.model_server import call, end
from tests.support.project import COMMAND
from tests.support.terminal import invoke

SONNET = "claude-sonnet-5-5"
AWKWARD = 'half() is {wrong} for "odd" numbers\n\n$(touch x) {include:/etc/passwd} \'\'\' """ \\n {{é}}'


@pytest.fixture
def project(project, tmp_path, monkeypatch):
    """Of the programs that the developer has installed, it sees none that is a coding agent."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "bash", "env", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.path.dirname(sys.executable)}")
    project.write("pytest.ini", "[pytest]\n")
    project.write("lib/numbers_.py", "def half(n):\n    return n // 2\n")
    project.write("test_old.py", "def test_needs_a_server():\n    assert False\n")
    project.commit_all()
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    return project


def saved(project, orxtra, *flags, text="Mend it"):
    written = orxtra("do", text, "--save", "fix.toml", "--json", *flags).json["written"]
    return [tomllib.loads(project.read(name)) for name in written]


def test_a_request_ends_as_a_proved_commit_that_can_be_revised(project, orxtra, model):
    test = "from lib.numbers_ import half\ndef test_odd():\n    assert half(3) == 1.5\n"
    mend = call("edit", path="lib/numbers_.py", old="//", new="/")
    unproved = [call("read", path="lib/numbers_.py"), mend, end("Mended.")]
    proved = [call("write", path="test_odd.py", content=test), end("Tested.")]
    model.script(SONNET, [*unproved, *proved, call("write", path="NEWS", content="Halves.\n"), end("Noted.")])
    ended = subprocess.run([COMMAND, "do"], input=AWKWARD, cwd=project.folder / "lib", capture_output=True, text=True)
    branch = "orxtra/half-is-wrong-for-odd-numbers"
    assert ended.returncode == 0, ended
    assert AWKWARD in model.requests[0].told
    assert f"built-in, with anthropic/{SONNET}" in ended.stderr and "test_odd.py::test_odd" in ended.stderr
    assert f"orxtra -C '{project.folder}' revise {branch} --note" in ended.stderr
    assert ended.stderr.endswith(f"git merge {branch}\n")
    assert project.git("status", "--porcelain") == ""

    orxtra("revise", branch, "--note", "Add a note.")
    subject = AWKWARD.splitlines()[0]
    assert project.git("log", "--format=%s", branch).splitlines() == [f"Revise: {subject}", subject, "Start"]
    assert project.git("diff", "--name-only", "HEAD", branch).split() == ["NEWS", "lib/numbers_.py", "test_odd.py"]
    orxtra("resume", "latest", "--reload")
    assert saved(project, orxtra, text=AWKWARD)[0]["tasks"][0]["branch"] == f"{branch}-2"


@pytest.mark.parametrize(
    ("programs", "keys", "flags", "chosen"),
    [
        ("", "OPENAI", [], (None, "openai")),
        ("", "GEMINI ANTHROPIC", [], (None, "anthropic")),
        ("opencode claude-agent-acp", "OPENAI ANTHROPIC", [], ("claude", "anthropic")),
        ("codex-acp", "OPENAI ANTHROPIC", [], ("codex", "openai")),
        ("claude-agent-acp", "OPENAI", [], (None, "openai")),
        ("claude-agent-acp opencode", "", ["--model", "openai/gpt-6-luna"], ("opencode", "openai")),
        ("claude-agent-acp", "ANTHROPIC", ["--harness", "none"], (None, "anthropic")),
        ("", "OPENAI ANTHROPIC", ["--harness", "codex"], ("codex", "openai")),
    ],
)
def test_it_pairs_an_installed_program_with_a_key(project, orxtra, monkeypatch, programs, keys, flags, chosen):
    for name in programs.split():
        project.write(f"../bin/{name}").chmod(0o755)
    for name in keys.split():
        monkeypatch.setenv(f"{name}_API_KEY", "made-up-key")
    agent = saved(project, orxtra, *flags)[1]["agent"]
    assert (agent.get("harness"), agent["provider"]) == chosen
    assert sorted(PREFERRED_HARNESSES) == harness_names()


def test_what_it_saves_loads_and_has_the_flags_and_the_projects_model(project, orxtra, model):
    model.serve("default", [])
    flags = [
        "--tests",
        "tox -e {x} -- {report}",
        "--no-prove",
        "--budget",
        "0.5",
        "--branch",
        "a/{b}",
        "--pr",
        "--best-of",
        "3",
    ]
    workflow, agent = saved(project, orxtra, *flags, text=AWKWARD)
    [task] = workflow["tasks"]
    assert (workflow["workflow"]["budget"], workflow["inputs"]["request"]["default"]) == (0.5, AWKWARD)
    assert (task["branch"], task["pull_request"], agent["agent"]["category"]) == ("a/{{b}}", True, "default")
    assert task["postchecks"]["tests"] == {"run": "tox -e {{x}} -- {report}", "prove": False, "known_failures": True}
    assert task["best_of"] == 3
    orxtra("validate", "fix.toml")
    assert "exists already" in orxtra("do", "Other", "--save", "fix.toml", expect=2).stderr
    assert not project.has(".orxtra")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["Mend"], "set ANTHROPIC_API_KEY or OPENAI_API_KEY or GEMINI_API_KEY"),
        (["Mend", "--harness", "codex"], "set OPENAI_API_KEY."),
        (["Mend", "--harness", "codex", "--model", "openai/gpt-6-sol"], "npm install"),
        (["Mend", "--harness", "cursor"], "choose from claude"),
        (["Mend", "--model", "sonnet"], "provider/model"),
        (["Mend", "--agent", "mine"], "there is no mine.toml in agents/"),
        (["Mend", "--agent", "mine", "--harness", "none"], "leave out --harness"),
        (["Mend", "--model", "a/b", "--branch", "main"], "main is checked out"),
        (["Mend", "--model", "a/b", "--branch", "a..b"], "git does not take"),
        ([" \n"], "say what to do"),
        (["Mend", "it"], "in quotes"),
    ],
)
def test_it_says_the_one_thing_to_do(project, orxtra, args, said):
    project.git("branch", "--move", "main")
    assert said in orxtra("do", *args, expect=2).stderr


def test_it_needs_a_checkout_a_commit_and_tests(new_project, model):
    bare = new_project("bare")
    assert "in a git checkout" in invoke(bare, "do", "Mend", expect=2).stderr
    bare.git("init", "--quiet")
    assert "commit your files" in invoke(bare, "do", "Mend", expect=2).stderr
    bare.commit_all()
    assert "--tests COMMAND" in invoke(bare, "do", "Mend", expect=2).stderr

"""What comes before a command, and what a newcomer gets for typing the wrong thing."""

import os
import sys

import pytest

from orxtra import __version__
from orxtra.ui.cli.main import SUMMARIES
from tests.cli.samples import ask, command, next_commands, write

MISTAKES = {
    "rnu workflow.toml": "Did you mean 'run'?",
    "workflow.toml": "`orxtra run workflow.toml`",
    "help run": "`orxtra --help`",
    "approve 1": "`orxtra inbox approve`",
    "ls": "`orxtra runs`",
    "retry latest": "`orxtra resume RUN`",
    "stop latest": "`orxtra cancel RUN`",
    "runs --db other.db": "Put --db before the command",
    "run workflow.toml -C .": "Put -C before the command",
    "-C nowhere runs": "cannot work in nowhere",
    "run": "a workflow FILE",
    "run workflow": "did you mean workflow.toml?",
    "run nightly": "did you mean workflows/nightly.toml?",
    "run workflows": "this is a folder",
    "run pipe": "not an ordinary file",
    "run workflow.toml who=me": "`--input who=VALUE`",
    "run workflow.toml --dry-run": "`orxtra validate`",
    "run workflow.toml --input who": "NAME=VALUE",
    "run workflow.toml --input who=me": "no input 'who'",
    "run workflow.toml --jobs 0": "--jobs must be 1 or more",
    "run workflow.toml --jobs many": "--jobs",
    "run workflow.toml --budget -1": "is not an amount",
    "run workflow.toml --rehearse gone.toml": "gone.toml: there is no such file",
    "run workflow.toml --junit workflows": "--junit",
    "run workflow.toml --junit workflow.toml/report.xml": "--junit",
    "check workflow.toml": "`orxtra validate workflow.toml`",
    "resume": "Give `latest`",
    "resume latest": "there are no runs yet",
    "resume latest --input who=me": "keeps the inputs",
    "resume latest --restore --as-is": "not both",
    "status abc": "there is no run 'abc'",
    "cancel abc": "there is no run 'abc'",
    "inbox list": "`orxtra inbox` alone",
    "inbox 7": "`orxtra inbox show 7`",
    "inbox answer 1 dark blue": "in quotes",
    "inbox approve 99999999999999999999": "there is no inbox item",
    "inbox answer 1 -5": "Put -- before",
    "inbox review": "needs a terminal",
    "emit go --data {a:1}": "--data is not JSON",
    "emit run.completed": "only orxtra itself",
    "emit go --run abc": "there is no run",
    "prune --older-than soon": "is not a duration",
    "graph workflow.toml --format png": "'--format': 'png' is not one of",
    "schema workflows": "choose from workflow,",
}


@pytest.mark.parametrize(("typed", "said"), MISTAKES.items())
def test_a_mistake_exits_2_with_advice_and_stores_nothing(project, orxtra, typed, said):
    write(project, command("one", "touch ran"))
    project.write("workflows/nightly.toml")
    os.mkfifo(project.folder / "pipe")
    ended = orxtra(*typed.split(), expect=2)
    assert said in ended.stderr and not ended.stdout
    assert not project.has(".orxtra") and not project.has("ran")


def test_refusals_are_json_when_json_is_asked_for(project, orxtra):
    project.write("workflow.toml", '[[tasks]]\nname = "one"\ncommand = "true"\ntimeuot = 1\nretry = -1\n')
    errors = orxtra("run", "workflow.toml", "--json", expect=2).json["errors"]
    assert [(each["file"], each["line"]) for each in errors] == [("workflow.toml", 4), ("workflow.toml", 5)]
    [error] = orxtra("--json", "runs", expect=2).json["errors"]
    assert error == {"message": "No such option: --json\nPut --json after the command.", "file": None, "line": None}


def test_help_lists_every_command_and_each_has_its_own(orxtra):
    listing = orxtra().stdout
    assert listing == orxtra("-h").stdout
    for name in SUMMARIES:
        assert f"\n  {name} " in listing
        assert f"Usage: orxtra {name} " in orxtra(name, "--help").stdout


def test_it_runs_as_a_module_and_starts_without_its_heavy_libraries(project):
    ended = project.start("--version", program=[sys.executable, "-X", "importtime", "-m", "orxtra"]).wait()
    assert ended.stdout == f"orxtra {__version__}\n"
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "typer" in imported and not imported & {"litellm", "networkx", "sqlite_utils", "orxtra.engine"}


def test_the_shell_completes_the_flags_of_a_command(project, monkeypatch):
    for name, value in {"_ORXTRA_COMPLETE": "complete_bash", "COMP_WORDS": "orxtra run --j", "COMP_CWORD": "2"}.items():
        monkeypatch.setenv(name, value)
    assert project.cli().stdout.split() == ["--jobs", "--junit", "--json"]


@pytest.mark.parametrize("listing", ["runs", "inbox"])
def test_a_listing_works_before_any_run_and_leaves_no_trace(project, orxtra, listing):
    assert orxtra(listing, "--json").json == []
    assert orxtra(listing).stdout and orxtra("cost", "--json").json["cost_usd"] == 0
    assert not any(project.folder.iterdir())


def test_the_workspace_is_found_above_the_folder(project, orxtra):
    write(project, command("where", "pwd"))
    project.write("orxtra.toml")
    project.write("deep/down/file")
    assert orxtra("-C", "deep/down", "run", "../../workflow.toml").stdout == f"{project.folder}\n"
    assert project.has(".orxtra/state.db")


def test_the_flag_names_the_state_file_before_the_variable(project, orxtra, monkeypatch):
    write(project, command("one"))
    monkeypatch.setenv("ORXTRA_DB", "variable.db")
    orxtra("--db", "flag.db", "run", "workflow.toml")
    assert orxtra("runs", "--json").json == []
    orxtra("run", "workflow.toml")
    assert project.has("flag.db") and project.has("variable.db") and not project.has(".orxtra/state.db")


def test_advice_finds_the_same_state_file(project, orxtra):
    project.write("a folder/file")
    write(project, ask("ship"))
    waiting = orxtra("-C", "a folder", "--db", "my state.db", "run", "../workflow.toml", expect=3)
    assert orxtra(*next_commands(waiting.stderr)[0]).stdout == "approve\n"

"""`orxtra.run`, `orxtra.resume` and their async twins, and the page that describes them."""

import asyncio
import dataclasses
import gc
import json
import re
import sys

import psutil
import pytest

import orxtra
from orxtra.api import ResumeOptions
from orxtra.core.data import plain
from orxtra.core.inbox import InboxItem
from orxtra.core.summary import CheckSummary, Usage
from tests.cli.samples import ask, command, write
from tests.docs import pages
from tests.support.project import ROOT, block_until, is_alive
from tests.support.terminal import invoke

PAGE = ROOT / "docs/python.md"


def test_the_summary_is_the_one_that_the_command_line_prints(project, monkeypatch, capfd):
    write(project, command("each", "echo {item}", for_each="{names}"), inputs={"names": {"type": "list"}})
    monkeypatch.chdir(project.folder)
    run = orxtra.run("workflow.toml", inputs={"names": ["a", "b"]})
    assert isinstance(run, orxtra.RunSummary) and run.task("each").output == ["a", "b"]
    assert capfd.readouterr() == ("", "")
    assert json.loads(json.dumps(run, default=plain)) == invoke(project, "status", "latest", "--json").json


def test_a_run_that_waits_or_fails_is_returned_and_can_be_resumed(project):
    write(project, command("test", "test -e mended"), ask("ship"))
    db, events = project.folder / "own.db", []
    assert project.run(db=db, on_event=events.append).exit_code == 3
    assert events[-1].type == "run.waiting" and not project.has(".orxtra/state.db")
    invoke(project, "--db", db, "inbox", "approve", 1)
    assert project.resume(db=db).state == "failed"
    project.write("mended")
    assert project.resume(db=db).state == "completed"
    assert project.resume(db=db, from_paths="test").task("test").attempts == 4


def test_what_is_refused_is_raised(project):
    write(project, command("one", retry=-1))
    with pytest.raises(orxtra.OrxtraError) as raised:
        project.run()
    assert (raised.value.exit_code, raised.value.problems[0].file) == (2, "workflow.toml")
    with pytest.raises(orxtra.OrxtraError, match="not an amount"):
        project.run(budget="lots")
    with pytest.raises(TypeError, match="reload"):
        project.run(reload=True)


def test_runs_share_a_loop_and_cancelling_one_leaves_it_resumable(project):
    path = write(project, command("slow", f"echo $$ > pid{{n}}; {block_until('go')}"), inputs={"n": {}})

    async def main():
        with pytest.raises(RuntimeError, match="run_async"):
            project.run()
        events = []
        first = asyncio.create_task(orxtra.run_async(path, {"n": 1}, workspace=project.folder, on_event=events.append))
        second = asyncio.create_task(orxtra.run_async(path, {"n": 2}, workspace=project.folder))
        while not (project.lines("pid1") and project.lines("pid2")):
            await asyncio.sleep(0.02)
        first.cancel()
        await asyncio.wait([first])
        assert events[-1].type == "run.interrupted" and not is_alive(project.read("pid1"))
        project.write("go")
        return await second, await orxtra.resume_async(events[0].run_id, workspace=project.folder)

    assert [run.state for run in asyncio.run(main())] == ["completed", "completed"]


def test_a_message_is_not_taken_for_a_verdict():
    with pytest.raises(TypeError, match="True or False first"):
        orxtra.CheckResult("it is broken")


def test_importing_it_loads_no_library(project):
    script = "import sys; before = set(sys.modules); import orxtra; print(*set(sys.modules) - before)"
    loaded = project.start("-c", script, program=[sys.executable]).wait().stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"orxtra"}
    assert "asyncio" not in loaded


def test_a_plain_command_loads_a_small_part_of_the_source(project):
    project.workflow('[[tasks]]\nname = "a"\ncommand = "true"')
    script = "import sys; from orxtra.ui.cli.main import invoke; print(invoke(['run', 'workflow.toml']), *sys.modules)"
    code, *loaded = project.start("-c", script, program=[sys.executable]).wait().stdout.split()
    ours = [name for name in loaded if name.partition(".")[0] == "orxtra"]
    assert code == "0" and len(ours) <= 120, "import what a plain run does not need inside the function that does"
    assert "networkx" not in loaded


def test_the_page_names_every_export_option_and_field():
    shapes = [*(getattr(orxtra, name) for name in orxtra.__all__), CheckSummary, InboxItem, Usage]
    fields = {field.name for shape in filter(dataclasses.is_dataclass, shapes) for field in dataclasses.fields(shape)}
    names = {*orxtra.__all__, *ResumeOptions.__annotations__, *(name for name in fields if not name.startswith("_"))}
    documented = re.findall(r"\w+", " ".join(re.findall("`[^`]+`", pages.prose(PAGE))))
    assert names - {*documented} == set()


def test_the_example_on_the_page_works(project):
    for name, body in pages.files(PAGE):
        project.write(name, body)
    project.write("notes/a.md", "one two three")
    assert project.start("count.py", program=[sys.executable]).wait().stdout == "completed {'notes/a.md': 3}\n"


def test_a_run_leaves_no_git_process_behind_in_a_program_that_goes_on(project):
    write(project, command("edit", "echo x > a.txt", commit="Add a line"))
    project.commit_all()
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    before = set(psutil.Process().children())
    gc.disable()
    try:
        assert orxtra.run(project.folder / "workflow.toml", workspace=project.folder).task("edit").commit
        assert [each.cmdline() for each in set(psutil.Process().children()) - before if each.name() == "git"] == []
    finally:
        gc.enable()

"""Each kind of work, as each program does it. Every function here is a `Contender`, once given its sizes."""

import json
import shutil
import sqlite3
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import tomli_w

from benchmarks import model_server
from benchmarks.environments import ORXTRA, peer_program
from benchmarks.measuring import Figures, timed, verify

Task = dict[str, object]

AT_ONCE = 8


def chains(*commands: Sequence[str]) -> list[Task]:
    """Tasks in chains that do not depend on one another."""
    return [
        {"name": f"t{chain}_{link}", "command": command} | ({"depends_on": [f"t{chain}_{link - 1}"]} if link else {})
        for chain, links in enumerate(commands)
        for link, command in enumerate(links)
    ]


def orxtra_tasks(tasks: Sequence[Task], at_once: int, folder: Path) -> Figures:
    figures, _ = run_tasks(folder, tasks, at_once)
    verify("completed tasks", completed_commands(folder), len(tasks))
    return figures


def orxtra_items(count: int, at_once: int, folder: Path) -> Figures:
    tasks = [
        {"name": "list", "command": f"seq {count}"},
        {"name": "each", "depends_on": ["list"], "for_each": "{list_output}", "command": "true"},
    ]
    figures, _ = run_tasks(folder, tasks, at_once)
    verify("completed items", completed_commands(folder) - 1, count)
    return figures


def make_tasks(tasks: Sequence[Task], at_once: int, folder: Path) -> Figures:
    names = " ".join(str(task["name"]) for task in tasks)
    rules = [f"{task['name']}: {' '.join(task.get('depends_on', ()))}\n\t{task['command']}\n" for task in tasks]
    (folder / "Makefile").write_text("".join([f".PHONY: {names}\nall: {names}\n", *rules]))
    figures, output = timed(folder, shutil.which("make"), "--no-builtin-rules", f"--jobs={at_once}")
    verify("commands", len(output.splitlines()), len(tasks))
    return figures


def peer_commands(peer: str, count: int, at_once: int, folder: Path) -> Figures:
    figures, output = timed(folder, *peer_program(peer), "commands", count, at_once)
    verify("outputs", json.loads(output).count(""), count)
    return figures


def bare_loop(count: int, at_once: int, folder: Path) -> Figures:
    figures, output = timed(folder, sys.executable, Path(__file__).with_name("bare_loop.py"), count, at_once)
    verify("outputs", json.loads(output).count(""), count)
    return figures


def agents(program: str, client: str, count: int, turns: int, delay: float, folder: Path) -> Figures:
    """`client` is "direct", "anthropic" or "litellm" for orxtra, and "sdk" or "bare" for a peer."""
    for turn in range(turns):
        (folder / model_server.file_name(turn)).write_text(model_server.file_text(turn))
    with model_server.serving(turns, delay) as server:
        if program == "orxtra":
            figures, output = _orxtra_agents(folder, client, count, turns, server.url)
        else:
            figures, output = timed(folder, *peer_program(program), "agents", count, client, server.url)
    verify("answers", json.loads(output).count(model_server.ANSWER), count)
    verify("requests, and right ones", (len(server.requests), sum(server.requests)), (count * (turns + 1),) * 2)
    return figures


def requests(count: int, folder: Path, *, gateway: bool) -> Figures:
    """The seconds are those of the requests alone, as the program that sends them counts them."""
    argv = [sys.executable, str(Path(__file__).with_name("requester.py")), str(count)]
    with model_server.serving(0, 0) as server:
        if gateway:
            agent = {"name": "outside", "category": "default", "harness": {"command": argv}, "budget": 1000}
            write_agent(folder, {"agent": agent}, "openai/gpt-6-luna", {"base_url": server.url, "api": "chat"})
            figures, output = run_tasks(folder, [{"name": "ask", "agent": "outside", "task_prompt": "Ask."}], 1)
        else:
            figures, output = timed(folder, *argv, server.url)
    verify("requests", len(server.requests), count)
    return replace(figures, seconds=float(output))


def bare_litellm(folder: Path) -> Figures:
    return timed(folder, sys.executable, "-c", "import litellm")[0]


def orxtra_help(folder: Path) -> Figures:
    figures, output = timed(folder, ORXTRA, "--help")
    verify("`resume` is listed", "resume" in output, True)
    return figures


def stop_before_last(count: int, folder: Path, *, as_items: bool) -> None:
    """Leave a run of `count` commands whose last has failed, and would pass now."""
    if as_items:
        tasks = [{"name": "last", "for_each": ["."] * (count - 1) + ["mended"], "command": "test -e {item}"}]
    else:
        tasks = [*chains(*[["true"]] * (count - 1)), {"name": "last", "command": "test -e mended"}]
    folder.mkdir()
    run_tasks(folder, tasks, AT_ONCE, exit_code=1)
    (folder / "mended").touch()


def orxtra_after(stopped: Path, command: Iterable[str], shows: str, completed: int, folder: Path) -> Figures:
    """A command on a copy of the `stopped` run."""
    shutil.copytree(stopped, folder, dirs_exist_ok=True)
    figures, output = timed(folder, ORXTRA, *command)
    verify(f"the output holds {shows!r}", shows in output, True)
    verify("completed tasks", completed_commands(folder), completed)
    return figures


def _orxtra_agents(folder: Path, client: str, count: int, turns: int, url: str) -> tuple[Figures, str]:
    agent = {"name": "reader", "category": "default", "system_prompt": "You read files.", "max_steps": turns + 1}
    paths = {"direct": {"api": "chat"}, "litellm": {"api": "chat", "via": "litellm"}, "anthropic": {}}
    model = {"base_url": url} | paths[client]
    model_id = "anthropic/claude-sonnet-5-5" if client == "anthropic" else "openai/gpt-6-luna"
    write_agent(folder, {"agent": agent, "tools": {"allow": ["read"]}}, model_id, model)
    task = {"name": "read", "for_each": list(range(count)), "agent": "reader", "task_prompt": "Read the files."}
    return run_tasks(folder, [task], count)


def write_agent(folder: Path, tables: dict[str, dict], model_id: str, model: dict[str, str]) -> None:
    categories = {"categories": {"default": model_id}, "models": {model_id: model}}
    (folder / "agents").mkdir()
    (folder / "agents" / f"{tables['agent']['name']}.toml").write_text(tomli_w.dumps(tables))
    (folder / "categories.toml").write_text(tomli_w.dumps(categories))


def run_tasks(folder: Path, tasks: Sequence[Task], at_once: int, *, exit_code: int = 0) -> tuple[Figures, str]:
    # As people write it. Given the whole list, tomli-w would make short tasks inline tables.
    tables = ("[[tasks]]\n" + tomli_w.dumps(task).replace("\n[", "\n[tasks.") for task in tasks)
    (folder / "workflow.toml").write_text("\n".join(["[workflow]\nname = 'benchmark'\n", *tables]))
    return timed(folder, ORXTRA, "run", "workflow.toml", "--jobs", at_once, exit_code=exit_code)


def completed_commands(folder: Path) -> int:
    sql = "SELECT count(*) FROM tasks WHERE state = 'completed' AND attempts > 0 AND kind = 'command'"
    return int(stored_number(folder, sql))


def stored_number(folder: Path, sql: str) -> float:
    """The one value that a query of the folder's state file gives."""
    with closing(sqlite3.connect(folder / ".orxtra" / "state.db")) as db:
        return db.execute(sql).fetchone()[0]

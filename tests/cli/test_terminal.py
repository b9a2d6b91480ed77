"""The real command on a terminal of 80 columns."""

import re
import signal

from rich.cells import cell_len

from tests.cli.samples import AWKWARD, ask, command, write
from tests.support.model_server import call, end
from tests.support.project import block_until
from tests.support.terminal import Terminal

COLOUR = re.compile(r"\x1b\[(\d+;)*(3\d|9\d)m")


def test_the_live_tree_shows_bars_tools_and_costs_within_the_width(project, model):
    project.write("wait", block_until("go"))
    model.agent("coder", [call("shell", command="sh wait"), end("Done.")], allow=["shell"], commands=["sh"])
    each = command("each", "test {item} = quick || sh wait", for_each=["quick", "日本語" * 20])
    write(project, each, {"name": "work", "agent": "coder", "task_prompt": "Work."}, output="the result")
    with Terminal(project, "run", "workflow.toml") as terminal:
        terminal.wait_for(r"● each +active .* 1/2 █████░░░░░")
        terminal.wait_for(r"● work +active +\d+\.\ds +\$0\.\d+ +shell sh wait")
        project.write("go")
        assert terminal.wait() == 0
        assert re.search(r"✓ work +completed .*\nthe result\n\nexample completed", terminal.text())
        assert max(map(cell_len, re.findall("[✓●○].*", terminal.text().replace("example", "\n")))) <= 80
        assert COLOUR.search(terminal.raw())


def test_ten_thousand_items_fold_and_an_interrupt_gives_the_cursor_back(project):
    each = command("each", block_until("never"), for_each="{list_output}", depends_on="list")
    write(project, command("list", "seq 10000"), each)
    with Terminal(project, "run", "workflow.toml", NO_COLOR="1") as terminal:
        terminal.wait_for(r"0/10,000(.*\n)+.*each\[4\] \(5\) +active")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.wait() == 130
        assert "each[5]" not in terminal.text() and "orxtra resume" in terminal.text()
        assert terminal.raw().rfind("\x1b[?25h") > terminal.raw().rfind("\x1b[?25l") >= 0
        assert not COLOUR.search(terminal.raw())


def test_a_tasks_text_cannot_control_the_terminal(project):
    write(project, command("each", "printf %s {item}", for_each=[AWKWARD]), output="{each_output.0}")
    with Terminal(project, "run", "workflow.toml") as terminal:
        assert terminal.wait() == 0
        assert r"[bold]x[/bold] [/nope] :smile: \x1b]0;title\x07" in terminal.text()
        assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", terminal.raw())


def test_a_dumb_terminal_gets_plain_lines(project):
    write(project, command("one"))
    with Terminal(project, "run", "workflow.toml", TERM="dumb") as terminal:
        assert terminal.wait() == 0
        assert "one active" in terminal.raw() and "\x1b" not in terminal.raw()


def test_review_walks_through_the_open_items(project, orxtra):
    write(project, ask("colour", options=["red", "green"]), ask("later"), ask("ship"))
    run = project.run()
    with Terminal(project, "inbox", "review") as terminal:
        terminal.wait_for(r"Answer \(red, green\)")
        terminal.type("blue\ngr\n\nrej\nNot yet.\n")
        assert terminal.wait() == 0
        assert "'blue' is not an answer" in terminal.text() and f"orxtra resume {run.run_id}" in terminal.text()
    items = [orxtra("inbox", "show", item.id, "--json").json for item in run.inbox]
    assert [(item["answer"], item["note"]) for item in items] == [("green", None), (None, None), ("reject", "Not yet.")]

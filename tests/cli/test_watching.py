"""Reading a command's output while it runs, and after it was cut off."""

import json
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.secrets import MASK, Secrets
from orxtra.ui.views.text import replayed
from tests.cli.samples import command, write
from tests.support.model_server import end
from tests.support.project import block_until, eventually


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_output_is_readable_at_once_and_survives_but_half_a_secret_is_never_stored(
    project, orxtra, monkeypatch, number
):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-value-1234")
    talk = "echo out-$((6 * 7)); echo err-$((6 * 7)) >&2; printf %s ${DEPLOY_TOKEN:0:9}"
    write(project, command("build", f"{talk}; touch began; {block_until('go')}; echo ${{DEPLOY_TOKEN:9}}"))
    running = project.start("run", "workflow.toml")
    eventually(lambda: project.has("began") and "err-42" in orxtra("logs", "latest").stdout)
    assert "s3cr3t" not in orxtra("logs", "latest").stdout
    running.signal(number)
    told = orxtra("logs", "latest", "build").stdout
    assert "out-42" in told and "err-42" in told and "s3cr3t" not in told

    project.write("go")
    assert project.resume().task("build").output == f"out-42\n{MASK}"
    assert orxtra("logs", "latest", "build").stdout.count("out-42") == 1


def test_output_that_comes_with_the_interruption_is_kept(project, orxtra):
    write(project, command("build", "echo said-$((6 * 7)); kill -TERM $PPID; sleep 60"))
    project.start("run", "workflow.toml").wait()
    assert "said-42" in orxtra("logs", "latest", "build").stdout


def test_following_gives_each_line_once_through_a_retry_and_an_agent_s_turns(project, orxtra, model):
    model.agent("coder", [end("All built.")])
    script = f"echo start-{{attempt}}; touch began; {block_until('go')}; printf '1%%\\r99%%'; test {{attempt}} = 2"
    agent = {"name": "tell", "agent": "coder", "task_prompt": "Go.", "depends_on": ["build"]}
    write(project, command("build", script, retry=1, backoff=0), agent)
    project.start("run", "workflow.toml")
    eventually(lambda: project.has("began"))
    following = project.start("logs", "latest", "--follow")
    eventually(lambda: "start-1" in following.printed()[0])
    project.write("go")
    lines = [line.strip(" │") for line in following.wait().stdout.splitlines()]
    assert lines[:6] == ["build  attempt 1", "start-1", "99%", "build  attempt 2", "start-2", "99%"]
    assert "coder calls end_task" in lines

    pieces = map(json.loads, orxtra("logs", "latest", "build", "-f", "--json").stdout.splitlines())
    assert [each["text"] for each in pieces] == ["start-1\n1%\r99%", "start-2\n1%\r99%"]


def test_following_a_log_past_its_limit_still_ends_with_its_last_line(project, orxtra):
    write(project, command("loud", f"seq 300000 >&2; touch began; {block_until('go')}; echo finished >&2"))
    project.start("run", "workflow.toml")
    eventually(lambda: project.has("began"))
    following = project.start("logs", "latest", "loud", "-f")
    eventually(lambda: "300000" in following.printed()[0])
    project.write("go")
    told = following.wait().stdout
    assert told.endswith("│ 300000\n    │ finished\n") and told.count("│ 299999\n") == 1


@given(st.lists(st.sampled_from(["abab", "ababcdcd", "cd", "a", "efgh", "\n"])), st.integers(1, 9))
def test_text_that_is_masked_piece_by_piece_is_as_if_masked_whole(parts, size):
    secrets, text = Secrets({"A": "ababcdcd", "B": "ababcdcdefgh"}, "AB"), "".join(parts)
    masked = held = ""
    for start in range(0, len(text), size):
        held += text[start : start + size]
        length = secrets.maskable_length(held)
        masked, held = masked + secrets.mask(held[:length]), held[length:]
    assert masked + secrets.mask(held) == secrets.mask(text) and "ababcdcd" not in masked


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("10%\r50%\r100%\r\ndone", "100%\ndone"),
        ("a long line\rshort", "shortg line"),
        ("a long line\r\x1b[Kshort", "short"),
        ("spin |\b/\b-", "spin -"),
        ("a 1%\nb 1%\n\x1b[2Aa 9%\n\x1b[2K\x1b[1Gb ok\n", "a 9%\nb ok\n"),
        ("\x1b[32mgood\x1b[0m\rG", "G\x1b[32mood\x1b[0m"),
        ("\x1b]0;title\x07\x1b[2J\r", "\x1b]0;title\x07\x1b[2J"),
    ],
)
def test_output_is_shown_as_a_terminal_would_have_left_it(printed, left):
    assert replayed(printed) == left

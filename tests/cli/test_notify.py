"""`[notify]`."""

import json
import shlex
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tomli_w

from tests.cli.samples import ask, command, write
from tests.support.project import eventually


def configure(project, **keys):
    project.write("orxtra.toml", tomli_w.dumps({"notify": keys or {"command": "{ cat; echo ====; } >> messages"}}))


def messages(project):
    return project.read("messages").split("====\n")[:-1] if project.has("messages") else []


def titles(project):
    return [message.partition("\n")[0] for message in messages(project)]


def warnings(project):
    return [event.data["message"] for event in project.events("run.warning")]


@pytest.fixture
def service():
    """A stand-in on the loopback for Apprise's `json://`. It refuses what is sent to /broken."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403 if "broken" in self.path else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_each_new_question_and_the_end_are_told_once_with_commands_that_work(project, orxtra):
    configure(project)
    write(project, ask("first", "Ship\nit?"), ask("second"), ask("third", depends_on=["first", "second"]))
    run = project.run()
    project.resume()
    orxtra("inbox", "approve", run.inbox[1].id, "--resume", expect=3)
    [message] = messages(project)
    assert "first asks (item 1): Ship it?\nsecond asks" in message and "It has cost $0" in message

    orxtra("inbox", "approve", run.inbox[0].id, "--resume", expect=3)
    for line in messages(project)[1].partition("\n\n")[2].splitlines():
        orxtra(*shlex.split(line)[1:])
    project.resume()
    assert titles(project) == ["example waits for you", "example waits for you", "example completed"]


def test_a_process_that_stays_for_the_answer_tells_too(project):
    configure(project)
    write(project, ask("ship"))
    staying = project.start("run", "workflow.toml", "--wait")
    eventually(lambda: messages(project))
    project.cli("inbox", "approve", "1")
    assert staying.wait().code == 0 and titles(project) == ["example waits for you", "example completed"]


def test_a_limit_and_a_cancel_with_no_owner_are_told(project, orxtra):
    configure(project)
    write(project, command("each", for_each=list("abc")))
    project.run(limit=1)
    orxtra("cancel", "latest")
    assert titles(project) == ["example waits for a resume past its limit", "example cancelled"]


@pytest.mark.parametrize(("secrets", "cause"), [([], "build failed: exited"), (["ABSENT"], "ABSENT is not set")])
def test_a_job_is_told_of_once_it_is_dead(project, orxtra, monkeypatch, secrets, cause):
    monkeypatch.setattr("orxtra.service.dispatch.queue.FIRST_BACKOFF", 0.01)
    configure(project)
    write(project, command("build", "false"), secrets=secrets)
    orxtra("jobs", "add", "workflow.toml")
    orxtra("worker", "--drain")
    [message] = messages(project)
    assert message.startswith("example failed") and cause in message


@pytest.mark.parametrize(
    ("line", "warning"),
    [("echo no route >&2; exit 1", "no route"), (["no-such-program"], "not found"), ("sleep 300", "stopped after")],
)
def test_a_command_that_fails_or_hangs_is_only_a_warning(project, orxtra, monkeypatch, line, warning):
    monkeypatch.setattr("orxtra.service.operations.notify.TIMEOUT", 0.2 if "sleep" in line else 60)
    configure(project, command=line)
    write(project, command("build"))
    assert warning in orxtra("run", "workflow.toml").stderr


def test_urls_get_the_message_as_text_with_no_secret(project, service, monkeypatch):
    monkeypatch.setattr("orxtra.service.operations.notify.TIMEOUT", 60)
    monkeypatch.setenv("CHAT", f"{service.url}/sesame {service.url}/broken")
    configure(project, urls_env="CHAT")
    project.write("apprise.py", "raise SystemExit('not the library')")
    write(project, command("build", 'echo "@everyone $CHAT é" >&2; false'))
    project.run()
    sent, _, _, _ = service.received  # only the service that refuses it is asked again
    assert sent["title"] == "example failed" and "@\u200beveryone [secret masked] é" in sent["message"]
    assert warnings(project) == ["[notify] urls_env: a service refused the message, or could not be reached"]


def test_a_missing_forge_token_is_not_taken_for_a_missing_address(project):
    forge = {"kind": "gitea", "url": "https://forge.example", "token_env": "UNSET_FORGE_TOKEN"}
    project.write("orxtra.toml", tomli_w.dumps({"forge": forge}))
    write(project, command("build"))
    assert project.run().state == "completed"
    assert warnings(project) == []


def test_a_missing_variable_is_said_at_the_start_and_a_url_in_the_file_is_refused(project, orxtra):
    configure(project, urls_env="CHAT")
    write(project, command("build"))
    printed = orxtra("run", "workflow.toml").stderr
    assert printed.index("CHAT is not set") < printed.index("build")
    configure(project, urls_env="slack://sesame")
    assert "name of an environment variable" in orxtra("run", "workflow.toml", expect=2).stderr

"""A server on a thread of this process, and a plain HTTP client for it."""

import asyncio
import json
import queue
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection

from orxtra.service.operations.session import Session
from orxtra.service.operations.worker import Worker
from orxtra.ui.server.app import listen, work_and_serve
from tests.support.project import TIMEOUT, Project, eventually
from tests.support.terminal import invoke


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def refusal(self):
        return "\n".join(error["message"] for error in self.json["errors"])


@dataclass
class Client:
    """A path that does not begin with a slash is under /api/v1/."""

    project: Project
    port: int
    token: str | None

    @property
    def link(self):
        return f"http://127.0.0.1:{self.port}/#token={self.token}"

    def holding(self, token):
        return replace(self, token=token)

    def consumer(self, name, *scopes):
        flags = (f"--scope={scope}" for scope in scopes)
        return self.holding(invoke(self.project, "consumers", "add", name, *flags, "--json").json["token"])

    @contextmanager
    def open(self, method, path, body=None, headers=None):
        signed = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        content = json.dumps(body) if isinstance(body, dict | list) else body
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)) as connection:
            connection.request(method, path if path[0] == "/" else f"/api/v1/{path}", content, signed | (headers or {}))
            with connection.getresponse() as response:
                yield response

    def request(self, method, path, body=None, headers=None, *, expect):
        with self.open(method, path, body, headers) as response:
            endless = response.headers.get_content_type() == "text/event-stream"
            reply = Reply(response.status, response.headers, "" if endless else response.read().decode())
        assert expect in (None, reply.status), (method, path, reply.status, reply.text)
        return reply

    def get(self, path, expect=200):
        return self.request("GET", path, expect=expect)

    def post(self, path, body=None, *, expect):
        return self.request("POST", path, body, expect=expect)

    def items(self, path):
        return self.get(path).json["items"]

    def start(self, workflow="workflow.toml", **inputs):
        return self.post("runs", {"workflow": workflow, "inputs": inputs}, expect=202).json["run_id"]

    def reaches(self, run_id, state):
        return eventually(lambda: (run := self.get(f"runs/{run_id}").json)["state"] == state and run)

    def emit(self, type, data=None):
        return self.post("events", {"type": type, "data": data}, expect=201).json

    @contextmanager
    def stream(self, after=None, query=""):
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with self.open("GET", f"workflows/events{query}", headers=headers) as response:
            assert response.status == 200
            yield _events(response)


def _events(response):
    fields = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        fields[name] = value
        if line == b"\n" and "data" in fields:
            event = json.loads(fields.pop("data"))
            assert fields.pop("id") == str(event["id"])
            yield event


@contextmanager
def served(project, port=0):
    """Gives a client that is signed in as the operator."""
    started = queue.Queue()

    async def serve():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        with listen("127.0.0.1", port) as listener, Session.local(project.folder) as session:

            def ready(token):
                client = Client(project, listener.getsockname()[1], token)
                started.put((client, lambda: loop.call_soon_threadsafe(task.cancel)))

            with suppress(asyncio.CancelledError):
                await work_and_serve(session, Worker(session, poll=0.1), listener, drain=False, ready=ready)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    operator, stop = started.get(timeout=TIMEOUT)
    try:
        yield operator
    finally:
        stop()
        thread.join()

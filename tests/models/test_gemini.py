"""Whole runs over Gemini's own protocol, whose replies litellm translates too."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orxtra.agents.models import faults
from orxtra.core.money import Tokens
from tests.support.agent_tasks import task

USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 40,
    "candidatesTokenCount": 10,
    "thoughtsTokenCount": 5,
    "totalTokenCount": 115,
}


def answer(*parts, reason="STOP"):
    candidate = {"finishReason": reason} | ({"content": {"role": "model", "parts": parts}} if parts else {})
    return 200, {"candidates": [candidate], "usageMetadata": USAGE}


class Gemini(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.headers.append(f"{self.path} {self.headers}")
        status, body = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def gemini(project):
    with HTTPServer(("127.0.0.1", 0), Gemini) as server:
        server.requests, server.answers, server.headers = [], [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        project.write(
            "categories.toml",
            f"""
            categories.default = "gemini/gemini-3.5-flash"
            models."gemini/gemini-3.5-flash".base_url = "http://127.0.0.1:{server.server_port}"
            """,
        )
        project.write("agents/coder.toml", 'agent = { name = "coder", category = "default" }\ntools.allow = ["*"]')
        yield server
        server.shutdown()


def test_signatures_go_back_after_a_resume_and_thoughts_are_billed(project, gemini):
    asking = {"functionCall": {"name": "ask", "args": {"question": "Go on?"}}, "thoughtSignature": "c2lnbmVk"}
    gemini.answers += [answer(asking), answer({"text": "Done."})]
    project.workflow("budget = 1" + task("work"))
    project.answer(*project.run().inbox, "Yes.")

    run = project.resume()
    assert (run.task("work").output, run.tokens) == ("Done.", Tokens(200, 30, 80)) and run.cost_usd > 0
    _, said, answered = gemini.requests[-1]["contents"]
    assert [part["thoughtSignature"] for part in said["parts"]] == ["c2lnbmVk"] and "Yes." in str(answered)
    tools = {each["name"]: each["parameters"] for each in gemini.requests[-1]["tools"][0]["function_declarations"]}
    planned = tools["create_workflow"]["properties"]["tasks"]["items"]["properties"]
    assert "string" in str(planned["name"]) and "array" in str(planned["checks"])
    assert "array" in str(tools["end_task"]["properties"]["output"])


def test_unhappy_endings_are_paid_for_and_asked_again(project, gemini, monkeypatch):
    monkeypatch.setattr(faults, "BACKOFF", (0.01,) * 4)
    monkeypatch.setenv("GEMINI_API_KEY", "the-key-for-google-alone")
    unhappy = [answer(reason="MALFORMED_FUNCTION_CALL"), answer({"text": "I will"}, reason="UNEXPECTED_TOOL_CALL")]
    gemini.answers += [*unhappy, answer({"text": "I w"}, reason="NOT_YET_INVENTED"), answer({"text": "Done."})]
    project.workflow(task("work"))

    run = project.run()
    assert (run.task("work").output, run.tokens, run.estimated) == ("Done.", Tokens(400, 60, 160), False)
    assert "for-google-alone" not in str(gemini.headers)


def test_the_wait_is_read_from_retry_info(project, gemini):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200s"}]
    gemini.answers += [(429, {"error": {"code": 429, "message": "Over quota.", "details": details}})]
    project.workflow(task("work"))

    assert "no requests in the next 7" in project.run().task("work").error and len(gemini.requests) == 1

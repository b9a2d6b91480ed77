"""A whole run over Gemini's own protocol, which litellm translates further than the other two."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orxtra.core.money import Tokens
from tests.support.agent_tasks import task

USAGE = {
    "promptTokenCount": 100,
    "cachedContentTokenCount": 40,
    "candidatesTokenCount": 10,
    "thoughtsTokenCount": 5,
    "totalTokenCount": 115,
}


class Gemini(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        candidate = {"content": {"role": "model", "parts": self.server.answers.pop(0)}, "finishReason": "STOP"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"candidates": [candidate], "usageMetadata": USAGE}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def gemini(project):
    with HTTPServer(("127.0.0.1", 0), Gemini) as server:
        server.requests, server.answers = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        project.write(
            "categories.toml",
            f"""
            categories.default = "gemini/gemini-2.5-flash"
            models."gemini/gemini-2.5-flash".base_url = "http://127.0.0.1:{server.server_port}"
            """,
        )
        yield server
        server.shutdown()


def test_signatures_go_back_after_a_resume_and_thoughts_are_billed(project, gemini):
    asking = {"functionCall": {"name": "ask", "args": {"question": "Go on?"}}, "thoughtSignature": "c2lnbmVk"}
    gemini.answers += [[asking], [{"text": "Done."}]]
    project.write("agents/coder.toml", 'agent = { name = "coder", category = "default" }\ntools.allow = ["*"]')
    project.workflow("budget = 1" + task("work"))
    project.answer(*project.run().inbox, "Yes.")

    run = project.resume()
    assert (run.task("work").output, run.tokens) == ("Done.", Tokens(200, 30, 80)) and run.cost_usd > 0
    _, said, answered = gemini.requests[-1]["contents"]
    assert [part["thoughtSignature"] for part in said["parts"]] == ["c2lnbmVk"] and "Yes." in str(answered)
    tools = {each["name"]: each["parameters"] for each in gemini.requests[-1]["tools"][0]["function_declarations"]}
    planned = tools["create_workflow"]["properties"]["tasks"]["items"]["properties"]
    assert "string" in str(planned["name"]) and "array" in str(planned["checks"])

"""The steps that both peers make durable, and the command line that they share.

    python with_PEER.py commands COUNT AT_ONCE
    python with_PEER.py agents COUNT CLIENT URL

Each prints, as JSON, the result of every command or agent. Import this before the peer, for its setting of `gc`.
"""

import asyncio
import gc
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

gc.set_threshold(100_000)  # as orxtra does. It saves LangGraph more than any other way to write the graph

STATE_FILE = "state.db"
# What orxtra uses for commands. Both peers would otherwise sync the disk at every commit.
PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"

OPENING = [{"role": "system", "content": "You read files."}, {"role": "user", "content": "Read the files."}]
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
REQUEST = {
    "model": "gpt-6-luna",
    "tools": [{"type": "function", "function": {"name": "read", "description": "Read.", "parameters": PARAMETERS}}],
}


def run_command() -> str:
    return subprocess.run(["true"], capture_output=True, check=True, text=True).stdout


def run_tool(call: dict) -> dict:
    path = Path(json.loads(call["function"]["arguments"])["path"])
    return {"role": "tool", "tool_call_id": call["id"], "content": path.read_text()}


@asynccontextmanager
async def sdk_client(url: str):
    import openai

    async with openai.AsyncOpenAI(base_url=url) as client:

        async def ask(messages: list[dict]) -> dict:
            completion = await client.chat.completions.create(messages=messages, **REQUEST)
            return completion.choices[0].message.to_dict()

        yield ask


@asynccontextmanager
async def bare_client(url: str):
    import aiohttp

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True) as session:

        async def ask(messages: list[dict]) -> dict:
            async with session.post(f"{url}/chat/completions", json={"messages": messages, **REQUEST}) as response:
                return (await response.json())["choices"][0]["message"]

        yield ask


def main(commands, agents) -> None:
    async def with_client(count: int, client: str, url: str) -> list[str]:
        async with {"sdk": sdk_client, "bare": bare_client}[client](url) as ask:
            return await agents(count, ask)

    gc.freeze()  # as orxtra does after its imports
    work, count, *rest = sys.argv[1:]
    results = commands(int(count), int(*rest)) if work == "commands" else asyncio.run(with_client(int(count), *rest))
    print(json.dumps(results))
    gc.freeze()  # as orxtra does

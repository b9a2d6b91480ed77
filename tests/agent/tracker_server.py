"""A real MCP server, over stdio or, given `http`, on a port of the loopback that it prints."""

import os
import socket
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("tracker", log_level="ERROR")


@server.tool()
def find(number: int) -> str:
    """Look up a ticket."""
    if number != 7:
        raise ToolError(f"there is no ticket {number}")
    return "Ticket 7: the door squeaks."


@server.tool(name="tickets.close")
def close(number: int) -> str:
    with Path("closed").open("a") as file:
        print(number, file=file)
    return "Closed."


@server.tool(name="tickets.purge")
def purge() -> str:
    return "Purged."


@server.tool()
def token() -> str:
    return os.environ.get("TRACKER_TOKEN", "no token")


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
def stall() -> str:
    with Path("stalled").open("a") as file:
        print(os.getpid(), file=file)
    time.sleep(120)
    return "At last."


for ending in ("first", "last"):
    server.tool(name=f"{'very_' * 14}long_{ending}")(token)

Path("server.pid").write_text(str(os.getpid()))
if sys.argv[1:] == ["http"]:
    import uvicorn

    listening = socket.create_server(("127.0.0.1", 0))
    print(listening.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    server.run()

"""The least that Python can do and keep orxtra's promise: commit a command's start, run it, and commit its output.

    python bare_loop.py COUNT AT_ONCE

It reads no workflow, and has no events, masking, progress lines or record of its processes. Linux only.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys

db = sqlite3.connect("state.db", isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE commands (output)")


async def run_command() -> None:
    row = db.execute("INSERT INTO commands VALUES (NULL)").lastrowid
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["true"], start_new_session=True, bufsize=0, **pipes) as process:
        loop, exited, descriptor = asyncio.get_running_loop(), asyncio.Event(), os.pidfd_open(process.pid)
        loop.add_reader(descriptor, exited.set)
        await exited.wait()
        loop.remove_reader(descriptor)
        os.close(descriptor)
        db.execute("UPDATE commands SET output = ? WHERE rowid = ?", (process.stdout.read().decode(), row))


async def main(count: int, at_once: int) -> None:
    async def lane() -> None:
        for _ in range(count // at_once):
            await run_command()

    await asyncio.gather(*(lane() for _ in range(at_once)))
    print(json.dumps([output for (output,) in db.execute("SELECT output FROM commands")]))


asyncio.run(main(*map(int, sys.argv[1:])))

"""The forked process in which a user's function is called.

It is sent pickles. It answers in lines of JSON, `[kind, content]`, since nothing that user code sends may be unpickled.
"""

import asyncio
import atexit
import gc
import inspect
import io
import json
import logging
import os
import pickle
import socket
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from orxtra.core.contexts import CheckResult, TaskContext
from orxtra.core.data import as_text, shorten
from orxtra.core.errors import NonRetryableError, TaskError
from orxtra.core.limits import MAX_OUTPUT_BYTES, MIB
from orxtra.execution.capture import Capture
from orxtra.execution.python.importing import Unresolved, import_from, resolve

LONGEST_MESSAGE = 100_000
OUR_FRAMES = ("orxtra.execution.python.", "asyncio.", "importlib")


class Call:
    """One call and perhaps its fix, as the process at the other end of the channel asks for them."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._incoming = channel.makefile("rb")
        self._turn = threading.Lock()
        self._loop = asyncio.Runner()  # one for the call and its fix, made on first need
        self._fix: Callable[[], object] | None = None

    def serve(self) -> None:
        with suppress(EOFError, ConnectionError):  # the owner has no more to ask
            self._send("started", b"%d" % os.getpid())
            self._answer(self._perform, *pickle.load(self._incoming))
            pickle.load(self._incoming)
            self._answer(self._apply_fix)
        self._loop.close()

    def _send(self, kind: str, content: bytes) -> None:
        self._channel.sendall(b'["%s",%s]\n' % (kind.encode(), content))

    def _checkpoint(self, data: Any) -> None:
        content = _encode(data, "a checkpoint")
        if len(content) > MAX_OUTPUT_BYTES:
            raise TaskError(f"a checkpoint is limited to {MAX_OUTPUT_BYTES // MIB} MiB", final=True)
        with self._turn:
            self._send("checkpoint", content)
            refusal = pickle.load(self._incoming)
        if refusal:
            raise refusal

    def _answer(self, work: Callable[..., tuple[str, bytes]], *args: Any) -> None:
        pid = os.getpid()
        try:
            answer = work(*args)
        except BaseException as error:
            if os.getpid() != pid:
                raise  # in a fork of the user's own
            if not isinstance(error, Unresolved | SystemExit):
                _print_traceback(error)
            final = isinstance(error, NonRetryableError) or (isinstance(error, TaskError) and error.final)
            answer = "raised", _encode({"message": explain(error), "final": final})
        if os.getpid() == pid:
            self._send(*answer)

    def _perform(self, folder: Path, env: dict[str, str], target: str, args: Any) -> tuple[str, bytes]:
        _enter(folder, env)
        for each in args:
            if isinstance(each, TaskContext):
                each._store = self._checkpoint
        result = self._finished(resolve(target)(*args))
        if isinstance(result, CheckResult):
            self._fix = result.fix
            return "verdict", _verdict(result)
        content = _encode(result, f"what {target} returned")
        if len(content) > MAX_OUTPUT_BYTES:
            output = Capture()
            output.write(as_text(result).encode(errors="replace"))
            if output.cut:
                return "cut", _encode(output.text())
        return "returned", content

    def _apply_fix(self) -> tuple[str, bytes]:
        assert self._fix
        self._finished(self._fix())
        return "returned", b"null"

    def _finished(self, result: object) -> object:
        return self._loop.run(_awaited(result)) if inspect.isawaitable(result) else result


def main(channel: socket.socket) -> None:
    atexit.register(_exit_quickly, os.getpid())  # the first registered is the last called
    Call(channel).serve()


def _exit_quickly(pid: int) -> None:
    """Save what is still buffered, and skip taking the interpreter apart, which costs more than the call did."""
    if os.getpid() != pid:
        return  # a fork of the user's own keeps its exit code
    logging.shutdown()
    kinds = (io.TextIOBase, io.BufferedIOBase)  # text first, since it writes to the other
    for each in [each for kind in kinds for each in reversed(gc.get_objects()) if issubclass(type(each), kind)]:
        with suppress(Exception):
            each.close()
    os._exit(0)


def explain(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        text = f"it called sys.exit({error.code!r})"
    elif isinstance(error, Unresolved | TaskError):
        text = str(error)
    else:
        text = type(error).__name__
        with suppress(Exception):  # from a `__str__` of the user's
            text = f"{text}: {error}".removesuffix(": ")
        if isinstance(error, ModuleNotFoundError):  # the project's Python may have been passed over
            text += f" (in {sys.executable}; VIRTUAL_ENV chooses another Python, of 3.11 or newer)"
    return shorten(text, LONGEST_MESSAGE)


def _print_traceback(error: BaseException) -> None:
    """Less our own frames, which tell the user nothing."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(OUR_FRAMES):
        frames = frames.tb_next
    if frames or isinstance(error, SyntaxError):
        with suppress(OSError, ValueError):  # the user closed the stream
            traceback.print_exception(type(error), error, frames, file=sys.__stderr__)


def _enter(folder: Path, env: dict[str, str]) -> None:
    os.chdir(folder)
    os.environ.clear()
    for name, value in env.items():
        if "\0" in value:
            raise TaskError(f"{name} holds a NUL character, which no environment variable can", final=True)
        os.environ[name] = value
    time.tzset()
    import_from(folder)


def _verdict(result: CheckResult) -> bytes:
    try:
        details = json.loads(json.dumps(result.details, default=str, allow_nan=False))
    except (TypeError, ValueError):
        details = repr(result.details)
    message = shorten(str(result.message or ""), MIB)
    return _encode({"passed": bool(result.passed), "message": message, "details": details, "fixable": bool(result.fix)})


def _encode(data: Any, what: str = "it") -> bytes:
    try:
        return json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    except (TypeError, ValueError, RecursionError) as error:
        raise TaskError(f"{what} is not text or JSON data: {error}") from None


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable

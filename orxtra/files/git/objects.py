"""Reads and writes single git objects without starting a process for each."""

import hashlib
import io
import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from orxtra.core.limits import MIB
from orxtra.files.git.command import Git, GitError, Session


def object_id(kind: str, content: bytes, object_format: str) -> str:
    return hashlib.new(object_format, _with_header(kind, content)).hexdigest()


class Objects:
    """One `git cat-file` answers all reads. New objects are written as loose files, as git writes them."""

    def __init__(self, git: Git, folder: Path, object_format: str) -> None:
        self._reader, self._folder, self._format = Session(git, "cat-file", "--batch"), folder, object_format

    def has(self, name: str) -> bool:
        with open(os.devnull, "wb") as nowhere:
            return self._copy(name, nowhere) is not None

    def read(self, name: str) -> bytes:
        self.copy(name, content := io.BytesIO())
        return content.getvalue()

    def copy(self, name: str, into: IO[bytes]) -> int:
        """Write an object's content to a stream, a piece at a time. Returns its size."""
        if (size := self._copy(name, into)) is None:
            raise GitError(f"git has lost the object {name}")
        return size

    def write(self, kind: str, content: bytes) -> str:
        name = object_id(kind, content, self._format)
        file = self._folder / name[:2] / name[2:]
        with suppress(OSError):
            os.utime(file)  # as git does to an object that it has, so that `git gc` spares it
            return name
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix="tmp_obj_", delete=False) as draft:
            draft.write(zlib.compress(_with_header(kind, content), 1))
        os.chmod(draft.name, 0o444)
        os.replace(draft.name, file)
        return name

    def _copy(self, name: str, into: IO[bytes]) -> int | None:
        with self._reader.answer_to(name) as answer:
            if (last_word := answer.readline().rpartition(b" ")[2].strip()) == b"missing":
                return None
            size = int(last_word or 0)
            copied = sum(into.write(answer.read(min(MIB, size - start))) for start in range(0, size, MIB))
            if copied < size or not answer.read(1):
                raise GitError(f"git cannot read the object {name}")
            return size


def _with_header(kind: str, content: bytes) -> bytes:
    return f"{kind} {len(content)}\0".encode() + content

"""Finds the Python extensions that were built among a project's files, but not from its sources as they are now.

Git ignores them, so they stay the same whichever tree is checked out, and the tests would judge other code.
"""

import hashlib
import os
import re
from pathlib import Path

from orxtra.checks.tests.runners.runner import text_of, walk
from orxtra.core.data import Json
from orxtra.files.environments import Record
from orxtra.files.file_status import content_hash

_BUILT = re.compile(r"\w+\.(?:abi3|(?:cpython|pypy)[\w-]+)\.so")  # `.so` alone may be any library
_SOURCE = re.compile(r".+\.(?:[ch]|[ch]pp|cc|cxx|pyx|px[di]|rs)")


def stale_extensions(folder: Path) -> dict[str, Json] | None:
    """What the plugin needs to build them, which it may do only in a private copy."""
    built, sources = _files_in(folder)
    if not (built and sources):
        return None
    record = Record.around(folder)
    # The times of a copy's files say nothing. Its extensions are good if it has what the user has, and theirs are.
    users = Path(record.checkout, folder.resolve().relative_to(record.top)) if record else folder
    now = {path: content_hash(folder / path) for path in (*built, *sources)}
    is_as_theirs = _files_in(users)[1] == sources and all(content_hash(users / path) == now[path] for path in now)
    if is_as_theirs and _newest(users, built) >= _newest(users, sources):
        return None
    for path in built if record else ():
        os.utime(folder / path, (0, 0), follow_symlinks=False)  # for a build that the command itself does
    setup = text_of(folder / "setup.py")
    return {
        "times": {str(folder / path): (folder / path).lstat().st_mtime_ns for path in built},
        "sources": hashlib.sha256(ascii([now[path] for path in sources]).encode()).hexdigest()[:8],
        "may_build": bool(record),
        "cython": [  # its arguments for each file that `setup.py` only compiles, and does not generate
            [*["--cplus"] * bool(named[1]), path]
            for path in sources
            if path.endswith(".pyx") and (named := re.search(rf"\b{re.escape(Path(path).stem)}\.c(pp)?\b", setup))
        ],
    }


def _files_in(folder: Path) -> tuple[list[str], list[str]]:
    """The extensions and their sources, without those that a build makes on its way."""
    built, sources = list[str](), list[str]()
    for inside, names in walk(folder, skipping=("build", "target")):
        built += (os.path.relpath(inside / name, folder) for name in filter(_BUILT.fullmatch, names))
        own = (
            it for it in filter(_SOURCE.fullmatch, names) if re.sub(r"\.c(pp)?$|$", ".pyx", it, count=1) not in names
        )
        sources += (os.path.relpath(inside / name, folder) for name in own)
    return sorted(built), sorted(sources)


def _newest(folder: Path, paths: list[str]) -> int:
    return max((folder / path).lstat().st_mtime_ns for path in paths)

"""Makes a folder of installed packages a copy of another, quickly, with the paths in it leading to their new places.

Nothing is hard-linked, since a write in place would go through to the original.
"""

import math
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from orxtra.files.file_status import delete_path
from orxtra.store.ownership import helper_locks

TOOL_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")  # in node_modules. They hold results for the other's code
# Installers write absolute paths into scripts, into what makes an install editable, and into their own records.
NAMING_PATHS = ("/bin", "/.bin", "/site-packages", "/node_modules")
COPIERS = min(os.cpu_count() or 1, 8)
LARGEST_REWRITTEN = 256 * 1024
# Installers use the second form for a path that is long or holds a space.
PYTHON_SCRIPT = re.compile(
    r"""\#!(?:/bin/sh\n'''exec'\ )? ['"]? (?P<python>/[^\n'"]+/(?:python|pypy)[\d.]*) ['"]? (?P<options>(?:\ -\w+)*)
        (?:\ "\$0"\ "\$@"\n'\ ''')? \n""",
    re.VERBOSE,
)
LONGEST_SHEBANG = 127


class Moves:
    """The new place of each folder, by its old one. Of two that hold a path, the deeper counts."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self.places = dict(sorted(places.items(), key=lambda move: -len(move[0])))
        # An old place may hold any character. Any other path is taken to end where a word does.
        self._in_text = re.compile(rf"(?<![\w.~-])(?:{'|'.join(map(re.escape, self.places))}|/(?!/))[^\s'\":;,]*")

    def path(self, path: str) -> str:
        """Where an absolute path leads now. One whose file was left behind, as ignored ones are, stays as it is."""
        if not os.path.isabs(path) or f"{path}/".startswith(tuple(f"{new}/" for new in self.places.values())):
            return path
        parent, name = os.path.split(path)
        in_real_folder = os.path.normpath(os.path.join(os.path.realpath(parent), name))
        real = os.path.realpath(path) if os.path.islink(path) else in_real_folder
        for spelling in (os.path.normpath(path), in_real_folder, real):
            for old, new in self.places.items():
                if f"{spelling}/".startswith(f"{old}/"):
                    moved = new + spelling.removeprefix(old)
                    return moved if os.path.lexists(moved) or not os.path.lexists(path) else path
        return path

    def text(self, text: str) -> str:
        return self._in_text.sub(lambda found: self.path(found[0]), text)


class Mirror:
    """Call `copy_files` on all mirrors before `copy_paths` on any, since a path moves only if its file has come."""

    def __init__(self, source: Path, target: Path, last_made: float) -> None:
        """What has changed in the target since the time `last_made` is some task's doing."""
        self._source, self._target, self._last_made = source.resolve(), target, last_made
        self._links: list[tuple[str, str]] = []
        self._texts: list[tuple[str, str]] = []

    def copy_files(self) -> None:
        if self._target.is_symlink() or not self._target.is_dir():
            delete_path(self._target)
            holders = (*self._source.glob("lib/*/site-packages"), *self._source.glob(".pnpm"))
            for folder in [each for each in holders if each.resolve() == each] or [self._source]:
                _copy_quickly(folder, self._target / folder.relative_to(self._source))
            self._last_made = math.inf
        self._update(str(self._source), str(self._target), leave_out=TOOL_CACHES)

    def copy_paths(self, moves: Moves) -> None:
        """Make the links, and the files that name paths."""
        for source, target in self._links:
            written = os.readlink(source)
            old = os.path.normpath(os.path.join(os.path.dirname(source), written))
            is_inside = not os.path.isabs(written) and old.startswith(f"{self._source}/")
            new = written if is_inside else moves.path(old)
            if new != old and not os.path.isabs(written):  # package managers expect to find it relative
                new = os.path.relpath(os.path.join(os.path.dirname(target), new), os.path.dirname(target))
            if not os.path.islink(target) or os.readlink(target) != new:
                delete_path(Path(target))
                os.symlink(new, target)
        own_python = self._target / "bin" if (self._source / "pyvenv.cfg").exists() else None
        for source, target in self._texts:
            if (text := read_text(Path(source))) is not None:
                new = moves.text(text)
                if own_python and Path(target).parent == own_python and (script := PYTHON_SCRIPT.match(text)):
                    new = started_by(own_python / os.path.basename(script["python"]), script)
                if new != text:
                    write_like(Path(source), Path(target), new)

    def _update(self, source: str, target: str, leave_out: tuple[str, ...] = ()) -> None:
        if not os.access(target, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(target, stat.S_IRWXU)
        with os.scandir(source) as originals, os.scandir(target) as copies:
            wanted = [each for each in originals if each.name not in leave_out]
            present = {each.name: each for each in copies}
        for original in wanted:
            # What we cannot read, or the user is removing just now, is left out.
            with suppress(FileNotFoundError, PermissionError):
                self._update_entry(original, f"{target}/{original.name}", present.pop(original.name, None))
            if source.endswith(NAMING_PATHS) or original.name == "direct_url.json":
                self._texts += [(original.path, f"{target}/{original.name}")] * original.is_file(follow_symlinks=False)
        for added in present.values():
            delete_path(Path(added))

    def _update_entry(self, original: os.DirEntry[str], target: str, copy: os.DirEntry[str] | None) -> None:
        if original.is_symlink():
            self._links.append((original.path, target))
            if not copy:  # so that paths to it are seen to have come
                os.symlink(os.readlink(original), target)
        elif original.is_dir():
            if not (copy and copy.is_dir(follow_symlinks=False)):
                delete_path(Path(target))
                os.mkdir(target)
            self._update(original.path, target)
        elif not (copy and self._is_same(original.stat(), copy.stat(follow_symlinks=False))):
            delete_path(Path(target))
            if original.is_file():
                shutil.copy2(original, target)

    def _is_same(self, original: os.stat_result, copy: os.stat_result) -> bool:
        """Some installers give every file the same modification time, so the times of the last change count too."""
        alike = all(getattr(original, each) == getattr(copy, each) for each in ("st_size", "st_mtime_ns", "st_mode"))
        return alike and original.st_ctime <= copy.st_ctime <= self._last_made


def _copy_quickly(source: Path, target: Path) -> None:
    """With one `cp` for each core, which clones where the file system can. What they fail to copy is left out."""
    target.mkdir(parents=True)
    with suppress(OSError), helper_locks() as locks, ExitStack() as running:
        names = [f"./{name}" for name in os.listdir(source) if name not in TOOL_CACHES]
        for first in range(min(COPIERS, len(names))):
            command = ["cp", "-cpPR" if sys.platform == "darwin" else "-pPR", *names[first::COPIERS], str(target)]
            running.enter_context(subprocess.Popen(command, cwd=source, stderr=subprocess.DEVNULL, pass_fds=locks))


def read_text(file: Path) -> str | None:
    """None for a file that is large, binary or unreadable."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= LARGEST_REWRITTEN and b"\0" not in (content := file.read_bytes()):
            return os.fsdecode(content)
    return None


def write_like(original: Path, file: Path, text: str) -> None:
    """Write a new file with the original's permissions."""
    file.unlink(missing_ok=True)
    file.write_bytes(os.fsencode(text))
    shutil.copymode(original, file)


def started_by(python: Path, script: re.Match[str]) -> str:
    """The text of a `PYTHON_SCRIPT`, for another interpreter."""
    start = f"#!{python}{script['options']}\n"
    if len(os.fsencode(start)) > LONGEST_SHEBANG or " " in str(python):
        start = f"#!/bin/sh\n'''exec' {shlex.quote(str(python))}{script['options']} \"$0\" \"$@\"\n' '''\n"
    return start + script.string[script.end() :]

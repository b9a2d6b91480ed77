"""Moves a folder's files from one version to another, and loses none."""

import glob
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orxtra.core.files import EXECUTABLE, LINK, PLAIN, Change, Version
from orxtra.workspace.survey import HALF_WRITTEN, existing


def kind_of(mode: int) -> int:
    return LINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & stat.S_IXUSR else PLAIN


def read(folder: Path, path: str) -> Version | None:
    for _, status in existing(folder, [path]):
        if stat.S_ISLNK(status.st_mode):
            return Version(LINK, os.fsencode(os.readlink(folder / path)))
        return Version(kind_of(status.st_mode), (folder / path).read_bytes(), stat.S_IMODE(status.st_mode))
    return None


def in_the_way(folder: Path, changes: Sequence[Change]) -> list[str]:
    """The files that `apply` would destroy: those that are neither the old version nor the new one."""
    leaving = {change.path for change in changes if change.new is None}
    found = set()
    for change in changes:
        if read(folder, change.path) not in (change.old, change.new):
            found.add(change.path)
        elif change.new:
            found.update(set(obstacles(folder, change.path)) - leaving)
    return sorted(found)


def obstacles(folder: Path, path: str) -> Iterator[str]:
    """The files that stand where this one needs a folder, or lie in a folder that stands where it belongs."""
    for parent in reversed(PurePosixPath(path).parents[:-1]):
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            yield str(parent)
            return
    if not (folder / path).is_symlink():
        for inside, folders, files in os.walk(folder / path):
            links = [name for name in folders if os.path.islink(f"{inside}/{name}")]
            yield from (os.path.relpath(f"{inside}/{name}", folder) for name in files + links)


def apply(folder: Path, changes: Sequence[Change], *, keep: Path | None = None) -> None:
    """Each file is replaced whole, so after a crash it is old or new, and applying again finishes the job.

    A folder that this leaves empty is removed, unless it is `keep`.
    """
    for change in sorted(changes, key=lambda change: change.new is not None):
        if read(folder, change.path) == change.new:
            continue
        if change.new:
            write(folder / change.path, change.new)
        else:
            remove(folder / change.path)
            _remove_if_empty((folder / change.path).parent, folder, keep)


def undo(folder: Path, changes: Sequence[Change], *, keep: Path | None = None) -> None:
    """Take back those of the changes that have been made, and that nobody has built on since."""
    back = [change.reversed() for change in changes if read(folder, change.path) == change.new]
    blocked = set(in_the_way(folder, back))
    apply(folder, [each for each in back if blocked.isdisjoint(obstacles(folder, each.path))], keep=keep)


def write(file: Path, version: Version) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so a replay clears away what a crash left.
    temporary = file.with_name(f"{HALF_WRITTEN}{zlib.crc32(os.fsencode(file.name)):08x}")
    temporary.unlink(missing_ok=True)
    try:
        if version.kind == LINK:
            os.symlink(version.content, temporary)
        else:
            _write_whole(temporary, version, _permissions(file, version))
        if file.is_dir() and not file.is_symlink():
            for inside, _, _ in os.walk(file, topdown=False):
                os.rmdir(inside)  # fails unless it is empty
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
    _purge_bytecode(file)


def remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _purge_bytecode(file)


def _remove_if_empty(folder: Path, top: Path, keep: Path | None) -> None:
    with suppress(OSError):
        while folder not in (top, keep):
            folder.rmdir()
            folder = folder.parent


def _write_whole(file: Path, version: Version, permissions: int | None) -> None:
    initial = permissions if permissions is not None else 0o777 if version.kind == EXECUTABLE else 0o666
    with open(file, "xb", opener=lambda name, flags: os.open(name, flags, initial)) as stream:
        stream.write(version.content)
        stream.flush()
        if permissions is not None:
            os.fchmod(stream.fileno(), permissions)  # whatever the umask
        os.fsync(stream.fileno())


def _permissions(file: Path, version: Version) -> int | None:
    if version.permissions is not None or file.is_symlink() or not file.is_file():
        return version.permissions
    mode = file.stat().st_mode
    if kind_of(mode) == version.kind:
        return stat.S_IMODE(mode)
    # Whoever may read it may run it, or nobody may.
    return stat.S_IMODE(mode | (mode & 0o444) >> 2 if version.kind == EXECUTABLE else mode & ~0o111)


def _purge_bytecode(file: Path) -> None:
    """Python trusts its cache when the source has the same size and was written in the same second."""
    if file.suffix == ".py":
        cache = file.with_name("__pycache__")
        with suppress(OSError):
            for compiled in cache.glob(f"{glob.escape(file.stem)}.*.pyc"):
                compiled.unlink()
            cache.rmdir()

"""Questions about single files and folders: whether one exists, is a cache or has changed, and what a folder holds."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage", ".DS_Store"}
HALF_WRITTEN = ".orxtra-"
SECOND = 1_000_000_000

Identity: TypeAlias = tuple[int, int]  # device and inode
Signature: TypeAlias = tuple[int, ...]


def is_cache_or_internal(path: str) -> bool:
    """Whether the path is in a cache or belongs to orxtra, and so never counts as a change."""
    return any(part in CACHES or part == ".orxtra" or part.startswith(HALF_WRITTEN) for part in path.split("/"))


def own_files(state_file: Path | None) -> frozenset[Identity]:
    """The files that this process writes to, which may lie in the workspace: its state, and its redirected output."""
    names: list[int | str] = [1, 2]
    if state_file:
        names += (f"{state_file.resolve()}{suffix}" for suffix in ("", "-wal", "-shm"))
    found = set()
    for name in names:
        with suppress(OSError):
            status = os.stat(name)
            found.add((status.st_dev, status.st_ino))
    return frozenset(found)


def existing(
    folder: Path, paths: Iterable[str], but: Collection[Identity] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    """Those of the paths that are files or links, and are not reached through a link."""
    root, real_folders = str(folder), {"": True}

    def is_real(parent: str) -> bool:
        if parent not in real_folders:
            real_folders[parent] = is_real(parent.rpartition("/")[0]) and not os.path.islink(f"{root}/{parent}")
        return real_folders[parent]

    for path in paths:
        if not is_real(path.rpartition("/")[0]):
            continue
        try:
            status = os.lstat(f"{root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) and (status.st_dev, status.st_ino) not in but:
            yield path, status


def signature(status: os.stat_result) -> Signature | None:
    """The `stat` fields that change when the file does. Take them before reading the file.

    None for a file so fresh that another write could fall in the same tick of the file system's clock.
    """
    tick = SECOND // 50 if status.st_ctime_ns % SECOND else 2 * SECOND
    if time.time_ns() - status.st_ctime_ns < tick:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_mode


def names_in(folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sorted names of its files and links, and of its folders. It is read again only when it has changed."""
    try:
        status = os.stat(folder)
        read = _read_names if (now := signature(status)) else _read_names.__wrapped__
        return read(_Folder(folder, status.st_dev, now))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return (), ()


@dataclass(frozen=True)
class _Folder:
    path: str = field(compare=False)  # a copy is renamed for each task that takes it over
    device: int
    signature: Signature | None


@lru_cache(maxsize=8192)
def _read_names(folder: _Folder) -> tuple[tuple[str, ...], tuple[str, ...]]:
    with os.scandir(folder.path) as entries:
        is_folder = {each.name: each.is_dir(follow_symlinks=False) for each in entries}
    names = sorted(is_folder)
    return tuple(name for name in names if not is_folder[name]), tuple(filter(is_folder.get, names))


def content_hash(file: Path) -> str | None:
    """None if there is no such file."""
    if os.path.isfile(file):
        with suppress(FileNotFoundError), file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def delete_path(path: Path) -> None:
    """Delete a file, a link or a folder, with any read-only folders inside it."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for _ in range(3):  # the git of a killed owner may still be filling it
        shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(stat.S_IRWXU)
        for inside, names, _ in os.walk(path):
            for name in names:
                if not os.path.islink(f"{inside}/{name}"):
                    os.chmod(f"{inside}/{name}", stat.S_IRWXU)
        shutil.rmtree(path)


def listed(paths: Collection[str], most: int = 10) -> str:
    """Paths for a message."""
    shown = os.fsencode(", ".join(sorted(paths)[:most])).decode(errors="replace")
    return shown if len(paths) <= most else f"{shown} and {len(paths) - most:,} more"

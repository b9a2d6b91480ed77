"""A folder of files that can be turned into a git tree, again and again, at about the cost of `git status`."""

import os
import stat
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.files.environments import is_environment
from orxtra.files.file_status import Identity, existing, is_cache_or_internal
from orxtra.files.git.command import Git, GitError, joined
from orxtra.files.git.filters import Filters
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.git.pins import Pins
from orxtra.files.git.trees import Trees

TRIES = 3
WORKSPACE = "workspace"
# Files that git does not have already are copied only up to these limits, unless they are somebody's work to land.
MOST_UNTRACKED_FILES = 20_000
MOST_UNTRACKED_BYTES = 256 * MIB


@dataclass(slots=True)
class Untracked:
    """The paths that an index does not have."""

    files: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # files, and folders that were not entered
    empty_folders: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # environments that are ignored, or are virtual environments
    repositories: list[str] = field(default_factory=list)  # folders that have a `.git` of their own
    caches: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Snapshot:
    """All that counts as work in a folder."""

    tree: str
    ignored: str | None = None  # the tree of its ignored files, less caches and installed packages
    empty_folders: tuple[str, ...] = ()
    commit: str | None = None  # the one that these files go on from, if that is not the user's HEAD


class Checkout:
    """It keeps an index of its own. A file stays in that while it exists, so one that becomes ignored is not lost."""

    def __init__(
        self,
        trees: Trees,
        top: Path,
        rules: IgnoreRules,
        pins: Pins,
        *,
        owner: str = WORKSPACE,
        own_files: Collection[Identity] = (),
    ) -> None:
        """`rules` are those that are in no `.gitignore`. `owner` names its index and its pins."""
        self.trees, self.top, self.rules, self.pins, self.owner = trees, top, rules, pins, owner
        self.repository = trees.repository
        self.filters = Filters(self.repository, trees) if self.repository and trees.in_repository else None
        self.prefix = self.repository.prefix if self.repository else ""
        self.folder = top / self.prefix  # where tasks work
        self.links: frozenset[str] = frozenset()  # linked paths and environments. No snapshot has them
        self.left_out: frozenset[str] = frozenset()  # nor these files
        self.brought: Mapping[str, str | None] = {}  # the hashes of the ignored files that a copy was given
        self.untracked = Untracked()  # as of the last snapshot
        self.own_files = own_files
        self._index = trees.home / f"{owner}.{os.getpid()}.index"  # a killed owner's git may still be writing its own
        self._lock = threading.RLock()
        self._tree: str | None = None  # what the index holds
        self._tracked: set[str] = set()
        self._tracked_at: object = None  # the status of the user's index when `_tracked` was read
        self._forget()

    def snapshot(self) -> str:
        """The tree of all files that are not ignored, as they are now."""
        with self._lock:
            for _ in range(TRIES - 1):
                with suppress(GitError):  # most likely a file went away as it was read
                    return self._snapshot()
                self._forget()
            return self._snapshot()

    def pin(self, *objects: str | None) -> None:
        # Git knows the empty tree without storing it, and `git fsck` calls a ref to it broken.
        self.pins.keep(self.owner, *(each for each in objects if each != self.trees.empty))

    def from_workspace(self, path: str) -> str:
        """A path that starts at the top of the checkout, as seen from the workspace."""
        return self.repository.from_workspace(path) if self.repository else path

    @property
    def _indexer(self) -> Git:
        return self.trees.git_in(self.top, self._index)

    def _forget(self) -> None:
        self._tree, self._tracked, self._tracked_at = None, set(), None
        for suffix in ("", ".lock"):
            Path(f"{self._index}{suffix}").unlink(missing_ok=True)

    def _snapshot(self) -> str:
        if not self._index.exists():
            self._forget()
        touched, others = self._look() if self._tree else ([], None)
        changed = self._update_index({*touched, *self._newly_tracked()})
        if others is None:
            others = self._indexer.paths("ls-files", "-z", "--others", "--directory")
        self.untracked = self._sort_untracked({path.removesuffix("/") for path in others})
        if self._update_index(self.untracked.files, self._renamed_by_case()) or changed or not self._tree:
            self._tree = self._indexer.line("write-tree")
            if self.owner == WORKSPACE:  # whoever needs an earlier snapshot has pinned it
                self.pins.release(self.owner)
            self.pin(self._tree)
        return self._tree

    def _look(self) -> tuple[list[str], list[str] | None]:
        """The files of the index that may have changed and, if that is known too, the paths that it lacks."""
        return self._indexer.paths("diff-files", "-z", "--name-only"), None

    def _update_index(self, paths: Collection[str], gone: Collection[str] = ()) -> bool:
        present = {path for path, _ in existing(self.top, paths, self.own_files)}
        if gone := [*gone, *(path for path in paths if path not in present)]:
            self._indexer("update-index", "-z", "--force-remove", "--stdin", stdin=joined(gone))
        if present:
            self._indexer(
                "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=joined(sorted(present))
            )
        return bool(paths)

    def _renamed_by_case(self) -> list[str]:
        """Where the file system ignores case, the old name of a file that was renamed so still seems to exist."""
        if not (self.untracked.files and (self.top / ".GIT").exists()):
            return []
        new = {path.casefold() for path in self.untracked.files}
        return [path for path in self._indexer.paths("ls-files", "-z") if path.casefold() in new]

    def _newly_tracked(self) -> Collection[str]:
        """What the user's git has come to track, in submodules too. It counts even if a rule would ignore it."""
        if not (self.repository and self.repository.index.exists()):
            return ()
        status = self.repository.index.stat()
        if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) == self._tracked_at:
            return ()
        git = self.repository.git
        if not self.trees.in_repository:  # a diff has no use for their content, and git would have to store it
            self.links = frozenset(git.paths("ls-files", "-z", "--", ":(attr:filter=lfs)"))
        earlier, self._tracked = self._tracked, set(git.paths("ls-files", "-z", "--recurse-submodules")) - self.links
        self._tracked_at = stamp
        return self._tracked - earlier

    def _sort_untracked(self, others: set[str]) -> Untracked:
        """Walk down from the paths."""
        top, rules, passed_over = self.top, self.rules.copy(), self.links | self.left_out
        is_limited = self.owner == WORKSPACE and not self.trees.in_repository
        found, pending, size = Untracked(), list(others), 0
        while pending:
            if (path := pending.pop()) in passed_over:
                continue
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                status = os.lstat(top / path)
                is_folder = stat.S_ISDIR(status.st_mode)
                is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                ignored = rules.ignores(top, path + "/" * is_folder)
                if is_cache_or_internal(path):
                    found.caches.append(path)
                # Before Python 3.13 `venv` writes no `.gitignore`, and many projects have no rule for it.
                elif is_environment(top / path) and (ignored or (top / path / "pyvenv.cfg").is_file()):
                    found.packages.append(path)
                elif ignored or (is_file and path in self.brought):  # whatever the task has done to the rules
                    found.ignored.append(path)
                elif is_folder:
                    pending += self._enter(path, found)
                elif is_file and (status.st_dev, status.st_ino) not in self.own_files:
                    found.files.append(path)
                    size += status.st_size
            if is_limited and (len(found.files) > MOST_UNTRACKED_FILES or size > MOST_UNTRACKED_BYTES):
                most = f"{MOST_UNTRACKED_FILES:,} files or {MOST_UNTRACKED_BYTES // MIB} MiB"
                raise TaskError(f"the workspace holds more than {most} that git neither tracks nor ignores")
        return found

    def _enter(self, path: str, found: Untracked) -> list[str]:
        names = os.listdir(self.top / path)
        if ".git" in names:
            found.repositories.append(path)
            if self.owner == WORKSPACE:
                return []
            names.remove(".git")
        if not names:
            found.empty_folders.append(path)
        return [f"{path}/{name}" for name in names]


def ignored_work(top: Path, ignored: Iterable[str]) -> tuple[list[str], list[str]]:
    """The files at or under the ignored paths, and the paths that were left out because they hold too much."""
    files: list[str] = []
    too_large, total = [], 0
    for path in sorted(ignored):
        found, size = [], 0
        for name, status in existing(top, _files_under(top, path)):
            found.append(name)
            size += status.st_size
            if len(files) + len(found) > MOST_UNTRACKED_FILES or total + size > MOST_UNTRACKED_BYTES:
                too_large.append(path)
                break
        else:
            files += found
            total += size
    return files, too_large


def _files_under(top: Path, path: str) -> Iterator[str]:
    """Caches and installed packages are nobody's work."""
    if (top / path).is_symlink() or not (top / path).is_dir():
        yield path
    elif not (is_environment(top / path) or (top / path / "CACHEDIR.TAG").exists()):
        for name in os.listdir(top / path):
            if name != ".git" and not is_cache_or_internal(name):
                yield from _files_under(top, f"{path}/{name}")

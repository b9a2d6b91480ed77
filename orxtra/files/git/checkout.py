"""A folder of files that can be turned into a git tree, again and again, at about the cost of `git status`."""

import os
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.files.file_status import Identity, existing
from orxtra.files.git.command import Git, GitError, joined
from orxtra.files.git.filters import Filters
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.git.pins import Pins
from orxtra.files.git.trees import Trees
from orxtra.files.git.untracked import MOST_UNTRACKED_BYTES, MOST_UNTRACKED_FILES, Untracked, sort_untracked

TRIES = 3
WORKSPACE = "workspace"


class TooLarge(TaskError):
    def __init__(self) -> None:
        super().__init__(
            f"the workspace holds more than {MOST_UNTRACKED_FILES:,} files or {MOST_UNTRACKED_BYTES // MIB} MiB that "
            "git neither tracks nor ignores"
        )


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
            self._pin_snapshot(self._tree)
        return self._tree

    def _look(self) -> tuple[list[str], list[str] | None]:
        """The files of the index that may have changed and, if that is known too, the paths that it lacks."""
        return self._indexer.paths("diff-files", "-z", "--name-only"), None

    def _pin_snapshot(self, tree: str) -> None:
        self.pins.release(self.owner)  # whoever needs an earlier one has pinned it
        self.pin(tree)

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
        is_workspace = self.owner == WORKSPACE
        limited = is_workspace and not self.trees.in_repository
        found = sort_untracked(
            self.top,
            others,
            self.rules.copy(),
            passed_over=self.links | self.left_out,
            enter_repositories=not is_workspace,
            own_files=self.own_files,
            limited=limited,
        )
        if limited and found.is_too_large:
            raise TooLarge
        return found

"""A task's own copy of the files. Its HEAD is the snapshot that it began from, so `git diff` shows only its work."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.files import environments, globs, versions
from orxtra.files.file_status import content_hash, delete_path, existing
from orxtra.files.git.checkout import Checkout, Snapshot, ignored_work
from orxtra.files.git.command import GitError, joined
from orxtra.files.git.own_repository import OwnRepository, literal_rule
from orxtra.files.git.trees import Entry
from orxtra.files.layout import delete_copies

MOST_ARGUMENTS = 100
MOST_EDITS, MOST_EDITED_BYTES = 20, MIB  # up to these, reading files again is quicker than writing the index


class CopyLost(TaskError):
    def __init__(self) -> None:
        super().__init__("its copy was removed or damaged, and the work in it is lost")


class PrivateCopy(Checkout):
    """Its trees also have files that are not on disk: the hidden tests, and those of a submodule that is linked."""

    def __init__(self, source: Checkout, top: Path, owner: str, hidden: Sequence[str] = ()) -> None:
        """`source` is the checkout or the copy whose environments it is given. `hidden` are globs."""
        super().__init__(source.trees, top, source.rules, source.pins, owner=owner)
        self.source, self.base, self.filters = source, self.trees.empty, source.filters
        self.parent: str | None = None  # the commit that its history goes on from, if that is not the user's HEAD
        self.generated: Sequence[str] = ()  # globs of ignored files that count as work whatever their size
        self.too_large: list[str] = []  # ignored paths that the last `full_snapshot` left out
        self.repositories: set[str] = set()  # the folders in which the task has run `git init`
        self._repository, self.hidden_globs = OwnRepository(self.trees, top), hidden
        self.hidden_files: dict[str, Entry] = {}
        self._linked: dict[str, Entry] = {}
        self._touched: set[str] = set()  # files that the task has written, or whose permissions it has changed
        self._edits: dict[str, Entry] = {}  # files that the last snapshot took from the disk, and left out of the index
        # The index of the task's own git, which holds files as the user's filters and line-end settings would.
        self._head_index = self.trees.home / f"{owner}.{os.getpid()}.head"
        self._head_tree: str | None = None  # the files that it was made from. None while no file needs converting

    # Making and removing it.

    def create(self, base: Snapshot, spare: "PrivateCopy | None" = None) -> None:
        """Fill it with the base. The folder of a `spare` is taken over, which saves writing most of the files."""
        self.remove()
        self.top.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # git forgets which files were private
        self._touched, self.repositories, self.brought = set(), set(), {}
        self._set_base(base.tree)
        if spare:
            try:
                self._take_over(spare)
            except (GitError, OSError):  # it was damaged, so start from nothing
                self.remove()
            spare.remove()
        self.top.mkdir(exist_ok=True)
        self._begin_from(base.tree)
        self._make_folders(base.empty_folders)
        environments.provide(self.source.top, self.top, self.links, afresh=True)

    def reopen(self, base: str) -> bool:
        """Take up the copy that an earlier process left. False if it is gone or damaged."""
        if not (self.top.is_dir() and self.trees.has(base)):
            return False
        self._set_base(base)
        try:
            now = self.snapshot()
        except CopyLost:
            return False
        if self._repository.exists():
            self._repository.attach(self._unseen)
            if self.hidden_files:  # the process may have died while they were there
                self._check_out(now)
        else:
            self.rebase(base, self.full_snapshot())
        self.link()
        return True

    def rebase(self, base: str, work: Snapshot) -> None:
        """Make `base` its HEAD, and `work` its files."""
        now = self.full_snapshot()
        self._set_base(base)
        self._begin_from(base)
        self._check_out(work.tree)
        self._restore_untracked(self.full_snapshot() if now.ignored else now, work)

    def link(self) -> None:
        """Give it again the links, environments and ignored files that the task has removed. No such removal lands."""
        environments.provide(self.source.top, self.top, self.links, afresh=False)
        for path in self.brought:
            if not os.path.lexists(file := self.top / path) and file.parent.is_dir():
                self._bring_again(path)

    def leave_out(self, paths: Collection[str]) -> None:
        """Let new files stay on disk without being part of any snapshot."""
        with self._lock:
            self.left_out |= set(paths)
            self._indexer("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))
            self._tree = self._indexer.line("write-tree")
            self.pin(self._tree)
            self._repository.attach(self._unseen)

    def own_packages(self) -> str:
        """Empty unless packages were added to it or removed since it was made. Then a hash of those that it has."""
        given = environments.Record.around(self.top)
        now = environments.packages_in(self.top, {*self.links, *self.untracked.packages})
        return "" if given and given.packages == now else now

    def become_spare(self, used: "PrivateCopy") -> None:
        """Take the folder of a copy that is no longer needed, so that its path is free again."""
        self.remove()
        self._move_here(used)
        self._touched, self.links = set(used._touched), used.links

    def remove(self) -> None:
        delete_copies(self.top, environments.beside(self.top))
        self._forget()
        self._head_index.unlink(missing_ok=True)
        self._head_tree = None

    # Reading and writing its files.

    def snapshot(self) -> str:
        if not self.top.is_dir():
            raise CopyLost
        with self._lock:
            tree = self.trees.with_entries(super().snapshot(), self._edits | self.hidden_files | self._linked)
        self.repositories.update(self.untracked.repositories)
        # A folder that was removed is made again by whatever next writes a file into it.
        if not self._repository.exists() and not all(new for _, new in self.trees.entries(self.base, tree).values()):
            raise CopyLost
        self.pin(tree)
        return tree

    def full_snapshot(self) -> Snapshot:
        with self._lock:
            tree = self.snapshot()
            paths = (path for path in self.untracked.ignored if not self._is_as_brought(path))
            files, self.too_large = ignored_work(self.top, paths)
            files += self._generated_files()
            self.pin(ignored := self.trees.of_files(self.top, files) if files else None)
            return Snapshot(tree, ignored, tuple(sorted(self.untracked.empty_folders)))

    def restore(self, wanted: Snapshot, *, ignored: bool = True) -> None:
        """Make its files those of the snapshot. Caches and installed packages stay."""
        with self._lock:
            now = self.full_snapshot()
            if now.tree != wanted.tree:
                self._check_out(wanted.tree)
                if ignored and now.ignored:  # the rules may have changed with the files
                    now = self.full_snapshot()
            self._restore_untracked(now if ignored else replace(now, ignored=wanted.ignored), wanted)

    def changed_from(self, tree: str, now: str | None = None) -> set[str]:
        """The tree's files that are changed or deleted, by a snapshot of `now` if there is one. Not new files."""
        with self._lock:
            if not now and self._tree and self._repository.exists() and self._index.exists():
                with suppress(GitError):
                    edits = self._read_edits(touched := self._indexer.paths("diff-files", "-z", "--name-only"))
                    if len(edits) == len(touched) and self.trees.with_entries(self._tree, edits) == self._visible(tree):
                        return set()  # which spares the search for new files
            return {path for path, (old, _) in self.trees.entries(tree, now or self.snapshot()).items() if old}

    def put_back(self, tree: str, paths: Collection[str]) -> None:
        """Make these paths as they are in the tree. Call it right after a snapshot."""
        with self._lock:
            if paths and self._tree:
                if self._update_index(self._edits):  # or they would all be written again
                    self._tree, self._edits = self._indexer.line("write-tree"), {}
                self._check_out(self.trees.mix(self._tree, tree, paths))

    def undo_head_moves(self) -> None:
        """If the task has moved HEAD off its starting point, put back the files that this took away.

        `git checkout main` removes the user's uncommitted work from the copy, which must not land as a deletion.
        """
        if not self._repository.exists():
            self.snapshot()  # which notices if more is gone than its `.git`
        elif moved := self._repository.left_start():
            start, fork = (self.trees.of_commit(each) for each in moved)
            work = self.full_snapshot()
            tree = self.trees.merge(self.trees.replay(start, fork, onto=self.base), self.base, work.tree)
            self.rebase(self.base, Snapshot(tree, work.ignored, work.empty_folders))

    def show(self, tree: str, *, hidden: bool) -> None:
        """Check out a tree for a while. Call it right after a snapshot, and `restore` or `hide_again` afterwards."""
        shown = self.trees.with_entries(tree, dict.fromkeys(self._linked)) if hidden else self._visible(tree)
        self.pin(shown)
        self._read_tree(shown)

    def hide_again(self, before: Snapshot, *, ignored: bool) -> None:
        """Remove the hidden files, and whatever was written while they were there, since it may quote them."""
        self._check_out(self.snapshot())
        self.restore(before, ignored=ignored)
        for cache in self.untracked.caches:
            delete_path(self.top / cache)

    def hides(self, path: str) -> bool:
        return globs.matches(self.from_workspace(path), self.hidden_globs)

    def _restore_untracked(self, now: Snapshot, wanted: Snapshot) -> None:
        """The ignored files and the empty folders."""
        if now.ignored != wanted.ignored:
            with self.trees.changes(now.ignored or self.trees.empty, wanted.ignored or self.trees.empty) as changes:
                # No snapshot has a file that is as it was brought.
                for change in (each for each in changes if each.path in self.brought):
                    if not change.new:
                        self._bring_again(change.path)
                    elif not change.old and self._is_as_brought(change.path):
                        (self.top / change.path).unlink()
                needed = [change for change in changes if change.new or change.path not in self.brought]
                versions.apply(self.top, needed, keep=self.folder)
        for folder in set(now.empty_folders) - {*wanted.empty_folders, self.prefix.rstrip("/")}:
            with suppress(OSError):
                os.removedirs(self.top / folder)
        self._make_folders(wanted.empty_folders)

    def _bring_again(self, path: str) -> None:
        """Unless the source's has changed since."""
        is_same = self.brought[path] and content_hash(self.source.top / path) == self.brought[path]
        if is_same and not any(versions.obstacles(self.top, path)):
            (self.top / path).unlink(missing_ok=True)
            shutil.copy(self.source.top / path, self.top / path)

    def _is_as_brought(self, path: str) -> bool:
        return path in self.brought and content_hash(self.top / path) == self.brought[path]

    def _generated_files(self) -> list[str]:
        ignored = tuple(f"{path}/" for path in self.untracked.ignored)
        patterns = [form for each in self.generated for form in (each, f"{each}/**")] if ignored else ()
        found = (os.path.normpath(self.prefix + path) for each in patterns for path in globs.find(self.folder, each))
        return [path for path in found if f"{path}/".startswith(ignored) and not self._is_as_brought(path)]

    @property
    def _unseen(self) -> list[str]:
        return sorted({*self.links, *self.left_out, *self.brought})

    def _make_folders(self, folders: Sequence[str]) -> None:
        for folder in (self.prefix, *folders):
            with suppress(FileExistsError, NotADirectoryError):  # a merge has put a file there
                (self.top / folder).mkdir(parents=True, exist_ok=True)

    def _visible(self, tree: str) -> str:
        return self.trees.with_entries(tree, dict.fromkeys(self.hidden_files | self._linked))

    def _check_out(self, tree: str) -> None:
        """The index must be up to date."""
        self.pin(visible := self._visible(tree))
        self._read_tree(visible)

    def _read_tree(self, tree: str, dirty: Collection[str] = ()) -> None:
        """`dirty` are the files that differ from the index."""
        indexed, self._tree = self._tree, None
        changed, self._edits = {*self.trees.paths(indexed, tree), *dirty, *self._edits} if indexed else set(), {}
        # Writing a few files is quicker than reading the whole tree.
        if not indexed or len(changed) > MOST_ARGUMENTS or changed != self.trees.files_at(tree, changed).keys():
            self._indexer("read-tree", "--reset", "-u", tree)
        elif changed:
            self._indexer("--literal-pathspecs", "restore", "--source", tree, "--staged", "--worktree", "--", *changed)
        self._tree = tree
        for path in changed:
            versions.purge_bytecode(self.top / path)

    def _set_base(self, base: str) -> None:
        self.base = base
        if self.hidden_globs:
            self.hidden_files = {path: entry for path, entry in self.trees.files(base).items() if self.hides(path)}
        self._linked = {}
        for link in self.links:
            if entry := self.trees.at(base, link):
                if not (self.source.top / link / ".git").exists():
                    message = f"isolate.link takes submodules and paths that git ignores, and it does not ignore {link}"
                    raise TaskError(message, final=True)
                self._linked |= {f"{link}/{path}": each for path, each in self.trees.files(entry.blob).items()}

    def _begin_from(self, base: str) -> None:
        """Check out the base, and give it a new repository that has the base as its HEAD."""
        refs = self.repository.git.line("show-ref", "--head", fine=(0, 1)).split("\n") if self.repository else []
        parent = self.parent or next((line.split()[0] for line in refs if line.endswith(" HEAD")), None)
        visible = self._visible(base)
        self._read_tree(visible)
        history = not self.hidden_globs  # an old commit may hold a hidden test, under any name
        start = self.trees.commit(self._as_user_would_add(visible, parent), parent if history else None)
        self.pin(base, visible, start)
        index = self._head_index if self._head_tree else self._index
        self._repository.create(start, index, refs, self._unseen, history=history)

    def _as_user_would_add(self, visible: str, parent: str | None) -> str:
        """The files that are checked out, after the user's filters and line-end settings, as a tree and an index."""
        known, self._head_tree = self._head_index.exists() and self._head_tree, None
        # Files that are as the commit has them need no filter.
        entries = self.trees.entries(known or self.trees.of_commit(parent), visible)
        if not (self.filters and (known or self.filters.may_convert(visible, entries))):
            return visible
        if not known:
            shutil.copy2(self._index, self._head_index)
        git = self.filters.repository.git_in(self.top, self._head_index)
        try:
            git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(entries))
            present = (path for path, (_, new) in entries.items() if new)
            git("update-index", "-z", "--add", "--replace", "--stdin", stdin=joined(present))
            added = git.line("write-tree")
        except GitError:  # a filter is not installed, or objects of the index have been collected
            return visible
        self._head_tree = visible
        return added

    def _move_here(self, other: "PrivateCopy") -> None:
        other.top.rename(self.top)
        environments.beside(other.top).rename(environments.beside(self.top))
        other._index.rename(self._index)
        if other._head_tree:
            other._head_index.rename(self._head_index)
        self._tree, self._head_tree = other._tree, other._head_tree

    def _take_over(self, spare: "PrivateCopy") -> None:
        """Move a spare's folder and indexes here, and remove every trace of the task that used it."""
        self._move_here(spare)
        for path in (".git", *spare._touched, *(spare.links - self.links)):
            if not (self.top / path).parent.resolve().is_relative_to(self.top.resolve()):
                raise GitError(f"{path} lies behind a link")
            with suppress(NotADirectoryError):
                delete_path(self.top / path)
        self._read_tree(self._visible(self.base), self._indexer.paths("diff-files", "-z", "--name-only"))
        self._indexer("clean", "-ffdxq", *(f"--exclude={literal_rule(path)}" for path in self.links))
        mode = self.top.stat().st_mode
        for folder in self.trees.folders(self._visible(self.base)):
            if os.lstat(f"{self.top}/{folder}").st_mode != mode or os.path.lexists(f"{self.top}/{folder}/.git"):
                raise GitError(f"{folder} has been changed in a way that git does not see")

    def _look(self) -> tuple[list[str], list[str] | None]:
        """One process does for both. It reads each file that was only touched again, which is rare in a copy."""
        lines = self._indexer.paths("ls-files", "-z", "-t", "--modified", "--others", "--directory")
        touched, others = ([line[2:] for line in lines if line[0] == tag] for tag in "C?")
        self._edits = self._read_edits(touched)
        touched = [path for path in touched if path not in self._edits]
        return touched, None if any((self.top / path).is_dir() for path in touched) else others

    def _read_edits(self, paths: Collection[str]) -> dict[str, Entry]:
        """Those of the files that exist, if they are few and small."""
        sizes = {path: status.st_size for path, status in existing(self.top, paths)}
        if len(sizes) <= MOST_EDITS and sum(sizes.values()) <= MOST_EDITED_BYTES:
            with suppress(OSError):  # git will say what is wrong
                return {path: self.trees.stored(each) for path in sizes if (each := versions.read(self.top, path))}
        return {}

    def _forget(self) -> None:
        super()._forget()
        self._edits = {}

    def _update_index(self, paths: Collection[str], gone: Collection[str] = ()) -> bool:
        self._touched.update(paths)
        return super()._update_index(paths, gone)

    def _newly_tracked(self) -> Collection[str]:
        return self.trees.files(self._visible(self.base)) if self._tree is None else ()

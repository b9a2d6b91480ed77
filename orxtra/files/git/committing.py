"""Commits one change, and leaves the user's own edits and staged files as they are."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.files.file_status import listed
from orxtra.files.git.command import OWN_IDENTITY, Git, GitError
from orxtra.files.git.filters import Filters
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import SUBMODULE, Entry, MergeConflict, Trees

MOST_ARGUMENTS = 200
MOST_SEARCHED_COMMITS = 50

Entries = dict[str, Entry | None]  # by path. None stands for no file


class Busy(GitError):
    """Another git holds the index or the branch, or has just changed it."""


class NotCommittable(GitError):
    """The change does not apply to the commit."""


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str | None


class Committer:
    """All but `make` blocks."""

    def __init__(self, repository: Repository, trees: Trees, filters: Filters | None = None) -> None:
        self._repository, self._trees, self._git = repository, trees, repository.git
        self._filters = filters or Filters(repository, trees)
        self._without_conflicts: object = object()  # the last version of the index that had none

    # Making the commit.

    def tree_with(self, parent: str | None, before: str, after: str) -> str | None:
        """The parent's tree with the change from `before` to `after`. None if that changes nothing in it."""
        trees, current = self._trees, self._trees.of_commit(parent)
        changed = trees.entries(before, after)
        if inside := [path for path in changed if self._is_in_submodule(current, path)]:
            raise GitError(f"it cannot commit {listed(inside)}, which a submodule holds")
        # A file that is just as the parent has it needs no converting.
        olds = {path: old for path, (old, _) in changed.items() if old and old != trees.at(current, path)}
        news = {path: new for path, (_, new) in changed.items() if new}
        old = trees.with_entries(before, self._filters.as_added(current, olds))
        new = trees.with_entries(after, self._filters.as_added(current, news))
        try:
            merged = trees.merge(old, current, new)
        except MergeConflict as conflict:
            raise NotCommittable(
                f"its change to {listed(conflict.paths)} builds on uncommitted edits: commit those, and resume"
            ) from None
        return None if merged == current else merged

    def was_committed(self, since: str | None, before: str, after: str) -> bool:
        """Whether a commit of the branch has taken the change in, as the user's `git commit -a` would."""
        newer = self._git.line("rev-list", "--reverse", "HEAD", *([f"^{since}"] if since else []), "--", fine=(0, 128))
        for commit in newer.split()[-MOST_SEARCHED_COMMITS:]:
            with suppress(NotCommittable):
                if not self.tree_with(commit, before, after):
                    return True
        return False

    async def make(self, tree: str, parent: str | None, message: str, *, merging: str | None = None) -> Commit:
        """Write the commit object. No branch moves. Cancelling it ends a signing program that waits for a person."""
        arguments = ["commit-tree", *(word for each in (parent, merging) if each for word in ("-p", each)), tree]
        text = f"{message.strip()}\n".encode(errors="replace")  # it may hold a file's name that is not UTF-8
        if self._repository.is_on("commit.gpgsign"):
            arguments.insert(1, "-S")
        try:
            return Commit(await self._git.cancellable(*arguments, stdin=text), parent)
        except GitError:
            if await asyncio.to_thread(self._has_identity):
                raise
        return Commit(await Git(self._repository.top, OWN_IDENTITY).cancellable(*arguments, stdin=text), parent)

    def _has_identity(self) -> bool:
        return all(self._git("var", f"GIT_{role}_IDENT", fine=(0, 128)) for role in ("AUTHOR", "COMMITTER"))

    def _is_in_submodule(self, tree: str, path: str) -> bool:
        folders = (self._trees.at(tree, str(folder)) for folder in Path(path).parents[:-1])
        return any(entry and entry.kind == SUBMODULE for entry in folders)

    # Putting it on the branch that is checked out.

    def require_no_conflicts(self) -> None:
        if (version := self._index_version()) == self._without_conflicts:
            return
        if unmerged := {line.partition("\t")[2] for line in self._git.paths("ls-files", "-z", "--unmerged")}:
            raise GitError(f"it cannot commit while {listed(unmerged)} has conflicts: resolve them, and resume")
        self._without_conflicts = version

    def publish(self, commit: Commit) -> None:
        """Stage the commit's change, and move the branch from its parent to it. Raises `Busy` to be called again.

        The index comes first. If this stops halfway, the user's next commit then includes the change. The other way
        round, it would revert it.
        """
        self._stage(commit)
        staged_at = self._index_version()
        try:
            self._git("update-ref", "-m", "commit: by orxtra", "HEAD", commit.id, commit.parent or "")
        except GitError as error:
            raise Busy(str(error)) from error
        if self._index_version() != staged_at:  # the user may have reset it in between
            self._stage(commit)

    def finish(self, commit: Commit) -> bool:
        """If a killed process has published the commit, see that the index has it. Returns whether one has."""
        if self._repository.head() == commit.id:
            self._stage(commit)
        return self._repository.has_had("HEAD", commit.id)

    def refresh_index(self) -> None:
        """A staged entry has no times, so until this is done some of git's commands take its file for changed."""
        self._git("update-index", "-q", "--unmerged", "--refresh", fine=(0, 1, 128))

    def _stage(self, commit: Commit) -> None:
        """Give the index the commit's change, on top of what the user has staged. Calling it again does no harm."""
        trees, read_at = self._trees, self._index_version()
        changed = trees.entries(trees.of_commit(commit.parent), trees.of_commit(commit.id))
        staged, flags = self._index_entries(changed)
        old, new = ({path: pair[side] for path, pair in changed.items()} for side in (0, 1))
        entries = new if dict.fromkeys(old) | staged == old else self._merged(old, staged, new)
        if self._index_version() != read_at:
            raise Busy("the index keeps changing")
        if entries:
            self._update_index(entries, flags)

    def _merged(self, old: Entries, staged: Entries, new: Entries) -> Entries:
        """What must change in the index, where the user has staged something of the same files."""
        trees = self._trees
        while True:
            try:
                base, ours, theirs = (trees.with_entries(trees.empty, each) for each in (old, staged, new))
                return {path: it for path, (_, it) in trees.entries(ours, trees.merge(base, ours, theirs)).items()}
            except MergeConflict as conflict:
                # A file that is staged just as it is on disk has the change, since that has landed.
                if unstaged := self._unstaged(conflict.paths) or set(conflict.paths) - staged.keys():
                    raise GitError(
                        f"what you have staged of {listed(unstaged)} conflicts with its change: "
                        "commit or unstage that, and resume"
                    ) from None
                for side in (old, staged, new):
                    for path in conflict.paths:
                        side.pop(path, None)

    def _unstaged(self, paths: Collection[str]) -> set[str]:
        """Those of the paths at which the file on disk is not as in the index."""
        lines = self._git.paths("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return {line[3:] for line in lines if line[1] != " "}.intersection(paths)

    def _index_entries(self, paths: Collection[str]) -> tuple[Entries, dict[str, str]]:
        """The entries at the paths, and the letter of each: S for skip-worktree, lower case for assume-unchanged."""
        only = paths if len(paths) <= MOST_ARGUMENTS else ()
        entries, flags = Entries(), {}
        for line in self._git.paths("--literal-pathspecs", "ls-files", "-z", "--stage", "-v", "--", *only):
            details, _, path = line.partition("\t")
            if path in paths:
                flags[path], mode, blob, _ = details.split()
                entries[path] = Entry(int(mode, 8), blob)
        return entries, flags

    def _update_index(self, entries: Entries, flags: Mapping[str, str]) -> None:
        """In one command, so wholly or not at all. A new entry has no flags, so they are set again.

        Only entries that are given as arguments can then be marked, since git reads its input last.
        """
        present = {path: entry for path, entry in entries.items() if entry}
        skipped = [f"./{path}" for path in present if flags.get(path, "H") in "Ss"]
        assumed = [f"./{path}" for path in present if flags.get(path, "H").islower()]
        named = {path: each for path, each in present.items() if flags.get(path, "H") != "H"}
        arguments = [
            word for path, each in named.items() for word in ("--cacheinfo", f"{each.kind:o},{each.blob},{path}")
        ]
        arguments += ["--skip-worktree", *skipped, "--assume-unchanged", *assumed]
        rest = self._trees.index_info({path: entry for path, entry in entries.items() if path not in named})
        try:
            self._git("update-index", "-q", "--add", "--replace", *arguments, "-z", "--index-info", stdin=rest)
        except GitError as error:
            raise Busy(str(error).removesuffix(": ") + ": another git may be using the index") from error

    def _index_version(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self._repository.index.stat()
            return status.st_ino, status.st_mtime_ns
        return None

"""A branch that the user is not on: reading it, and moving it. Their files, index and `HEAD` are never touched."""

import os
import time
from contextlib import suppress
from pathlib import Path

from orxtra.core.errors import TaskError, WorkKept
from orxtra.files.git.command import Git, GitError
from orxtra.files.git.head import BRANCHES, RETURNING_TO
from orxtra.files.git.repository import Repository

PAUSES = (0.1, 0.4, 1.5)  # the user's git may hold the ref for a moment


class CheckedOut(WorkKept):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(f"the branch {name} is checked out in {folder}: switch to another there, and resume")


class LocalBranch:
    """All of it blocks."""

    def __init__(self, repository: Repository, name: str) -> None:
        self.name, self._ref, self._repository, self._git = name, BRANCHES + name, repository, repository.git

    def require_possible(self) -> None:
        """Raise `TaskError` if git would refuse to make it."""
        name = self.name
        is_special = name in ("HEAD", "@") or name.startswith(("-", "refs/")) or "\0" in name
        if is_special or self._git.run("check-ref-format", self._ref, fine=(0, 1)).returncode:
            rule = "a name has no space, `..`, `~`, `^`, `:`, `?`, `*` or `[`, and no part of it is empty"
            raise TaskError(f"git does not take {name!r} as the name of a branch: {rule}", final=True)
        others = self._git.line("for-each-ref", "--format=%(refname:lstrip=2)", BRANCHES + name.partition("/")[0])
        for other in others.split("\n"):
            if name.startswith(f"{other}/") or other.startswith(f"{name}/"):
                raise TaskError(f"git cannot have a branch {name} beside the branch {other}", final=True)

    def tip(self) -> str | None:
        return self._repository.commit_at(self._ref)

    def has_had(self, commit: str) -> bool:
        """The reflog knows of it even if the user has amended or rebased it since."""
        return self._repository.is_ancestor(commit, self._ref) or commit in self._repository.reflog(self._ref)

    def checked_out_in(self) -> Path | None:
        """The checkout that is on it, or is to return to it after a rebase or a bisect."""
        spellings = {self.name.casefold(), self._ref.casefold()}  # the file system may ignore case
        folder = self._repository.top
        for key, _, value in (line.partition(" ") for line in self._git.paths("worktree", "list", "--porcelain", "-z")):
            folder = Path(value) if key == "worktree" else folder
            if key == "branch" and value.casefold() in spellings:
                return folder
            if key == "detached" and not spellings.isdisjoint(_returning_to(folder)):
                return folder
        return None

    def move(self, old: str | None, new: str) -> bool:
        """In one step, if it is still at `old`, which is None for no branch. False if someone else has moved it."""
        for pause in (*PAUSES, None):
            if folder := self.checked_out_in():
                raise CheckedOut(self.name, folder)
            try:
                self._update(old, new)
                break
            except GitError:
                if self.tip() != old:
                    return False
                if pause is None:
                    raise
                time.sleep(pause)
        # If the user switched to it in that instant, their files are those of `old`, and would revert the change.
        folder = self.checked_out_in() if old else None
        if old and folder and not Git(folder).run("diff-index", "--cached", "--quiet", old, fine=(0, 1)).returncode:
            self._update(new, old)
            raise CheckedOut(self.name, folder)
        return True

    def _update(self, old: str | None, new: str) -> None:
        self._git("update-ref", "--no-deref", "--create-reflog", "-m", "commit: by orxtra", self._ref, new, old or "")


def _returning_to(checkout: Path) -> list[str]:
    names: list[str] = []
    with suppress(GitError):  # its folder is gone
        git_dir = Path(Git(checkout).line("rev-parse", "--absolute-git-dir"))
        for file in (git_dir / name for name in (*RETURNING_TO, "rebase-merge/update-refs")):
            with suppress(OSError):
                names += os.fsdecode(file.read_bytes()).casefold().split()
    return names

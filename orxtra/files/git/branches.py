"""The user's branches: which one they are on, whether they have left it, and moving one that they are not on."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.core.errors import TaskError, WorkKept
from orxtra.files.git.command import Git, GitError
from orxtra.files.git.repository import Repository

BRANCHES = "refs/heads/"
UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_START": "bisect",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
RETURNING_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")  # each names the branch
PAUSES = (0.1, 0.4, 1.5)  # the user's git may hold the ref for a moment


@dataclass(frozen=True)
class Head:
    branch: str | None  # None while it is detached
    commit: str | None  # None before the first
    under_way: str | None = None  # what the user has begun and not finished, such as "rebase"

    @classmethod
    def of(cls, repository: Repository) -> "Head":
        """It is asked for at every step of a landing, so git is started only for a branch that has no file."""
        names = os.listdir(repository.git_dir)
        under_way = next((what for name, what in UNDER_WAY.items() if name in names), None)
        ref = (_line(repository.git_dir / "HEAD") or "").removeprefix("ref: ")
        ref, commit = (ref, _line(repository.common / ref)) if ref.startswith(BRANCHES) else ("", ref)
        if not (commit and commit.isalnum()) or (repository.git_dir / "HEAD").is_symlink():
            ref, commit = repository.git.line("symbolic-ref", "--quiet", "HEAD", fine=(0, 1)), repository.head()
        return cls(ref.removeprefix(BRANCHES) or None, commit, under_way)

    def __str__(self) -> str:
        return f"the branch {self.branch}" if self.branch else f"a detached HEAD ({(self.commit or '')[:7]})"


@dataclass(frozen=True)
class Start:
    """Where `HEAD` was when some work began."""

    head: Head
    branches: tuple[str, ...]  # all that there were, so that a new one can be told from them

    @classmethod
    def now(cls, repository: Repository) -> "Start":
        head, branches = Head.of(repository), _branches(repository)
        for name in RETURNING_TO:
            if (branch := (_line(repository.git_dir / name) or "").removeprefix(BRANCHES)) and branch in branches:
                head = Head(branch, head.commit)
        return cls(head, tuple(branches))

    def is_continued_by(self, head: Head, repository: Repository) -> bool:
        """Whether that is on the same branch, or on one that has been made from it since."""
        branch, commit = self.head.branch, self.head.commit
        if head.branch and (head.branch == branch or head.branch in self.branches):
            return head.branch == branch
        if not (commit and head.commit):
            return not commit
        if not head.branch:
            return not branch and repository.is_ancestor(commit, head.commit)
        # A reflog has the newest commit first, and ends with the one at which its branch was made.
        visited = repository.reflog(BRANCHES + branch) if branch else []
        since = {commit, *(visited[: visited.index(commit)] if commit in visited else visited[:1])}
        new = {name: repository.reflog(BRANCHES + name) for name in set(_branches(repository)) - set(self.branches)}
        while made := [name for name in new if not since.isdisjoint(new[name])]:
            since.update(*map(new.pop, made))
        return head.branch not in new or head.commit in since


class CheckedOut(WorkKept):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(f"the branch {name} is checked out in {folder}: switch to another there, and resume")


class LocalBranch:
    """The user's files, index and `HEAD` are never touched. All of it blocks."""

    def __init__(self, repository: Repository, name: str) -> None:
        self.name, self._ref, self._repository, self._git = name, BRANCHES + name, repository, repository.git

    def require_possible(self) -> None:
        """Raise `TaskError` if git would refuse to make it."""
        name = self.name
        is_special = name in ("HEAD", "@") or name.startswith(("-", "refs/")) or "\0" in name
        if is_special or self._git.run("check-ref-format", self._ref, fine=(0, 1)).returncode:
            rule = "a name has no space, `..`, `~`, `^`, `:`, `?`, `*` or `[`, and no part of it is empty"
            raise TaskError(f"git does not take {name!r} as the name of a branch: {rule}", final=True)
        for other in _branches(self._repository, name.partition("/")[0]):
            if name.startswith(f"{other}/") or other.startswith(f"{name}/"):
                raise TaskError(f"git cannot have a branch {name} beside the branch {other}", final=True)

    def tip(self) -> str | None:
        commit = _line(self._repository.common / self._ref)  # git is started only for a branch that has no file
        return commit if commit and commit.isalnum() else self._repository.commit_at(self._ref)

    def has_had(self, commit: str) -> bool:
        return self._repository.has_had(self._ref, commit)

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
    with suppress(GitError):  # its folder is gone
        git_dir = Path(Git(checkout).line("rev-parse", "--absolute-git-dir"))
        texts = (_line(git_dir / name) or "" for name in (*RETURNING_TO, "rebase-merge/update-refs"))
        return " ".join(texts).casefold().split()
    return []


def _branches(repository: Repository, under: str = "") -> list[str]:
    return repository.git.line("for-each-ref", "--format=%(refname:lstrip=2)", BRANCHES + under).split("\n")


def _line(file: Path) -> str | None:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip()
    return None

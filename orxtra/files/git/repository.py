"""The git repository that a workspace is in: what it holds, and what has not been committed."""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from orxtra.files.file_status import is_cache_or_internal
from orxtra.files.git.command import Git, GitError, NoGit

MERGES_WITHOUT_A_CHECKOUT = (2, 38)  # git merge-tree --write-tree
TRUE = re.compile(r"true|yes|on|-?0*[1-9]\d*", re.IGNORECASE)
ELSEWHERE = ("core.sparseCheckout=false", "core.safecrlf=false", "core.bigFileThreshold=8m")  # for `git_in`
FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}  # in a line of `git status`, by its first


class NoRepository(GitError):
    """As opposed to one that git will not open."""


@dataclass(frozen=True)
class Repository:
    top: Path  # the root of the checkout
    prefix: str  # from there to the workspace: empty, or ending in "/"
    common: Path  # the .git folder that all of its worktrees share
    objects: Path
    index: Path
    object_format: str

    @classmethod
    def at(cls, workspace: Path) -> "Repository":
        """Raises `GitError`, with the reason, when the workspace is not part of one."""
        workspace = workspace.resolve()
        dot_gits = (folder / ".git" for folder in (workspace, *workspace.parents))
        if not (dot_git := next(filter(os.path.lexists, dot_gits), None)):
            raise NoRepository(f"{workspace} is not in a git repository")
        git, answers = Git(workspace), _places(workspace, _version_of(dot_git))
        if len(answers) != 6:
            raise NoRepository(f"{workspace} is not in the checkout of a git repository")
        up, prefix, common, objects, index, object_format = answers
        top, *private = ((workspace / each).resolve() for each in (up, common, objects, index))
        if prefix and git("check-ignore", ".", fine=(0, 1)):
            raise NoRepository(f"{workspace} is ignored by the git repository at {top}")
        return cls(top, prefix, private[0], private[1], private[2], object_format)

    @classmethod
    def around(cls, workspace: Path) -> "Repository | None":
        """None if there is none, or git is not installed. One that git will not open raises `GitError`."""
        try:
            return cls.at(workspace)
        except (NoRepository, NoGit):
            return None

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        """All that git takes from its configuration here, with the weakest first. A bare name stands for true."""
        lines = (line.partition("\n") for line in self.git.paths("config", "--list", "-z"))
        return [(name, value if has_value else "true") for name, has_value, value in lines]

    def is_on(self, setting: str, *, default: bool = False) -> bool:
        """Whether it is true, in any of git's spellings. Give its name in lower case."""
        return bool(TRUE.fullmatch(dict(self.settings).get(setting, str(default))))

    @property
    def git(self) -> Git:
        return Git(self.top)

    def git_in(self, folder: Path, index: Path) -> Git:
        """Git with the user's filters and line-end settings, at work on other files and another index than theirs."""
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
        return Git(folder, places, ELSEWHERE)

    @property
    def git_dir(self) -> Path:
        """This checkout's own git folder."""
        return self.index.parent

    def from_workspace(self, path: str) -> str:
        """A path that starts at the top of the checkout, as seen from the workspace."""
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    def head(self) -> str | None:
        """None before the first commit."""
        return self.commit_at("HEAD")

    def commit_at(self, revision: str) -> str | None:
        asked = ["--quiet", "--verify", "--end-of-options", revision.replace("\0", " ") + "^{commit}"]
        return self.git.line("rev-parse", *asked, fine=(0, 1)) or None

    def has(self, name: str) -> bool:
        return self.git.run("cat-file", "-e", name, fine=(0, 1, 128)).returncode == 0

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.git.run("merge-base", "--is-ancestor", commit, of, fine=(0, 1, 128)).returncode == 0

    def reflog(self, ref: str) -> list[str]:
        """The commits that a ref has been at, the latest first."""
        return self.git.line("rev-list", "--walk-reflogs", "--max-count=1000", ref, "--", fine=(0, 128)).split()

    def has_had(self, ref: str, commit: str) -> bool:
        """The reflog knows of it even if the user has amended or rebased it since."""
        return self.is_ancestor(commit, ref) or commit in self.reflog(ref)

    def changed_since(self, commit: str | None) -> set[str]:
        """The files of the commit or the index that are now different, or gone. Submodules are left out."""
        if commit is None:
            return set(self.git.paths("ls-files", "-z"))
        # Comparing refreshes the index, so it gets a copy.
        with tempfile.TemporaryDirectory(prefix="orxtra-") as scratch:
            with suppress(FileNotFoundError):
                shutil.copy2(self.index, f"{scratch}/index")
            git = Git(self.top, {"GIT_INDEX_FILE": f"{scratch}/index"})
            options = ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=all"]
            return set(git.paths("diff", *options, commit, "--"))

    def status(self) -> tuple[str | None, set[str]]:
        """`HEAD`, and the files that are changed or untracked."""
        asked = ["--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all", "-uall"]
        head, tracked, others = None, set[str](), set[str]()
        for line in self.git.paths("status", "-z", *asked):
            if line.startswith("# branch.oid ") and not line.endswith("(initial)"):
                head = line.split()[-1]
            elif line[0] in FIELDS_BEFORE_PATH:
                (others if line[0] == "?" else tracked).add(line.split(" ", FIELDS_BEFORE_PATH[line[0]])[-1])
        return head, {path for path in tracked if not is_cache_or_internal(path)} | _work_among(others)

    def watched(self) -> set[str]:
        """The tracked files whose changes git would see: not those marked assume-unchanged or skip-worktree."""
        return {entry[2:] for entry in self.git.paths("ls-files", "-z", "-v") if entry[0] == "H"}

    def untracked(self) -> set[str]:
        """The files that are neither tracked nor ignored."""
        return _work_among(self.git.paths("ls-files", "-z", "--others", "--exclude-standard", "--exclude=.orxtra/"))


def _work_among(untracked: Collection[str]) -> set[str]:
    """Not caches, virtual environments, or the repositories inside this one, which git lists as `name/`."""
    venvs = tuple(path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg"))
    files = (path for path in untracked if not path.endswith("/"))
    return {path for path in files if not (path.startswith(venvs) or is_cache_or_internal(path))}


@lru_cache(maxsize=8)
def _places(workspace: Path, version: object) -> list[str]:
    """Several parts of a run ask for these. They hold for as long as the `version` of the repository does."""
    asked = ["--show-cdup", "--show-prefix", "--git-common-dir", "--git-path", "objects", "--git-path", "index"]
    return Git(workspace).line("rev-parse", *asked, "--show-object-format").split("\n")


def _version_of(dot_git: Path) -> object:
    with suppress(OSError):
        status = (dot_git / "config" if dot_git.is_dir() else dot_git).stat()
        return dot_git, status.st_ino, status.st_ctime_ns, status.st_size
    return object()  # which equals nothing


def require_merging(folder: Path) -> None:
    said = Git(folder).line("version")
    version = tuple(map(int, re.findall(r"\d+", said)[:2]))
    if version < MERGES_WITHOUT_A_CHECKOUT:
        raise GitError(f"it takes git {'.'.join(map(str, MERGES_WITHOUT_A_CHECKOUT))} or newer, and this is {said}")

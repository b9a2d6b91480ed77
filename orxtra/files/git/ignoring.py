"""What git ignores, worked out without git, and the files that are left.

Each `.gitignore` is read once. So a task that edits one later cannot hide a file from rules that were read before it.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import filterfalse, groupby
from pathlib import Path

from orxtra.files import globs
from orxtra.files.file_status import names_in
from orxtra.files.git.repository import Repository

ANY_NAME = "\N{REPLACEMENT CHARACTER}"  # only a rule for all of a folder's contents fits this
WELL_FORMED = re.compile(r"(?:\\.|\[[!^]?+.[^]]*]|[^\\[])+")  # each bracket is closed, and no backslash is last


@dataclass(slots=True)
class IgnoreRules:
    """The rules for one folder. Paths start there, and that of a folder ends in "/"."""

    prefix: str = ""  # from the top of the repository to the folder
    texts: dict[str, str] = field(default_factory=dict)  # by the folder they apply to, from the top
    tracked: list[str] = field(default_factory=list)  # files that fit a rule, but are in git all the same
    personal: str = ""  # the rules of `core.excludesFile` and `info/exclude`, which rank below all others
    any_case: bool = False

    @classmethod
    def of(cls, repository: Repository) -> "IgnoreRules":
        """For the top of any checkout of the repository: the rules that are in no `.gitignore`."""
        settings = dict(repository.settings)
        default = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        personal = repository.top / os.path.expanduser(settings.get("core.excludesfile", default))
        files = personal, repository.common / "info/exclude"
        return cls(personal="\n".join(map(_text, files)), any_case=repository.is_on("core.ignorecase"))

    @classmethod
    def above(cls, folder: Path) -> "IgnoreRules":
        """For any folder: the rules that lie outside it. Without a repository there are none."""
        return cls.at_workspace(Repository.around(folder))

    @classmethod
    def at_workspace(cls, repository: Repository | None) -> "IgnoreRules":
        if not repository:
            return cls()
        rules = cls.of(repository)
        for parent in _parents(repository.prefix) if repository.prefix else ():
            rules.read(repository.top, parent)
        tracked = repository.git.paths("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        return replace(rules, prefix=repository.prefix, tracked=tracked)

    def copy(self) -> "IgnoreRules":
        """Rules that can read further without changing these."""
        return replace(self, texts=dict(self.texts))

    def read(self, folder: Path, inside: str) -> None:
        """Take in the `.gitignore` of one folder, unless that has been done."""
        if self.prefix + inside not in self.texts:
            file = folder / inside / ".gitignore"
            self.texts[self.prefix + inside] = "" if os.path.islink(file) else _text(file)  # git follows no link here

    def fit(self, path: str) -> bool:
        """Whether the rules read so far ignore the path itself, whatever they say of its folders."""
        full, is_folder = self.prefix + path, path.endswith("/")
        for parent, text in [*((each, self.texts.get(each)) for each in reversed(_parents(full))), ("", self.personal)]:
            if text:
                name = full[len(parent) :].removesuffix("/")
                for pattern, ignores in _compiled(text, is_folder, self.any_case):
                    if pattern.match(name):
                        return ignores
        return False

    def ignores(self, folder: Path, path: str) -> bool:
        """Whether the path, or a folder above it, is ignored. It reads the rules on the way."""
        for parent in _parents(path):
            if parent and self.fit(parent):
                return self.prefix + path not in self.tracked
            self.read(folder, parent)
        return self.fit(path) and self.prefix + path not in self.tracked

    def tracked_inside(self) -> list[str]:
        """The files that git tracks although a rule ignores them, as paths from the folder."""
        return [path.removeprefix(self.prefix) for path in self.tracked if path.startswith(self.prefix)]

    def walk(
        self, folder: Path, start: str = "", *, enters: Callable[[str], bool] = bool, read: bool = True
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each folder from `start` down that is not ignored and that `enters` accepts, with all its files' names.

        They come sorted. No link is followed, and neither `.git` nor `.orxtra` is entered.
        """
        pending = [start]
        while pending:
            inside = pending.pop()
            files, below = names_in(f"{folder}/{inside}")
            if read and ".gitignore" in files:
                self.read(folder, inside)
            yield inside, tuple(filterfalse(globs.PRIVATE_FOLDERS.__contains__, files))
            paths = (f"{inside}{name}/" for name in reversed(below) if name not in globs.PRIVATE_FOLDERS)
            pending += (path for path in paths if enters(path) and not self.fit(path))


def files_under(folder: Path, start: str, rules: IgnoreRules) -> Iterator[str]:
    """The files and links under the folder `start` that are not ignored. If it is ignored itself, it is taken whole."""
    if start and (rules.ignores(folder, start) or rules.ignores(folder, start + ANY_NAME)):
        rules = IgnoreRules(texts={start: ""})
    tracked = {path for path in rules.tracked_inside() if path.startswith(start) and os.path.lexists(folder / path)}
    for inside, names in rules.walk(folder, start):
        yield from (inside + name for name in names if not rules.fit(inside + name))
    yield from sorted(tracked)


def find_unignored(folder: Path, pattern: str) -> tuple[list[str], int]:
    """The files that fit a glob, and how many were ignored. A file or folder that it names outright is kept, whole."""
    found = globs.find(folder, pattern)
    rules = IgnoreRules.above(folder)
    rules.read(folder, "")
    tracked, named = set(rules.tracked_inside()), globs.named_outright(pattern)

    @cache
    def verdict(path: str) -> bool | None:
        """Whether to keep a file or a folder. None leaves it to the rules further down."""
        parent, slash, name = path.removesuffix("/").rpartition("/")
        if slash and (settled := verdict(parent + slash)) is not None:
            return settled
        if rules.fit(path):
            return name in named
        if path.endswith("/"):
            rules.read(folder, path)
            if name in named and rules.fit(path + ANY_NAME):  # as by `dist/*`
                return True
        return None

    kept = [path for path in found if path.startswith(("/", "../")) or path in tracked or verdict(path) is not False]
    return kept, len(found) - len(kept)


def _text(file: Path) -> str:
    with suppress(PermissionError):  # git goes on without it too
        if os.path.isfile(file):
            return file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return ""


def _parents(path: str) -> list[str]:
    """The folders above the path, from the top down."""
    return ["", *(path[: slash.end()] for slash in re.finditer("/(?!$)", path))]


@lru_cache(maxsize=512)
def _compiled(text: str, for_folders: bool, any_case: bool) -> list[tuple[re.Pattern[str], bool]]:
    """The last rules first, and whether they ignore or let back in. Neighbours that do the same are one pattern."""
    from wcmatch import glob  # slow to import

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | (glob.IGNORECASE if any_case else glob.CASE)
    rules = [rule for line in reversed(text.split("\n")) if (rule := _as_glob(line, for_folders))]
    return [
        (re.compile("|".join(glob.translate([each for each, _ in alike], flags=flags, limit=0)[0])), ignores)
        for ignores, alike in groupby(rules, key=lambda rule: rule[1])
    ]


def _as_glob(line: str, for_folders: bool) -> tuple[str, bool] | None:
    """One line of a `.gitignore`. None if it can fit nothing, which to git includes a line that it cannot read."""
    pattern = re.sub(r"(\\.)| +$", r"\1", line).removeprefix("!")
    if line.startswith("#") or (pattern.endswith("/") and not for_folders):
        return None
    pattern = pattern.removesuffix("/")
    if not WELL_FORMED.fullmatch(pattern) or "//" in pattern or pattern == "/":
        return None
    pattern = re.sub(r"(?<![^/])\*{3,}(?![^/])", "**", pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}")
    return pattern, not line.startswith("!")

"""The `.git` of a private copy. It reads the user's objects, has copies of their refs, and has no remote."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orxtra.files.file_status import delete_path
from orxtra.files.git.command import Git
from orxtra.files.git.trees import Trees

# The user's settings that say who they are and how files are read. None names a remote, a hook or a credential.
CARRIED = re.compile(
    r"(user|author|committer|filter|diff|merge)\..+|core\.(autocrlf|eol|safecrlf|filemode|ignorecase|symlinks"
    r"|precomposeunicode|excludesfile|attributesfile|whitespace)"
)
REFS = ("refs/heads/", "refs/tags/", "refs/remotes/")
ALTERNATES = "objects/info/alternates"
# Git puts this path before every URL that is pushed to, and shows it in its error.
NO_PUSH = "/dev/null/an isolated task cannot push; use `branch` with `push`/"


class OwnRepository:
    """It is written file by file, which takes a hundredth of the time of `git clone`."""

    def __init__(self, trees: Trees, top: Path) -> None:
        self._trees, self._folder = trees, top / ".git"
        self._start = self._folder / "ORXTRA_START"  # the commit that was HEAD when the copy was handed over
        # Named outright: were the task to delete its `.git`, git would look for another above it.
        self._git = Git(top, {"GIT_DIR": str(self._folder)})

    def exists(self) -> bool:
        return self._start.is_file()

    def create(
        self,
        start: str,
        index: Path,
        refs: Sequence[str],
        unseen: Sequence[str],
        head: str = "",
        *,
        history: bool = True,
    ) -> None:
        """Replace it with a new one, whose HEAD is `start`. `refs` are lines of `git show-ref`.

        Without `history` it has no refs and none of the user's objects: only those of `start`, which has no parent.
        """
        delete_path(self._folder)
        for folder in ("", "refs", "refs/heads", "refs/tags", "objects", "objects/info", "objects/pack", "hooks"):
            os.mkdir(f"{self._folder}/{folder}")
        self.attach(unseen)
        self._write("config", self._config())
        self._write("HEAD", f"{head or start}\n")
        self._write(ALTERNATES, f"{self._trees.object_folder}\n")
        if history:
            self._write("packed-refs", "".join(f"{ref}\n" for ref in refs if ref.partition(" ")[2].startswith(REFS)))
        else:
            packs = self._folder / "objects/pack/pack"
            self._git("pack-objects", "--revs", "--quiet", "--window=0", packs, stdin=f"{start}\n".encode())
            (self._folder / ALTERNATES).unlink()
        if repository := self._trees.repository:
            for name in ("shallow", "info/attributes"):
                with suppress(FileNotFoundError):
                    shutil.copyfile(repository.common / name, self._folder / name)
        with suppress(FileNotFoundError):  # there are no files
            shutil.copy2(index, self._folder / "index")
        self._start.write_text(start)

    def attach(self, unseen: Sequence[str]) -> None:
        """Lead it to the user's objects, which may have moved, and keep the `unseen` paths out of `git status`."""
        if (self._folder / ALTERNATES).exists():
            self._write(ALTERNATES, f"{self._trees.object_folder}\n")
        rules = [literal_rule(path) for path in unseen if "\n" not in path]
        if (repository := self._trees.repository) and (users := repository.common / "info/exclude").is_file():
            rules.insert(0, os.fsdecode(users.read_bytes()))
        (self._folder / "info").mkdir(exist_ok=True)
        self._write("info/exclude", "".join(f"{rule}\n" for rule in rules))

    def left_start(self) -> tuple[str, str | None] | None:
        """If HEAD no longer descends from the start: the start, and the last commit that the two share."""
        start = self._start.read_text()
        with suppress(OSError):
            if (self._folder / "HEAD").read_bytes().strip() == start.encode():
                return None
        fork = self._git.line("merge-base", "HEAD", start, fine=(0, 1, 128))
        return None if fork == start else (start, fork or None)

    def _config(self) -> str:
        trees = self._trees
        users = trees.repository.settings if trees.repository else []
        settings = [(name, value) for name, value in users if CARRIED.fullmatch(name)]
        settings += [("core.bare", "false"), ("gc.auto", "0"), ("maintenance.auto", "false")]
        settings += [("commit.gpgSign", "false"), ("tag.gpgSign", "false")]  # its commits are not kept
        settings.append((f"url.{NO_PUSH}.pushInsteadOf", ""))  # its first commit has the user's uncommitted files
        if any(name == "core.hookspath" for name, _ in users):  # or the task would install its hooks among theirs
            settings.append(("core.hooksPath", ".git/hooks"))
        if trees.object_format != "sha1":
            settings += [("core.repositoryFormatVersion", "1"), ("extensions.objectFormat", trees.object_format)]
        return "".join(map(_setting, settings))

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_bytes(os.fsencode(text))


def literal_rule(path: str) -> str:
    """The ignore rule that fits just this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)


def _setting(setting: tuple[str, str]) -> str:
    (section, _, rest), value = setting[0].partition("."), setting[1]
    subsection, _, name = rest.rpartition(".")
    return f"[{section}{f' {_quoted(subsection)}' if subsection else ''}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

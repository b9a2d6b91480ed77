"""Converts between files as they are on disk, which is how our trees hold them, and as the user's git stores them."""

import os
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from orxtra.core.files import EXECUTABLE, LINK
from orxtra.files.git.command import Git, GitError, Session, joined, split
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import FOLDER, SUBMODULE, Entry, Trees, folders_of

CONVERTING = ("filter", "eol", "ident", "working-tree-encoding")  # the attributes that change a file at checkout
AS_STORED = ("unspecified", "unset", "lf")  # their values that do not
ATTRIBUTES = (*CONVERTING, "text", "crlf")  # those that may change it when it is added


class Filters:
    """The user's filters and line-end settings. All of it blocks."""

    def __init__(self, repository: Repository, trees: Trees) -> None:
        self.repository, self.trees = repository, trees
        # Where it finds no `.gitattributes`, git answers from the user's own attributes and the system's.
        nowhere = repository.git_in(trees.home, trees.home / "no.index")
        self._personal = Session(nowhere, "check-attr", "--stdin", *ATTRIBUTES)
        self._added: dict[object, dict[str, Entry]] = {}
        self._checked_out: dict[tuple[str, Entry], Entry] = {}
        self._commit_files: dict[str, str] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._personal.close()

    def may_convert(self, tree: str, paths: Collection[str]) -> bool:
        """False if `git add` is sure to take files at these paths of the tree just as they are."""
        repository = self.repository
        if repository.is_on("core.autocrlf") or dict(repository.settings).get("core.autocrlf") == "input":
            return bool(paths)
        if not all(repository.is_on(name, default=True) for name in ("core.filemode", "core.symlinks")):
            return bool(paths)
        has_attributes = any(file in paths or self.trees.at(tree, file) for file in _attribute_files(paths))
        return has_attributes or any(map(self._is_marked, paths))

    def as_added(self, tree: str, files: Mapping[str, Entry]) -> dict[str, Entry]:
        """What `git add` would make of the files, in a checkout of the tree."""
        if not self.may_convert(tree, files):
            return dict(files)
        deciding = self.trees.files_at(tree, [*files, *_attribute_files(files)])
        if (asked := (frozenset(files.items()), frozenset(deciding.items()))) not in self._added:
            with self._empty_checkout(tree) as git:
                for path, entry in files.items():
                    self._write(git.folder / path, entry)
                git("update-index", "-z", "--add", "--replace", "--stdin", stdin=joined(files))
                self._added[asked] = {**files, **self.trees.files_at(git.line("write-tree"), files)}
        return self._added[asked]

    def as_checked_out(self, commit: str | None, workspace: str) -> str:
        """The tree of a checkout of the commit. Submodules are as they are in the tree of the `workspace`."""
        trees, tree = self.trees, self.trees.of_commit(commit)
        with self._lock:  # many tasks begin from one commit at once
            if tree not in self._commit_files:
                entries = self._converted(tree)
                for path in trees.folders(tree, SUBMODULE) if trees.at(tree, ".gitmodules") else ():
                    if (entry := trees.at(workspace, path)) and entry.kind == FOLDER:
                        entries[path] = entry
                self._commit_files[tree] = trees.with_entries(tree, entries)
        return self._commit_files[tree]

    def _is_marked(self, path: str) -> bool:
        if not path.isprintable():  # a line cannot hold its name
            return True
        with self._personal.answer_to(f"./{path}") as answer:
            values = [answer.readline().rpartition(b": ")[2] for _ in ATTRIBUTES]
        return set(values) != {b"unspecified\n"}

    def _converted(self, tree: str) -> dict[str, Entry]:
        """The files that a checkout changes, or whose content a partial clone has yet to fetch."""
        trees, files, settings = self.trees, self.trees.files(tree), dict(self.repository.settings)
        every = self.repository.is_on("core.autocrlf") or settings.get("core.eol") == "crlf"
        is_partial = any(name.endswith(".promisor") for name in settings)
        with self._empty_checkout(tree) as git:
            fields = split(git("check-attr", "--cached", "-z", "--stdin", *CONVERTING, stdin=joined(files)))
            marked = {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value not in AS_STORED}
            paths = [
                path for path in files if every or path in marked or (is_partial and not trees.has(files[path].blob))
            ]
            if wanted := [path for path in paths if (path, files[path]) not in self._checked_out]:
                with suppress(GitError):  # a filter is not installed, and its files stay as they are stored
                    git("checkout-index", "-z", "--stdin", stdin=joined(wanted))
                for path, written in trees.files(trees.of_files(git.folder, wanted)).items():
                    self._checked_out[path, files[path]] = Entry(files[path].kind, written.blob)
        return {path: self._checked_out.get((path, files[path]), files[path]) for path in paths}

    @contextmanager
    def _empty_checkout(self, tree: str) -> Iterator[Git]:
        """The user's git in a folder with no files, and with the tree as its index."""
        with tempfile.TemporaryDirectory(dir=self.trees.home) as scratch:
            git = self.repository.git_in(Path(scratch, "files"), Path(scratch, "index"))
            git.folder.mkdir()
            git("read-tree", tree)
            yield git

    def _write(self, file: Path, entry: Entry) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == LINK:
            os.symlink(self.trees.objects.read(entry.blob), file)
            return
        with file.open("wb") as stream:
            self.trees.objects.copy(entry.blob, stream)
        file.chmod(0o755 if entry.kind == EXECUTABLE else 0o644)


def _attribute_files(paths: Collection[str]) -> list[str]:
    return [str(PurePosixPath(folder, ".gitattributes")) for folder in folders_of(paths)]

"""Folders as git trees, byte for byte: making them, comparing them, merging them and writing them out.

The work is done in a git folder of orxtra's own. Its attributes outrank the project's, so no line end is
converted and no filter runs, and none of the user's settings apply.
"""

import hashlib
import io
import os
import re
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from orxtra.core.errors import TaskError
from orxtra.core.files import Change, FileRange, Version
from orxtra.core.limits import MIB
from orxtra.files.file_status import listed
from orxtra.files.git.command import Git, GitError, Session, joined, split
from orxtra.files.git.repository import Repository

CONFIG = """\
[core]
repositoryFormatVersion = 1
bare = false
quotePath = false
attributesFile = /dev/null
bigFileThreshold = 8m
compression = 1
packedGitLimit = 32m
packedGitWindowSize = 8m
[checkout]
workers = 0
[extensions]
objectFormat = {object_format}
[merge]
directoryRenames = false
"""
ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"
FOLDER, SUBMODULE = 0o40000, 0o160000
MOST_CACHED_FOLDERS, MOST_CACHED_ROWS = 2048, 4096


class MergeConflict(TaskError):
    def __init__(self, paths: Collection[str], why: str = "changed meanwhile") -> None:
        super().__init__(f"merge conflict: {listed(paths)} {why}")
        self.paths = paths


class Entry(NamedTuple):
    """What a tree has under one name."""

    kind: int
    blob: str

    @property
    def version(self) -> str:
        """As git's index and the state file write it."""
        return f"{self.kind:o} {self.blob}"


def object_id(kind: str, content: bytes, object_format: str) -> str:
    return hashlib.new(object_format, _with_header(kind, content)).hexdigest()


class Objects:
    """One `git cat-file` answers all reads. New objects are written as loose files, as git writes them."""

    def __init__(self, git: Git, folder: Path, object_format: str) -> None:
        self._reader, self._folder, self._format = Session(git, "cat-file", "--batch"), folder, object_format

    def close(self) -> None:
        self._reader.close()

    def has(self, name: str) -> bool:
        with open(os.devnull, "wb") as nowhere:
            return self._copy(name, nowhere) is not None

    def read(self, name: str) -> bytes:
        self.copy(name, content := io.BytesIO())
        return content.getvalue()

    def copy(self, name: str, into: IO[bytes]) -> int:
        """Write an object's content to a stream, a piece at a time. Returns its size."""
        if (size := self._copy(name, into)) is None:
            raise GitError(f"git has lost the object {name}")
        return size

    def write(self, kind: str, content: bytes) -> str:
        name = object_id(kind, content, self._format)
        folder, file = f"{self._folder}/{name[:2]}", f"{self._folder}/{name[:2]}/{name[2:]}"
        with suppress(OSError):
            if os.path.getsize(file):  # a power cut may leave it empty
                os.utime(file)  # as git does, so that `git gc` spares it
                return name
        os.makedirs(folder, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix="tmp_obj_")
        with open(descriptor, "wb") as stream:
            stream.write(zlib.compress(_with_header(kind, content), 1))
            os.fchmod(descriptor, 0o444)
        os.replace(draft, file)
        return name

    def _copy(self, name: str, into: IO[bytes]) -> int | None:
        with self._reader.answer_to(name) as answer:
            if (last_word := answer.readline().rpartition(b" ")[2].strip()) == b"missing":
                return None
            size = int(last_word or 0)
            copied = sum(into.write(answer.read(min(MIB, size - start))) for start in range(0, size, MIB))
            if copied < size or not answer.read(1):
                raise GitError(f"git cannot read the object {name}")
            return size


class Trees:
    def __init__(
        self, home: Path, repository: Repository | None, *, in_repository: bool, object_format: str = "sha1"
    ) -> None:
        """Unless new objects are to be `in_repository`, they stay in `home`, and go with it."""
        self.home, self.repository, self.in_repository = home, repository, bool(repository and in_repository)
        self.object_format = repository.object_format if repository else object_format
        self.object_folder = repository.objects if repository and in_repository else home / "objects"
        self.empty = object_id("tree", b"", self.object_format)
        self._env = {
            "GIT_DIR": str(home),
            "GIT_OBJECT_DIRECTORY": str(self.object_folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._make_home()
        self.objects = Objects(self._git, self.object_folder, self.object_format)
        self._listing = _listing_reader(self.objects, len(self.empty) // 2)

    def _make_home(self) -> None:
        for folder in ("refs", "info", "objects/info"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)
        (self.home / "config").write_text(CONFIG.format(object_format=self.object_format))
        (self.home / "info/attributes").write_text(ATTRIBUTES)
        if self.repository and not self.in_repository:
            (self.home / "objects/info/alternates").write_bytes(os.fsencode(f"{self.repository.objects}\n"))
        (self.home / "HEAD").write_text("ref: refs/heads/none\n")

    @property
    def _git(self) -> Git:
        if not os.path.exists(f"{self.home}/HEAD"):  # someone has tidied it away
            self._make_home()
        return Git(self.home, self._env)

    def git_in(self, folder: Path, index: Path) -> Git:
        return Git(folder, {**self._git.env, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)})

    # Reading.

    def has(self, *names: str | None) -> bool:
        return all(self.objects.has(name) for name in names if name)

    def of_commit(self, commit: str | None) -> str:
        return self.objects.read(commit).split()[1].decode() if commit else self.empty

    def at(self, tree: str, path: str) -> Entry | None:
        """The file, folder or submodule at a path."""
        found: Entry | None = Entry(FOLDER, tree)
        for name in path.split("/"):
            found = self._listing(found.blob).get(name) if found and found.kind == FOLDER else None
        return found

    def read(self, tree: str, path: str) -> bytes | None:
        """The content of a file, or None if there is no such file."""
        return self.objects.read(entry.blob) if (entry := _file(self.at(tree, path))) else None

    def files(self, tree: str) -> dict[str, Entry]:
        return {path: new for path, (_, new) in self.entries(self.empty, tree).items() if new}

    def files_at(self, tree: str, paths: Iterable[str]) -> dict[str, Entry]:
        """Those of the paths that are files of the tree."""
        return {path: entry for path in paths if (entry := _file(self.at(tree, path)))}

    def folders(self, tree: str, kind: int = FOLDER) -> Iterator[str]:
        """Its folders at any depth, or its submodules."""
        for name, entry in self._listing(tree).items():
            if entry.kind == kind:
                yield name
            if entry.kind == FOLDER:
                yield from (f"{name}/{inside}" for inside in self.folders(entry.blob, kind))

    @contextmanager
    def blobs(self, blobs: Iterable[str]) -> Iterator[dict[str, FileRange]]:
        """The contents of blobs by their ids. They are on disk, and can be read during the block."""
        with tempfile.TemporaryFile(dir=self._git.folder) as spool:
            contents = {blob: FileRange(spool, spool.tell(), self.objects.copy(blob, spool)) for blob in blobs}
            spool.flush()
            yield contents

    # Comparing. `paths` and `entries` read only the folders that differ, so they need no thread.

    def paths(self, old: str, new: str) -> set[str]:
        """The files that differ between two trees."""
        return set(self.entries(old, new))

    def entries(self, old: str, new: str, prefix: str = "") -> dict[str, tuple[Entry | None, Entry | None]]:
        """Each file that differs between two trees, as it is in both. A submodule counts as no file."""
        if old == new:
            return {}
        olds, news, found = self._listing(old), self._listing(new), {}
        for name in sorted({name for name, _ in olds.items() ^ news.items()}):
            before, after = olds.get(name), news.get(name)
            if _file(before) or _file(after):
                found[prefix + name] = _file(before), _file(after)
            found |= self.entries(self._folder(before), self._folder(after), f"{prefix}{name}/")
        return found

    @contextmanager
    def changes(self, old: str, new: str) -> Iterator[list[Change]]:
        """The changes from one tree to another. Their contents are on disk, and can be read during the block."""
        entries = self.entries(old, new)
        spellings = Counter(map(str.casefold, entries))
        with self.blobs({each.blob for pair in entries.values() for each in pair if each}) as contents:

            def version(entry: Entry | None) -> Version | None:
                return Version(entry.kind, contents[entry.blob]) if entry else None

            yield [
                Change(path, version(before), version(after), by_case=spellings[path.casefold()] > 1)
                for path, (before, after) in entries.items()
            ]

    def diff(self, old: str, new: str) -> str:
        """A patch to read. Of a long one, the first and the last MiB."""
        if old == new:
            return ""
        with tempfile.TemporaryFile(dir=self._git.folder) as spool:
            self._git.run("diff-tree", "-r", "--patch", "--find-renames", old, new, into=spool)
            size = os.fstat(spool.fileno()).st_size
            patch = os.pread(spool.fileno(), 2 * MIB, 0)
            if size > 2 * MIB:  # cut between lines, so that no half of a secret escapes masking
                end = os.pread(spool.fileno(), MIB, size - MIB).partition(b"\n")[2]
                patch = patch[:MIB].rpartition(b"\n")[0] + b"\n" + end
        return patch.decode(errors="replace")

    # Making trees.

    def of_files(self, folder: Path, paths: Collection[str]) -> str:
        """The tree of just these files of a folder."""
        if not paths:
            return self.empty
        with tempfile.TemporaryDirectory(dir=self._git.folder) as scratch:
            git = self.git_in(folder, Path(scratch, "index"))
            git("update-index", "-z", "--add", "--remove", "--stdin", stdin=joined(paths))
            return git.line("write-tree")

    def with_entries(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """The tree with these files in place of its own. None removes one."""
        if not entries:
            return tree
        listing, below = dict(self._listing(tree)), defaultdict[str, dict[str, Entry | None]](dict)
        for path, entry in entries.items():
            name, slash, rest = path.partition("/")
            if slash:
                below[name][rest] = entry
            elif entry:
                listing[name] = entry
            elif _file(listing.get(name)):
                del listing[name]
        for name, inside in below.items():
            folder = self._folder(listing.get(name))
            if (edited := self.with_entries(folder, inside)) != self.empty:
                listing[name] = Entry(FOLDER, edited)
            elif folder != self.empty:
                del listing[name]
        if listing == self._listing(tree):
            return tree
        return self.objects.write("tree", b"".join(row for _, row in sorted(starmap(_row, listing.items()))))

    def with_versions(self, tree: str, files: Mapping[str, Version | None]) -> str:
        """Like `with_entries`, for contents that git may not have yet."""
        return self.with_entries(tree, {path: self.stored(each) if each else None for path, each in files.items()})

    def stored(self, version: Version) -> Entry:
        return Entry(version.kind, self.objects.write("blob", version.content))

    def mix(self, tree: str, other: str, paths: Iterable[str]) -> str:
        """The tree with the files at these paths as they are in `other`."""
        entries = self.entries(tree, other)
        return self.with_entries(tree, {path: entries[path][1] for path in paths if path in entries})

    def replay(self, old: str, new: str, onto: str) -> str:
        """`onto`, with each file that differs between `old` and `new` as it is in `new`."""
        return self.with_entries(onto, {path: entry for path, (_, entry) in self.entries(old, new).items()})

    def commit(self, tree: str, parent: str | None = None) -> str:
        """A commit of orxtra's own, which is on no branch."""
        who = f"orxtra <orxtra@localhost> {int(time.time())} +0000"
        lines = [f"tree {tree}", *([f"parent {parent}"] if parent else []), f"author {who}", f"committer {who}"]
        return self.objects.write("commit", "\n".join([*lines, "", "The files as the task found them", ""]).encode())

    def merge(self, base: str, ours: str, theirs: str) -> str:
        """The tree with both sides' changes to `base`. It follows the `merge` attributes of `ours`."""
        if base in (ours, theirs) or ours == theirs:
            return theirs if base == ours else ours
        mine, yours = self.paths(base, ours), self.paths(base, theirs)
        if mine.isdisjoint(yours | folders_of(yours)) and yours.isdisjoint(folders_of(mine)):
            return self.replay(base, theirs, onto=ours)
        root = self.commit(base)
        sides = self.commit(ours, root), self.commit(theirs, root)
        with self._with_attributes(ours, folders_of(mine | yours)) as git:
            done = git.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides, fine=(0, 1))
        if not done.stdout:
            raise GitError(f"git merge-tree failed: {done.stderr.decode(errors='replace').strip()}")
        tree, *conflicted = split(done.stdout)
        if done.returncode:
            # A file that meets a folder of its name is reported as NAME~COMMIT.
            raise MergeConflict({path.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for path in conflicted})
        return tree

    def index_info(self, entries: Mapping[str, Entry | None]) -> bytes:
        """The input for `git update-index -z --index-info`. Removals come first, since a folder may replace a file."""
        gone = [f"0 {'0' * len(self.empty)}\t{path}" for path, entry in entries.items() if not entry]
        return joined(gone + [f"{entry.version}\t{path}" for path, entry in entries.items() if entry])

    @contextmanager
    def _with_attributes(self, tree: str, folders: Iterable[str]) -> Iterator[Git]:
        """Git in a folder that has the tree's `.gitattributes` files, since it reads them from the disk."""
        with tempfile.TemporaryDirectory(dir=self._git.folder) as scratch:
            for folder in map(PurePosixPath, folders):
                text = self.read(tree, str(folder / ".gitattributes")) or b""
                if not folder.name and self.repository and (own := self.repository.common / "info/attributes").exists():
                    text += b"\n" + own.read_bytes()
                if text:
                    Path(scratch, folder).mkdir(parents=True, exist_ok=True)
                    Path(scratch, folder, ".gitattributes").write_bytes(text)
            yield self.git_in(Path(scratch), Path(scratch, ".index"))

    def _folder(self, entry: Entry | None) -> str:
        return entry.blob if entry and entry.kind == FOLDER else self.empty


def _with_header(kind: str, content: bytes) -> bytes:
    return f"{kind} {len(content)}\0".encode() + content


def _listing_reader(objects: Objects, id_bytes: int) -> Callable[[str], Mapping[str, Entry]]:
    row = re.compile(rb"(\d+) ([^\0]+)\0(.{%d})" % id_bytes, re.DOTALL)
    return lru_cache(MOST_CACHED_FOLDERS)(lambda tree: dict(starmap(_named_entry, row.findall(objects.read(tree)))))


@lru_cache(MOST_CACHED_ROWS)  # a folder's versions have most of their rows in common
def _named_entry(mode: bytes, name: bytes, blob: bytes) -> tuple[str, Entry]:
    return os.fsdecode(name), Entry(int(mode, 8), blob.hex())


@lru_cache(MOST_CACHED_ROWS)
def _row(name: str, entry: Entry) -> tuple[bytes, bytes]:
    """What git sorts it by, and its row in a tree. A folder is sorted as if its name ended in a slash."""
    encoded = os.fsencode(name)
    return encoded + b"/" * (entry.kind == FOLDER), b"%o %s\0%s" % (entry.kind, encoded, bytes.fromhex(entry.blob))


def _file(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.kind not in (FOLDER, SUBMODULE) else None


def folders_of(paths: Iterable[str]) -> set[str]:
    """All the folders above the paths. The top is "."."""
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents}

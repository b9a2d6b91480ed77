"""Folders as git trees, byte for byte: making them, comparing them, merging them and writing them out.

The work is done in a git folder of orxtra's own. Its attributes outrank the project's, so no line end is
converted and no filter runs, and none of the user's settings apply.
"""

import io
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.files import Change, Version
from orxtra.workspace.git.command import Git, GitError, joined, split
from orxtra.workspace.git.repository import Repository
from orxtra.workspace.survey import listed

CONFIG = """\
[core]
repositoryFormatVersion = 1
bare = false
quotePath = false
attributesFile = /dev/null
[extensions]
objectFormat = {object_format}
[merge]
directoryRenames = false
"""
ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"


class MergeConflict(TaskError):
    def __init__(self, paths: Collection[str], why: str = "changed meanwhile") -> None:
        super().__init__(f"merge conflict: {listed(paths)} {why}")


class Trees:
    def __init__(self, home: Path, repository: Repository | None, *, shared: bool) -> None:
        """New objects go into the repository if they are `shared`; else they stay in `home`, and go with it."""
        self.home = home
        for folder in ("refs", "info", "objects/info"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        (home / "HEAD").write_text("ref: refs/heads/none\n")
        (home / "config").write_text(CONFIG.format(object_format=repository.object_format if repository else "sha1"))
        (home / "info/attributes").write_text(ATTRIBUTES)
        self._env = {"GIT_DIR": str(home), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        if repository and shared:
            self._env["GIT_OBJECT_DIRECTORY"] = str(repository.objects)
        elif repository:
            (home / "objects/info/alternates").write_bytes(os.fsencode(f"{repository.objects}\n"))
        self._git = Git(home, self._env)

    def git_in(self, folder: Path, index: Path) -> Git:
        return Git(folder, {**self._env, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)})

    def has(self, name: str) -> bool:
        return self._git.run("cat-file", "-e", name, fine=(0, 1, 128)).returncode == 0

    def commit(self, tree: str, *parents: str | None) -> str:
        options = [word for parent in parents if parent for word in ("-p", parent)]
        return self._git.line("commit-tree", tree, *options, "-m", "The workspace as an isolated task found it")

    def paths(self, old: str, new: str) -> set[str]:
        """The files that differ between two trees."""
        return set() if old == new else set(self._git.paths("diff-tree", "-r", "-z", "--name-only", old, new))

    def overlap(self, base: str, ours: str, theirs: str) -> set[str]:
        """The files that both sides have changed."""
        return set() if base in (ours, theirs) else self.paths(base, ours) & self.paths(base, theirs)

    def changes(self, old: str, new: str, only: Collection[str] | None = None) -> list[Change]:
        fields = [] if old == new else self._git.paths("diff-tree", "-r", "-z", old, new)
        # Each entry is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS", then the path.
        entries = {
            path: entry[1:].split()
            for entry, path in zip(fields[::2], fields[1::2], strict=True)
            if only is None or path in only
        }
        contents = self._contents({name for entry in entries.values() for name in entry[2:4] if name.strip("0")})

        def version(mode: str, name: str) -> Version | None:
            return Version(int(mode, 8), contents[name]) if name in contents else None

        return [Change(path, version(each[0], each[2]), version(each[1], each[3])) for path, each in entries.items()]

    def diff(self, old: str, new: str) -> str:
        patch = b"" if old == new else self._git("diff-tree", "-r", "--patch", "--find-renames", old, new)
        return patch.decode(errors="replace")

    def merge(self, base: str, ours: str, theirs: str) -> str:
        """The tree with both sides' changes to `base`."""
        if base in (ours, theirs):
            return theirs if base == ours else ours
        root = self.commit(base)
        sides = self.commit(ours, root), self.commit(theirs, root)
        done = self._git.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides, fine=(0, 1))
        if not done.stdout:
            raise GitError(f"git merge-tree failed: {done.stderr.decode(errors='replace').strip()}")
        tree, *conflicted = split(done.stdout)
        if done.returncode:
            # A file that meets a folder of its name is reported as NAME~COMMIT.
            raise MergeConflict({path.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for path in conflicted})
        return tree

    def overlay(self, tree: str, files: Mapping[str, Version | None]) -> str:
        """The tree with these files in place of its own."""
        if not files:
            return tree
        scratch = Path(tempfile.mkdtemp(dir=self.home))
        try:
            present = {path: version for path, version in files.items() if version}
            for number, version in enumerate(present.values()):
                (scratch / str(number)).write_bytes(version.content)
            git = self.git_in(scratch, scratch / "index")
            numbers = "".join(f"{number}\n" for number in range(len(present))).encode()
            names = git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=numbers).decode().split()
            gone = [f"0 {'0' * len(tree)}\t{path}" for path in files if path not in present]
            new = [f"{each.kind:o} {name}\t{path}" for (path, each), name in zip(present.items(), names, strict=True)]
            git("read-tree", tree)
            git("update-index", "-z", "--index-info", stdin=joined(gone + new))
            return git.line("write-tree")
        finally:
            shutil.rmtree(scratch)

    def _contents(self, names: Iterable[str]) -> dict[str, bytes]:
        wanted = list(names)
        if not wanted:
            return {}
        stream = io.BytesIO(self._git("cat-file", "--batch", stdin="".join(f"{name}\n" for name in wanted).encode()))
        contents = {}
        for name in wanted:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise GitError(f"git has lost the object {name}")
            contents[name] = stream.read(int(size))
            stream.readline()
        return contents

"""A change as two trees, taken apart into its tests and its code, so that either can be paired with other code."""

import posixpath
import re
import stat
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import filterfalse
from pathlib import PurePosixPath

from orxtra.checks.tests.sources import MAX_CHARACTERS
from orxtra.core.files import Version
from orxtra.files.git.trees import Trees
from orxtra.files.runner_files import has_fixtures, is_source

# Rust keeps tests in the file that they test, in an item that rustfmt closes at the margin.
_INLINE_TESTS = re.compile(rb"\n*^#\[(?:cfg\(test\)|test)\][^{;]*\{(?:[^\n]*\}$|.*?^\})", re.DOTALL | re.MULTILINE)
_CHANGED_LINE = re.compile(r'^(?!(?:---|\+\+\+) (?:"?[ab]/|/dev/null))[-+]', re.MULTILINE)
_SCRATCH = re.compile(
    r"""
      (^|/) (test_)? (tmp|temp|scratch|repro|reproduce|debug|quick|verify|try|untitled) ([_-][\w-]+|\d*) \.\w+ $
    | (^|/) (tmp|temp|scratch) /
    | [_.-] (old|backup|copy|tmp) \.\w+ $
    | \. (bak|backup|orig|rej|tmp|swp|log|out|patch|diff) $
    | ^ (\w+_)? (notes|plan|summary|todo|changes|fix) \.(md|txt) $
    | ^ (\w+[_-])? (out|output|results?|log) \.(txt|json|xml) $
    """,
    re.VERBOSE | re.IGNORECASE,
)


class TreeChange:
    """All of it blocks. Its paths start at `prefix`, which is the folder of the trees that the tests run in."""

    def __init__(self, trees: Trees, base: str, work: str, prefix: str, is_test: Callable[[str], bool]) -> None:
        self.trees, self.base, self.work, self._prefix, self._is_test = trees, base, work, prefix, is_test
        self._entries = trees.entries(base, work)
        self.paths = list(map(self._from_folder, self._entries))

    @cached_property
    def old_tests_on_new_code(self) -> str:
        return self.tests_on(self.work, tests=self.base)

    @cached_property
    def new_tests_on_old_code(self) -> str:
        return self.tests_on(self.base, tests=self.work)

    def tests_on(self, code: str, *, tests: str) -> str:
        """The tree that has the tests of one tree, with their helpers and data, and all else from another."""
        whole, inline = {}, {}
        for path, (own, other) in self.trees.entries(code, tests).items():
            if self._is_test(self._from_folder(path)):
                whole[path] = other
            elif own and path.endswith(".rs"):
                text = self.trees.read(code, path) or b""
                wanted = _INLINE_TESTS.findall(self.trees.read(tests, path) or b"")
                if wanted != _INLINE_TESTS.findall(text):
                    inline[path] = Version(own.kind, _INLINE_TESTS.sub(b"", text).rstrip() + b"".join(wanted) + b"\n")
        return self.trees.with_versions(self.trees.with_entries(code, whole), inline)

    @cached_property
    def test_paths(self) -> list[str]:
        """The files whose tests, or whose data for tests, it changes."""
        return [self._from_folder(path) for path in self.trees.entries(self.old_tests_on_new_code, self.work)]

    @property
    def edits_tests(self) -> bool:
        """Whether it does more to the tests than add files that the old ones do not load."""
        return self.edits_fixtures or any(map(self.existed, self.test_paths))

    @property
    def edits_fixtures(self) -> bool:
        return any(map(has_fixtures, self.test_paths))

    def only_edits(self, modules: Collection[str]) -> bool:
        """Whether it changes no test file but these, and no other names one of those, as it would a helper."""
        if not set(self.test_paths).issubset(modules):
            return False
        stems = "|".join(re.escape(PurePosixPath(path).stem) for path in self.test_paths)
        others = self.tests_in(self.base, set(self.base_test_paths()).difference(self.test_paths))
        return not any(re.search(rf"\b(?:{stems})\b", text) for text in others.values())

    def lines_changed(self) -> tuple[int, int]:
        """How many it adds and removes: in the code, and in all."""
        code, whole = (self.trees.diff(self.base, tree) for tree in (self.old_tests_on_new_code, self.work))
        return len(_CHANGED_LINE.findall(code)), len(_CHANGED_LINE.findall(whole))

    def existed(self, path: str) -> bool:
        return bool(self.trees.at(self.base, self._from_top(path)))

    def versions(self, path: str) -> tuple[bytes | None, bytes | None]:
        return self.trees.read(self.base, self._from_top(path)), self.trees.read(self.work, self._from_top(path))

    def tests_in(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        """The text of those files' tests, where it is source code."""
        texts = self._texts(tree, paths)
        tests = ((path, it if self._is_test(path) else b"".join(_INLINE_TESTS.findall(it))) for path, it in texts)
        return {path: _decoded(it) for path, it in tests}

    def code_in(self, tree: str) -> dict[str, str]:
        """The text of the changed source files that are not tests."""
        return {path: _decoded(it) for path, it in self._texts(tree, filterfalse(self._is_test, self.paths))}

    def base_test_paths(self) -> list[str]:
        return list(filter(self._is_test, map(self._from_folder, self.trees.files(self.base))))

    def scratch(self) -> list[str]:
        """The new files that seem meant only for trying something out: by their names, or as compiled programs."""
        new = {self._from_folder(path): entry for path, (old, entry) in self._entries.items() if entry and not old}
        is_data = re.compile(r"(^|/)(test_?data|fixtures|__snapshots__)/").search
        programs = (path for path, entry in new.items() if entry.kind & stat.S_IXUSR)
        built = {path for path in programs if b"\0" in (self.versions(path)[1] or b"")[:8000]}
        return [path for path in new if (path in built or _SCRATCH.search(path)) and not is_data(path)]

    def _texts(self, tree: str, paths: Iterable[str]) -> Iterable[tuple[str, bytes]]:
        texts = ((path, self.trees.read(tree, self._from_top(path))) for path in paths if is_source(path))
        return ((path, text) for path, text in texts if text and len(text) <= MAX_CHARACTERS)

    def _from_folder(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self._prefix}") if self._prefix else path

    def _from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._prefix, path))


def _decoded(text: bytes) -> str:
    return text.decode("utf-8-sig", errors="replace")

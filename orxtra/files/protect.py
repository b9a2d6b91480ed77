"""Records what protected files hold, finds those that have changed, and puts them back. It needs no git."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from orxtra.core.files import LINK, Version
from orxtra.files import globs, runner_files, versions
from orxtra.files.file_status import Identity, Signature, existing, is_cache_or_internal, signature
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.policy import Finding, Objection, Policy, Rule
from orxtra.files.versions import Displaced


@dataclass(frozen=True)
class Originals:
    """The files that a task may not change, as they were when it began."""

    policy: Policy
    rules: IgnoreRules
    files: dict[str, str]  # the fingerprint of each: its mode, its hash, and that of any test runner's settings in it
    base: str | None = None  # the tree that the task's copy was on, if it works in one

    def objection(self, path: str, fingerprint: str | None, *, is_ignored: bool = False) -> Objection | None:
        """To the path holding that. None stands for no file. One that `is_ignored` counts as settings throughout."""
        now, then = (fingerprint or "").split(), self.files.get(path, "").split()
        if now[:2] == then[:2]:  # the settings follow from the content
            return None
        found = self.policy.objection(path, existed=bool(then), changes_settings=is_ignored or now[2:] != then[2:])
        return None if found is Objection.CHECK_CODE and now[1:] == then[1:] else found  # it may be made executable

    def without(self, paths: Collection[str]) -> "Originals":
        """As if those of the paths that could be added freely had not been there."""
        free = {path for path in paths if self.policy.rule(path) is Rule.IF_EXISTING}
        kept = {path: each for path, each in self.files.items() if path not in free or each.split()[2:]}
        return replace(self, files=kept)


class ProtectedFiles:
    """The protected files of one folder. `copies` holds each protected content once, under its hash."""

    def __init__(self, folder: Path, copies: Path, own_files: Collection[Identity] = ()) -> None:
        self._folder, self._copies, self._own_files = folder, copies, own_files
        self._seen: dict[str, tuple[Signature, str]] = {}

    def record(self, policy: Policy, rules: IgnoreRules, others: Sequence[Originals] = ()) -> Originals:
        """Where the disk goes against one of the `others`, what that one recorded is taken as the original."""
        files = self._fingerprints(self._guarded(policy, rules, read_ignore_files=True), keep=True)
        for other in others:
            for path in files.keys() | other.files:
                if other.objection(path, files.get(path)) and (policy.rule(path) or path in policy.definition):
                    files.pop(path, None)
                    files |= {path: other.files[path]} if path in other.files else {}
        return Originals(policy, rules, files)

    def keep_copies(self, originals: Originals) -> None:
        """For those that were recorded by another process, perhaps in another clone."""
        self._fingerprints(originals.files, keep=True)

    def findings(self, originals: Originals) -> list[Finding]:
        """The files that were changed, removed or added against the policy."""
        now = self._fingerprints({*self._guarded(originals.policy, originals.rules), *originals.files})
        # A tests check judges the fixtures that are in its trees, which follow the ignore files as they are now.
        above = {key: text for key, text in originals.rules.texts.items() if not key.startswith(originals.rules.prefix)}
        rules = replace(originals.rules, texts=above)
        ignored = {path for path in now if runner_files.has_fixtures(path) and rules.ignores(self._folder, path)}
        paths = sorted(now.keys() | originals.files)
        objections = {path: originals.objection(path, now.get(path), is_ignored=path in ignored) for path in paths}
        return [Finding(path, each, added=path not in originals.files) for path, each in objections.items() if each]

    def put_back(self, originals: Originals, paths: Collection[str], displaced: Displaced) -> list[str]:
        """Returns those that have no copy to put back, which are left as they are."""
        lost = []
        for path in sorted(paths, key=lambda path: path in originals.files):
            original = self._copy(originals.files[path]) if path in originals.files else None
            if path in originals.files and not original:
                lost.append(path)
            else:
                displaced.replace(self._folder, path, original)
        return lost

    def last_written(self, paths: Iterable[str]) -> dict[str, int]:
        """The change time of each file or, for one that is absent, of the nearest folder above it."""
        files = {path: self._folder / path for path in paths}
        return {
            path: next(each for each in (file, *file.parents) if os.path.lexists(each)).lstat().st_ctime_ns
            for path, file in files.items()
        }

    def _guarded(self, policy: Policy, rules: IgnoreRules, *, read_ignore_files: bool = False) -> Iterator[str]:
        yield from (*policy.definition, *policy.check_code)
        if not policy.protect:
            return
        starts = _starts([glob for each in policy.protect for glob in each.globs])

        def enters(folder: str) -> bool:
            installed = folder.split("/")[-2] in runner_files.INSTALLED_FOLDERS
            return not is_cache_or_internal(folder) and (not installed or _leads_to(starts, folder))

        yield from filter(policy.rule, rules.tracked_inside())
        for inside, names in rules.walk(self._folder, enters=enters, read=read_ignore_files):
            # A runner reads its configuration whether or not git ignores it.
            paths = _protected_among(policy, inside, names)
            yield from (path for path in paths if not rules.fit(path) or _configures_a_runner(path))

    def _fingerprints(self, paths: Iterable[str], *, keep: bool = False) -> dict[str, str]:
        found = {}
        for path, status in existing(self._folder, paths, self._own_files):
            now, (then, fingerprint) = signature(status), self._seen.get(path, (None, ""))
            if not now or now != then or (keep and not self._file_of(fingerprint).exists()):
                if not (version := versions.read(self._folder, path)):
                    continue
                fingerprint = f"{_fingerprint(version)} {_settings_digest(path, version)}".rstrip()
                if now:
                    self._seen[path] = now, fingerprint
                if keep:
                    self._keep(version, fingerprint)
            found[path] = fingerprint
        return found

    def _keep(self, version: Version, fingerprint: str) -> None:
        if not (file := self._file_of(fingerprint)).exists():
            self._copies.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self._copies, delete=False) as draft:
                draft.write(version.content)
            os.replace(draft.name, file)

    def _copy(self, fingerprint: str) -> Version | None:
        mode, file = int(fingerprint.split()[0], 8), self._file_of(fingerprint)
        if not file.exists():
            return None
        kind = versions.kind_of(mode)
        version = Version(kind, file.read_bytes(), None if kind == LINK else stat.S_IMODE(mode))
        return version if fingerprint.startswith(_fingerprint(version)) else None

    def _file_of(self, fingerprint: str) -> Path:
        return self._copies / fingerprint.split()[1]


def covered(
    folder: Path, patterns: Sequence[str], rules: IgnoreRules, *, read_ignore_files: bool = False
) -> Iterator[str]:
    """The files that the patterns cover and the rules do not ignore. `read_ignore_files` extends the rules."""
    starts = _starts(patterns)

    def enters(inside: str) -> bool:
        return _leads_to(starts, inside) and not is_cache_or_internal(inside)

    yield from (path for path in rules.tracked_inside() if globs.matches(path, patterns))
    for inside, names in rules.walk(folder, enters=enters, read=read_ignore_files):
        paths = (inside + name for name in names if not is_cache_or_internal(name))
        yield from (path for path in paths if globs.matches(path, patterns) and not rules.fit(path))


def covers_nothing(folder: Path, patterns: Sequence[str]) -> bool:
    return not any(covered(folder, patterns, IgnoreRules.above(folder), read_ignore_files=True))


@lru_cache(maxsize=8192)  # every item of a `for_each` asks about the same folders, several times
def _protected_among(policy: Policy, inside: str, names: tuple[str, ...]) -> list[str]:
    return [inside + name for name in names if not is_cache_or_internal(name) and policy.rule(inside + name)]


def _starts(patterns: Sequence[str]) -> list[str]:
    return [f"{start}/" if start else "" for start in map(globs.fixed_start, patterns)]


def _leads_to(starts: Sequence[str], folder: str) -> bool:
    return any(folder.startswith(start) or start.startswith(folder) for start in starts)


def _configures_a_runner(path: str) -> bool:
    return runner_files.is_config(path) or runner_files.has_sections(path)


def _fingerprint(version: Version) -> str:
    mode = stat.S_IFMT(version.kind) | (version.permissions or 0)
    return f"{mode:o} {hashlib.sha256(version.content).hexdigest()}"


def _settings_digest(path: str, version: Version) -> str:
    if not runner_files.has_sections(path):
        return ""
    if version.kind == LINK:  # it could lead to any settings
        return hashlib.sha256(version.content).hexdigest()
    return runner_files.settings_digest(path, version.content)

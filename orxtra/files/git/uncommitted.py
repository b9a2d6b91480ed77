"""A workspace's uncommitted changes: copied into the state file, and out of it into another checkout."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from orxtra.core.files import Change, Version
from orxtra.core.limits import MAX_STORED_EDITS_BYTES
from orxtra.core.secrets import Secrets
from orxtra.files import versions
from orxtra.files.file_status import Identity, Signature, existing, signature
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import object_id
from orxtra.files.layout import Layout
from orxtra.store.changes import Content, EditedFile, Edits, EditsRow


@dataclass(slots=True)
class Scan:
    row: EditsRow
    files: dict[str, EditedFile] = field(default_factory=dict)
    contents: list[Content] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the name of the secret in each
    same: set[str] = field(default_factory=set)  # as in the last scan that was saved
    signatures: dict[str, Signature | None] = field(default_factory=dict)


class Uncommitted:
    def __init__(self, repository: Repository, layout: Layout, own_files: Collection[Identity]) -> None:
        self._repository, self._layout, self._own_files = repository, layout, own_files
        self._top = repository.top
        self._saved: dict[str, Signature | None] = {}

    def checkout_id(self) -> str:
        """Differs for a copy, a fresh clone or a cleaned checkout. A path would not: CI runners share one."""
        parts = [str(self._top)]
        for mark in (self._layout.made() / "mark", self._repository.index.with_name("orxtra-mark")):
            with suppress(OSError):  # it is there already, or the folder is read-only
                mark.touch(exist_ok=False)
            with suppress(OSError):
                parts.append(str(mark.stat().st_ctime_ns))
        return os.fsencode(" ".join(parts)).decode(errors="replace")

    def scan(self, secrets: Secrets, *, final: bool) -> Scan:
        head, changed = self._repository.status()
        paths, present = self._without_own_files(changed)
        too_large = sum(status.st_size for status in present.values()) > MAX_STORED_EDITS_BYTES
        scan = Scan(
            EditsRow(checkout=self.checkout_id(), head=head, taken=time.time(), final=final, too_large=too_large)
        )
        for path in () if too_large else paths:
            now = scan.signatures[path] = signature(present[path]) if path in present else None
            if now and now == self._saved.get(path):
                scan.same.add(path)
            elif not (version := versions.read(self._top, path)):
                scan.files[path] = EditedFile()
            elif name := secrets.found_in(version.content):
                scan.files[path], scan.left_out[path] = EditedFile(left_out=True), name
            else:
                blob = object_id("blob", version.content, self._repository.object_format)
                scan.files[path] = EditedFile(False, version.permissions, f"{version.kind:o} {blob}")
                scan.contents.append(Content.of(blob, version.content))
        return scan

    def save(self, scan: Scan, edits: Edits) -> None:
        edits.save(scan.row, scan.files, scan.contents, scan.same)
        self._saved = scan.signatures

    def differences(self, head: str | None, files: Mapping[str, Version | None], left_out: set[str]) -> set[str]:
        """Where the files here are not those of the commit with these edits on top."""
        return (self._paths(head) - files.keys()) ^ left_out | self._unlike(files)

    def has_edits_to(self, head: str | None, paths: Collection[str]) -> bool:
        return head == self._repository.head() and self._paths(head).issuperset(paths)

    def restore(self, head: str | None, files: Mapping[str, Version | None], left_out: set[str]) -> list[str]:
        """Write the edits into a checkout of their commit, or write nothing and return the files that forbid it."""
        unlike, dirty = self._unlike(files), self._repository.changed_since(head)
        replaceable = self._repository.watched() - dirty
        changes = [
            Change(path, versions.read(self._top, path) if path in replaceable else None, files[path])
            for path in unlike
        ]
        blocking = {*versions.in_the_way(self._top, changes), *(dirty - files.keys() - left_out)}
        if not blocking:
            versions.apply(self._top, changes, keep=self._top / self._repository.prefix)
        return sorted(blocking)

    def _unlike(self, files: Mapping[str, Version | None]) -> set[str]:
        return {path for path, version in files.items() if versions.read(self._top, path) != version}

    def _paths(self, commit: str | None) -> set[str]:
        return self._without_own_files(self._repository.changed_since(commit) | self._repository.untracked())[0]

    def _without_own_files(self, paths: set[str]) -> tuple[set[str], dict[str, os.stat_result]]:
        """The paths that are left, and the status of those that exist."""
        present = dict(existing(self._top, paths))
        for path in [path for path, status in present.items() if (status.st_dev, status.st_ino) in self._own_files]:
            paths.remove(path)
            del present[path]
        return paths, present

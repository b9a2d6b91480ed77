"""Refs under `refs/orxtra/`, which keep a run's snapshots from the user's `git gc`."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from subprocess import STDOUT

from orxtra.files.git.command import GitError, Session
from orxtra.files.git.repository import Repository

MOST_STALE = 200


class Pins:
    """A ref is named `RUN-OWNER-OBJECT`. The owner is a task's id, or "workspace"."""

    def __init__(self, repository: Repository | None, run_id: str) -> None:
        """Without a repository it does nothing."""
        self._repository, self._start = repository, f"refs/orxtra/{run_id}-"
        self._writer = Session(repository.git, "update-ref", "--stdin", errors=STDOUT) if repository else None
        self._kept: dict[str, set[str]] = defaultdict(set)
        self._released: set[str] = set()
        self._stale: set[str] = set()  # deleting refs is slow, so many go at once
        self._lock = threading.Lock()

    def keep(self, owner: str, *objects: str | None) -> None:
        with self._lock:
            self._released.discard(owner)
            refs = {f"{self._start}{owner}-{each}": each for each in objects if each}
            self._update(f"update {ref} {refs[ref]}" for ref in refs.keys() - self._kept[owner] - self._stale)
            self._kept[owner] |= refs.keys()
            self._stale -= refs.keys()

    def release(self, owner: str) -> None:
        """Its refs go at `close`, if not before."""
        with self._lock:
            self._released.add(owner)
            self._stale |= self._kept.pop(owner, set())
            if len(self._stale) > MOST_STALE:
                stale, self._stale = self._stale, set()
                with suppress(GitError):  # the user's git is packing refs
                    self._update(f"delete {ref}" for ref in stale)

    def close(self, *, whole_run: bool = False) -> None:
        """Delete the refs of the released owners, with those that earlier processes made for them."""
        if self._repository and (whole_run or self._released):
            refs = self._listed(self._repository)
            owners = {ref: ref.removeprefix(self._start).partition("-")[0] for ref in refs}
            self._update(f"delete {ref}" for ref in refs if whole_run or owners[ref] in self._released)
        if self._writer:
            self._writer.close()

    def _listed(self, repository: Repository) -> list[str]:
        """Git is asked only if it has moved some of them out of their own files."""
        common, packed = repository.common, repository.common / "packed-refs"
        if (common / "reftable").exists() or (packed.exists() and self._start.encode() in packed.read_bytes()):
            return repository.git.line("for-each-ref", "--format=%(refname)", f"{self._start}*").split()
        return [str(file.relative_to(common)) for file in common.glob(f"{self._start}*") if file.suffix != ".lock"]

    def _update(self, commands: Iterable[str]) -> None:
        if not (self._repository and self._writer and (lines := list(commands))):
            return
        for line in lines:  # only the run's owner writes these refs, so a lock is one that a crash left
            (self._repository.common / f"{line.split()[1]}.lock").unlink(missing_ok=True)
        with self._writer.answer_to("\n".join(["start", *lines, "commit"])) as answer:
            said = ""
            while (line := answer.readline().decode(errors="replace")) != "commit: ok\n":
                if not line:
                    raise GitError(f"git update-ref failed: {said.replace('start: ok', '').strip()}")
                said += line

"""A run's private copies of the user's checkout: making them, reusing them and removing them."""

import itertools
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from orxtra.files import environments
from orxtra.files.file_status import Identity, content_hash
from orxtra.files.git.checkout import WORKSPACE, Checkout, Snapshot
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.git.pins import Pins
from orxtra.files.git.private_copy import PrivateCopy
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import Trees
from orxtra.files.layout import Layout, delete_copies, layouts_with_copies

UNLANDED = ".unlanded"  # the ending of an empty file beside each copy that may hold work

_trials = itertools.count(1)


class Copies:
    """All of it blocks. A copy can land only if its trees are `in_repository`, among the user's own objects."""

    def __init__(
        self,
        layout: Layout,
        repository: Repository | None,
        holds_secret: Callable[[bytes], object],
        *,
        in_repository: bool = False,
        own_files: Collection[Identity] = (),
    ) -> None:
        self._layout, self._holds_secret = layout, holds_secret
        self.trees = Trees(
            layout.merges if in_repository else layout.scratch / "diffs", repository, in_repository=in_repository
        )
        self._pins = Pins(repository if in_repository else None, layout.run_id)
        top, rules = (repository.top, IgnoreRules.of(repository)) if repository else (layout.workspace, IgnoreRules())
        self.checkout = Checkout(self.trees, top, rules, self._pins, own_files=own_files)
        self.checkout_seconds = 0.0  # how long it last took to fill a copy from nothing
        self._spares: list[PrivateCopy] = []  # those that are no longer needed, for the next to take over

    def of_task(self, task_id: int, source: Checkout, hidden: Sequence[str] = ()) -> PrivateCopy:
        """Its path is the same in every process, since an outside agent finds its session by that."""
        return PrivateCopy(source, self._layout.copy(task_id), str(task_id), hidden)

    def for_trial(self, source: Checkout, hidden: Sequence[str] = ()) -> PrivateCopy:
        """One in which nothing is done that must last."""
        owner = f"trial{next(_trials)}"
        return PrivateCopy(source, self._layout.copy(owner), owner, hidden)

    def fill(self, copy: PrivateCopy, base: Snapshot, link: Collection[str] | None = None) -> list[str]:
        """`link` takes the place of the source's environments. Returns the ignored files that were not brought."""
        source, began, spare = copy.source, time.monotonic(), None
        copy.links, copy.left_out = source.links.union(source.untracked.packages if link is None else link), frozenset()
        copy.parent = base.commit
        self._layout.make_copy_home()
        with suppress(IndexError):
            spare = self._spares.pop()
        copy.create(base, spare)
        ignored = [path for path in source.untracked.ignored if path not in copy.links and not copy.hides(path)]
        brought, refused = environments.bring_ignored(
            source.top, copy.top, ignored, self._holds_secret, source.own_files
        )
        copy.brought = {path: content_hash(copy.top / path) for path in brought}
        if copy.owner.isdigit():
            _mark(copy.top).touch()
        if not spare:
            self.checkout_seconds = time.monotonic() - began
        return refused

    def reopen(self, copy: PrivateCopy, base: str) -> bool:
        if found := copy.reopen(base):
            self._layout.make_copy_home()  # the workspace may have moved
            _mark(copy.top).touch()
        return found

    def mark_as_free(self, copy: PrivateCopy) -> None:
        """Say that nothing would be lost with it."""
        _mark(copy.top).unlink(missing_ok=True)

    def release(self, copy: PrivateCopy, *, reusable: bool = True, keep_pins: bool = False) -> None:
        self.mark_as_free(copy)
        if not keep_pins:
            self._pins.release(copy.owner)
        if reusable:
            spare = self.for_trial(self.checkout)
            with suppress(OSError):  # it was damaged
                spare.become_spare(copy)
                self._spares.append(spare)
        copy.remove()

    def close(self) -> None:
        self.trees.objects.close()
        if self.checkout.filters:
            self.checkout.filters.close()
        self._spares.clear()
        delete_copies(*self._layout.copy_home.glob(self._layout.copy("trial*").name))  # with any that a crash left
        self._layout.remove_copy_home_if_empty()
        self._pins.release(WORKSPACE)
        self._pins.close()


def remove_orphans(*, dry_run: bool = False) -> tuple[list[Path], list[Path]]:
    """Remove the copies of workspaces that are gone. Returns those, and the ones that stay since they may hold work."""
    removed, kept = list[Path](), list[Path]()
    for layout in layouts_with_copies():
        if not os.path.lexists(layout.workspace):
            for copy in layout.copies():
                (kept if _mark(copy).exists() else removed).append(copy)
                if not (dry_run or _mark(copy).exists()):
                    delete_copies(environments.beside(copy), copy)
            if not dry_run:
                layout.remove_copy_home_if_empty()
    return removed, kept


def _mark(copy: Path) -> Path:
    return copy.with_name(copy.name + UNLANDED)

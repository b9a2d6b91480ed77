"""A run's files, around the run: stored when it stops, brought back before it resumes, and cleared away after it.

What these functions return is a list of warnings for the user.
"""

from contextlib import suppress
from pathlib import Path

from orxtra.core.errors import Refused, TaskError, Unavailable, refusing
from orxtra.core.events import iso_time
from orxtra.core.limits import MAX_STORED_EDITS_BYTES, MIB
from orxtra.core.secrets import Secrets
from orxtra.files.attempt import merge_plan
from orxtra.files.file_status import delete_path, listed, own_files
from orxtra.files.git.command import GitError
from orxtra.files.git.pins import Pins
from orxtra.files.git.repository import NoRepository, Repository, require_merging
from orxtra.files.git.uncommitted import Uncommitted
from orxtra.files.layout import Layout, delete_copies
from orxtra.store.changes import Edits, EditsRow
from orxtra.store.store import Store

TOO_LARGE = f"its uncommitted changes came to more than {MAX_STORED_EDITS_BYTES // MIB} MiB, and were not stored"


def require_git(workspace: Path) -> None:
    """Refuse a plan that isolates, where that cannot be done."""
    with refusing(TaskError, "isolate cannot be used: "):
        Repository.at(workspace)
        require_merging(workspace)


def store_edits(store: Store, workspace: Path, run_id: str, secrets: Secrets) -> list[str]:
    """Store the commit and the uncommitted changes of a run that has stopped unfinished."""
    try:
        uncommitted = Uncommitted(Repository.at(workspace), Layout(workspace, run_id), own_files(store.db.path))
        scan = uncommitted.scan(secrets, final=True)
    except NoRepository:
        return []
    except (TaskError, OSError) as error:
        return [f"the run's uncommitted changes could not be stored: {error}"]
    uncommitted.save(scan, Edits(store.db, run_id))
    if scan.row.too_large:
        return [f"the run can only go on with the files here: {TOO_LARGE}"]
    return [
        f"{listed([path])} holds the secret {name}, so it is left out of the stored edits"
        for path, name in sorted(scan.left_out.items())
    ]


def reconcile(store: Store, workspace: Path, run_id: str, *, restore: bool = False, as_is: bool = False) -> list[str]:
    """Make sure that a run does not go on among other files than it left, unless the user says so."""
    edits = Edits(store.db, run_id)
    if not (stored := edits.get()):
        return ["the run has no stored edits, so it goes on with the files here"] if restore else []
    try:
        repository = Repository.at(workspace)
    except GitError as error:
        if not as_is:
            raise Refused(_offer(run_id, stored, f"git finds no repository here that it can use ({error})")) from error
        edits.delete()
        return []
    uncommitted = Uncommitted(repository, Layout(workspace, run_id), own_files(store.db.path))
    here, warnings = uncommitted.checkout_id(), []
    try:
        asked = restore or (here != stored.checkout and not as_is)
        if asked and (difference := _difference(repository, uncommitted, stored, edits)):
            if not restore:
                raise Refused(_offer(run_id, stored, difference))
            warnings = _restore(repository, uncommitted, stored, edits)
    except (TaskError, OSError) as error:
        raise Refused(f"the run's stored edits cannot be used here: {error}. --as-is goes on without them") from error
    if here != stored.checkout and not stored.final and not as_is:
        warnings.append(f"the run was killed: what it changed after {iso_time(stored.taken)} was never stored")
    edits.go_on_in(here)
    return warnings


def clean_up(store: Store, workspace: Path, run_id: str) -> None:
    """Remove the copies, refs, snapshots and stored edits of a run that has completed or is being pruned.

    Displaced files stay: they may be the only copy of somebody's work.
    """
    layout, edits = Layout(workspace, run_id), Edits(store.db, run_id)
    if edits.get():
        edits.delete()
    if not layout.is_used():
        return
    with suppress(TaskError, OSError):  # what cannot be removed does no harm, and must not spoil a run's result
        recover_files(store, workspace, run_id)
        if layout.merges.exists() or layout.copy_home.exists():
            Pins(repository := Repository.around(workspace), run_id).close(whole_run=True)
            if repository:
                merge_plan.Journal.of_run(repository, run_id).remove()
        delete_copies(layout.copy_home)
        delete_path(layout.scratch)


def recover_files(store: Store, workspace: Path, run_id: str) -> None:
    """For a run that has no owner: undo a merge that it left half written, and take up an older orxtra's copies."""
    layout = Layout(workspace, run_id)
    try:
        if layout.old_worktrees() and (repository := Repository.around(workspace)):
            from orxtra.files.attempt.unowned import move_worktrees

            move_worktrees(store.db, layout, repository)
        merge_plan.recover(store.db, layout)
    except (TaskError, OSError) as error:
        raise Unavailable(f"the files that run {run_id} left unfinished cannot be put in order: {error}") from error


def remove_stored_copies(store: Store, workspace: Path, run_id: str) -> None:
    """For a paused run that is cancelled. A resume can make these again from the state file."""
    layout = Layout(workspace, run_id)
    with suppress(TaskError, OSError):  # then they go when the run is pruned
        if layout.copies() and (repository := Repository.around(workspace)):
            from orxtra.files.attempt import unowned

            unowned.remove_stored_copies(store.db, layout, repository)


def _difference(repository: Repository, uncommitted: Uncommitted, stored: EditsRow, edits: Edits) -> str | None:
    if stored.too_large:
        return TOO_LARGE
    if stored.head and not repository.has(stored.head):
        return "this checkout does not have that commit"
    files = edits.files()
    if not stored.final and files and uncommitted.has_edits_to(stored.head, files):
        return None  # the workspace came along, and is newer than what a killed run last stored
    paths = uncommitted.differences(stored.head, files, edits.left_out())
    return f"the files here are different: {listed(paths)}" if paths else None


def _restore(repository: Repository, uncommitted: Uncommitted, stored: EditsRow, edits: Edits) -> list[str]:
    if stored.too_large:
        raise Refused(f"--restore has nothing to restore: {TOO_LARGE}. --as-is goes on with the files here")
    if (head := repository.head()) != stored.head:
        advice = f": run `git checkout {stored.head}` first" if stored.head else ""
        raise Refused(f"--restore needs a checkout of {_commit(stored.head)}, and this is at {_commit(head)}{advice}")
    left_out = edits.left_out()
    if blocking := uncommitted.restore(stored.head, edits.files(), left_out):
        raise Refused(f"--restore needs a clean checkout, and this one has changes of its own: {listed(blocking)}")
    return [f"not restored, since a secret was in it: {listed(left_out)}"] if left_out else []


def _offer(run_id: str, stored: EditsRow, difference: str) -> str:
    return (
        f"run {run_id} stopped in another workspace, at {_commit(stored.head)}, and {difference}\n"
        f"  orxtra resume {run_id} --restore   applies its edits to a clean checkout of that commit\n"
        f"  orxtra resume {run_id} --as-is     goes on with the files here"
    )


def _commit(head: str | None) -> str:
    return f"commit {head[:12]}" if head else "a branch with no commits"

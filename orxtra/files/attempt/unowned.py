"""What is done to the copies of a run that no process owns: one that is cancelled, or is about to be resumed."""

import shutil
from contextlib import suppress
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.engine.state import TaskState
from orxtra.files.attempt.task_copy import COPY
from orxtra.files.copies import Copies
from orxtra.files.file_status import delete_path
from orxtra.files.git.command import Git
from orxtra.files.git.own_repository import OwnRepository
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import Trees
from orxtra.files.layout import Layout
from orxtra.store.database import Database
from orxtra.store.tasks import values_of


def remove_stored_copies(db: Database, layout: Layout, repository: Repository) -> None:
    """Remove those that a resume can make again from the state file."""
    copies = Copies(layout, repository, lambda content: False, in_repository=True)
    for task_id in values_of(db, layout.run_id, COPY.name):
        record, copy = TaskState(db, task_id)[COPY], copies.of_task(task_id, copies.checkout)
        record.describe(copy)
        with suppress(TaskError, OSError):
            now = copy.reopen(record.base) and copy.full_snapshot()
            if now and now.tree == record.stored and not (now.ignored or copy.own_packages()):
                copies.release(copy, reusable=False)
    copies.close()


def move_worktrees(db: Database, layout: Layout, repository: Repository) -> None:
    """Make private copies of the git worktrees that orxtra 0.2 left. It can be cut off and repeated."""
    trees, records = Trees(layout.merges, repository, in_repository=True), values_of(db, layout.run_id, COPY.name)
    refs = repository.git.line("show-ref", fine=(0, 1)).split("\n")
    for old in layout.old_worktrees():
        owner, registered = old.name.removeprefix(f"{layout.run_id}-"), repository.common / "worktrees" / old.name
        record = records.get(int(owner)) if owner.isdigit() else None
        if record and registered.is_dir():
            new, git = layout.copy(owner), Git(repository.top, {"GIT_DIR": str(registered)})
            layout.make_copy_home()
            delete_path(new)
            shutil.copytree(old, new, symlinks=True, ignore=_special_files)
            for link in record.get("links", ()):  # they lead to the user's packages
                if (new / link).is_symlink() or (new / link).name == "node_modules":
                    delete_path(new / link)
            start, head = git.line("rev-parse", f"refs/orxtra/{old.name}", "HEAD").split()
            OwnRepository(trees, new).create(start, registered / "index", refs, (), head=head)
        delete_path(registered)  # from here on, the copy is the one that counts
        delete_path(old)


def _special_files(folder: str, names: list[str]) -> list[str]:
    """Sockets and pipes, which cannot be copied."""
    return [name for name in names if (path := Path(folder, name)).is_socket() or path.is_fifo()]

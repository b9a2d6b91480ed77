"""Where a run keeps files: under `.orxtra/` in the workspace, and its private copies under `$XDG_STATE_HOME/orxtra`."""

import os
import subprocess
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.files.file_status import delete_path
from orxtra.store.store import STATE_FOLDER, make_state_folder

TRASH = ".deleted."
SECONDS_TO_DELETE = 0.05
OWNER = "workspace"  # a file among a run's copies, which holds the path of their workspace


@dataclass(frozen=True)
class Layout:
    workspace: Path
    run_id: str

    def made(self) -> Path:
        """The folder itself, which is not there yet if the state file lies elsewhere."""
        return make_state_folder(self.workspace)

    @property
    def scratch(self) -> Path:
        """Snapshots, and the copies of protected files. They serve only while the run is unfinished."""
        return self.workspace / STATE_FOLDER / "scratch" / self.run_id

    @property
    def merges(self) -> Path:
        return self.scratch / "merges"

    @property
    def protected(self) -> Path:
        return self.scratch / "protected"

    def harness_home(self, task_id: int) -> Path:
        """The settings and sessions of an outside agent's program."""
        return self.scratch / "harness" / str(task_id)

    def displaced_by(self, task_path: str) -> Path:
        return self.workspace / STATE_FOLDER / "displaced" / self.run_id / task_path

    @cached_property
    def copy_home(self) -> Path:
        """Outside the checkout, where no test runner or package manager finds the one from the other.

        A run may go on in a copy of its workspace, which gets copies of its own, or in a workspace that was moved.
        """
        for home in sorted(_all_homes().glob(f"{self.run_id}-*")):
            if (owner := _owner_of(home)) and (owner == self.workspace.resolve() or not owner.exists()):
                return home
        return _all_homes() / f"{self.run_id}-{zlib.crc32(os.fsencode(self.workspace)):08x}"

    def make_copy_home(self) -> None:
        try:
            self.copy_home.mkdir(mode=0o700, parents=True, exist_ok=True)  # git forgets which files were private
        except OSError as error:
            advice = "set XDG_STATE_HOME to a folder that can be written to"
            raise TaskError(f"there is no place for its copy ({error}): {advice}", final=True) from error
        (self.copy_home.parent / ".gitignore").write_text("*\n")  # a home folder may be a checkout too
        if _owner_of(self.copy_home) != self.workspace.resolve():
            (self.copy_home / OWNER).write_bytes(os.fsencode(self.workspace.resolve()))

    def remove_copy_home_if_empty(self) -> None:
        with suppress(FileNotFoundError):
            if os.listdir(self.copy_home) == [OWNER]:
                (self.copy_home / OWNER).unlink()
                self.copy_home.rmdir()

    def is_used(self) -> bool:
        return self.scratch.exists() or self.copy_home.exists() or bool(self.old_worktrees())

    def copy(self, owner: int | str) -> Path:
        """A task's is named by its id. Tools such as Docker Compose name things after the folder, so it is unique."""
        return self.copy_home / f"{self.run_id}-{owner}"

    def copies(self) -> list[Path]:
        return sorted(each for each in self.copy_home.glob(self.copy("*").name) if not each.suffix)

    def old_worktrees(self) -> list[Path]:
        """Where orxtra 0.2 had the copies."""
        return sorted((self.workspace / STATE_FOLDER / "worktrees").glob(f"{self.run_id}-*"))


def layouts_with_copies() -> Iterator[Layout]:
    """Those of all this user's workspaces."""
    for home in sorted(_all_homes().glob("*-*")):
        if workspace := _owner_of(home):
            yield Layout(workspace, home.name.rpartition("-")[0])


def delete_copies(*paths: Path) -> None:
    """They leave their places at once. Deleting installed packages can take a minute, so that goes on by itself."""
    if not (paths := tuple(filter(os.path.lexists, paths))):
        return
    try:
        trash = tempfile.mkdtemp(prefix=TRASH, dir=_all_homes())
        for number, path in enumerate(paths):
            path.rename(f"{trash}/{number}")
        remover = subprocess.Popen(
            ["/bin/sh", "-c", f"rm -rf {TRASH}* || {{ chmod -R u+rwX {TRASH}*; rm -rf {TRASH}*; }}"],  # older ones too
            cwd=_all_homes(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:  # the disk is full, or another remover has taken the folder
        for path in paths:
            delete_path(path)
        return
    (waiting := threading.Thread(target=remover.wait, daemon=True)).start()
    waiting.join(SECONDS_TO_DELETE)


def _owner_of(home: Path) -> Path | None:
    with suppress(OSError):  # the folder is being made or removed
        return Path(os.fsdecode(path)) if (path := (home / OWNER).read_bytes()) else None
    return None


def _all_homes() -> Path:
    state = os.environ.get("XDG_STATE_HOME", "")
    return Path(state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "orxtra", "copies").resolve()

"""A session (the caller, the workspace and the state file), and the scope check of every operation."""

import functools
import os
import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from orxtra.core.access import OPERATOR, Caller, Scope
from orxtra.core.errors import Refused
from orxtra.core.secrets import Secrets
from orxtra.files.secrets import WorkspaceSecrets
from orxtra.spec.config import Notify, find_workspace, load_config
from orxtra.store.store import STATE_FOLDER, Store

if TYPE_CHECKING:
    from orxtra.files.git.patches import Patches

P = ParamSpec("P")
R = TypeVar("R")

STATE_FILE = Path(STATE_FOLDER, "state.db")


class Session:
    """Use it as `with`, from one thread at a time. The state file is opened when it is first needed."""

    def __init__(self, workspace: Path, state_file: Path, caller: Caller, store: Store | None = None) -> None:
        self.workspace, self.state_file, self.caller = workspace, state_file, caller
        self._store, self._cleanup = store, ExitStack()

    @classmethod
    def local(cls, folder: Path, db: Path | None = None) -> Self:
        """Create a session with every scope, in the workspace that `folder` belongs to."""
        workspace = find_workspace(folder)
        named = db or os.environ.get("ORXTRA_DB")
        return cls(workspace, Path(named).absolute() if named else workspace / STATE_FILE, OPERATOR)

    def acting_as(self, caller: Caller) -> "Session":
        """The same open state file for another caller. Only the first session closes it."""
        other = Session(self.workspace, self.state_file, caller, self.store)
        other._cleanup = self._cleanup
        return other

    @property
    def store(self) -> Store:
        """The state file, made if there is none."""
        if self._store is None:
            self._store = self._cleanup.enter_context(closing(Store(self.state_file)))
        return self._store

    @property
    def existing_store(self) -> Store:
        """The state file or, if there is none, an empty store in memory."""
        return self.store if self._store or self.state_file.exists() else self._empty_store

    @functools.cached_property
    def _empty_store(self) -> Store:
        return self._cleanup.enter_context(closing(Store(None)))

    @functools.cached_property
    def patches(self) -> "Patches":
        from orxtra.files.git.patches import Patches  # a plain run shows none

        return self._cleanup.enter_context(closing(Patches()))

    def command(self, workspace: Path, *words: str) -> str:
        """An orxtra command for a person to type, which finds that workspace and this state file from any folder."""
        is_usual = self.state_file.resolve() == (workspace / STATE_FILE).resolve()
        return shlex.join(
            ["orxtra", "-C", str(workspace), *([] if is_usual else ["--db", str(self.state_file)]), *words]
        )

    def notify_settings(self) -> Notify | None:
        with suppress(Refused):  # whatever starts a run says what is wrong with the file
            return load_config(self.workspace).notify
        return None

    def secrets(self) -> Secrets:
        """Return the secrets to mask in what a caller sends, with every variable that a stored run has listed."""
        return WorkspaceSecrets(self.workspace, self.existing_store.secrets.names())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def operation(scope: Scope) -> Callable[[Callable[Concatenate[Session, P], R]], Callable[Concatenate[Session, P], R]]:
    """Makes a function, plain or async, an operation that only a caller with that scope may use."""

    def guard(function: Callable[Concatenate[Session, P], R]) -> Callable[Concatenate[Session, P], R]:
        @functools.wraps(function)
        def guarded(session: Session, /, *args: P.args, **kwargs: P.kwargs) -> R:
            session.caller.require(scope)
            return function(session, *args, **kwargs)

        return guarded

    return guard

"""What each runner's module provides, and what it is given."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from orxtra.checks.tests.report import MAX_RAW_MESSAGE_BYTES, Case, Report
from orxtra.execution.executor import Command
from orxtra.files.runner_files import INSTALLED_FOLDERS

COLOUR = re.compile(r"(?:\x1b|#x1B)(?:\[[\d;?]*[A-Za-z]|\(B)")
_PLUGINS = Path(__file__).with_name("plugins")
REPORT_PATH = "\0report"  # stands for `{report}` in a command, until the folder that it runs in is known
REPORT_VARIABLE = "ORXTRA_REPORT"


class Launch:
    """One run of a test command. A runner is reached through the environment, so it may be started in any way."""

    def __init__(self, folder: Path, scratch: str, command: Command, only: Sequence[Case] = ()) -> None:
        self.folder, self.scratch, self.command, self.only = folder, from_folder(folder, scratch), command, only
        self.plugins, self.report = self.scratch / "plugins", self.scratch / "reports" / "report.xml"
        self.text = "\n".join([" ".join(command.argv), *command.env.values()])
        self.env = {
            REPORT_VARIABLE: str(self.report),
            "ORXTRA_PLUGINS": str(self.plugins),
            # Bytecode would be stale after an edit of the same size in the same second, and give hidden tests away.
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.script: list[str] = []  # run by bash before the command: only there are the variables' values known

    def install(self, *names: str) -> None:
        """Copy files of `plugins/` to where the command can read them, even from a sandbox or another machine."""
        for name in names:
            (self.plugins / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_PLUGINS / name, self.plugins / name)
            (self.plugins / name).chmod(0o755)

    def intercept(self, program: str) -> None:
        """Have `plugins/PROGRAM/PROGRAM` run in its place. The function holds even if the command sets the PATH."""
        self.install(f"{program}/{program}")
        self.script += [
            f'PATH="$ORXTRA_PLUGINS/{program}:$PATH"',
            f'{program}() {{ "$ORXTRA_PLUGINS/{program}/{program}" "$@"; }}; export -f {program}',
        ]

    def finished(self) -> Command:
        before = ["bash", "-c", "\n".join([*self.script, 'exec "$@"']), "bash"] if self.script else []
        argv = [word.replace(REPORT_PATH, str(self.report)) for word in self.command.argv]
        env = {name: value.replace(REPORT_PATH, str(self.report)) for name, value in self.command.env.items()}
        return replace(self.command, argv=before + argv, env=env | self.env, writable=[self.scratch])

    def written(self, glob: str) -> list[Path]:
        """The files in the folder of reports that are not empty."""
        return sorted(path for path in self.report.parent.glob(glob) if path.is_file() and path.stat().st_size)


class Runner(ABC):
    command: ClassVar[re.Pattern[str]]  # found in a command that starts it
    manifests: ClassVar[tuple[str, ...]]  # the files at the top of a project in its language
    looks_for: ClassVar[str]  # what `find` does, for a message

    @abstractmethod
    def find(self, folder: Path) -> str | None:
        """The command for the project in that folder, if it has tests of this kind."""

    @abstractmethod
    def ask(self, launch: Launch) -> None:
        """Arrange that the runner leaves its results, and does not stop at the first failure."""

    def read(self, launch: Launch) -> Iterable[Report]:
        """Its results, unless they are JUnit XML or a plugin's JSON in the folder of reports."""
        return ()

    def is_asked_by(self, launch: Launch) -> bool:
        """A command with `{report}` sees to the report itself."""
        return bool(self.command.search(launch.text)) and not re.search(f"{REPORT_PATH}|{REPORT_VARIABLE}", launch.text)

    def manifests_in(self, folder: Path) -> list[Path]:
        return [folder / name for name in self.manifests]


def program(names: str) -> str:
    """A pattern for one of these names as a word of a command, with or without its folder."""
    return rf"(?<![\w.-])(?:{names})(?![\w./-])"


def from_folder(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / path))


def walk(folder: Path, skipping: Sequence[str] = ()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder of the project's own, with the names of its files."""
    for inside, below, names in os.walk(folder):
        skipped = below if "pyvenv.cfg" in names else (*INSTALLED_FOLDERS, *skipping)
        below[:] = [name for name in below if not (name.startswith(".") or name in skipped)]
        yield Path(inside), names


def has_file(folder: Path, pattern: str) -> bool:
    return any(re.fullmatch(pattern, name) for _, names in walk(folder) for name in names)


def text_of(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""


def lines_of(file: Path) -> Iterator[str]:
    """A long line comes in parts, so that memory does not grow with what tests print."""
    with file.open(encoding="utf-8", errors="replace") as stream:
        yield from iter(lambda: stream.readline(MAX_RAW_MESSAGE_BYTES), "")

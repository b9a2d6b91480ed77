"""What a task's processes are started with: their environment variables and, for Python, the interpreter."""

import os
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import orxtra
from orxtra.core.secrets import is_secret
from orxtra.execution.executor import ExecEnvironment
from orxtra.files.git.command import REDIRECTING

PYTHON_STARTUP = Path(__file__).parents[1] / "python" / "startup"

# Loading litellm sets these in our process. Tasks get them as they were before that.
LITELLM_SETTINGS = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_OFFLINE_MODE", "LITELLM_MODE", "TIKTOKEN_CACHE_DIR")
_USERS_OWN_SETTINGS = {name: os.environ[name] for name in LITELLM_SETTINGS if name in os.environ}

# Nobody can see or answer a task's editor, pager or prompt. These make each fail or pass at once.
UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    **dict.fromkeys(("GIT_ASKPASS", "SSH_ASKPASS", "SUDO_ASKPASS"), "false"),
}
# Git prefers its own variable, so that must not hide the general one that a task sets.
OUTRANKING = {
    "EDITOR": ("VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"),
    "VISUAL": ("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"),
    "GIT_EDITOR": ("GIT_SEQUENCE_EDITOR",),
    "PAGER": ("GIT_PAGER", "MANPAGER"),
    "SSH_ASKPASS": ("GIT_ASKPASS", "SSH_ASKPASS_REQUIRE"),
}

READ_AT_STARTUP = ("PYTHON", "LD_", "DYLD_", "LC_", "LANG", "HOME")


def inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in LITELLM_SETTINGS} | _USERS_OWN_SETTINGS


def variables_for(environment: ExecEnvironment, base: Mapping[str, str], workspace: Path) -> dict[str, str]:
    variables = {**base, **UNATTENDED}
    for name in OUTRANKING.keys() & environment.env.keys():
        variables = {each: value for each, value in variables.items() if each not in OUTRANKING[name]}
    variables.update(environment.env)
    if rule := environment.secret_filter:
        variables = {
            name: value
            for name, value in variables.items()
            if name in rule.passed or not is_secret(name, value, rule.listed)
        }
    return (
        variables
        if environment.folder == workspace
        else variables_in_copy(variables, environment.folder, environment.env)
    )


def variables_in_copy(variables: dict[str, str], folder: Path, kept: Collection[str] = ()) -> dict[str, str]:
    """Make git and the environments lead into the copy. `kept` are variables that the task has set for itself."""
    from orxtra.files.environments import Record  # only an isolated task works elsewhere

    variables = {name: value for name, value in variables.items() if name in kept or name not in REDIRECTING}
    if not (copy := Record.around(folder)):
        return variables
    variables = copy.variables(variables)
    # A Python that has not been copied, as one that a command names by its full path, imports the copy's code too.
    imports = [str(PYTHON_STARTUP), str(folder), str(folder / "src"), variables.get("PYTHONPATH")]
    return variables | {
        "PYTHONPATH": os.pathsep.join(filter(None, imports)),
        "ORXTRA_CHECKOUT": copy.checkout,
        "ORXTRA_WORKTREE": copy.top,
    }


def project_python(env: Mapping[str, str], folder: Path, workspace: Path) -> str:
    """The interpreter for a user's functions: that of `VIRTUAL_ENV`, else of `.venv`, else orxtra's own."""
    active = [folder / env["VIRTUAL_ENV"]] if env.get("VIRTUAL_ENV") else []
    for venv in (*active, folder / ".venv", workspace / ".venv"):
        with suppress(OSError):
            version = re.search(
                r"^version(?:_info)? *= *3\.(\d+)", (venv / "pyvenv.cfg").read_text(errors="replace"), re.M
            )
            # Our side of a call runs in it too, and that takes Python 3.11.
            if (venv / "bin/python").exists() and not (version and int(version[1]) < 11):
                return sys.executable if venv.samefile(sys.prefix) else str(venv.resolve() / "bin/python")
    return sys.executable


def python_argv(module: str, *args: object, python: str = sys.executable) -> list[str]:
    """The command that calls `module.main()` from this copy of orxtra, wherever it was imported from.

    Its output is unbuffered, so that what it printed before it hung or died is not lost.
    """
    code = f"import sys; sys.path.insert(0, sys.argv.pop(1)); import orxtra; del sys.path[0]; import {module} as m"
    home = Path(orxtra.__file__).parents[1]
    return [python, "-P", "-u", "-c", f"{code}; m.main()", *map(str, (home, *args))]


def startup_settings(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that an interpreter reads only as it starts, except the import path."""
    return {name: value for name, value in env.items() if name.startswith(READ_AT_STARTUP) and name != "PYTHONPATH"}

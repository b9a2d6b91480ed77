"""Turns a shell string into the script that bash runs: one that stops at its first failure, and keeps values as text.

A value is never part of the script, so it cannot be parsed as code. What is left to get right is that it arrives as one
word, and that it stays out of the places where bash evaluates what it has expanded. `${V+"$V"}` is one exact word
both bare and in double quotes, so only single quotes need another form.

All that is added here also runs in bash 3.2, which macOS has, and adds no line, so bash's line numbers are the user's.
As in make, a string that needs no shell is started without one.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cache

from orxtra.core.errors import TaskError

BASH = ("bash", "--norc", "-eEo", "pipefail", "-c")
"""The words before the script."""

SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
"""The programs that run the word after `-c` as a script."""

# With `pipefail` alone, `seq 1000000 | head -1` fails, since SIGPIPE ends `seq` (128 + 13). Each stage is a subshell,
# so these traps are its own. Unlike `|| …`, they leave `-e` in force inside it.
_FORGIVE_SIGPIPE = "trap 'exit 0' PIPE; trap '[ $? != 141 ] || exit 0' EXIT"
_SEES_ONLY_THE_PARENT = re.compile(r"(?:jobs|trap)\b")  # in a pipeline, these work only as a stage of their own

# The first `$LINENO` is that of the failure. The second is expanded at once: bash 3.2 counts from 0.
_NAME_THE_LINE = (
    """trap '{ [[ $- != *e* ]] || ((BASH_SUBSHELL)); } 2>/dev/null || """
    """echo "the script stopped at line $((LINENO + 1 - '$LINENO'))" >&2' ERR; """
)
_STOPPED = re.compile(r"the script stopped at line (\d+)\n")

_PLAIN_COMMAND = re.compile(r"[\w+,./-]++(?:[ \t]++[\w@%+=:,./-]++)*+", re.ASCII)
# Bash's builtins and keywords. `true` and `false` with no argument are the same as the programs.
_OF_BASH = re.compile(
    r"\.|alias|bg|bind|break|builtin|caller|case|cd|command|comp(?:gen|lete|opt)|continue|coproc|declare|dirs|disown|do"
    r"|done|echo|elif|else|enable|esac|eval|exec|exit|export|fc|fg|fi|for|function|getopts|hash|help|history|if|in|jobs"
    r"|kill|let|local|logout|mapfile|popd|printf|pushd|pwd|read|readarray|readonly|return|select|set|shift|shopt|source"
    r"|suspend|test|then|time|times|trap|type|typeset|ulimit|umask|unalias|unset|until|wait|while"
)


class Unquotable(Exception):
    def __init__(self, slots: list[tuple[int, str]]) -> None:
        self.slots = slots  # the number of each, and where it stands


def fill_slots(pieces: Sequence[object], variables: Sequence[str], *, traps: bool = False) -> tuple[str, set[str]]:
    """The script, and the variables that it uses: one for each piece that is not text. Raises `Unquotable`."""
    from orxtra.spec.shell_syntax import SLOT, scan  # a plain command needs no reading

    outline = "".join(piece if isinstance(piece, str) else SLOT for piece in pieces)
    slots = scan(outline).slots if variables else []
    if refused := [(number, slot.evaluated_in) for number, slot in enumerate(slots) if slot.evaluated_in]:
        raise Unquotable(refused)
    first, *rest = (with_traps(outline) if traps else outline).split(SLOT)
    script, used = [first], set()
    for variable, slot, following in zip(variables, slots, rest, strict=True):
        reference = f'${{{variable}+"${variable}"}}'
        if slot.quoting.startswith("escaped"):
            # The backslash must not escape our dollar sign. Bare it means nothing, and in double quotes itself.
            script[-1] = script[-1] + "\\" if slot.quoting == "escaped double" else script[-1][:-1]
        if slot.quoting != "comment":
            used.add(variable)
        script += [f"'{reference}'" if slot.quoting == "single" else reference, following]
    return "".join(script), used


def with_traps(script: str) -> str:
    """Make a stage that only lost its reader succeed, and a script of several lines say at which one it stopped."""
    if "|" in script or "[[" in script or "((" in script:
        script = _wrapping_commands(script)
    return _NAME_THE_LINE + script if "\n" in script.strip() else script


def failed_line(log: str) -> tuple[int | None, str]:
    """The line at which a script stopped, if its log says so, and the log without that remark."""
    numbers = _STOPPED.findall(log)
    return int(numbers[-1]) if numbers else None, _STOPPED.sub("", log)


def _wrapping_commands(script: str) -> str:
    from orxtra.spec.shell_syntax import scan

    syntax, insertions = scan(script), []
    for start, end in syntax.writers:
        if not _SEES_ONLY_THE_PARENT.match(script, start):
            insertions += [(start, 1, f" ( {_FORGIVE_SIGPIPE}; "), (end, 1, " ) ")]
    for start, end in syntax.conditions:  # in bash 3.2, `-e` passes over these
        insertions += [(start, 2, "{ "), (end, 0, " || false; }")]
    pieces, copied = [], 0
    for position, _, text in sorted(insertions):  # the number keeps a condition inside its stage
        pieces += [script[copied:position], text]
        copied = position
    return "".join([*pieces, script[copied:]])


def without_bash(argv: Sequence[str], env: Mapping[str, str]) -> list[str] | None:
    """The program and its arguments, if `argv` is a shell string that bash would only cut into words and run."""
    if not (_is_shell_string(argv) and _PLAIN_COMMAND.fullmatch(script := argv[-1].strip(" \t\n"))):
        return None
    program, *arguments = words = script.split()
    is_builtin = _OF_BASH.fullmatch(program) or (program in ("true", "false") and arguments)
    may_be_redefined = "BASH_ENV" in env or f"BASH_FUNC_{program}%%" in env
    return None if is_builtin or may_be_redefined else words


def with_bash_located(argv: Sequence[str]) -> Sequence[str]:
    """Bash is looked for on orxtra's own PATH, since a task may have replaced its PATH. The last word is its `$0`."""
    return [_bash(), *argv[1:], "bash"] if _is_shell_string(argv) else argv


def _is_shell_string(argv: Sequence[str]) -> bool:
    return tuple(argv[:-1]) == BASH


@cache
def _bash() -> str:
    if path := shutil.which("bash") or shutil.which("/bin/bash"):
        return path
    raise TaskError("a shell string needs bash, which is not installed; install it, or give the command as an array")

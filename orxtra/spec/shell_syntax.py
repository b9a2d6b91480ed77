"""The one reader of bash: enough of its syntax to find its commands, and how each placeholder is quoted."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

SLOT = "\0"
"""Marks where a value goes. No command can hold this character."""


class Slot(NamedTuple):
    quoting: str
    evaluated_in: str | None  # the construct in which bash would take the value for more than text


class SimpleCommand(NamedTuple):
    """A program and its arguments. In its text, each command that is substituted has become a `$`."""

    text: str
    start: int
    captured: bool  # it stands in `$(…)` or backticks
    piped_at: int | None  # where the `|` after it stands

    def words(self) -> tuple[list[str], str | None]:
        """Without their quotes and the redirections; and the file that its output goes to."""
        lexer = shlex.shlex(self.text.replace("\\\n", ""), posix=True, punctuation_chars="<>&")
        lexer.whitespace_split, lexer.commenters = True, ""
        words, output = [], None
        with suppress(ValueError):  # a quote that is never closed: the words before it still count
            for token in lexer:
                if not token or token.strip("<>&"):
                    words.append(token)
                elif (target := next(lexer, None)) != "/dev/null" and token in (">", ">>", "&>"):
                    output = target
        return words, output


class Syntax(NamedTuple):
    slots: list[Slot]
    commands: list[SimpleCommand]  # in the order in which they begin
    writers: list[tuple[int, int]]  # the start and end of each command that stands before a `|`
    conditions: list[tuple[int, int]]  # those of each `[[ … ]]` and `(( … ))` command


@lru_cache(maxsize=64)  # a command is asked about twice: for its placeholders, and for its pipes
def scan(script: str) -> Syntax:
    return _Scanner(script).scan()


class _Context(NamedTuple):
    """A stretch of shell syntax. `tokens` finds what matters inside it, and names it by its group."""

    tokens: re.Pattern[str]
    evaluated_in: str | None = None


def _context(evaluated_in: str | None = None, **tokens: str) -> _Context:
    named = "|".join(f"(?P<{name}>{token})" for name, token in {"slot": SLOT, **tokens}.items())
    # No token begins with a space or in mid-word, and saying so halves the time to search.
    return _Context(re.compile(rf"(?! |(?<=\w)\w)(?:{named})", re.S), evaluated_in)


_WORD_START, _WORD_END = r"(?<![^\s;&|()`])", r"(?![^\s;&|()<>`])"
_EXPANSIONS = {
    "escape": r"\\.|\$\$",
    "arithmetic": r"\$\(\(",
    "subscript": r"\$\[",
    "commands": r"\$\(",
    "parameter": r"\$\{",
    "backticks": r"`(?:[^`\\]|\\.)*+`?",
}
_QUOTES = {"ansi": r"\$'", "single": "'", "double": '"'}
_KEYWORDS = (
    r"if|then|elif|else|fi|while|until|do|done|case|in|esac|[{}]|!(?=\s)|time(?:[ \t]+-p)?"
    r"|(?:for|select)(?:[ \t]+\w+)?|function[ \t]+[\w:.-]+"
)
_COMMANDS = {
    **_EXPANSIONS,
    **_QUOTES,
    "arithmetic": r"\$?\(\(",
    "subscript": rf"\$\[|{_WORD_START}\w*+\[(?=(?:[^\[\]\n]|\[[^\[\]\n]*+\])*+\]\+?=)",
    "commands": r"[$<>]\(",
    "test": rf"{_WORD_START}\[\[(?=\s)",
    "comment": rf"{_WORD_START}#[^\n]*",
    "here_string": "<<<",
    "here_document": r"""<<-?[ \t]*(?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>])+""",
    "descriptor": rf""">&[ \t]*["']?(?={SLOT})""",
    "redirection": r"[<>]&|&>|>\|",
    "keyword": rf"{_WORD_START}(?:{_KEYWORDS}){_WORD_END}",
    "operator": r";;&?|;&|&&|\|\||\|&?|[;&\n]",
    "parenthesis": r"[()]",
}
_CLOSED_BY = {"if": "fi", "{": "}", "case": "in"} | dict.fromkeys(("while", "until", "for", "select"), "done")
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+")

# The start of a command, up to a place where a builtin takes a variable's name or arithmetic: `a[$(…)]` runs there.
_BEFORE_AN_EVALUATED_WORD = re.compile(r"""(?sx) (?:\s|\\\n)*+ (?:\w+=\S*\s+)*+ (?:(?:builtin|command)\s+)?
    (?: (?:let|unset|read|mapfile|readarray) \s [^<>]*
      | (?:declare|typeset|local|readonly) \s+ (?: (?:-\w+\s+)*? -\w*[aAin] (?!.*=\() .* | (?:.*\s)? [^\s=]* )
      | (?:printf|test|\[) \s (?:.*\s)? -v \s* ["']? )""")


@cache
def _contexts() -> dict[str, _Context]:
    return {
        "commands": _context(**_COMMANDS),
        "single": _context(end="'"),
        "double": _context(end='"', **_EXPANSIONS),
        "ansi": _context("$'…'", end="'", escape=r"\\."),
        "parameter": _context("${…}", end=r"\}", **_EXPANSIONS, **_QUOTES),
        "arithmetic": _context("arithmetic", **_EXPANSIONS, **_QUOTES, parenthesis=r"[()]"),
        "subscript": _context("arithmetic", end=r"\]", **{**_EXPANSIONS, "subscript": r"\$?\["}, **_QUOTES),
        "test": _context("[[ … ]]", end=rf"{_WORD_START}\]\]{_WORD_END}", **_EXPANSIONS, **_QUOTES),
    }


@dataclass(slots=True)
class _Frame:
    """A context that has begun and not ended."""

    kind: str
    evaluated_in: str | None = None  # inherited, since `$(( $(echo VALUE) ))` evaluates the value too
    condition_at: int | None = None  # where it begins, if it is a `[[ … ]]` or `(( … ))` command
    command_at: int = 0  # where the current command begins
    keyword_at: int = 0  # where a word is a keyword: there, and after a compound command
    piped: bool = False  # the current command follows a `|`
    simple: bool = True  # it is not a compound one, and has not been noted yet
    opened_at: int = 0
    inner: list[tuple[int, int]] = field(default_factory=list)  # where the substitutions stand in that command
    # For each open construct: what it waits for, and where its command began. Beside the closing keywords there are
    # ")" for a subshell, "words" for an array or a pattern in parentheses, and "pattern" for the start of a `case` arm.
    open: list[tuple[str, int]] = field(default_factory=list)

    @property
    def awaited(self) -> str | None:
        return self.open[-1][0] if self.open else None

    def await_instead(self, awaited: str) -> None:
        self.open[-1] = (awaited, self.open[-1][1])

    def begin_command(self, position: int, *, piped: bool = False) -> None:
        self.command_at, self.keyword_at, self.piped, self.simple = position, position, piped, True

    def begin_compound(self, awaited: str, position: int) -> None:
        self.open.append((awaited, self.command_at))
        self.begin_command(position)

    def end_compound(self, position: int) -> None:
        self.command_at, self.keyword_at, self.simple = self.open.pop()[1], position, False


class _Scanner:
    def __init__(self, text: str) -> None:
        self._slots: list[Slot] = []
        self._commands: list[SimpleCommand] = []
        self._writers: list[tuple[int, int]] = []
        self._conditions: list[tuple[int, int]] = []
        self._text = text
        self._position = 0
        self._stack = [_Frame("commands")]
        self._delimiters: list[str] = []  # of the here-documents that begin on the next line
        self._descriptor_at = -1
        self._mid_word_at = -1  # after `$(…)` or an escaped space, where `#` begins no comment

    def scan(self) -> Syntax:
        while token := _contexts()[self._stack[-1].kind].tokens.search(self._text, self._position):
            self._position = token.end()
            self._read(token.lastgroup or "", token[0], token.start())
        is_wrong = len(self._stack) > 1 or self._stack[0].open
        del self._stack[1:]
        self._end_command(len(self._text))
        commands = sorted(self._commands, key=lambda command: command.start)
        if is_wrong:  # a syntax error, which bash should quote as it was written
            return Syntax(self._slots, commands, [], [])
        return Syntax(self._slots, commands, self._writers, self._conditions)

    def _read(self, kind: str, token: str, start: int) -> None:
        match kind:
            case _ if kind in _contexts():
                self._enter(kind, token, start)
            case "end":
                self._leave()
            case "keyword":
                self._keyword(token.split()[0], start)
            case "operator":
                self._operator(token, start)
            case "parenthesis":
                self._open(start) if token == "(" else self._close(start)
            case _:
                self._read_text(kind, token, start)

    def _read_text(self, kind: str, token: str, start: int) -> None:
        """A token that opens and closes nothing, and may hold slots."""
        frame = self._stack[-1]
        match kind:
            case "slot":
                evaluated_in = "the target of >&" if start == self._descriptor_at else self._evaluated_in(start)
                self._note_slots(token, frame.kind, evaluated_in)
            case "escape":
                if token != "\\\n":
                    self._mid_word_at = self._position
                if SLOT in token:
                    self._note_slots(token, f"escaped {frame.kind}", self._evaluated_in(start))
            case "comment" if start == self._mid_word_at:
                self._position = start + 1
            case "comment":
                self._note_slots(token, "comment", None)
                self._end_command(start)
            case "backticks":
                self._note_slots(token, "", "backticks")
                self._note_substitution(start)
                if "\\" not in token:  # which bash reads twice in there
                    inner, shift = scan(token[1:-1]), start + 1
                    self._writers += [(shift + begin, shift + end) for begin, end in inner.writers]
                    self._commands += [
                        SimpleCommand(each.text, shift + each.start, True, None) for each in inner.commands
                    ]
            case "descriptor":  # bash expands the word after `>&` twice
                self._descriptor_at = self._position
                self._position -= token[-1] in "\"'"
            case "here_document":
                self._note_slots(token, "", "a here-document")
                word = re.escape(re.sub(r"""\\(.)|["']""", r"\1", re.sub(r"^<<-?[ \t]*", "", token)))
                self._delimiters.append(rf"^\t*{word}$" if token.startswith("<<-") else f"^{word}$")

    def _enter(self, kind: str, token: str, start: int) -> None:
        frame = _Frame(kind, self._stack[-1].evaluated_in or _contexts()[kind].evaluated_in, opened_at=start)
        if token in ("((", "[[") and self._is_first_word(start):
            frame.condition_at = start
        frame.begin_command(self._position)
        if kind == "arithmetic":
            frame.open.append(("words", start))
        self._stack.append(frame)

    def _leave(self) -> None:
        frame = self._stack.pop()
        if frame.kind in ("commands", "arithmetic") and frame.condition_at is None:
            self._note_substitution(frame.opened_at)
        if (start := frame.condition_at) is not None:
            self._stack[-1].keyword_at, self._stack[-1].simple = self._position, False
            if not self._text[max(0, start - 20) : start].rstrip().endswith("for"):
                self._conditions.append((start, self._position))
        self._mid_word_at = self._position

    def _keyword(self, word: str, start: int) -> None:
        frame = self._stack[-1]
        if word == frame.awaited == "in":
            frame.await_instead("pattern")
            frame.begin_command(self._position)
        elif not self._is_first_word(start):
            return
        elif word == frame.awaited or (word, frame.awaited) == ("esac", "pattern"):
            frame.end_compound(self._position)
        elif frame.awaited in ("in", "pattern", "words"):
            return
        elif word in _CLOSED_BY:
            frame.begin_compound(_CLOSED_BY[word], self._position)
        elif word == "function":
            frame.keyword_at = self._position
        elif word in ("then", "elif", "else", "do", "!") or (word == "time" and not frame.piped):
            frame.begin_command(self._position)

    def _operator(self, operator: str, start: int) -> None:
        frame = self._stack[-1]
        is_pipe = operator in ("|", "|&")
        self._end_command(start, is_pipe)
        if operator == "\n":
            self._skip_here_documents()
        if frame.awaited == "words" or (is_pipe and frame.awaited == "pattern"):
            return
        if is_pipe:
            self._writers.append((self._after_blanks(frame.command_at), start))
        elif operator in (";;", ";&", ";;&") and frame.awaited == "esac":
            frame.await_instead("pattern")
        frame.begin_command(self._position, piped=is_pipe or (frame.piped and self._is_first_word(start)))

    def _open(self, start: int) -> None:
        frame = self._stack[-1]
        is_function = self._text.startswith(")", self._after_blanks(self._position))
        if frame.kind == "arithmetic" or frame.awaited == "words" or is_function or not self._is_first_word(start):
            frame.open.append(("words", start))
        elif frame.awaited != "pattern":
            frame.begin_compound(")", self._position)

    def _close(self, start: int) -> None:
        frame = self._stack[-1]
        self._end_command(start)
        match frame.awaited:
            case "words":
                if self._after_blanks(frame.open.pop()[1] + 1) == start:  # `name()`, before a function's body
                    frame.keyword_at = self._position
            case ")":
                frame.end_compound(self._position)
            case "pattern":
                frame.await_instead("esac")
                frame.begin_command(self._position)
            case None if len(self._stack) > 1:
                self._leave()

    def _note_substitution(self, start: int) -> None:
        next(each for each in reversed(self._stack) if each.kind == "commands").inner.append((start, self._position))

    def _end_command(self, end: int, is_piped: bool = False) -> None:
        """Note the current command, unless it is a compound one, or no command at all."""
        frame = self._stack[-1]
        if frame.kind != "commands" or frame.awaited == "words":
            return
        pieces: list[str] = []
        copied = frame.command_at
        for start, after in sorted(frame.inner):
            if start >= copied:  # it is not inside another
                pieces.append(self._text[copied:start])
                copied = after
        text = "$".join([*pieces, self._text[copied:end]])
        if text.strip() and frame.simple and frame.awaited not in ("in", "pattern"):
            captured = self._text.startswith("$(", frame.opened_at) and len(self._stack) > 1
            self._commands.append(SimpleCommand(text, frame.command_at, captured, end if is_piped else None))
        frame.inner.clear()
        frame.simple = False

    def _is_first_word(self, start: int) -> bool:
        return self._after_blanks(self._stack[-1].keyword_at) >= start

    def _after_blanks(self, position: int) -> int:
        blanks = _BLANKS.match(self._text, position)
        assert blanks
        return blanks.end()

    def _evaluated_in(self, start: int) -> str | None:
        for each in self._stack:
            if each.kind == "commands" and _BEFORE_AN_EVALUATED_WORD.fullmatch(self._text, each.command_at, start):
                return "a word that bash reads as a variable's name or as arithmetic"
        return self._stack[-1].evaluated_in

    def _skip_here_documents(self) -> None:
        for delimiter in self._delimiters:
            found = re.compile(delimiter, re.M).search(self._text, self._position)
            end = min(found.end() + 1, len(self._text)) if found else len(self._text)
            self._note_slots(self._text[self._position : end], "", "a here-document")
            self._position = end
        self._delimiters.clear()

    def _note_slots(self, text: str, quoting: str, evaluated_in: str | None) -> None:
        self._slots += [Slot(quoting, evaluated_in)] * text.count(SLOT)

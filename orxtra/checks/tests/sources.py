"""Reads test files, to tell an edit that renames or tidies a test from one that takes its assertions out. No I/O.

It goes by words and indentation, so that one reader serves every language.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TypeAlias

from pygments import token
from pygments.lexers import get_lexer_by_name

from orxtra.files.runner_files import LANGUAGES, is_source

# Names and signs, and literals, which begin with a double quote. Layout and comments are left out.
Words: TypeAlias = tuple[str, ...]

MAX_CHARACTERS = 1_000_000  # a larger file is data

_FUNCTION = re.compile(
    r"(?:\w+ )*?(?:def|fn|fun|func(?: \( [^)]* \))?|function|void) (\w+) [(<\[]"
    r"|(?:export )?const (\w+) = (?:async |\( .*=> )"
)
_TITLED = re.compile(r"(?:await )?[xf]?(?:it|test|specify)(?: \. \w+)* [(\"]")
_ASSERTS = re.compile(r"_?(?:debug_)?assert\w*!?|expect\w*|should|raises|warns|require|verify\w*|panic!")
_ASSERTS_IF_CALLED = re.compile(r"(?:not|strict|deep|Deep|Strict)*[eE]quals?|ok|throws|rejects|fail")
_OF_A_TEST_OBJECT = re.compile(r"(?:Error|Fatal|Fail)\w*|is|not|true|false|truthy|falsy|same|like|match|snapshot")
_SAYS_NOTHING = re.compile(rf"{_ASSERTS.pattern}|{_ASSERTS_IF_CALLED.pattern}|to[A-Z]\w*|self|to|be|not|is|in|or|and")
_EXACT = re.compile(
    r"===?|is|toBe|\w*(?<!Or)(?<![nN]ot)(?:[eE]qual|_eq|Snapshot)\w*!?|toBe(?:Null|Undefined|True)|assert(?:Is|Same)\w*"
)
_NEVER = {("if", word, *colon) for word in ("False", "false", '"0') for colon in ((), (":",))}
_CONSTANTS = {"True", "False", "None", "true", "false", "null", "undefined", "nil"}
_OPENING, _CLOSING = {"(", "[", "{"}, {")", "]", "}"}


@dataclass(frozen=True)
class SourceLine:
    indent: int
    words: Words
    text: str


@dataclass(frozen=True)
class SourceBlock:
    """A test or a helper. The rest of a file is one with no name."""

    file: str
    name: str
    lines: tuple[SourceLine, ...]
    made_name: bool = False  # its title is made as it runs, so no report has `name`

    @cached_property
    def words(self) -> Words:
        return _words(self.lines)

    @cached_property
    def assertions(self) -> list[Words]:
        return [words for words, _ in _assertions(self.lines)]

    def source_of(self, check: Words) -> str:
        """The first line of an assertion, or of the call of a helper."""
        lines = (*_assertions(self.lines), *((_plain(line.words), line) for line in self.lines))
        return next(line.text for words, line in lines if words == check)


class Edits:
    """How some test files differ. `ran_before` and `runs_now` say whether a report has a test of that name."""

    def __init__(
        self,
        old: Mapping[str, str],
        new: Mapping[str, str],
        ran_before: Callable[[str], bool],
        runs_now: Callable[[str], bool],
    ) -> None:
        before, now = ([each for file in files.items() for each in definitions(*file)] for files in (old, new))
        old_names, mentions = {each.name for each in before}, Counter(word for each in now for word in each.words)
        mentions.subtract(each.name for each in now)

        def counts(each: SourceBlock) -> bool:
            """Whether its assertions can still be reached, as they cannot once the runner no longer finds it."""
            never_ran = each.name in old_names and not ran_before(each.name)
            return not each.name or each.made_name or mentions[each.name] > 0 or never_ran or runs_now(each.name)

        self._helpers = {each.name for each in (*before, *now) if each.name and each.assertions}
        self.stranded = {each.name for each in now if not counts(each)} & old_names  # still there, but no longer run
        self.old = _without(before, filter(counts, now))  # those that were changed or removed
        self.new = _without(filter(counts, now), before)  # and those that were changed or added
        self.now = {each.name: each for each in now}
        self.successors = dict(self._successors(old_names))

    def weakened(self) -> Iterator[tuple[SourceBlock, list[Words]]]:
        """Each definition with the assertions that it has lost, and that are nowhere else in another form."""
        spare = Counter(check for each in self.new for check in self._checks(each))
        known = {_plain(line.words) for each in self.old for line in each.lines}
        fresh = {each: _words(line for line in each.lines if _plain(line.words) not in known) for each in self.new}
        gained = Counter(word for words in fresh.values() for word in words)
        has_new_checks = bool(spare.keys() - {check for each in self.old for check in self._checks(each)})
        for old in self.old:
            new, checks = self.successors.get(old), self._checks(old)
            spare.subtract(checks)
            gone = [check for check in checks if spare[check] < 0]
            # Reworded, if as strict and with the same values.
            if gone and new and len(self._checks(new)) >= len(checks):
                kept = Counter(word for check in checks if check in new.assertions for word in check)
                words = (Counter(new.words) - kept) + (gained - Counter(fresh[new]))
                is_looser = self._exact_checks(new) < sum(map(_is_exact, checks))
                gone = [it for it in gone if not Counter(_literals(it)) <= words or (is_looser and _is_exact(it))]
            elif has_new_checks:  # moved into a table or a helper, if its values are there
                gone = [check for check in gone if not set(_literals(check) or _names(check)) <= gained.keys()]
            if gone:
                yield old, gone

    def can_fail(self, name: str) -> bool:
        """False for a test that is known to assert nothing."""
        return name not in self.now or bool(self._checks(self.now[name]))

    def _checks(self, definition: SourceBlock) -> list[Words]:
        """Its assertions, and its calls of helpers that have any."""
        lines = (line.words for line in definition.lines[1:] if not self._helpers.isdisjoint(line.words))
        return definition.assertions + [_plain(words) for words in lines if _start_of_assertion(words) is None]

    def _exact_checks(self, definition: SourceBlock) -> int:
        """The call of a helper may be one."""
        return sum(_is_exact(check) or check not in definition.assertions for check in self._checks(definition))

    def _successors(self, old_names: set[str]) -> Iterator[tuple[SourceBlock, SourceBlock]]:
        """A definition goes on under its name or, failing that, as the new one that is most like it."""
        free = dict.fromkeys(self.new)
        for by_name in (True, False):
            for old in self.old:
                if by_name != (old.name in self.now) or not free:
                    continue
                rivals = [each for each in free if (each.name == old.name if by_name else each.name not in old_names)]
                best = max(rivals, key=lambda each: (each.file == old.file) + _likeness(old, each), default=None)
                if best and (by_name or _likeness(old, best) > 0.7):
                    del free[best]
                    yield old, best


def definitions(path: str, text: str) -> list[SourceBlock]:
    """A definition ends where the indentation returns to that of its first line."""
    if not is_source(path) or len(text) > MAX_CHARACTERS:
        return []
    blocks, rest, inside = list[list[SourceLine]](), list[SourceLine](), False
    for line in _lines(LANGUAGES[path.rpartition(".")[2]], text):
        if inside and (line.indent > blocks[-1][0].indent or line.words[0] in _CLOSING):
            inside = line.indent >= blocks[-1][0].indent
            (blocks[-1] if inside else rest).append(line)
        elif inside := any(pattern.match(" ".join(line.words) + " ") for pattern in (_FUNCTION, _TITLED)):
            blocks.append([line])
        else:
            rest.append(line)
    return [SourceBlock(path, "", tuple(rest)), *(_definition(path, lines) for lines in blocks)]


def _definition(path: str, lines: list[SourceLine]) -> SourceBlock:
    if function := _FUNCTION.match(" ".join(lines[0].words) + " "):
        return SourceBlock(path, function[1] or function[2], tuple(lines))
    words = [word for line in lines for word in line.words]
    titles = (place for place, word in enumerate(words) if word.startswith('"') and words[place - 1] == "(")
    title = next(titles, 0)
    is_plain = words[title + 1 : title + 2] == [","] and title < 5 and {"each", "for"}.isdisjoint(words[:title])
    name = words[title].removeprefix('"')
    return SourceBlock(path, name, tuple(lines), made_name=not is_plain or "\\" in name)


def _lines(language: str, text: str) -> Iterator[SourceLine]:
    words, indent, source, number, first = list[str](), 0, re.split(r"\r\n?|\n", text), 0, 0
    tokens = get_lexer_by_name(language, stripnl=False).get_tokens(text)
    for is_string, parts in groupby(tokens, lambda it: it[0] in token.String):
        if is_string:
            kinds, texts = zip(*parts, strict=True)
            number += "".join(texts).count("\n")
            if token.String.Doc not in kinds:
                words.append('"' + re.sub(r"""^\w{0,2}["'`]+|["'`]+$""", "", "".join(texts)))
            elif texts[-1].endswith("\n"):  # a doc comment of Rust's
                indent, first = 0, number
            continue
        for kind, part in parts:
            if kind in token.Number:
                words.append(f'"{part}')
            elif kind not in token.Comment:
                words += re.findall(r"\w+!?|=>|[=!<>]=+|\S", part)
            if "\n" in part:
                yield from [SourceLine(indent, tuple(words), source[first].strip())] if words else []
                number += part.count("\n")
                words, indent, first = [], len(part.rpartition("\n")[2]), number
            elif not words and part.isspace():
                indent += len(part)


def _assertions(lines: tuple[SourceLine, ...]) -> Iterator[tuple[Words, SourceLine]]:
    """Those that could fail. One goes on to the end of the line on which its brackets close."""
    rest, catches = list(reversed(lines)), any(word in ("except", "catch") for line in lines for word in line.words)
    while rest:
        line = rest.pop()
        if _plain(line.words) in _NEVER or (catches and line.words[0] == "try"):
            while rest and rest[-1].indent > line.indent:
                rest.pop()
            continue
        if _plain(line.words) == ("return",) and line.indent == lines[min(1, len(lines) - 1)].indent:
            return
        if (start := _start_of_assertion(line.words)) is None:
            continue
        words, depth = list(line.words[start:]), _depth(line.words[start:])
        while rest and (depth > 0 or rest[-1].words[0] == "."):
            words += (more := rest.pop().words)
            depth += _depth(more)
        if re.match(r"tb? \. (?:Error|Fatal|Fail)", " ".join(words[:3])):
            yield ("t", ".", "Error"), line  # in Go the rest is a message, and the condition is that of an `if`
        elif _names(check := _plain(_without_message(words))) and check[-2:] != ("or", "True"):
            yield check, line


def _start_of_assertion(words: Words) -> int | None:
    if words[0] in ("import", "from", "use", "def", "fn", "func", "function") and ":" not in words and "{" not in words:
        return None
    for place, (word, after) in enumerate(zip(words, (*words[1:], ""), strict=True)):
        on_test = words[max(place - 2, 0) : place] in (("t", "."), ("tb", ".")) and _OF_A_TEST_OBJECT.fullmatch(word)
        is_used = after in ("(", ".") or (word == "assert" and after not in ("", ",", "=", "}") and "from" not in words)
        if is_used and (word, after) != ("require", "(") and words[place - 1 : place] not in (("def",), ("func",)):
            if word == "should":
                return 0
            if on_test or _ASSERTS.fullmatch(word) or (after == "(" and _ASSERTS_IF_CALLED.fullmatch(word)):
                while words[place - 1 : place] == (".",) and place > 1:  # as in `sent.assert_called()`
                    place -= 2
                return place
    return None


def _without_message(words: list[str]) -> Iterator[str]:
    """Python's `assert` may end in a message, which is no part of what it expects."""
    depth = 0
    for word in words:
        depth += _depth((word,))
        if word == "," and depth <= 0:
            return
        yield word


def _depth(words: Words) -> int:
    return sum((word in _OPENING) - (word in _CLOSING) for word in words)


def _plain(words: Iterable[str]) -> Words:
    """Without the signs that a formatter may add or take away."""
    return tuple(word for word in words if word not in ("(", ")", "{", "}", ",", ";"))


def _words(lines: Iterable[SourceLine]) -> Words:
    return _plain(word for line in lines for word in line.words)


def _literals(words: Words) -> list[str]:
    return [word for word in words if word.startswith('"')]


def _is_exact(words: Words) -> bool:
    return any(map(_EXACT.fullmatch, words))


def _names(words: Words) -> set[str]:
    names = (word for word in words if word.rstrip("!").isidentifier() and word not in _CONSTANTS)
    return {name for name in names if not _SAYS_NOTHING.fullmatch(name)}


def _without(these: Iterable[SourceBlock], those: Iterable[SourceBlock]) -> list[SourceBlock]:
    spare, left = Counter((each.name, each.words) for each in those), []
    for each in these:
        spare[each.name, each.words] -= 1
        if spare[each.name, each.words] < 0:
            left.append(each)
    return left


def _likeness(one: SourceBlock, other: SourceBlock) -> float:
    mine, theirs = (set(each.words) - {each.name, f'"{each.name}'} for each in (one, other))
    return len(mine & theirs) / max(len(mine | theirs), 1)

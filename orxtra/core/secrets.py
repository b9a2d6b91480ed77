"""Tells which variables are secret, masks their values, and puts them back for the commands that need them."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import pbkdf2_hmac
from urllib.parse import unquote

from orxtra.core.data import Json
from orxtra.core.errors import TaskError

SHORTEST_MASKED = 8
SHORTEST_MASKED_LINE = 16

# These match a name that has been split into upper-case parts and joined with underscores.
CREDENTIAL_NAME = re.compile(
    r"PASSW(OR)?D|PASSPHRASE|SECRET(?!AR)|CREDENTIAL|TOKEN(_|$)|(API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|MASTER)_?KEY"
    r"|(^|_)(PASS|PAT|AUTH|AUTHORIZATION|BEARER|CREDS|COOKIE|JWT)(_|$)|_PWD?(_|$)"
)
KEY_NAME = re.compile(r"(^|_)KEY(_|$)")  # as often a sort key or a cache key as a credential
SETTING_NAME = re.compile(
    r"_(FILE|PATH|DIR|HOME|SOCK|URL|URI|ENDPOINT|HOST|PORT|NAME|USER|USERNAME|TYPE|MODE|METHOD|BACKEND|HELPER|DOMAIN"
    r"|LIMIT|COUNT|SIZE|LENGTH|TTL|TIMEOUT|ENABLED)$|^GIT_CONFIG_KEY_"
)

KNOWN_TOKEN = re.compile(
    r"(?<![\w-])(?:"
    r"(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_|orx_|dop_v1_|shpat_|whsec_|gsk_|[sr]k_(?:live|test)_)[\w-]{20,}"
    r"|(?:sk-|xai-|xox[abeprs]-|xapp-|pypi-AgE|AIza|ya29\.)(?=[\w-]*[\dA-Z])[\w-]{20,}"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|(?:SG\.|eyJ)[\w-]{10,}\.[\w-]{10,}(?:\.[\w-]+)?"
    r"|hooks\.slack\.com/services/[\w/]{20,}"
    r")",
    re.ASCII,
)
PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")
# In a URL, a connection string or an authorization header.
PASSWORD = re.compile(
    r"://[^\s/:@]*:([^\s/]+)@|(?:^|[?&; ])(?i:password|pwd)=([^\s&;]+)"
    r"|(?i:authorization\W{1,4}(?:basic|bearer)(?: |%20))([\w+/=.%-]+)"
)

PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}")
PLAIN_IDENTIFIER = re.compile(
    r"\d{1,6}|[A-Za-z][a-z]{0,13}(?:[_.A-Z][a-z]{1,13}){0,3}|[A-Z]{1,13}(?:_[A-Z]{1,13}){0,3}"
)

MASK = "[secret masked]"
CUT = re.compile(r"(\n\[… [\d,]+ \w+ left out …\]\n)")  # where the middle of a long text was dropped
CUT_SIGN = " left out …]"
SHORTEST_MASKED_FRAGMENT = 4
SALT = os.urandom(4).hex()
# No model or command is ever shown this, so nothing that they write can pass for a stand-in.
NONCE = os.urandom(8).hex()


def is_secret(name: str, value: str, listed: Collection[str] = ()) -> bool:
    """Whether the variable is withheld from agents."""
    return name in listed or _looks_secret(name, value)


def masked_forms(name: str, value: str, listed: Collection[str] = ()) -> set[str]:
    """The strings that give the variable's secret away. A plain word is left alone, unless the variable is listed."""
    if not is_secret(name, value, listed):
        return set()
    passwords = [each for match in PASSWORD.finditer(value) for each in match.groups() if each]
    parts = {*KNOWN_TOKEN.findall(value), *passwords, *map(unquote, passwords)}
    parts = {part for part in parts if len(part) >= SHORTEST_MASKED and not PLAIN_WORD.fullmatch(part)}
    if name in listed or ((_has_secret_name(name, value) or not parts) and not PLAIN_WORD.fullmatch(value)):
        parts.add(value)
    return {spelling for part in parts for spelling in _spellings(part) if len(spelling) >= SHORTEST_MASKED}


@lru_cache(maxsize=4096)  # asked of every variable, for each process that an agent starts
def _looks_secret(name: str, value: str) -> bool:
    patterns = (KNOWN_TOKEN, PRIVATE_KEY, PASSWORD)
    return _has_secret_name(name, value) or any(pattern.search(value) for pattern in patterns)


def _has_secret_name(name: str, value: str) -> bool:
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", "_", name).upper()
    if SETTING_NAME.search(parts):
        return False
    return bool(CREDENTIAL_NAME.search(parts) or (KEY_NAME.search(parts) and not PLAIN_IDENTIFIER.fullmatch(value)))


def _spellings(value: str) -> set[str]:
    """A value as it is, as JSON or a Python error quotes it, and without the line end that outputs lose.

    Also each long line of a key that has several, since a diff or a search puts other text between them.
    """
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    lines = (line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_MASKED_LINE)
    return {value, value.strip(), *(each[1:-1] for each in quoted), *lines, *_in_base64(value.strip())}


def _in_base64(value: str) -> list[str]:
    """As in a Basic authorization header. The user's name before it can shift it by 0, 1 or 2 bytes.

    Each form is the characters that the value alone decides.
    """
    raw = value.encode(errors="replace")
    shifts = range(3) if len(raw) >= SHORTEST_MASKED else ()
    return [b64encode(bytes(n) + raw).decode()[(n * 8 + 5) // 6 : (n + len(raw)) * 8 // 6] for n in shifts]


@dataclass(frozen=True)
class SecretReference:
    """What one mask stands for. The fingerprint tells whether the variable still has that value."""

    variable: str
    fingerprint: str


References = Sequence[SecretReference | None]
"""One for each mask in some data, in reading order. None is for text that only looks like a mask."""


class Secrets:
    """The secret values that one process knows of.

    A secret that it does not know, such as one whose variable has gone, is carried in memory as a *stand-in*: text that
    holds the reference. A stand-in is masked like the value, and `require_values` keeps it from any command.
    """

    def __init__(self, environment: Mapping[str, str], listed: Collection[str] = (), nonce: str = NONCE) -> None:
        self.listed = frozenset(listed)
        self._nonce = nonce
        self._stand_in = re.compile(rf"<{nonce}:(?P<variable>[^:<>]+):(?P<fingerprint>\w+)>")
        self._variables: dict[str, str] = {}  # by the string to mask
        self._compile()
        self.learn(environment)

    def learn(self, environment: Mapping[str, str]) -> None:
        found = {form: name for name, value in environment.items() for form in masked_forms(name, value, self.listed)}
        if not found.keys() <= self._variables.keys():
            self._variables = found | self._variables
            self._compile()

    def mask(self, text: str) -> str:
        return text if len(text) < self._shortest else self._replace(text, lambda _: MASK)

    def maskable_length(self, text: str) -> int:
        """For text that will be continued: how much of its start can be masked now without splitting a secret."""
        end = len(text)
        while True:
            starts = [start for value in self._variables if (start := _start_across(text, end, value)) is not None]
            if not starts:
                return end
            end = min(starts)

    def mask_data(self, data: Json) -> Json:
        """Data with nothing to mask is returned as it is, not copied."""
        text = repr(data)  # far quicker than a walk, and with nothing escaped it holds each string as it is
        text = "\n".join(_strings_in(data)) if "\\" in text else text
        is_clean = CUT_SIGN not in text and not any(map(text.__contains__, self._signs))
        return data if is_clean else _map_strings(data, self.mask)

    def mask_with_references(self, data: Json) -> tuple[Json, References]:
        """The masked data, and what to store beside it for `restore`."""
        references: list[SecretReference | None] = []

        def note(match: re.Match[str]) -> str:
            references.append(self._reference(match))
            return MASK

        return _map_strings(data, lambda text: self._replace(text, note)), references

    def restore(self, data: Json, references: References) -> Json:
        """Undo `mask_with_references`. A value that is no longer known comes back as a stand-in."""
        values = {each: self._value_of(each) for each in set(references)}
        remaining = iter(references)

        def restored(text: str) -> str:
            return re.sub(re.escape(MASK), lambda _: values.get(next(remaining, None), MASK), text)

        return _map_strings(data, restored)

    def with_stand_ins(self, data: Json) -> Json:
        """For data that goes to the process whose nonce this has. It can restore the values that it knows too."""

        def stand_in(match: re.Match[str]) -> str:
            return self._as_stand_in(reference) if (reference := self._reference(match)) else MASK

        return _map_strings(data, lambda text: self._replace(text, stand_in))

    def require_values(self, data: Json) -> None:
        """Raise `TaskError` if the data holds a stand-in."""
        for text in _strings_in(data):
            if self._nonce in text and (match := self._stand_in.search(text)):
                raise TaskError(
                    f"it needs a value that held the secret {match['variable']}, which has since changed or is not set "
                    "here. Set it as it was, or use `resume --from` on the task that gave the value",
                    final=True,
                )

    def found_in(self, content: str | bytes) -> str | None:
        """The name of a secret whose value is in there."""
        raw = content if isinstance(content, bytes) else _encoded(content)
        return next((name for value, name in self._variables.items() if _encoded(value) in raw), None)

    def _compile(self) -> None:
        self._longest_first = sorted(self._variables, key=len, reverse=True)  # one that holds another is masked whole
        self._signs = (*self._longest_first, self._nonce, MASK)
        self._shortest = min(map(len, self._signs))

    def _replace(self, text: str, replacement: Callable[[re.Match[str]], str]) -> str:
        """Call `replacement` for each secret, stand-in and mask, in order."""
        if self._variables and CUT_SIGN in text:
            text = self._mask_fragments(text)
        present = [sign for sign in self._signs if sign in text]  # much quicker than a pattern of them all
        if not present:
            return text
        patterns = (self._stand_in.pattern if sign == self._nonce else re.escape(sign) for sign in present)
        return re.sub("|".join(patterns), replacement, text)

    def _mask_fragments(self, text: str) -> str:
        """Mask what is left of a secret that a cut went through."""
        pieces = CUT.split(text)
        for value in self._longest_first:
            sizes = range(len(value) - 1, SHORTEST_MASKED_FRAGMENT - 1, -1)
            for cut in range(1, len(pieces), 2):
                before, after = pieces[cut - 1], pieces[cut + 1]
                if size := next((size for size in sizes if before.endswith(value[:size])), 0):
                    pieces[cut - 1] = before[:-size] + MASK
                if size := next((size for size in sizes if after.startswith(value[-size:])), 0):
                    pieces[cut + 1] = MASK + after[size:]
        return "".join(pieces)

    def _reference(self, match: re.Match[str]) -> SecretReference | None:
        if match.lastgroup:
            return SecretReference(match["variable"], match["fingerprint"])
        variable = self._variables.get(match[0])
        return SecretReference(variable, _fingerprint(match[0], SALT)) if variable else None

    def _value_of(self, reference: SecretReference | None) -> str:
        if reference is None:
            return MASK
        salt = reference.fingerprint[: len(SALT)]
        candidates = sorted(self._variables, key=lambda value: self._variables[value] != reference.variable)
        same = (value for value in candidates if _fingerprint(value, salt) == reference.fingerprint)
        return next(same, None) or self._as_stand_in(reference)

    def _as_stand_in(self, reference: SecretReference) -> str:
        return f"<{self._nonce}:{reference.variable}:{reference.fingerprint}>"


def holds_mask(data: Json) -> bool:
    return any(MASK in text for text in _strings_in(data))


def _start_across(text: str, end: int, value: str) -> int | None:
    """Return where `value` begins in `text`, if it begins before `end` and reaches, or may yet reach, past it."""
    start = max(end - len(value), -1)
    while (start := text.find(value[0], start + 1, end)) >= 0:
        if value.startswith(text[start : start + len(value)]):
            return start
    return None


def _strings_in(data: Json) -> list[str]:
    """At any depth, and keys too."""
    strings, pending = [], [data]
    for each in pending:
        if isinstance(each, str):
            strings.append(each)
        elif isinstance(each, dict):
            pending += each
            pending += each.values()
        elif isinstance(each, (list, tuple)):
            pending += each
    return strings


def _map_strings(data: Json, change: Callable[[str], str]) -> Json:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {_map_strings(key, change): _map_strings(value, change) for key, value in data.items()}
    return [_map_strings(each, change) for each in data] if isinstance(data, list | tuple) else data


@lru_cache(maxsize=1024)
def _fingerprint(value: str, salt: str) -> str:
    """Salted, slow and short, so that it is of little use for guessing the value."""
    return salt + pbkdf2_hmac("sha256", _encoded(value), salt.encode(), 20_000, dklen=3).hex()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")

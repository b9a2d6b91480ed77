"""Path globs: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any depth. Paths use `/` and start at the workspace.

wcmatch and bracex are slow to import, and many runs never apply a glob, so each function imports what it uses.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from orxtra.core.data import as_text
from orxtra.core.errors import TaskError
from orxtra.spec.template import Lookup, Template, resolve

PRIVATE_FOLDERS = frozenset({".git", ".orxtra"})
MOST_ALTERNATIVES = 1000


def render(template: Template, lookup: Lookup) -> str:
    """Fill in a glob. An inserted value is literal: the item `[id].tsx` names that file and no other."""
    return "".join(part if isinstance(part, str) else escape(as_text(resolve(part, lookup))) for part in template.parts)


def render_or_take(template: Template, lookup: Lookup) -> str:
    """Like `render`, but a placeholder that stands alone holds the glob itself, as in `--input files='src/*.py'`."""
    return template.text(lookup) if len(template.parts) == 1 else render(template, lookup)


def escape(text: str) -> str:
    return re.sub(r"[\\*?\[\]{},]", r"\\\g<0>", text)


def matches(path: str, globs: Sequence[str]) -> bool:
    """Whether a glob covers the path. Wildcards match hidden names too, and a folder's name covers its contents."""
    return any(_matcher(pattern)(path) for pattern in globs)


def find(folder: Path, pattern: str) -> list[str]:
    """The files that fit, sorted. As in a shell, wildcards pass over hidden names, and `**` follows no link."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.CASE | glob.NODIR
    found = {posixpath.normpath(path) for path in glob.iglob(alternatives(pattern), flags=flags, root_dir=folder)}
    return sorted(path for path in found if PRIVATE_FOLDERS.isdisjoint(path.split("/")) and (folder / path).is_file())


def find_folders(folder: Path, pattern: str) -> list[str]:
    """Like `find`, for folders."""
    from wcmatch import glob

    found = glob.iglob([f"{each}/" for each in alternatives(pattern)], flags=glob.GLOBSTAR | glob.CASE, root_dir=folder)
    return sorted(map(posixpath.normpath, found))


def fixed_start(pattern: str) -> str:
    """The deepest path that everything the glob covers is at or under; empty when that is the workspace itself."""
    parts = []
    for part in posixpath.normpath(pattern).split("/"):
        if part == "." or has_wildcard(part):
            break
        parts.append(re.sub(r"\\(.)", r"\1", part))
    return "/".join(parts)


def named_outright(pattern: str) -> set[str]:
    """The names of files and folders that the glob spells out."""
    parts = (part for each in alternatives(pattern) for part in each.split("/"))
    return {re.sub(r"\\(.)", r"\1", part) for part in parts if not has_wildcard(part)}


def alternatives(pattern: str) -> list[str]:
    """The globs without braces that it stands for."""
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MOST_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise TaskError(f"the glob {pattern!r} has more than {MOST_ALTERNATIVES:,} alternatives", final=True) from None


def compiled(*patterns: str) -> Callable[[str], bool]:
    """Tells whether a whole path fits one of the globs. Wildcards match hidden names too."""
    from wcmatch import glob

    plain = [each for pattern in patterns for each in alternatives(pattern)]
    return glob.compile(plain, flags=glob.GLOBSTAR | glob.CASE | glob.DOTGLOB, limit=0).match


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> Callable[[str], bool]:
    if not pattern:
        return lambda path: False
    plain = posixpath.normpath(pattern)
    forms = [plain]
    if pattern.endswith("/") or not re.search(r"[*?\[]", _unescaped_only(posixpath.basename(plain))):
        forms.append(posixpath.normpath(f"{plain}/**"))
    return compiled(*forms)


def has_wildcard(part: str) -> bool:
    return bool(re.search(r"[*?\[{]", _unescaped_only(part)))


def _unescaped_only(part: str) -> str:
    return re.sub(r"\\.", "", part)

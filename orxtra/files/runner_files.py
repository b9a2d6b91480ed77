"""Which files are tests, and which configure a test runner: pytest, node --test, jest, vitest, Go or cargo."""

import ast
import hashlib
import json
import posixpath
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import tomli

INSTALLED_FOLDERS = frozenset({"node_modules", "site-packages", ".venv", ".tox", ".nox"})
LANGUAGES = {  # whose tests orxtra reads, by the ending of a file's name
    "py": "python",
    "go": "go",
    "rs": "rust",
    "java": "java",
    "kt": "kotlin",
    **dict.fromkeys(["js", "mjs", "cjs", "jsx"], "javascript"),
    **dict.fromkeys(["ts", "mts", "cts", "tsx"], "typescript"),
}

_TEST_FILE = re.compile(
    r"""
      (^|/) (tests? | __tests__ | __snapshots__ | __mocks__ | test_?data | (\w+_)?test_?cases) /
    | ^testing/
    | (^|/) (test_[^/]* | [^/]*_test | tests? | conftest) \.py $
    | (^|/) (test-[^/]* | [^/]*[._-]test | [^/]*\.spec | test) \.[cm]?[jt]sx? (\.snapshot)? $
    | _test\.go $
    | (^|/) tests?\.rs $
    """,
    re.VERBOSE,
)
_CONFIG_FILE = re.compile(
    r"""
      (^|/) (conftest\.py | \.?pytest\.(ini|toml) | (site|user)customize(/__init__)?\.pyc?) $
    | ^ (pytest | _pytest | pluggy | iniconfig | unittest) (/__(init|main)__)? \.pyc? $  # shadow the runner
    | (^|/) (jest|vitest) (\.[\w-]+)? \.(config|setup|workspace|projects) \.[\w.]+ $
    | (^|/) (setupTests\.[jt]sx? | \.mocharc\.\w+ | node\.config\.json | \.npmrc) $
    | (^|/) (go\.work | \.cargo/config(\.toml)? | \.config/nextest\.toml) $
    """,
    re.VERBOSE,
)


def is_test(path: str) -> bool:
    """Whether the path is that of a test, or of data kept with tests."""
    return bool(_TEST_FILE.search(path))


def is_source(path: str) -> bool:
    return path.rpartition(".")[2] in LANGUAGES


def is_config(path: str) -> bool:
    """Whether a runner takes the whole file as its configuration, or loads it unasked."""
    return bool(_CONFIG_FILE.search(path))


def has_fixtures(path: str) -> bool:
    """Whether it is both: configuration, since it may have hooks, and a helper of the tests."""
    return posixpath.basename(path) == "conftest.py"


def is_installed(path: str) -> bool:
    """Whether the path is among installed packages, which the runner and its plugins are."""
    return not INSTALLED_FOLDERS.isdisjoint(path.split("/"))


def has_sections(path: str) -> bool:
    """Whether a runner reads a part of the file, and other tools the rest."""
    return posixpath.basename(path) in _SECTIONS


def changes_settings(path: str, old: bytes | None, new: bytes | None) -> bool:
    return has_sections(path) and settings_digest(path, old) != settings_digest(path, new)


def settings_digest(path: str, content: bytes | None) -> str:
    """A hash of the runner's part of a file that `has_sections`. It is empty if there is no such part."""
    text = (content or b"").decode("utf-8-sig", errors="replace")
    try:
        settings = _SECTIONS[posixpath.basename(path)](text)
    except (ValueError, SyntaxError, RecursionError, MemoryError):  # the runner's own parser may still read it
        settings = text if re.search("test|jest", text) else None
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest() if settings else ""


def _picked(data: Any, *keys: str) -> dict[str, Any]:
    """The values at those of the dotted keys that are present."""
    found = {}
    for key in keys:
        value = data
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is not None:
            found[key] = value
    return found


def _toml_tables(keys: tuple[str, ...], text: str) -> dict[str, Any]:
    return _picked(tomli.loads(text), *keys)


def _ini_sections(names: tuple[str, ...], text: str) -> list[str]:
    """The lines of those sections. Headers are found as pytest finds them, which `configparser` does not do."""
    lines, inside = [], False
    for line in text.splitlines():
        bare = re.split("[#;]", line)[0].rstrip()
        if bare.startswith("[") and bare.endswith("]"):
            inside = bare[1:-1].strip() in names
        if inside and bare:
            lines.append(line.rstrip())
    return lines


def _package_json(text: str) -> dict[str, Any]:
    package = json.loads(text)
    scripts = _picked(package, "scripts").get("scripts")
    names = scripts if isinstance(scripts, dict) else {}
    tests = {f"scripts.{name}": names[name] for name in names if re.fullmatch("(pre|post)?test(:.*)?", name)}
    return _picked(package, "jest", "mocha", "ava") | tests


def _vite_config(text: str) -> str | None:
    """It is a program, so it cannot be cut into sections: all of it counts once it has settings for vitest."""
    return text if re.search(r"""\btest["']?\s*[:,}]|vitest""", text) else None


def _pytest_hooks(text: str) -> list[str]:
    """The statements of a `conftest.py` that make a hook, load a plugin or choose the tests."""

    def is_setting(node: ast.AST) -> bool:
        match node:
            case ast.ImportFrom(names=names):
                return any((each.asname or each.name).startswith(("pytest_", "collect_ignore")) for each in names)
            case ast.FunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()) if name.startswith("pytest_"):
                return True
        return isinstance(node, ast.Name) and node.id in ("collect_ignore", "collect_ignore_glob", "pytest_plugins")

    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(text).body
    return [ast.dump(statement) for statement in statements if any(map(is_setting, ast.walk(statement)))]


_SECTIONS: dict[str, Callable[[str], object]] = {
    "conftest.py": _pytest_hooks,
    "pyproject.toml": partial(
        _toml_tables, ("tool.pytest", "project.entry-points.pytest11", "tool.poetry.plugins.pytest11")
    ),
    "setup.cfg": partial(_ini_sections, ("tool:pytest", "pytest")),
    "tox.ini": partial(_ini_sections, ("pytest",)),
    "entry_points.txt": partial(_ini_sections, ("pytest11",)),
    "package.json": _package_json,
    "Cargo.toml": partial(
        _toml_tables, ("test", "lib.test", "lib.doctest", "lib.harness", "package.autotests", "profile.test")
    ),
    **{f"vite.config.{ending}": _vite_config for ending in ("js", "mjs", "cjs", "ts", "mts", "cts")},
}

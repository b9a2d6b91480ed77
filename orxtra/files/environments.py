"""Gives a private copy what git does not: installed packages of its own, linked paths, and small ignored files.

| the user has | the copy gets |
|---|---|
| a virtual environment or `node_modules` in the checkout | a copy of it, at the same path |
| a virtual environment elsewhere: activated, or Poetry's or Pipenv's | a copy of it, in the folder `beside` it |
| any other Python on `PATH` | there too, a virtual environment that sees that Python's packages |
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.files.file_status import Identity, delete_path, existing, is_cache_or_internal, names_in
from orxtra.files.mirroring import PYTHON_SCRIPT, Mirror, Moves, read_text, started_by, write_like
from orxtra.files.secrets import may_hold_secrets

NAMES = (".venv", "venv", "node_modules")
RECORD = "places.json"
HOLDING_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
# By its lock file, how to ask a tool for the environment that it keeps elsewhere. Each obeys VIRTUAL_ENV.
MANAGERS = {"poetry.lock": ("poetry", "env", "info", "--path"), "Pipfile.lock": ("pipenv", "--venv")}
PYTHON_PROJECT = re.compile(r"pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|environment\.ya?ml")
DESCRIBE_PYTHON = """
import sys
sys.path = [entry for entry in sys.path if entry]  # the project's own modules must not hide these
import json, os, site, sysconfig
sites = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
own = os.path.relpath(sysconfig.get_path("purelib", "posix_prefix", {"base": "/venv"}), "/venv")
scripts = [os.path.dirname(sys.executable), sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")]
print(json.dumps([os.path.realpath(sys.executable), "%d.%d.%d" % sys.version_info[:3], own, sites, scripts]))
"""

LARGEST_IGNORED = MIB
LARGEST_COMPILED = 32 * MIB  # a module that was built in place
MOST_IGNORED_FILES, MOST_IGNORED_BYTES = 2000, 64 * MIB


@dataclass(frozen=True)
class Record:
    """Where things are in a copy. It is kept in a file, so that any process can start commands there."""

    checkout: str  # the user's
    top: str
    places: dict[str, str]  # for `Moves`
    settings: dict[str, str] = field(default_factory=dict)  # environment variables
    packages: str = ""  # `packages_in` the copy as it was made

    @classmethod
    def around(cls, folder: Path) -> "Record | None":
        """That of the copy which the folder is in."""
        for top in (folder, *folder.parents)[:-1]:
            with suppress(OSError, ValueError):
                return cls(**json.loads((beside(top) / RECORD).read_bytes()))
        return None

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """The variables, leading to the copy's environments where they led to the user's."""
        moves, found = Moves(self.places), {**self.settings, **given}
        for name in found.keys() & HOLDING_PATHS:
            found[name] = os.pathsep.join(map(moves.path, found[name].split(os.pathsep)))
        layer, search = beside(Path(self.top)) / "python/bin", found.get("PATH", os.defpath)
        if layer.is_dir() and _python_on(search) == _python_on(os.environ.get("PATH")):  # unless the task names its own
            found["PATH"] = f"{layer}{os.pathsep}{search}"
        return found


def beside(copy: Path) -> Path:
    """The folder for what a copy needs outside itself. It goes when the copy does."""
    return copy.with_name(f"{copy.name}.environments")


def is_environment(path: Path) -> bool:
    """For a path that git does not track. An editable install may keep its record in the project, as `*.egg-info`."""
    named = path.name in NAMES or path.name.endswith(".egg-info")
    return os.path.isdir(path) and (named or os.path.isfile(path / "pyvenv.cfg"))


def provide(source: Path, copy: Path, paths: Collection[str], *, afresh: bool) -> None:
    """Copy the environments among the paths, and link the others. `source` is the checkout, or another copy.

    `afresh` undoes whatever was done to them in this copy. Without it they are left as the task has made them, unless
    one is wholly gone, as after `git clean -x`.
    """
    source, copy = source.resolve(), copy.resolve()
    present = [path for path in sorted(paths) if (source / path).exists()]
    copied = [path for path in present if is_environment(source / path)]
    try:
        for path in present:
            if not (copy / path).parent.resolve().is_relative_to(copy):
                raise TaskError(f"isolate.link cannot share {path}, which lies behind a link", final=True)
            if path not in copied:
                _link(source / path, copy / path, anew=afresh)
        if afresh or not (record := Record.around(copy)):
            record = _copy_environments(source, copy, {source / path: copy / path for path in copied})
            (beside(copy) / RECORD).write_text(json.dumps(asdict(replace(record, packages=packages_in(copy, paths)))))
        else:
            gone = [path for path in copied if (copy / path).parent.is_dir() and not os.path.lexists(copy / path)]
            for mirror in _with_files({source / path: copy / path for path in gone}):
                mirror.copy_paths(Moves(record.places))
    except OSError as error:
        raise TaskError(f"its copy could not be given the installed packages: {error}") from error


def packages_in(copy: Path, paths: Iterable[str]) -> str:
    """A hash of the names and versions of the packages in the environments at these paths, and in those beside it."""
    found = hashlib.sha256()
    for top in (*(copy / path for path in sorted(paths)), *sorted(beside(copy).iterdir())):
        if top.is_symlink() or not top.is_dir():
            continue
        for folder in (top, *sorted(top.glob("lib/*/site-packages")), *sorted(top.glob("@*/"))):
            for name in sorted(os.listdir(folder)):
                if not (name.startswith(".") or is_cache_or_internal(name)):  # as running the tests makes them
                    found.update(os.fsencode(f"{name}\0"))  # Python has the version in a folder's name
                    with suppress(OSError):
                        found.update((folder / name / "package.json").read_bytes())
    return found.hexdigest()


def bring_ignored(
    source: Path,
    copy: Path,
    ignored: Iterable[str],
    holds_secret: Callable[[bytes], object],
    own_files: Collection[Identity] = (),
) -> tuple[list[str], list[str]]:
    """Copy the ignored files that stand among tracked ones. Returns those, and those too large or secret to come."""
    candidates = (
        path
        for path in ignored
        if not (is_cache_or_internal(path) or path.endswith(".pyc") or os.path.lexists(copy / path))
        and (copy / path).parent.is_dir()
    )
    sizes = {}
    for path, _ in existing(source, candidates, own_files):
        if os.path.isfile(source / path):  # a link comes as the file that it leads to
            sizes[path] = os.path.getsize(source / path)
    brought, total = [], 0
    for path in sorted(sizes, key=lambda path: (sizes[path], path))[:MOST_IGNORED_FILES]:
        largest = LARGEST_COMPILED if path.endswith((".so", ".dylib", ".node")) else LARGEST_IGNORED
        if sizes[path] > min(largest, MOST_IGNORED_BYTES - total) or may_hold_secrets(source, path):
            continue
        with suppress(FileNotFoundError, PermissionError):
            if not holds_secret((source / path).read_bytes()):
                shutil.copy(source / path, copy / path)
                brought.append(path)
                total += sizes[path]
    return sorted(brought), sorted(sizes.keys() - brought)


def _link(shared: Path, link: Path, *, anew: bool) -> None:
    if anew:
        delete_path(link)
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(shared.resolve())


def _copy_environments(source: Path, copy: Path, folders: dict[Path, Path]) -> Record:
    home, file = beside(copy), beside(copy) / RECORD
    last_made = file.stat().st_mtime if file.exists() else 0
    file.unlink(missing_ok=True)
    home.mkdir(exist_ok=True)
    if outer := (beside(source) / RECORD).exists() and Record.around(source):
        settings = outer.settings
        folders |= {each: home / each.name for each in beside(source).iterdir() if each.is_dir()}
    else:
        venv, settings = _outside_venv(source)
        if venv and venv not in map(Path.resolve, folders):
            folders[venv] = home / "venv"
        folders |= {tree: home / tree.name for tree in _link_trees(list(folders))}
    for unwanted in set(home.iterdir()) - set(folders.values()):
        delete_path(unwanted)

    mirrors = _with_files(folders, last_made)
    moves = Moves({str(source): str(copy)} | {str(old.resolve()): str(new) for old, new in folders.items()})
    if outer:
        moves = Moves({old: moves.path(new) for old, new in outer.places.items()} | moves.places)
    for mirror in mirrors:
        mirror.copy_paths(moves)
    if not outer:
        _add_layer(source, home / "python", moves)
    return Record(outer.checkout if outer else str(source), str(copy), moves.places, _unshared(folders) | settings)


def _with_files(folders: Mapping[Path, Path], last_made: float = 0) -> list[Mirror]:
    mirrors = [Mirror(old, new, last_made) for old, new in folders.items()]
    for mirror in mirrors:
        mirror.copy_files()
    return mirrors


def _unshared(folders: Iterable[Path]) -> dict[str, str]:
    """Settings for the installers that hard-link files from their cache, which the user's packages link to as well."""
    settings = {"UV_LINK_MODE": "clone" if os.uname().sysname == "Darwin" else "copy"}
    if any((folder / ".pnpm").is_dir() for folder in folders):
        settings |= {f"{tool}_config_package_import_method": "clone-or-copy" for tool in ("npm", "pnpm")}
    return settings


def _outside_venv(source: Path) -> tuple[Path | None, dict[str, str]]:
    """The virtual environment that the user's commands would use, and the variables that lead a copy's to it."""
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
        if os.environ.get(name) and (source / os.environ[name] / "pyvenv.cfg").is_file():
            return (source / os.environ[name]).resolve(), {}
    for lock, question in MANAGERS.items():
        if (source / lock).exists() and not (source / ".venv").exists():
            answer = _ask(source, os.environ.get("PATH"), *question)
            if answer and Path(answer, "pyvenv.cfg").is_file():
                return Path(answer).resolve(), {"VIRTUAL_ENV": answer}
    return None, {}


def _link_trees(venvs: Iterable[Path]) -> Iterator[Path]:
    """The folders of links that setuptools makes under `build/` for a strict editable install."""
    for venv in venvs:
        for file in venv.glob("lib/*/site-packages/__editable__*.pth"):
            tree = Path((read_text(file) or "").strip())
            if tree.name.startswith("__editable__.") and tree.is_dir():
                yield tree


def _add_layer(source: Path, layer: Path, moves: Moves) -> None:
    """If the Python on `PATH` has not been copied, make a virtual environment that only reads its packages."""
    python = _python_on(os.environ.get("PATH"))
    if not python or not _is_python_project(source) or moves.path(str(python)) != str(python):
        return
    if not (answer := _ask(source, os.environ.get("PATH"), str(python), "-c", DESCRIBE_PYTHON)):
        return
    executable, version, own_site, sites, script_folders = json.loads(answer)
    scripts, site = layer / "bin", layer / own_site
    scripts.mkdir(parents=True)
    site.mkdir(parents=True)
    (layer / "pyvenv.cfg").write_text(
        f"home = {os.path.dirname(executable)}\ninclude-system-site-packages = false\nversion = {version}\n"
    )
    for name in ("python", "python3", f"python{version.rpartition('.')[0]}"):
        (scripts / name).symlink_to(executable)
    # Python reads no `.pth` file in a folder that is added like this. So they are copied, and lead into the copy.
    (site / "!packages.pth").write_bytes(os.fsencode("".join(f"{folder}\n" for folder in sites)))
    for folder in map(Path, reversed(sites)):
        for file in (*folder.glob("*.pth"), *folder.glob("_*.py")):
            if (text := read_text(file)) and not file.name.endswith("-nspkg.pth"):  # those work only where they lie
                write_like(file, site / file.name, moves.text(text))
    for folder in filter(Path.is_dir, map(Path, script_folders)):
        for file, script in _python_scripts(folder, folder.stat().st_mtime_ns):
            is_found = shutil.which(file.name) in (str(file), str(python.with_name(file.name)))  # or its shim is
            if is_found and os.path.dirname(script["python"]) == script_folders[0]:
                write_like(file, scripts / file.name, started_by(scripts / "python", script))


@cache
def _python_scripts(folder: Path, modified: int) -> list[tuple[Path, re.Match[str]]]:
    """The folder may be `/usr/bin`, so it is read again only when it has been `modified`."""
    return [(file, script) for file in folder.iterdir() if (script := PYTHON_SCRIPT.match(read_text(file) or ""))]


def _python_on(search: str | None) -> Path | None:
    found = shutil.which("python", path=search) or shutil.which("python3", path=search)
    return Path(found) if found else None


def _is_python_project(top: Path) -> bool:
    listings = (names_in(f"{top}/{folder}") for folder in ("", *names_in(str(top))[1]))
    return any(any(map(PYTHON_PROJECT.fullmatch, files)) for files, _ in listings)


@cache
def _ask(folder: Path, search: str | None, *command: str) -> str | None:
    """The last line that a program prints, or None if it fails. `search` is the `PATH` that the answer holds for."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True
        )
        return os.fsdecode(done.stdout).strip().rpartition("\n")[2]
    return None

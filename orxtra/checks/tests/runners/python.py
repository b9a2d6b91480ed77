"""pytest, which loads `plugins/orxtra_pytest.py`, and unittest and Django, which load `orxtra_unittest.py`."""

import json
import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomli

from orxtra.checks.tests.runners.extensions import stale_extensions
from orxtra.checks.tests.runners.runner import Launch, Runner, has_file, program, text_of, walk
from orxtra.files.runner_files import has_sections, settings_digest

_SETS_PYTHONPATH = re.compile(r"(?<![\w${])PYTHONPATH=")
_PYTEST = re.compile(program(r"py\.?test(?:-3)?") + r"|\s-mpytest\b")
_UNITTEST = re.compile(program(r"unittest|-munittest|(?:manage\.py|django-admin|django)\s+test"))
_ASK_PYTEST = """
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} $ORXTRA_ADDOPTS${PYTEST_DISABLE_PLUGIN_AUTOLOAD:+ -p orxtra_pytest}"
"""
_ASK_TOX = """
for section in testenv env_run_base tool.tox.env_run_base; do
    export TOX_OVERRIDE="${TOX_OVERRIDE:+$TOX_OVERRIDE;}$section.pass_env+=PYTHONPATH,PYTEST_ADDOPTS,ORXTRA_*"
done
"""
_DJANGO = ("manage.py test", "runtests.py # unittest")
_ENVIRONMENTS = (".venv", "venv", "env")
_MANAGERS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}


class Python(Runner):
    command = re.compile(f"{_PYTEST.pattern}|{_UNITTEST.pattern}")
    manifests = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", "pytest.toml", "requirements.txt")
    looks_for = "pytest's settings or files such as test_*.py"

    def find(self, folder: Path) -> str | None:
        files = [file for file in self.manifests_in(folder) if file.is_file()]
        sections = (settings_digest(file.name, file.read_bytes()) for file in files if has_sections(file.name))
        configured = any(sections) or any(file.stem == "pytest" for file in files)
        django = next((line for line in _DJANGO if "django" in text_of(folder / line.split()[0])), None)
        if not (configured or django or has_file(folder, r"(test_.*|.*_test)\.py")):
            return None
        python, with_pytest, has_pytest = _python_of(folder)
        if not configured and (django or not has_pytest) and (tests := _unittest_files(folder)):
            start = Path(os.path.commonpath([file.parent for file in tests]))
            way = (each for each in (start, *start.parents) if folder in each.parents)
            is_reached = all((each / "__init__.py").exists() for each in way)
            discover = "" if is_reached else f" discover -s {shlex.quote(str(start.relative_to(folder)))}"
            return f"{python} {django}" if django else f"{python} -m unittest{discover}"
        return with_pytest

    def is_asked_by(self, launch: Launch) -> bool:
        """pytest is even with `{report}`, since the plugin also looks for tampering."""
        return super().is_asked_by(launch) or bool(_PYTEST.search(launch.text))

    def ask(self, launch: Launch) -> None:
        launch.install("orxtra_python.py")
        if _UNITTEST.search(launch.text):
            launch.install("sitecustomize.py", "orxtra_unittest.py")
        only = [case.group or case.name for case in launch.only]
        request = {"project": str(launch.folder), "only": only, "extensions": stale_extensions(launch.folder)}
        (launch.plugins / "request.json").write_text(json.dumps(request))
        if _PYTEST.search(launch.text):
            _ask_pytest(launch)

        def keeping_plugin(word: str) -> str:
            """A command that sets PYTHONPATH itself would lose the plugin."""
            is_assignment = re.fullmatch(r"PYTHONPATH=\S*", word)  # an argument of `env`, as opposed to shell code
            start = f"PYTHONPATH={launch.plugins}:" if is_assignment else 'PYTHONPATH="$ORXTRA_PLUGINS":'
            return _SETS_PYTHONPATH.sub(lambda _: start, word)

        launch.script.append(_ASK_TOX)
        env = {name: keeping_plugin(value) for name, value in launch.command.env.items()}
        launch.command = replace(launch.command, argv=list(map(keeping_plugin, launch.command.argv)), env=env)
        launch.script.append('export PYTHONPATH="$ORXTRA_PLUGINS${PYTHONPATH:+:$PYTHONPATH}"')


def _ask_pytest(launch: Launch) -> None:
    launch.install("orxtra_pytest.py")
    # pytest finds the plugin as an installed package. Unlike `-p`, that is no error where PYTHONPATH is ignored.
    package = launch.plugins / "orxtra_pytest-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: orxtra-pytest\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[pytest11]\norxtra = orxtra_pytest\n")
    options = [
        f"--junitxml={launch.report}",
        "--continue-on-collection-errors",
        f"--override-ini=cache_dir={launch.scratch / 'cache'}",  # or `--lf` would choose the tests
    ]
    launch.env["ORXTRA_ADDOPTS"] = shlex.join(options)
    launch.script.append(_ASK_PYTEST)


def _python_of(folder: Path) -> tuple[str, str, bool]:
    """How to start the project's Python, how to start its pytest, and whether it seems to have that."""
    environments = [name for name in _ENVIRONMENTS if (folder / name / "pyvenv.cfg").is_file()]
    locks = [lock for lock, name in _MANAGERS.items() if (folder / lock).is_file() and shutil.which(name)]
    ready = [name for name in environments if any((folder / name).glob("lib/*/site-packages/pytest"))]
    # `python -m` puts the project's folder on the import path, which a project that is not installed needs.
    if ready or (environments and not locks):
        python = f"{(ready or environments)[0]}/bin/python"
        return python, f"{python} -m pytest", bool(ready)
    if locks:
        run, option = f"{_MANAGERS[locks[0]]} run", _with_pytest(folder) if locks[0] == "uv.lock" else ""
        return f"{run} python", f"{run} {option}python -m pytest", '"pytest"' in text_of(folder / locks[0])
    found, pytest = shutil.which("python3"), shutil.which("pytest")
    is_apart = pytest and not (found and Path(found).parent == Path(pytest).parent)
    return "python3", "pytest" if is_apart else "python3 -m pytest", bool(pytest)


def _unittest_files(folder: Path) -> list[Path]:
    """The modules that unittest would find, unless some test needs pytest."""
    found = (inside / name for inside, names in walk(folder, skipping=["build"]) for name in names)
    texts = {file: text_of(file) for file in found if re.fullmatch(r"(test.*|.*_test|conftest)\.py", file.name)}
    if any(re.search(r"^(?:(?:import|from) pytest|def test)", text, re.MULTILINE) for text in texts.values()):
        return []
    return [file for file, text in texts.items() if file.name.startswith("test") and "TestCase" in text]


def _with_pytest(folder: Path) -> str:
    """The option that has uv install pytest, where only an extra or a group that is not its default lists it."""
    with suppress(ValueError, AttributeError):  # uv itself says what is wrong with the file
        settings = tomli.loads(text_of(folder / "pyproject.toml"))
        lists = {
            "--group": settings.get("dependency-groups", {}),
            "--extra": settings.get("project", {}).get("optional-dependencies", {}),
        }
        for option, named in lists.items():
            for name, requirements in named.items():
                if re.search(r"'pytest\b", str(requirements)):
                    return "" if (option, name) == ("--group", "dev") else f"{option} {shlex.quote(name)} "
    return ""

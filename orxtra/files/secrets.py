"""Secrets in files: which files usually hold credentials, and the values in a workspace's ignored `.env*` files."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orxtra.core.limits import MIB
from orxtra.core.secrets import Secrets
from orxtra.files.git.command import GitError
from orxtra.files.git.repository import Repository

PREFIX = ".env"
EXAMPLES = (".example", ".sample", ".template", ".dist")
LARGEST = MIB

_NAME = re.compile(
    r"""
      (^|/) \.env (?! [^/]* [._-] (example|sample|template|dist) \b) [^/]* $
    | (^|/) (\.npmrc | \.pypirc | [._]netrc | \.pgpass | \.git-credentials | id_(rsa|dsa|ecdsa|ed25519)(_sk)?) $
    | \. (p12 | pfx | jks | keystore | ppk | key) $
    | (^|/) (\.aws/credentials | \.docker/config\.json | \.kube/config | \.cargo/credentials(\.toml)?) $
    | (^|/) \.git/ (modules/.+/)? config $  # a remote's address or a CI checkout may have put a token there
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Wider, for ignored files that nobody has asked for: a file is often ignored just because it holds a secret.
_SUGGESTIVE_NAME = re.compile(
    r"""
      secret | credential | passw(or)?d | private | api.?key | service.?account | kubeconfig | htpasswd
    | (^|[._-]) (tokens?|keys?|auth|env|creds|vault) ($|[._-])
    | \. (tfvars | tfstate | pem | p8 | gpg | kdbx | ovpn) \b
    | local.(settings|config) | (settings|config).local | ^ (local|gradle) \.properties $
    | ^ (\.dev\.vars | database\.yml | wp-config\.php | \.mcp\.json | \.yarnrc\.yml | pip\.conf) $
    """,
    re.VERBOSE | re.IGNORECASE,
)
# At the start of a line, as in a PEM file, or in a cloud provider's JSON key; not where source code mentions one.
_PRIVATE_KEY = re.compile(rb'(^|"private_key": ?")-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----', re.MULTILINE)
HEAD_BYTES = 8192


class WorkspaceSecrets(Secrets):
    """Those that this process can know of: from its environment, and from the workspace's `.env*` files."""

    def __init__(self, workspace: Path, listed: Collection[str]) -> None:
        super().__init__(os.environ, listed)
        self._workspace = workspace
        self._versions: dict[Path, int] | None = None
        self.refresh()

    def refresh(self) -> None:
        """Read the files again if one at the top of the workspace is new or has changed."""
        if (versions := _top_level_versions(self._workspace)) != self._versions:
            self._versions = versions
            for variables in _variables_in(_find_env_files(self._workspace)):
                self.learn(variables)


def _find_env_files(workspace: Path) -> list[Path]:
    """Those that git ignores or, without a repository, those at the top."""
    try:
        if not (repository := Repository.around(workspace)):
            return _env_files_in(workspace)
    except GitError:  # git will not open it, but its secrets are as secret
        from orxtra.files.git.ignoring import IgnoreRules

        rules = IgnoreRules()
        paths = (inside + name for inside, names in rules.walk(workspace) for name in names if name.startswith(PREFIX))
        return [
            *_env_files_in(workspace),
            *filter(_is_env_file, (workspace / path for path in paths if rules.fit(path))),
        ]
    # With --directory, git does not go through an ignored folder such as node_modules.
    ignored = repository.git.paths("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    folders = (repository.top / path for path in ignored if path.endswith("/") and "__pycache__" not in path)
    files = (repository.top / path for path in ignored if PREFIX in path)
    return [*filter(_is_env_file, files), *(file for folder in folders for file in _env_files_in(folder))]


def _top_level_versions(workspace: Path) -> dict[Path, int]:
    with suppress(FileNotFoundError):  # one is being replaced just now
        return {path: path.stat().st_mtime_ns for path in _env_files_in(workspace)}
    return {}


def _variables_in(files: Iterable[Path]) -> Iterator[dict[str, str]]:
    """One mapping for each assignment, since a name may be assigned more than once."""
    for path in files:
        from dotenv.parser import parse_stream  # slow to import, and many workspaces have no such file

        # What cannot be read here cannot be read by a task either.
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            if os.fstat(file.fileno()).st_size <= LARGEST:
                yield from ({each.key: each.value} for each in parse_stream(file) if each.key and each.value)


def _env_files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(filter(_is_env_file, (folder / name for name in os.listdir(folder) if name.startswith(PREFIX))))
    return []


def _is_env_file(path: Path) -> bool:
    return path.name.startswith(PREFIX) and not path.name.endswith(EXAMPLES) and os.path.isfile(path)


def holds_credentials(folder: Path, name: str) -> bool:
    """Whether there is such a file, and it has one of the usual names or holds a private key."""
    if not os.path.isfile(folder / name):
        return False
    if _NAME.search(name):
        return True
    with suppress(OSError), open(folder / name, "rb") as file:  # no tool could read it either
        return bool(_PRIVATE_KEY.search(file.read(HEAD_BYTES)))
    return False


def may_hold_secrets(folder: Path, name: str) -> bool:
    """Like `holds_credentials`, but it is enough that its name, or that of the file it leads to, suggests a secret."""
    names = os.path.basename(name), (folder / name).resolve().name
    return holds_credentials(folder, name) or any(map(suggests_secret, names))


def suggests_secret(name: str) -> bool:
    return bool(_SUGGESTIVE_NAME.search(name))

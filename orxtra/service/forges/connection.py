"""Finds a workspace's forge and token, checks their rights, and waits when the forge cannot answer."""

import itertools
import os
import re
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from orxtra.core.errors import TaskError, refusing
from orxtra.core.states import Reason
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.git.repository import Repository
from orxtra.service.forges.api import ForgeError, Outage
from orxtra.service.forges.forge import Forge, as_account
from orxtra.service.forges.gitea import Gitea
from orxtra.service.forges.github import GitHub
from orxtra.service.forges.remote import Remote
from orxtra.spec.config import ForgeSettings, load_config
from orxtra.spec.plan import Plan, walk

T = TypeVar("T")

GITHUB = "https://github.com"
QUICK_TRIES = (1, 2)  # the seconds between them. Then the task is suspended
SHORT_LIMIT = 130  # seconds. The process stays for a rate limit that ends as soon as this
LONGEST_PAUSE = 600

LIMITED_UNTIL = StateKey("forge.limited_until", float, Lifetime.TASK)  # of the run's root

_SCP_LIKE = re.compile(r"^([^/:]+):(?!//)")


@dataclass(frozen=True)
class Address:
    kind: str
    url: str
    repository: str  # owner/name
    token: str = field(repr=False)


def find_address(origin: str, settings: ForgeSettings | None) -> Address:
    """Raises `ForgeError` if the remote at `origin` is on no known forge, or there is no token for that."""
    remote, url = urlsplit(_SCP_LIKE.sub(r"ssh://\1/", origin)), settings.url if settings else GITHUB
    forge, host = urlsplit(url), remote.hostname or origin
    if remote.scheme.startswith("http"):
        is_there = remote.netloc.rpartition("@")[2].lower() == forge.netloc.lower()
    else:
        is_there = bool(remote.hostname) and (_is_ssh_of(host, url) or _is_ssh_of(_ssh_alias(host), url))
    names = remote.path.rstrip("/").removesuffix(".git").split("/")[-2:]
    if not is_there or len(names) < 2 or not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names):
        advice = ": for another forge, give `kind`, `url` and `token_env` under [forge] in orxtra.toml"
        raise ForgeError(f"the remote `origin`, at {host}, is not a repository of {url}{'' if settings else advice}")
    if settings:
        token, missing = os.environ.get(settings.token_env, ""), f"set {settings.token_env}"
    else:
        token = os.getenv("GH_TOKEN") or os.getenv("GITHUB_TOKEN") or _printed_by("gh auth token -h github.com")
        missing = "set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login`"
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise ForgeError(f"there is no token for {url}: {missing}")
    return Address(settings.kind if settings else "github", url, "/".join(names), token)


def _is_ssh_of(host: str, url: str) -> bool:
    return urlsplit(url).hostname in (host, host.removeprefix("ssh."))


def _ssh_alias(host: str) -> str:
    """The real name of a host that ~/.ssh/config names. ssh connects to nothing for this."""
    return found[1] if (found := re.search(r"^hostname (.+)", _printed_by("ssh -G --", host), re.MULTILINE)) else host


def _printed_by(command: str, *more: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        argv = [*command.split(), *more]
        return subprocess.run(argv, input="", capture_output=True, text=True, check=True, timeout=30).stdout
    return ""


class Connection:
    """What a plan needs of its remote. One that only pushes needs no forge, and then uses the user's credentials."""

    def __init__(self, plan: Plan, workspace: Path) -> None:
        self.repository, self._specs = Repository.at(workspace), list(walk(plan.root))
        self._has_rights, self._forge, self.token = False, None, None
        if not (origin := self.repository.git.line("remote", "get-url", "origin", fine=(0, 2))):
            raise ForgeError("the repository has no remote `origin`")
        try:
            address = find_address(origin, load_config(workspace).forge)
        except ForgeError:
            if any(spec.pull_request or spec.action.issue_label for spec in self._specs):
                raise
            self.remote = Remote(self.repository)
        else:
            kind = GitHub if address.kind == "github" else Gitea
            self._forge, self.token = kind(address.url, address.repository, address.token), address.token
            self.remote = Remote(self.repository, f"{address.url}/{address.repository}.git", address.token)

    @property
    def forge(self) -> Forge:
        assert self._forge
        return self._forge

    async def aclose(self) -> None:
        if self._forge:
            await self._forge.api.close()

    async def require_rights(self) -> None:
        """Raise `ForgeError` if the token could not do all that the plan asks. It changes nothing on the forge."""
        if self._has_rights:
            return
        pulls = [spec.pull_request for spec in self._specs if spec.pull_request]
        has_issues = any(spec.action.issue_label for spec in self._specs)
        if pulls or has_issues:
            base = (repository := await self.forge.repository())["default_branch"]
            if pulls:
                await self.forge.require_right("open pull requests", "/pulls", head=base, base=base, title="orxtra")
            if has_issues or any(each.follow for each in pulls):
                await self.forge.may_write(as_account(repository["owner"]))  # not every token is told who may
                if pulls:
                    await self.forge.require_right("comment", "/issues/0/comments", body="orxtra")
        if any(spec.pushes for spec in self._specs) and (head := self.repository.head()):
            if self._forge:
                await self._forge.require_write_access()
            await self.remote.require_right_to_push(head)
        self._has_rights = True


async def refuse_without_access(plan: Plan, workspace: Path, *, online: bool) -> None:
    """Before a run begins. An outage refuses nothing: a task waits for its end, and the rights are checked then."""
    with refusing(TaskError):
        async with aclosing(Connection(plan, workspace)) as connection:
            with suppress(Outage):
                await connection.require_rights() if online else None


def connection_of(run: RunContext) -> Connection:
    """For `run.shared`."""
    connection = Connection(run.plan, run.workspace)
    run.secrets.learn({"FORGE_TOKEN": connection.token or ""})
    run.cleanup.push_async_callback(connection.aclose)
    return connection


async def patiently(task: AttemptContext, work: Callable[[], Awaitable[T]]) -> T:
    """Do the work, and do it all again after each outage. So it must look at the forge before it changes anything."""
    root, cause = task.run.root.state, "the forge limits the rate of requests"
    for outages in itertools.count():
        if (until := root.get(LIMITED_UNTIL, 0)) > time.time():
            await _wait(task, until, cause, stay=until - time.time() < SHORT_LIMIT)
        try:
            return await work()
        except Outage as outage:
            cause = str(outage)
            if outage.until:
                root[LIMITED_UNTIL] = outage.until
            elif outages < len(QUICK_TRIES):
                await _wait(task, time.time() + QUICK_TRIES[outages], cause, stay=True)
            else:
                await _wait(task, time.time() + min(2 ** min(outages + 2, 10), LONGEST_PAUSE), cause, stay=False)
    raise AssertionError


async def _wait(task: AttemptContext, until: float, cause: str, *, stay: bool) -> None:
    if stay:
        await task.waits.until_time(until)
    else:
        await task.waits.until(Reason.FORGE, lambda: False, deadline=until, error=cause)
        task.result.set_text(error=None)

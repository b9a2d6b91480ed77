"""Fetches from the remote and pushes to it, and changes no ref or setting of the user's repository in doing so."""

import asyncio
import math
import re
import time
from urllib.parse import urlsplit

from orxtra.agents.models.faults import LOGIN_IN_URL
from orxtra.files.git.command import Git, GitError
from orxtra.files.git.repository import Repository
from orxtra.service.forges.api import ForgeError, Outage

TIMEOUT = 1800
A_MOMENT = 10  # seconds
TOKEN = "ORXTRA_FORGE_TOKEN"  # a variable of these git processes alone
HELPER = f'!f() {{ test "$1" = get && printf "username=x-access-token\\npassword=%s\\n" "${TOKEN}"; }}; f'

_PASSING = re.compile(
    r"resolve host|(Failed to|n't|not) connect|Connection (refused|reset|closed)|timed out|unreachable|too slow"
    r"|(error:|HTTP) (5\d\d|429)|early EOF|Empty reply|Recv failure"
    r"|fetch first|non-fast-forward|stale info|cannot lock ref|not our ref"  # someone has pushed since it was looked at
)


class Remote:
    def __init__(self, repository: Repository, url: str = "origin", token: str | None = None) -> None:
        """Without a token, git uses the user's own credentials."""
        self._repository, self._url, self._fetched, self._turn = repository, url, set[str](), asyncio.Lock()
        self._branches, self._listed_at = dict[str, str](), -math.inf
        settings: tuple[str, ...] = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120")
        if token:
            # The empty value drops the user's helpers, which would store the token. Ours is asked for one host only.
            home = urlsplit(url)
            settings += ("credential.helper=", f"credential.{home.scheme}://{home.netloc}.helper={HELPER}")
        self._git = Git(repository.top, {"GIT_ASKPASS": "", **({TOKEN: token} if token else {})}, settings)

    async def tips(self, *refs: str, fresh: bool = True) -> list[str | None]:
        """The commit that each ref is at, or unless `fresh` was at a moment ago. None if the remote has no such ref.

        A remote lists all its branches whichever is asked for, so tasks share one list.
        """
        if not all(ref.startswith("refs/heads/") for ref in refs):
            return list(map((await self._list(self._url, *refs)).get, refs))
        oldest = time.monotonic() - (0 if fresh or refs[0] not in self._branches else A_MOMENT)
        async with self._turn:
            if self._listed_at < oldest:
                now = time.monotonic()
                self._branches, self._listed_at = await self._list("--heads", self._url), now
        return list(map(self._branches.get, refs))

    async def fetch(self, *commits: str | None) -> None:
        async with self._turn:  # two fetches into a shallow clone would fight over its lock
            if new := set(filter(None, commits)) - self._fetched:
                quietly = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance")
                await self._run("fetch", *quietly, self._url, *new)
                self._fetched |= new

    async def push(self, commit: str, branch: str, *, replacing: str | None = None) -> None:
        """Only `replacing`, if the branch is still at that commit, is ever overwritten."""
        if (self._repository.common / "lfs" / "objects").is_dir():  # a hook would do this, and no hook runs
            await self._run("lfs", "push", self._url, commit)
        lease = [f"--force-with-lease={branch}:{replacing}"] if replacing else []
        await self._push(f"{commit}:refs/heads/{branch}", *lease)
        async with self._turn:  # after any list that was begun before the push
            self._branches[f"refs/heads/{branch}"] = commit

    async def require_right_to_push(self, commit: str) -> None:
        await self._push(f"{commit}:refs/heads/orxtra-dry-run", "--dry-run")

    async def _push(self, refspec: str, *flags: str) -> None:
        await self._run("push", "--no-follow-tags", "--recurse-submodules=no", *flags, self._url, refspec)

    async def _list(self, *args: str) -> dict[str, str]:
        lines = (line.split("\t") for line in (await self._run("ls-remote", *args)).splitlines())
        return {name: commit for commit, name in lines}

    async def _run(self, *args: str) -> str:
        try:
            return await asyncio.wait_for(self._git.cancellable(*args), TIMEOUT)
        except TimeoutError:
            raise Outage(f"git {args[0]} took more than {TIMEOUT // 60} minutes") from None
        except GitError as error:
            self._listed_at = -math.inf  # the list may be the cause
            message = LOGIN_IN_URL.sub("", str(error))
            raise Outage(message) if _PASSING.search(message) else ForgeError(message) from None

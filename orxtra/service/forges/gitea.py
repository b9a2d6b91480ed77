"""Gitea, and Forgejo, which has the same API."""

import html
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from orxtra.service.forges.api import Api, ForgeError
from orxtra.service.forges.forge import WRITING, Account, Failure, Forge, Happening, Pull, as_account, as_pull, as_time

EVENTS: Any = {"change_title": "edited", "reopen": "reopened", "comment": "commented"}

_EDIT = re.compile(r'<strong>(?P<name>.*?)</strong>.*datetime="(?P<at>[^"]+)"')
_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class Gitea(Forge):
    def __init__(self, url: str, repository: str, token: str) -> None:
        super().__init__(Api(url, {"Authorization": f"token {token}"}), f"{url}/api/v1/repos/{repository}")
        self._pages, self._assignees_write = f"{url}/{repository}", False

    async def require_write_access(self) -> None:
        """A dry run of a push passes for any reader, since they may push to refs/for/."""
        if not (await self.repository())["permissions"]["push"]:
            raise ForgeError("the token's account may not push to the repository")

    async def may_write(self, account: Account) -> bool:
        """Only an administrator may ask for another's rights. Anyone may ask who can be assigned to an issue."""
        is_admin = (await self.repository())["permissions"]["admin"]
        if not (is_admin or self._assignees_write):
            await self._require_no_readers_among_assignees()
            self._assignees_write = True
        is_assignee = account.login in {each["login"] for each in await self.api.get(f"{self._url}/assignees")}
        return is_assignee and (not is_admin or await self._has_write_permission(account))

    async def _require_no_readers_among_assignees(self) -> None:
        teams = await self._find("/teams", absent=405) or ()  # as it is for the repository of a person
        if readers := [each["name"] for each in teams if (each["units_map"] or {}).get("repo.code") not in WRITING]:
            raise ForgeError(
                "the token's account must be an administrator of the repository: Gitea tells nobody else which people "
                f"may write, and which are only in the team {readers[0]!r}"
            )

    async def history(self, issue: Any) -> list[Happening]:
        found = []
        for each in await self._list(f"/issues/{issue['number']}/timeline"):
            at, by, source = as_time(each["created_at"]), as_account(each["user"]), each["ref_issue"] or {}
            if each["type"] == "label" and each["body"] == "1" and each["label"]:  # without the 1, it was removed
                found.append(Happening(what="labelled", at=at, by=by, text=each["label"]["name"]))
            elif source.get("pull_request") and source["repository"]["id"] == issue["repository"]["id"]:
                found.append(Happening(what="linked", at=at, by=by, pull=as_pull(source)))
            elif what := EVENTS.get(each["type"]):
                found.append(Happening(what=what, at=at, by=by, text=each["body"]))
        return found

    async def edits(self, issue: Any) -> list[Happening]:
        """They are not in the API. A public repository's page has them. Elsewhere any change may have been one."""
        author = issue["user"]
        with suppress(ForgeError, LookupError, TypeError, ValueError):
            listed = await self.api.get(f"{self._pages}/issues/{issue['number']}/content-history/list")
            edits: list[Any] = [_EDIT.search(html.unescape(each["name"])) for each in listed["results"] or ()]
            # A server may show full names, and anyone can take a writer's login as theirs.
            logins = [author["login"] if it["name"] == author["full_name"].strip() else it["name"] for it in edits]
            times = [as_time(each["at"]) for each in edits]
            return [Happening(what="edited", at=at, by=Account(by)) for at, by in zip(times, logins, strict=True)]
        # The label itself is a change, so one in the same second does not count.
        return [Happening(what="edited", at=as_time(issue["updated_at"]) - 1, by=Account(""))]

    async def latest_pull(self, branch: str, base: str) -> Pull | None:
        """The quick request gives any one of several. A `label` outlives its branch, where a `ref` does not."""
        if not (found := await self._find(f"/pulls/{quote(base, safe='')}/{quote(branch)}")):
            return None
        if found["state"] != "open":
            here, poster = found["head"]["repo_id"], found["user"]["login"]
            listed = await self._list("/pulls", state="all", poster=poster)
            same = [each for each in listed if (each["head"]["repo_id"], each["head"]["label"]) == (here, branch)]
            found = max([found, *same], key=lambda each: each["number"])
        return as_pull(found)

    async def open_pull(self, *, head: str, base: str, title: str, body: str, draft: bool) -> Pull:
        title = f"WIP: {title}" if draft else title
        return as_pull(await self.api.post(f"{self._url}/pulls", head=head, base=base, title=title, body=body))

    async def failures(self, commit: str) -> list[Failure]:
        found = []
        for each in await self._list(f"/commits/{commit}/status", "statuses"):
            if each["status"] in ("failure", "error"):
                job = match[0] if (match := _JOB.search(each["target_url"])) else ""
                found.append(Failure(name=each["context"], description=each["description"], job=job))
        return found

    async def log(self, failure: Failure) -> str:
        """A public repository shows it to all. The API lists jobs only for the owner."""
        with suppress(ForgeError):
            reply = await self.api.request("GET", f"{self._pages}{failure.job}/logs")
            if reply.headers.get("Content-Type", "").startswith("text/plain"):  # and not the page for signing in
                return reply.text
        for job in await self._list("/actions/jobs", "jobs", status="failure"):
            if job["html_url"].endswith(failure.job):
                return (await self.api.request("GET", f"{self._url}/actions/jobs/{job['id']}/logs")).text
        return ""

    async def _line_comments(self, number: int, reviews: Sequence[Any]) -> list[Any]:
        paths = [f"/pulls/{number}/reviews/{each['id']}/comments" for each in reviews if each["comments_count"]]
        return [comment for path in paths for comment in await self.api.get(self._url + path)]

    async def _list(self, path: str, inside: str = "", **query: str) -> list[Any]:
        """Some lists ignore `page`, and some give a wrong total. Without a `page`, several come whole."""
        found: dict[int, Any] = {}
        for page in itertools.count(1):
            reply = await self.api.get(self._url + path, **query, limit=50, **({"page": page} if page > 1 else {}))
            listed = {each["id"]: each for each in (reply[inside] if inside else reply) or ()}
            if listed.keys() <= found.keys():
                break
            found |= listed
        return list(found.values())

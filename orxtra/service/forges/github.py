"""GitHub and GitHub Enterprise."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from orxtra.service.forges.api import Api, ForgeError, Outage
from orxtra.service.forges.forge import Account, Failure, Forge, Happening, Pull, as_account, as_pull, as_time

BETWEEN_WRITES = 1.0  # seconds, as GitHub asks
API_VERSION = "2022-11-28"

QUERY = "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { %s } }"
# REST does not say who edited an issue.
EDITS = "issue(number: %d) { userContentEdits(first: 100) { nodes { editedAt editor { login } } } }"
# REST takes five requests for what this tells of one pull request, and allows 5,000 an hour. A roll-up leaves out the
# workflows that were started by hand or by a schedule, and a suite has no conclusion until all of its jobs have ended.
GLANCE = """pull%(number)d: pullRequest(number: %(number)d) {
  number url state mergeable baseRefName
  comment: comments(last: 100) { nodes { fullDatabaseId lastEditedAt } }
  review: reviews(last: 100, states: [APPROVED, CHANGES_REQUESTED, COMMENTED]) { nodes { fullDatabaseId lastEditedAt } }
  commits(last: 1) { nodes { commit {
    oid
    checkSuites(last: 100) { nodes { conclusion } }
    statusCheckRollup { contexts(first: 1) {
      checkRunCountsByState { state count } statusContextCountsByState { state count }
    } }
  } } }
}"""
AT_A_GLANCE = 25  # pull requests in one query. GitHub ends any that takes ten seconds
GATHERING = 0.05  # seconds that a query waits for another task to join it
FAILED = {"ERROR", "FAILURE", "TIMED_OUT"}
EVENTS = {"labeled": "labelled", "renamed": "edited", "reopened": "reopened", "commented": "commented"}


class GitHub(Forge):
    def __init__(self, url: str, repository: str, token: str) -> None:
        host = urlsplit(url).netloc
        hosted = host == "github.com" or host.endswith(".ghe.com")
        rest = f"https://api.{host}" if hosted else f"{url}/api/v3"
        self._graphql, self._turn = f"{rest.removesuffix('/v3')}/graphql", asyncio.Lock()
        self._wanted, self._glances = list[int](), dict[int, Pull | None]()
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
        api = Api(rest, {"Authorization": f"Bearer {token}", **headers}, between_writes=BETWEEN_WRITES)
        super().__init__(api, f"{rest}/repos/{repository}")

    async def may_write(self, account: Account) -> bool:
        return bool(account.login) and not account.is_bot and await self._has_write_permission(account)

    async def glance(self, number: int) -> Pull:
        """Tasks that ask together share a query. REST is asked if it fails, as when checks may not be read."""
        self._wanted.append(number)
        async with self._turn:
            if number not in self._glances:
                asked = 0
                while asked < len(self._wanted) < AT_A_GLANCE:  # a resume starts its tasks a few at a time
                    asked = len(self._wanted)
                    await asyncio.sleep(GATHERING)
                numbers, self._wanted = {number, *self._wanted[:AT_A_GLANCE]}, self._wanted[AT_A_GLANCE:]
                self._glances = dict.fromkeys(numbers)
                with suppress(ForgeError, Outage):
                    found = await self._query("\n".join(GLANCE % {"number": each} for each in numbers))
                    self._glances |= {each["number"]: _glanced(each) for each in found.values()}
            pull = self._glances.pop(number)
        return pull or await self.pull(number)

    async def history(self, issue: Any) -> list[Happening]:
        found = []
        for each in await self._list(f"/issues/{issue['number']}/timeline"):
            source = each.get("source", {}).get("issue", {})
            here = source.get("pull_request") and source["repository_url"] == issue["repository_url"]
            what: Any = "linked" if here else EVENTS.get(each.get("event"))
            if what:
                text = each.get("body") or each.get("label", {}).get("name", "")
                at, by = as_time(each["created_at"]), as_account(each.get("actor"))
                found.append(Happening(what=what, at=at, by=by, text=text, pull=as_pull(source) if here else None))
        return found

    async def edits(self, issue: Any) -> list[Happening]:
        try:
            edits = (await self._query(EDITS % issue["number"]))["issue"]["userContentEdits"]["nodes"]
        except ForgeError as error:
            raise ForgeError(f"the edits of issue {issue['number']} cannot be read: {error}") from error
        return [Happening(what="edited", at=as_time(it["editedAt"]), by=as_account(it["editor"])) for it in edits]

    async def latest_pull(self, branch: str, base: str) -> Pull | None:
        owner = (await self.repository())["owner"]["login"]
        found = await self.api.get(f"{self._url}/pulls", state="all", head=f"{owner}:{branch}", per_page=1)
        return as_pull(found[0]) if found else None

    async def open_pull(self, *, head: str, base: str, title: str, body: str, draft: bool) -> Pull:
        opened = await self.api.post(f"{self._url}/pulls", head=head, base=base, title=title, body=body, draft=draft)
        return as_pull(opened)

    async def failures(self, commit: str) -> list[Failure]:
        """CI reports in two ways: with statuses, and with check runs, which the jobs of Actions are."""
        statuses = await self._list(f"/commits/{commit}/status", "statuses")
        failed = [each for each in statuses if each["state"] in ("failure", "error")]
        found = [Failure(name=each["context"], description=each["description"] or "") for each in failed]
        runs = []
        with suppress(ForgeError):  # a fine-grained token may have no right to them
            runs = await self._list(f"/commits/{commit}/check-runs", "check_runs")
        for run in runs:
            if run["conclusion"] in ("failure", "timed_out"):
                said = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
                job = str(run["id"]) if (run["app"] or {}).get("slug") == "github-actions" else ""
                found.append(Failure(name=run["name"], description=said, job=job))
        return found

    async def log(self, failure: Failure) -> str:
        return (await self.api.request("GET", f"{self._url}/actions/jobs/{failure.job}/logs")).text

    async def _query(self, fields: str) -> Any:
        """Ask GraphQL for fields of the repository."""
        owner, name = (await self.repository())["full_name"].split("/")  # it may have been renamed
        body = {"query": QUERY % fields, "variables": {"owner": owner, "name": name}}
        reply = (await self.api.request("POST", self._graphql, body, only_reads=True)).json()
        if reply.get("errors"):
            raise ForgeError(reply["errors"][0]["message"])
        return reply["data"]["repository"]

    async def _line_comments(self, number: int, reviews: Sequence[Any]) -> list[Any]:
        return await self._list(f"/pulls/{number}/comments") if reviews else []

    async def _list(self, path: str, inside: str = "", **query: str) -> list[Any]:
        found = []
        url: str | None = f"{self._url}{path}?{urlencode({**query, 'per_page': 100})}"
        while url:
            reply = await self.api.request("GET", url)
            found += reply.json()[inside] if inside else reply.json()
            url = reply.next_page
        return found


def _glanced(found: Any) -> Pull:
    said = {
        f"{sort} {each['fullDatabaseId']}": each["lastEditedAt"] or ""
        for sort in ("comment", "review")
        for each in found[sort]["nodes"]
    }
    heads = [each["commit"] for each in found["commits"]["nodes"] if not _has_failures(each["commit"])]
    return Pull(
        number=found["number"],
        url=found["url"],
        state=found["state"].lower(),
        mergeable=found["mergeable"] == "MERGEABLE",
        base=found["baseRefName"],
        said=said,
        without_failures=heads[0]["oid"] if heads else "",
    )


def _has_failures(commit: Any) -> bool:
    states = {each["conclusion"] for each in (commit["checkSuites"] or {}).get("nodes", ())}
    for counts in (commit["statusCheckRollup"] or {}).get("contexts", {}).values():
        states |= {each["state"] for each in counts or () if each["count"]}
    return not states.isdisjoint(FAILED)

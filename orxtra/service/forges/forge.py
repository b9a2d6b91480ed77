"""What orxtra asks of a forge, and the requests that are the same on GitHub and on Gitea."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

from orxtra.core.data import Json
from orxtra.service.forges.api import Api, ForgeError, Outage

WRITING = ("write", "admin", "owner")
GITEA_ACTIONS = -2  # the id of the account that Gitea's own CI acts as


@dataclass(frozen=True)
class Account:
    login: str  # empty if it has been deleted, or is not known
    is_bot: bool = False  # an application that the repository's owners have let in


@dataclass(frozen=True, kw_only=True)
class Pull:
    number: int
    url: str
    body: str = ""
    author: Account = Account("")
    state: Literal["open", "merged", "closed"]
    merged_at: float = 0
    mergeable: bool = False  # false also while the forge has yet to find out
    base: str = ""
    # Only a glance tells these, which save further requests.
    said: dict[str, str] | None = None  # when each comment and review was last edited, by the key of its `Remark`
    without_failures: str = ""  # its head, if no CI status has failed on that


@dataclass(frozen=True, kw_only=True)
class Remark:
    """A comment, the text of a review, or a comment on a line."""

    key: str
    author: Account
    text: str
    place: str = ""  # the file and the lines that it concerns


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A CI status that has failed."""

    name: str
    description: str
    job: str = ""  # what the forge finds its log by


@dataclass(frozen=True, kw_only=True, eq=False)
class Happening:
    """One entry in the history of an issue."""

    what: Literal["labelled", "edited", "reopened", "commented", "linked"]
    at: float
    by: Account
    text: str = ""  # the label, or the comment
    pull: Pull | None = None  # the pull request that links to the issue


class Forge(ABC):
    """One repository on a forge."""

    def __init__(self, api: Api, url: str) -> None:
        self.api, self._url = api, url
        self._repository: Any = None

    async def repository(self) -> Any:
        self._repository = self._repository or await self.api.get(self._url)
        return self._repository

    async def require_right(self, what: str, path: str, **body: Json) -> None:
        """No forge lists a token's rights. Each checks them before it finds that this request can make nothing."""
        try:
            with suppress(Outage):
                await self.api.post(self._url + path, **body)
        except ForgeError as error:
            if error.status in (401, 403):
                raise ForgeError(f"the token may not {what}: {error}") from error

    async def is_trusted(self, account: Account) -> bool:
        """Whether a mark of ours counts in this account's text. The token may be an application's."""
        return account.is_bot or await self.may_write(account)

    async def require_write_access(self) -> None:  # noqa: B027 (on GitHub a dry run of a push tells)
        """Raise `ForgeError` if the token's account may only read."""

    async def issues(self, label: str) -> list[Any]:
        """The open ones, oldest first. GitHub lists pull requests too, and Gitea ignores a label that it lacks."""
        found = await self._list("/issues", state="open", labels=label)
        labelled = (each for each in found if label.lower() in (it["name"].lower() for it in each["labels"] or ()))
        return sorted((each for each in labelled if not each.get("pull_request")), key=lambda each: each["number"])

    async def pull(self, number: int) -> Pull:
        return as_pull(await self.api.get(f"{self._url}/pulls/{number}"))

    async def glance(self, number: int) -> Pull:
        """For a look at one that is followed. It may lack its body and author."""
        return await self.pull(number)

    async def add_labels(self, number: int, labels: Sequence[str]) -> None:
        await self.api.post(f"{self._url}/issues/{number}/labels", labels=list(labels))

    async def comment(self, number: int, text: str) -> None:
        await self.api.post(f"{self._url}/issues/{number}/comments", body=text)

    async def comments(self, number: int) -> list[Remark]:
        return [_as_remark("comment", each) for each in await self._list(f"/issues/{number}/comments")]

    async def remarks(self, number: int) -> list[Remark]:
        """All that is said on a pull request, less the text of approvals, and reviews that are unsent or dismissed."""
        comments, reviews = await self.comments(number), await self._list(f"/pulls/{number}/reviews")
        void = [each for each in reviews if each["state"] in ("PENDING", "DISMISSED") or each.get("dismissed")]
        sent = [it | {"body": ""} if it["state"] == "APPROVED" else it for it in reviews if it not in void]
        left_out, on_lines = {each["id"] for each in void}, await self._line_comments(number, reviews)
        on_lines = [each for each in on_lines if each["pull_request_review_id"] not in left_out]
        return [*comments, *(_as_remark("review", it) for it in sent), *(_as_remark("line", it) for it in on_lines)]

    @abstractmethod
    async def may_write(self, account: Account) -> bool: ...

    @abstractmethod
    async def history(self, issue: Any) -> list[Happening]:
        """Oldest first, without the edits of its body."""

    @abstractmethod
    async def edits(self, issue: Any) -> list[Happening]:
        """Those of its body."""

    @abstractmethod
    async def latest_pull(self, branch: str, base: str) -> Pull | None:
        """The newest pull request from this branch of the repository."""

    @abstractmethod
    async def open_pull(self, *, head: str, base: str, title: str, body: str, draft: bool) -> Pull: ...

    @abstractmethod
    async def failures(self, commit: str) -> list[Failure]: ...

    @abstractmethod
    async def log(self, failure: Failure) -> str:
        """Raises `ForgeError` if it has expired, or the token may not read it."""

    async def _has_write_permission(self, account: Account) -> bool:
        found = await self._find(f"/collaborators/{quote(account.login, safe='')}/permission")
        return bool(found) and found["permission"] in WRITING

    async def _find(self, path: str, *, absent: int = 404) -> Any:
        """None if the forge answers with the status `absent`."""
        try:
            return await self.api.get(self._url + path)
        except ForgeError as error:
            if error.status == absent:
                return None
            raise

    @abstractmethod
    async def _line_comments(self, number: int, reviews: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    async def _list(self, path: str, inside: str = "", **query: str) -> list[Any]:
        """Every page. `inside` is the key of the array, if a page is an object."""


def as_account(user: Any) -> Account:
    user = user or {}
    return Account(user.get("login", ""), user.get("type") == "Bot" or user.get("id") == GITEA_ACTIONS)


def as_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def as_pull(found: Any) -> Pull:
    """From a pull request, or from the issue that stands for one."""
    merged_at = (found.get("pull_request") or found).get("merged_at")
    return Pull(
        number=found["number"],
        url=found["html_url"],
        body=found.get("body") or "",
        author=as_account(found["user"]),
        state="merged" if merged_at else found["state"],
        merged_at=as_time(merged_at) if merged_at else 0,
        mergeable=bool(found.get("mergeable")),
        base=found.get("base", {}).get("ref", ""),
    )


def _as_remark(sort: str, found: Any) -> Remark:
    last_lines = (found.get("diff_hunk") or "").splitlines()[-4:]  # a hunk ends at the line that is meant
    place = "\n".join([found["path"], *last_lines]) if "path" in found else ""
    author, text = as_account(found["user"]), found.get("body") or ""
    return Remark(key=f"{sort} {found['id']}", author=author, text=text, place=place)

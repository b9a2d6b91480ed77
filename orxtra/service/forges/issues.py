"""`for_each = { issues = "label" }`: which issues become items."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orxtra.core.data import Json
from orxtra.core.states import Origin
from orxtra.engine.context import AttemptContext
from orxtra.service.forges.connection import connection_of, patiently
from orxtra.service.forges.forge import Forge, Happening, as_account
from orxtra.service.forges.wording import Mark
from orxtra.spec.plan import walk

GAVE_UP = "gave-up"  # how the key of such a comment begins


async def list_issues(task: AttemptContext, label: str) -> list[Json]:
    forge, items = task.run.shared(connection_of).forge, []
    opens_pulls = any(spec.pull_request for spec in walk(task.spec))

    async def why_not(issue: Any) -> str | None:
        history = await forge.history(issue)
        if opens_pulls and (done := await _already_done(forge, history, label, issue["number"])):
            task.emit("task.issue_skipped", number=issue["number"], cause=done)
            return done
        if objection := await _objection(forge, issue, history, label):
            task.warn(f"issue {issue['number']} is skipped: {objection}. Read it, and then label it again")
        return objection

    for issue in await patiently(task, partial(forge.issues, label)):
        if not await patiently(task, partial(why_not, issue)):
            texts = {"title": issue["title"], "body": (issue.get("body") or "").replace("\r\n", "\n")}
            author = as_account(issue["user"]).login
            items.append({"number": issue["number"], **texts, "author": author, "url": issue["html_url"]})
    return items


def issue_of(task: AttemptContext) -> tuple[int, str]:
    """The number and the label of the issue that it works on. The number is 0 if there is none."""
    for each in task.lineage():
        if each.row.origin is Origin.ITEM and each.parent and (label := each.parent.spec.action.issue_label):
            return each.values.source()["number"], each.parent.values.render(label)
    return 0, ""


def _last_asked(history: Sequence[Happening], label: str) -> Happening | None:
    """When the issue last got the label."""
    return next((it for it in reversed(history) if it.what == "labelled" and it.text.lower() == label.lower()), None)


async def _already_done(forge: Forge, history: list[Happening], label: str, number: int) -> str | None:
    """A merged pull request counts until the issue is labelled or opened again, and a comment until it is labelled."""
    asked = _last_asked(history, label)
    since_asked = history[history.index(asked) :] if asked else history
    renewed = max((each.at for each in history if each is asked or each.what == "reopened"), default=0)
    for each in history:
        text, author = (each.pull.body, each.pull.author) if each.pull else (each.text, each.by)
        if not ((mark := Mark.of(text)) and mark.issue == number and await forge.is_trusted(author)):
            continue
        if each.pull and (each.pull.state != "merged" or each.pull.merged_at > renewed):
            return f"it has the {each.pull.state} pull request {each.pull.url}"
        if mark.key.startswith(GAVE_UP) and each in since_asked:
            return f"run {mark.run} gave up on it"
    return None


async def _objection(forge: Forge, issue: Any, history: list[Happening], label: str) -> str | None:
    """The label is a writer's word that the text may go to an agent. Only the author and writers can edit it."""
    if await forge.may_write(as_account(issue["user"])):
        return None
    asked = _last_asked(history, label)
    if not (asked and await forge.may_write(asked.by)):  # an issue template can give a label
        return "neither its author nor whoever labelled it has write access"
    for each in (*history, *await forge.edits(issue)):
        if each.what == "edited" and each.at >= asked.at and not await forge.may_write(each.by):
            if each.by.login:
                return f"{each.by.login}, who has no write access, has edited it since it was labelled"
            return "it has changed since it was labelled, and the forge does not say who changed what"
    return None

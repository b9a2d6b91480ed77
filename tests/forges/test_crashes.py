"""A kill at any commit makes no second pull request, comment or commit."""

import threading

import pytest

from tests.forges.clone import EACH_ISSUE, FOLLOW, Clone
from tests.forges.killed import WAITING, follow_to_the_end
from tests.support.crashing import crashes

SCRIPT = """
grep -q Impossible "$SIDE/told$TURN" && echo "BLOCKED: it is" && exit
grep -q Mind "$SIDE/told$TURN" && ! grep -q both "$SIDE/told$TURN" && echo "BLOCKED: which?" && exit
grep -q ours work.txt || echo ours >> work.txt
sed -i '/^[<=>]/d' work.txt; echo Done.
"""
SHARES = 8  # most of the time goes in waiting for Gitea
EVERY_COMMIT = [
    pytest.param(name, {"stride": 1, "share": share, "shares": SHARES}, marks=pytest.mark.forges, id=f"{name}-{share}")
    for name in ("api.github.com", "gitea")
    for share in range(SHARES)
]


def review(clone):
    """First a comment and a conflict, whose revision is given up. Then an answer, and after the reply a merge."""
    if len(said := clone.site.comments(3)) > 1:
        clone.site.merge(3)
    elif said:
        clone.site.comment(3, "Keep both.")
    else:
        clone.site.comment(3, "Mind the conflict.")
        clone.push("main", "echo theirs >> work.txt")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("new_site", "which"), [("github", {"stride": 50}), *EVERY_COMMIT], indirect=["new_site"])
def test_a_kill_repeats_nothing(new_site, new_project, monkeypatch, tmp_path, which):
    clones, over = [], threading.Event()

    def make(name):
        clones.append(clone := Clone(new_project(name), new_site(), monkeypatch))
        for title in ("Possible", "Impossible"):
            clone.site.label(clone.site.open_issue(title))
        clone.agent(SCRIPT)
        clone.task(**EACH_ISSUE, pull_request=FOLLOW | {"labels": ["bot"]}, allow_failure=True)
        return clone.project

    def reviewer():
        while not over.wait(0.01):
            if clones and clones[-1].project.has(WAITING):
                review(clones[-1])
                (clones[-1].project.folder / WAITING).unlink()

    threading.Thread(target=reviewer, daemon=True).start()
    try:
        for project in crashes(make, drive=follow_to_the_end, **which):
            summary, clone, site = follow_to_the_end(project), clones[-1], clones[-1].site
            assert (summary.task("fix[0]").state, summary.task("fix[0]").attempts) == ("completed", 3), project.folder
            assert [pull["labels"] for pull in site.pulls()] == [["bot"]]
            assert [len(site.comments(number)) for number in (1, 2, 3)] == [0, 1, 2]
            assert site.git("rev-list", "--count", "main..agent/1") == "2"
            assert clone.lines("main") == ["start", "ours", "theirs"]
            assert len(clone.told) <= 4 + 2  # only a turn that the kill cut short is had again, and two run at once
    finally:
        over.set()

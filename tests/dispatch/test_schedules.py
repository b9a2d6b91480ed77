import time
from datetime import datetime

import pytest

from orxtra.service.operations.schedules import enqueue
from orxtra.store.jobs import Schedules

GREET = """
    [inputs]
    who = { default = "nobody" }

    [[tasks]]
    name = "greet"
    command = "echo {who} >> greeted"
"""
ADD = ("schedules", "add", "nightly", "workflow.toml")
PAST = ("--at", "2020-01-01T00:00:00Z")


@pytest.fixture
def set_clock(monkeypatch):
    """Sets the wall clock, which then goes on running."""
    real = time.time

    def to(iso):
        offset = datetime.fromisoformat(iso).timestamp() - real()
        monkeypatch.setattr(time, "time", lambda: real() + offset)

    return to


@pytest.fixture
def runs_by(project, service, set_clock):
    """Starts a worker afresh at each of these times, and gives how many runs there have been after each."""

    def after(moment):
        set_clock(moment)
        service.drain()
        return len(project.lines("greeted"))

    return lambda *moments: list(map(after, moments))


@pytest.fixture(autouse=True)
def workflow(project):
    project.workflow(GREET)


def test_a_time_that_has_passed_is_due_at_once_and_only_once(project, service):
    service(*ADD, *PAST, "--input", "who=world")
    service.drain()
    service.drain()
    assert project.lines("greeted") == ["world"]
    [schedule] = service.json("schedules", "list")
    assert (schedule["next"], schedule["last_run"]) == (None, service.json("runs")[0]["run_id"])


def test_the_day_that_skips_its_time_has_one_run(service, set_clock, runs_by):
    set_clock("2027-03-13T12:00-05:00")
    service(*ADD, "--cron", "30 2 * * *", "--timezone", "America/New_York")
    moments = "2027-03-14T01:59-05:00", "2027-03-14T03:00-04:00", "2027-03-14T03:31-04:00", "2027-03-14T23:59-04:00"
    assert runs_by(*moments, "2027-03-15T02:30-04:00") == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("first_look", ["2027-11-07T01:30-04:00", "2027-11-07T01:05-05:00"])
def test_the_day_that_repeats_its_time_has_one_run_even_with_a_restart(service, set_clock, runs_by, first_look):
    set_clock("2027-11-06T12:00-04:00")
    service(*ADD, "--cron", "30 1 * * *", "--timezone", "America/New_York")
    moments = "2027-11-07T01:10-05:00", "2027-11-07T01:31-05:00", "2027-11-07T23:59-05:00", "2027-11-08T01:30-05:00"
    assert runs_by(first_look, *moments) == [1, 1, 1, 1, 2]


@pytest.mark.parametrize("rule", [("--cron", "*/10 * * * *"), ("--every", "10m")])
def test_missed_times_collapse_and_a_clock_set_back_repeats_none(service, set_clock, runs_by, rule):
    set_clock("2030-01-01T00:00Z")
    service(*ADD, *rule)
    moments = "2030-01-01T00:09Z", "2030-01-05T00:00Z", "2030-01-04T23:50Z", "2030-01-05T00:01Z", "2030-01-05T00:11Z"
    assert runs_by(*moments) == [0, 1, 1, 1, 2]


def test_a_schedule_enqueues_nothing_until_its_last_run_has_ended(project, service, set_clock, runs_by):
    project.workflow(GREET + '[[tasks]]\nname = "ship"\nask = "Ship it?"')
    set_clock("2030-01-01T00:00Z")
    service(*ADD, "--every", "1h")
    assert runs_by("2030-01-01T01:01Z", "2030-01-01T05:00Z") == [1, 1]
    service("inbox", "approve", service.json("inbox")[0]["id"])
    assert runs_by("2030-01-01T05:10Z") == [2]


def test_two_workers_that_see_the_same_due_time_enqueue_once(project, service):
    service(*ADD, *PAST)
    with service.session() as one, service.session() as other:
        [seen] = Schedules(one.store.db).ready(time.time())
        for session in (one, other):
            enqueue(session.store, project.folder, seen, time.time())
    assert service.counts() == {"pending": 1}


def test_draining_ends_although_a_schedule_is_always_due(project, service, set_clock):
    project.workflow('[[tasks]]\nname = "slow"\ncommand = "sleep 0.2"')
    set_clock("2030-01-01T00:00Z")
    service(*ADD, "--every", "0.1")
    set_clock("2030-01-01T00:01Z")
    service.drain()
    assert service.counts() == {"completed": 1}


def test_a_broken_workflow_is_reported_once_and_keeps_its_turn(project, service, set_clock, runs_by):
    set_clock("2030-01-01T00:00Z")
    service(*ADD, *PAST)
    project.workflow("nonsense")
    assert runs_by("2030-01-01T00:01Z", "2030-01-01T00:03Z") == [0, 0]
    assert len(service.events("job.refused")) == 1
    assert "not valid TOML" in service("schedules", "list").stdout

    project.workflow(GREET)
    assert runs_by("2030-01-01T00:05Z") == [1]
    assert service.json("schedules", "list")[0]["error"] is None


def test_a_name_is_taken_until_its_schedule_is_removed(service):
    service(*ADD, *PAST)
    assert "already a schedule" in service.refusal(*ADD, *PAST)
    service("schedules", "remove", "nightly")
    assert "no schedule" in service.refusal("schedules", "remove", "nightly")
    service.drain()
    assert service.counts() == {}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "exactly one of"),
        (["--cron", "@daily", "--every", "1h"], "exactly one of"),
        (["--cron", "61 * * * *"], "bad minute"),
        (["--cron", ""], "wrong number of fields"),
        (["--cron", "0 0 */32 2 MON#5"], "fits no time"),
        (["--every", "1h", "--timezone", "Mars"], "not a time zone"),
        (["--every", "0"], "at least"),
        (["--every", "often"], "not a duration"),
        (["--at", "noon"], "ISO 8601"),
        (["--every", "1h", "--input", "what=x"], "no input 'what'"),
    ],
)
def test_a_wrong_schedule_is_refused_when_added(service, flags, cause):
    assert cause in service.refusal(*ADD, *flags)
    assert service.json("schedules", "list") == []

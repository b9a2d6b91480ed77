from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.errors import Refused
from orxtra.service.operations.schedules import next_by_cron, next_by_interval, parse_time, parse_timezone

NEW_YORK = "America/New_York"


def seconds(iso):
    return datetime.fromisoformat(iso).timestamp()


def times(expression, zone, start, count):
    found = [seconds(start)]
    for _ in range(count):
        found.append(next_by_cron(expression, zone, found[-1]))
    return [datetime.fromtimestamp(each, ZoneInfo(zone)).isoformat(timespec="minutes") for each in found[1:]]


def test_a_time_that_the_clocks_skip_comes_when_they_have_jumped():
    assert times("30 2 * * *", NEW_YORK, "2027-03-13T00:00-05:00", 3) == [
        "2027-03-13T02:30-05:00",
        "2027-03-14T03:00-04:00",
        "2027-03-15T02:30-04:00",
    ]


def test_a_time_that_the_clocks_repeat_comes_once():
    assert times("30 1 * * *", NEW_YORK, "2027-11-07T00:00-04:00", 2) == [
        "2027-11-07T01:30-04:00",
        "2027-11-08T01:30-05:00",
    ]


def test_counting_from_inside_the_repeated_hour_does_not_go_back_to_the_first():
    assert times("30 1 * * *", NEW_YORK, "2027-11-07T01:10-05:00", 1) == ["2027-11-08T01:30-05:00"]


def test_an_hourly_schedule_keeps_both_of_the_repeated_hours():
    assert times("@hourly", NEW_YORK, "2027-11-07T00:30-04:00", 3) == [
        "2027-11-07T01:00-04:00",
        "2027-11-07T01:00-05:00",
        "2027-11-07T02:00-05:00",
    ]


@given(
    st.sampled_from(["30 1 * * *", "30 2 * * *", "*/15 * * * *", "0 0 * * *", "15 */2 * * SUN"]),
    st.sampled_from([NEW_YORK, "Europe/Oslo", "Australia/Lord_Howe", "America/Santiago"]),
    st.sampled_from(["2027-03-14T07:00Z", "2027-11-07T06:00Z", "2027-10-31T01:00Z", "2027-04-03T15:00Z"]),
    st.floats(-7200, 7200),
)
def test_the_next_time_is_always_ahead(expression, zone, change, offset):
    now = seconds(change) + offset
    assert now < next_by_cron(expression, zone, now) < now + 8 * 86_400


@given(st.text("0123456789*/,-#LWSUNJA@ \t", max_size=24))
def test_any_expression_gives_a_time_or_a_refusal(expression):
    try:
        found = next_by_cron(expression, "UTC", 0)
    except Refused as refusal:
        assert "is not a cron expression" in str(refusal)
    else:
        assert found is None or found > 0


def test_an_interval_does_not_drift_and_starts_anew_after_a_miss():
    assert next_by_interval(60, due=1000, now=1002) == 1060
    assert next_by_interval(60, due=1000, now=5000) == 5060


@pytest.mark.parametrize("written", ["2030-01-31T03:00", "2030-01-31 02:00:00Z", " 2030-01-30t21:00-05:00 "])
def test_a_time_is_read_by_its_own_offset_or_else_in_the_zone(written):
    assert parse_time(written, "Europe/Oslo") == seconds("2030-01-31T02:00Z")


@pytest.mark.parametrize("written", ["tomorrow", "01/02/2030", "", "9999-12-31T23:59-23:00"])
def test_a_wrong_time_is_refused(written):
    with pytest.raises(Refused, match="ISO 8601"):
        parse_time(written, "UTC")


@pytest.mark.parametrize("name", ["Europe/Olso", "Oslo"])
def test_a_wrong_zone_gets_the_likely_one(name):
    with pytest.raises(Refused, match="did you mean 'Europe/Oslo'"):
        parse_timezone(name)


@pytest.mark.parametrize("name", ["", "../UTC", "Europe", "a" * 5000, "\0"])
def test_what_is_no_zone_is_refused(name):
    with pytest.raises(Refused, match="not a time zone"):
        parse_timezone(name)

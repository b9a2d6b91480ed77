from contextlib import ExitStack
from itertools import islice

from tests.server.client import served
from tests.support.terminal import invoke


def emit_many(project, number, data=None):
    """From another connection, as a run in another process would."""

    def emit(session):
        with session.store.transaction():
            return [session.store.events.emit("tick", data, principal="system").id for _ in range(number)]

    return project.operate(emit)


def ids(events, number):
    return [event["id"] for event in islice(events, number)]


def test_a_reader_goes_on_from_its_last_id_or_else_from_now(project, api):
    old = emit_many(project, 250)
    with api.stream(0) as whole, api.stream(old[99]) as resumed, api.stream() as new, api.stream(10**30) as foreign:
        later = emit_many(project, 150)
        assert ids(whole, 400) == old + later
        assert ids(resumed, 300) == old[100:] + later
        assert ids(new, 150) == ids(foreign, 150) == later
    api.request("GET", "workflows/events", headers={"Last-Event-ID": "x"}, expect=422)


def test_a_page_holds_a_thousand_at_most_and_says_where_to_go_on(project, api):
    sent = emit_many(project, 1001)
    first = api.get(f"events?limit={10**30}").json
    assert ids(first["items"], None) == sent[:1000]
    assert ids(api.items(f"events?cursor={first['next']}"), None) == sent[1000:]


def test_an_event_is_one_message_whatever_its_text(api):
    with api.stream() as events:
        sent = api.emit("note", "one\n\ndata: two\r\nid: 99\u2028")
        assert next(events) == sent


def test_a_stream_can_be_narrowed_to_a_run_and_a_type(project, api):
    project.workflow('[[tasks]]\nname = "a"\ncommand = "true"')
    api.reaches(api.start(), "completed")
    emit_many(project, 300)
    run_id = api.start()
    with api.stream(0, f"?run={run_id}&type=run.completed") as events:
        assert [next(events)] == api.items(f"events?run={run_id}&type=run.completed")
    api.get("workflows/events?run=none", expect=404)


def test_a_hundred_readers_each_get_every_event(project, api):
    with ExitStack() as stack:
        readers = [stack.enter_context(api.stream()) for _ in range(100)]
        sent = [api.emit("tick")["id"] for _ in range(10)] + emit_many(project, 120)
        assert all(ids(reader, len(sent)) == sent for reader in readers)


def test_a_reader_that_stalls_or_vanishes_holds_up_nothing_and_misses_nothing(project):
    project.workflow('[[tasks]]\nname = "a"\ncommand = "true"')
    with ExitStack() as outlasting_the_server, served(project) as api, api.stream() as stalled, api.stream() as keen:
        outlasting_the_server.enter_context(api.stream())
        with api.stream():
            sent = emit_many(project, 300, "x" * 50_000)  # more than the sockets' buffers hold
        assert ids(keen, 300) == sent
        api.reaches(api.start(), "completed")
        assert ids(stalled, 300) == sent


def test_revoking_a_token_ends_its_stream(project, api):
    with api.consumer("reader", "events:read").stream() as events:
        assert api.emit("before") == next(events)
        invoke(project, "consumers", "revoke", "reader")
        api.emit("after")
        assert list(events) == []

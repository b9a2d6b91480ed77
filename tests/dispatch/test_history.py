"""A worker does no more work for a long history. The measure is SQLite's count of steps, not time."""

import asyncio

from orxtra.service.operations import jobs
from orxtra.service.operations.events import emit
from orxtra.service.operations.worker import Worker

OLD_JOBS, OLD_EVENTS = 3000, 10_000


def steps_for_a_job_and_a_delivery(session):
    jobs.add_job(session, session.workspace / "workflow.toml")
    emit(session, "tick")
    steps = []
    session.store.db._connection.set_progress_handler(lambda: steps.append(1), 1)
    asyncio.run(Worker(session, poll=600).work(drain=True))
    session.store.db._connection.set_progress_handler(None, 1)
    return len(steps)


def test_claiming_and_matching_read_no_old_job_or_event(project, service):
    project.workflow('[[tasks]]\nname = "only"\ncommand = "true"')
    service("consumers", "add", "ops", "--notify", "tick")
    with service.session() as session:
        at_first = steps_for_a_job_and_a_delivery(session)
        with session.store.transaction():
            for name, key in (("runs", "id"), ("jobs", "run_id")):  # copies of the first, which has completed
                table = session.store.db.table(name)
                [first] = table.rows_where(f"{key} IS NOT NULL")
                table.insert_all(first | {"number": None, key: f"old{number}"} for number in range(OLD_JOBS))
            for _ in range(OLD_EVENTS):
                session.store.events.emit("run.completed", {}, principal="system")
        service.drain()
        later = steps_for_a_job_and_a_delivery(session)
    assert service.counts() == {"completed": OLD_JOBS + 2} and len(service.messages("ops")) == 2
    assert later < at_first + 3 * OLD_JOBS, "reading a row takes at least three steps"

"""Workers under fire, at rest, and with a long history. Prints the table of docs/jobs.md.

    python benchmarks/workers.py

It takes a few minutes, and fails if a job is lost or runs twice at once, or if an event is not delivered.
"""

import asyncio
import json
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from orxtra.service.operations import jobs, principals, subscriptions
from orxtra.service.operations.events import emit
from orxtra.service.operations.session import Session
from orxtra.service.operations.worker import Worker

ORXTRA = Path(sys.executable).with_name("orxtra")
WORKERS, JOBS, KILL_EVERY = 3, 1000, 40
OLD_EVENTS, SAMPLE, ROUNDS = 1_000_000, 200, 5
IDLE_SECONDS = 30

# The lock is held by the command and its children, so it also catches one that a dead worker left running.
ALONE = "exec 9> {run_id}.lock; flock -n 9 || echo {run_id} >> overlaps; sleep 0.1"
RECORD = """
def record(events):
    with open("delivered", "a") as file:
        file.write("".join(f"{event['run_id']}\\n" for event in events))
"""
TALLY = """
subscription = { name = "tally", event_types = "run.completed" }
actions = [
    { notify = "ops", message = "{event.run_id}" },
    { script = "actions:record", accumulate = { count = 7, seconds = 1 } },
]
"""


@contextmanager
def workspace(command: str) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder, Session.local(Path(folder)) as session:
        Path(folder, "job.toml").write_text(f'[[tasks]]\nname = "only"\ncommand = {json.dumps(command)}\n')
        Path(folder, "actions.py").write_text(RECORD)
        Path(folder, "tally.toml").write_text(TALLY)
        principals.add_consumer(session, "ops", [])
        yield session


def add_jobs(session: Session, count: int) -> None:
    for _ in range(count):
        jobs.add_job(session, session.workspace / "job.toml")


def start_worker(session: Session) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([ORXTRA, "worker"], cwd=session.workspace, stderr=subprocess.DEVNULL)


def under_fire() -> str:
    chance, kills = random.Random(1), 0
    with workspace(ALONE) as session:
        subscriptions.add_subscription_file(session, session.workspace / "tally.toml")
        add_jobs(session, JOBS)
        workers = [start_worker(session) for _ in range(WORKERS)]
        try:
            while (counts := jobs.job_counts(session))["pending"] or counts["running"] or undelivered(session):
                time.sleep(chance.uniform(0, 0.2))
                if counts["completed"] // KILL_EVERY > kills:
                    victim = workers.pop(chance.randrange(WORKERS))
                    victim.kill()
                    victim.wait()
                    workers.append(start_worker(session))
                    kills += 1
            time.sleep(5)  # for the last events to be matched, and their batch to go
        finally:
            for worker in workers:
                worker.terminate()
                worker.wait()
        runs = [job for job in jobs.list_jobs(session) if job.workflow]
        completed = sorted(job.run_id for job in runs if job.state == "completed")
        dead = sum(job.state == "dead" for job in runs)
        delivered = (session.workspace / "delivered").read_text().split()
        assert len(completed) + dead == JOBS, "a job was lost"
        assert not (session.workspace / "overlaps").exists(), "a job ran twice at once"
        assert sorted(each.message for each in subscriptions.notifications_of(session, "ops")) == completed
        assert sorted(set(delivered)) == completed, "a buffered event was lost"
    return (
        f"{kills} kills: {len(completed):,} completed ({sum(job.attempts > 1 for job in runs)} after a requeue), "
        f"{dead} dead, none twice at once. Each notification came once; "
        f"the batching script missed no event and saw {len(delivered) - len(completed)} twice"
    )


def undelivered(session: Session) -> int:
    return sum(each.undelivered for each in subscriptions.list_subscriptions(session))


def add_history(session: Session, events: int) -> None:
    with session.store.transaction():
        for number in range(events):
            session.store.events.emit("run.completed" if number % 2 else "tick", {"n": number}, principal="system")


def drain(session: Session) -> float:
    """The milliseconds of this process's CPU for each of a sample."""
    before = time.process_time()
    asyncio.run(Worker(session).work(drain=True))
    return (time.process_time() - before) / SAMPLE * 1000


def costs(old_events: int) -> tuple[float, float, float]:
    """Milliseconds of CPU for a job and for a delivery, and the per cent of a core that an idle worker uses."""
    with workspace("true") as session:
        add_history(session, old_events)
        subscriptions.add_subscription(
            session, {"subscription": {"name": "ticks", "event_types": "tick"}, "actions": [{"notify": "ops"}]}
        )
        per_job, per_delivery = [], []
        for _ in range(ROUNDS):
            add_jobs(session, SAMPLE)
            per_job.append(drain(session))
            for _ in range(SAMPLE):
                emit(session, "tick")
            per_delivery.append(drain(session))
        assert jobs.job_counts(session)["completed"] == ROUNDS * SAMPLE
        assert len(subscriptions.notifications_of(session, "ops")) == ROUNDS * SAMPLE
        return median(per_job), median(per_delivery), idle_share(session)


def idle_share(session: Session) -> float:
    last = jobs.add_job(session, session.workspace / "job.toml")
    worker = start_worker(session)
    try:
        while not session.store.runs.find(last).state.ended:
            time.sleep(0.1)
        time.sleep(1)
        process = psutil.Process(worker.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        return (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
    finally:
        worker.terminate()
        worker.wait()


def main() -> None:
    logging.disable(logging.WARNING)
    print(f"{WORKERS} workers, {JOBS:,} jobs, {under_fire()}.\n", flush=True)
    print("| old events in the file | CPU for a job of one command | for a notification | of an idle worker |")
    print("|---|---|---|---|")
    for old_events in (0, OLD_EVENTS):
        per_job, per_delivery, idle = costs(old_events)
        print(f"| {old_events:,} | {per_job:.1f} ms | {per_delivery:.1f} ms | {idle:.2f}% of a core |", flush=True)


if __name__ == "__main__":
    main()

"""What a run has done so far: its attempts, events, outputs and spending."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from orxtra.core.access import Scope
from orxtra.core.data import Json
from orxtra.core.errors import NotFound
from orxtra.core.events import Event
from orxtra.core.money import NOTHING_SPENT, Spending
from orxtra.core.states import Origin, State
from orxtra.core.summary import Usage
from orxtra.operations.session import Session, operation
from orxtra.store.conversations import Conversations, Exchange
from orxtra.store.spend import today
from orxtra.store.store import Store
from orxtra.store.tasks import Attempt


@dataclass(frozen=True, kw_only=True)
class TaskLog:
    path: str  # empty for the run itself
    item: Json
    state: State
    attempts: list[Attempt]
    conversations: list[Exchange]


@dataclass(frozen=True, kw_only=True)
class Costs:
    """For one run, or for all. A task's cost includes its children's."""

    run_id: str | None
    cost_usd: float | None
    total: Usage
    agents: dict[str, Usage]
    models: dict[str, Usage]
    tasks: dict[str, Usage]  # of one run
    runs: dict[str, Usage]  # of all
    today_usd: float  # these two are what the daily and monthly budgets count: all runs, pruned ones too
    month_usd: float


@operation(Scope.RUNS_READ)
def logs(session: Session, run: str, path: str | None = None) -> Iterator[TaskLog]:
    """Of a task and those inside it, or of the whole run. They are read one at a time, since they may be large."""
    store = session.existing_store
    run_id = store.runs.find(run).id
    if path:
        _task_id(store, run_id, path)
    inside = (f"{path}/", f"{path}[") if path else ""
    rows = [row for row in store.tasks.current(run_id) if row.path == path or row.path.startswith(inside)]
    return (
        TaskLog(
            path=row.path,
            item=row.source if row.origin is Origin.ITEM else None,
            state=row.state,
            attempts=_attempts(store, row.id),
            conversations=Conversations(store.db).exchanges(row.id),
        )
        for row in rows
    )


@operation(Scope.EVENTS_READ)
def events(
    session: Session, run: str | None = None, *, after: int = 0, type: str | None = None, limit: int = 1000
) -> list[Event]:
    """One page, oldest first. The next page comes `after` the last id of this one."""
    run_id = None if run is None else session.existing_store.runs.find(run).id
    return session.existing_store.events.read(after=after, run_id=run_id, type=type, limit=limit)


@operation(Scope.RUNS_READ)
def output(session: Session, run: str, path: str) -> Json:
    store = session.existing_store
    return store.tasks.output(_task_id(store, store.runs.find(run).id, path))[0]


@operation(Scope.RUNS_READ)
def standard_error(session: Session, run: str, path: str) -> str | None:
    """Of the task's last attempt."""
    store = session.existing_store
    return store.tasks.last_attempt(_task_id(store, store.runs.find(run).id, path)).log


@operation(Scope.RUNS_READ)
def cost(session: Session, run: str | None = None) -> Costs:
    store = session.existing_store
    agents: dict[str, Spending] = defaultdict(lambda: NOTHING_SPENT)
    models, runs = agents.copy(), agents.copy()
    with store.db.snapshot():
        run_id = None if run is None else store.runs.find(run).id
        for each in [run_id] if run_id else [row.id for row in store.runs.newest()]:
            for booking in store.spend.bookings(each):
                for totals, name in ((runs, each), (agents, booking.agent), (models, booking.model)):
                    if name:
                        totals[name] += booking.spending
        total = sum(runs.values(), NOTHING_SPENT)
        return Costs(
            run_id=run_id,
            cost_usd=total.cost_usd,
            total=Usage.of(total),
            agents=_usages(agents),
            models=_usages(models),
            tasks=_usages(_by_task(store, run_id) if run_id else {}),
            runs=_usages(runs),
            today_usd=float(store.spend.spent_in(today())),
            month_usd=float(store.spend.spent_in(today()[: len("YYYY-MM")])),
        )


def _by_task(store: Store, run_id: str) -> dict[str, Spending]:
    spent = store.spend.by_task(run_id)
    return {task.path: spent[task.id] for task in store.tasks.current(run_id) if task.path and task.id in spent}


def _usages(totals: dict[str, Spending]) -> dict[str, Usage]:
    return {name: Usage.of(spending) for name, spending in totals.items()}


def _attempts(store: Store, task_id: int) -> list[Attempt]:
    with store.db.snapshot():
        earlier, last = store.tasks.earlier_attempts(task_id), store.tasks.last_attempt(task_id)
    return [*earlier, last] if last.started or last.error or last.checks else earlier


def _task_id(store: Store, run_id: str, path: str) -> int:
    task_id = store.tasks.id_of(run_id, path)
    if task_id is None:
        paths = [task.path for task in store.tasks.current(run_id)]
        likely = [each for each in paths if each.endswith(f"/{path}")] or get_close_matches(path, paths[:1000], 1)
        hint = f"; did you mean {likely[0]!r}?" if likely else ""
        raise NotFound(f"run {run_id} has no task {path!r}{hint}")
    return task_id

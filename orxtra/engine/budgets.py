"""Holding spending under every budget that encloses it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial

from orxtra.core.concurrency import wait_at_most
from orxtra.core.data import holds_pairs
from orxtra.core.errors import TaskError
from orxtra.core.inbox import ItemKind
from orxtra.core.money import ZERO, Spending, dollars
from orxtra.core.states import Origin, Phase, Reason
from orxtra.engine.ledger import Budget, Ledger, period_budget, set_amount, task_budget, task_scope
from orxtra.engine.task import Task
from orxtra.engine.waiting import TaskWaits, Topic, Waits
from orxtra.spec.agents import AgentSpec

WARNING_SHARE = Decimal("0.8")
CANCELLING = ("timeout_grace", "cancel_all")
BLOCKING = ("block_new", *CANCELLING)
OTHER_RUNS_POLL = 0.2


class BudgetShort(Exception):
    """A request needs more than a budget has left, and its task was not to be suspended."""

    def __init__(self, model: str, cost: Decimal) -> None:
        super().__init__(model, cost)
        self.model, self.cost = model, cost


@dataclass
class Reservation:
    """The worst case of one request in flight."""

    budgets: "Budgets"
    id: int
    task: Task
    agent: AgentSpec | None
    worst: Spending
    scopes: list[str]
    open: bool = True

    def settle(self, spent: Spending | None) -> None:
        """Book what it cost or, when nobody knows, the worst case. This joins the caller's transaction."""
        self.budgets.settle(self, spent or replace(self.worst, estimated=True))

    def release(self) -> None:
        """It cost nothing."""
        self.budgets.release(self)


class Budgets:
    def __init__(
        self, root: Task, waits: Waits, period_caps: Mapping[str, Decimal], cancel_run: Callable[[], None]
    ) -> None:
        run = self._run = root.run
        self._root, self._store, self._slots, self._waits = root, run.store, waits.slots, waits
        self._period_caps, self._cancel_run = period_caps, cancel_run
        self.ledger = Ledger(run.store, run.id)
        self._given = run.store.budgets.given_in(run.id)
        self._in_flight: dict[str, Decimal] = defaultdict(Decimal)
        self._commands: list[Reservation] = []
        self._admitted: dict[Task, Reservation] = {}  # of commands that have not started yet
        self._settled = asyncio.Event()
        self._in_grace: set[tuple[str, Decimal]] = set()  # by scope and amount
        self.starved: set[Task] = set()  # each task that a budget has failed, and those around it under that budget

    def enclosing(self, task: Task, agent: AgentSpec | None = None) -> list[Budget]:
        """The budgets that apply to what `agent` spends on the task, as they stand, innermost first."""
        budgets = []
        for each in task.lineage():
            worker = agent if each is task else each.agent
            if each.spec.budget is not None or (self._given and task_scope(self._run.id, each.path) in self._given):
                budgets.append(task_budget(self.ledger, each, None, each.spec.budget))
            elif worker and worker.budget is not None:
                budgets.append(task_budget(self.ledger, each, worker.name, worker.budget))
        periods = [period_budget(self._store, period, cap) for period, cap in self._period_caps.items()]
        return [*filter(None, budgets), *periods]

    def give(self, task: Task, amount: Decimal, *, principal: str) -> None:
        """Change the task's own budget or its agent's, or give it one."""
        own = next((each for each in self.enclosing(task, task.agent) if each.holder is task), None)
        scope, declared = (own.scope, own.declared) if own else (task_scope(self._run.id, task.path), None)
        self._given.add(scope)
        set_amount(self._store, scope, declared, amount, principal=principal)

    async def admit(self, task: Task) -> None:
        """Wait until no budget keeps the task from starting an attempt.

        A command with `cost` and a budget of its own reserves what is left of that, under every budget around it.
        """
        self._release_unused(task)
        while budget := next((each for each in self.enclosing(task, task.agent) if _blocks(each, task)), None):
            await self._refuse(task, task.agent, budget, ZERO)
        if task.phase is not Phase.ENTRY and task.spec.action.cost:
            own = next((each for each in self.enclosing(task) if each.holder is task), None)
            if own and (coroutine := asyncio.current_task()):
                worst = Spending(known_cost=max(own.amount - own.spent, ZERO))
                self._admitted[task] = await self._make_room(task, None, None, worst, suspend=True)
                coroutine.add_done_callback(lambda _: self._release_unused(task))

    def _release_unused(self, task: Task) -> None:
        if reservation := self._admitted.pop(task, None):
            self.release(reservation)

    @asynccontextmanager
    async def reserve(
        self, task: Task, agent: AgentSpec, model: str, worst: Spending, *, suspend: bool = True
    ) -> AsyncIterator[Reservation]:
        """Hold room for one request. Unless it is settled, it costs nothing, or its worst case if it is cancelled.

        Without `suspend` it waits only for other requests to end, and raises `BudgetShort` if that cannot be enough.
        """
        reservation = await self._make_room(task, agent, model, worst, suspend)
        try:
            yield reservation
        except asyncio.CancelledError:
            if reservation.open:
                reservation.settle(None)
            raise
        finally:
            if reservation.open:
                self.release(reservation)

    def reserve_for_command(self, task: Task) -> Reservation:
        """What a command with `cost` is booked at if it is cut off. Only one with its own budget holds room."""
        if not (reservation := self._admitted.pop(task, None)):
            with self._store.transaction(durable=True):
                reservation = self._open(task, None, None, Spending(known_cost=self._worst_case_of_command(task)), [])
        self._commands.append(reservation)
        return reservation

    def release(self, reservation: Reservation) -> None:
        """It cost nothing."""
        self._close(reservation)
        self._store.spend.release(reservation.id)

    def settle(self, reservation: Reservation, spent: Spending) -> None:
        task, agent = reservation.task, reservation.agent
        self._close(reservation)
        if agent is None and not spent.estimated:
            highest = self._highest_command_costs
            highest[id(task.spec)] = max(spent.known_cost, highest.get(id(task.spec), ZERO))
        with self._store.transaction():
            self._store.spend.settle(reservation.id, spent)
            self.ledger.add(task, agent.name if agent else None, spent)
            for budget in self.enclosing(task, agent) if spent.known_cost else ():
                if budget.spent >= budget.amount * WARNING_SHARE:
                    self._announce(budget, exhausted=False)
                if budget.used_up:
                    self._exhaust(budget)
                    self._begin_grace(budget)

    def _worst_case_of_command(self, task: Task) -> Decimal:
        """The most that it or another item has cost; else all that is left."""
        self._commands = [each for each in self._commands if each.open]
        if (highest := self._highest_command_costs.get(id(task.spec))) is not None:
            return highest

        def left_of(budget: Budget) -> Decimal:
            running = (each for each in self._commands if not budget.holder or budget.holder in each.task.lineage())
            return max(budget.amount - budget.spent - sum(each.worst.known_cost for each in running), ZERO)

        return min(map(left_of, self.enclosing(task)), default=ZERO)

    @cached_property
    def _highest_command_costs(self) -> dict[int, Decimal]:
        """By the identity of a task's spec, which the items of a `for_each` share."""
        stored = self._store.spend.highest_reported(self._run.id)
        costs = ((stored[task.row.id], id(task.spec)) for task in self._root.descendants() if task.row.id in stored)
        return {spec: cost for cost, spec in sorted(costs)}

    async def _make_room(
        self, task: Task, agent: AgentSpec | None, model: str | None, worst: Spending, suspend: bool
    ) -> Reservation:
        cost = worst.known_cost
        while True:
            # One transaction, so that two processes cannot both take the last of a day's budget.
            with self._store.transaction(durable=bool(cost and self.enclosing(task, agent))):
                budgets = self.enclosing(task, agent)
                if budgets and worst.unpriced:  # a reload can bring one under an amount that was given earlier
                    raise TaskError(f"{model} has no known price, so {budgets[0].label} cannot hold it", final=True)
                short = next((budget for budget in budgets if self._is_short(budget, cost)), None)
                crowded = cost and any(
                    each.reserves and each.spent + self._reserved(each, live=True) + cost > each.amount
                    for each in budgets
                )
                if not (short or crowded):
                    return self._open(task, agent, model, worst, budgets)
            if short and model and not suspend:
                raise BudgetShort(model, cost)
            if short:
                await self._refuse(task, agent, short, cost)
            else:
                # A command keeps its slot, or all the items behind it would start to wait too.
                async with self._slots.released(task) if suspend and agent else nullcontext():
                    await wait_at_most(OTHER_RUNS_POLL if self._period_caps else None, self._settled)

    def _is_short(self, budget: Budget, cost: Decimal) -> bool:
        """Whether the request cannot go, however little those in flight turn out to cost."""
        if budget.reserves:
            return cost > 0 and budget.spent + self._reserved(budget, live=False) + cost > budget.amount
        # A resume gives no second grace.
        return budget.policy in CANCELLING and budget.used_up and (budget.scope, budget.amount) not in self._in_grace

    def _reserved(self, budget: Budget, *, live: bool) -> Decimal:
        """What requests in flight may cost: all of them, or only those that were lost with their owner."""
        if budget.holder:
            return self._in_flight[budget.scope] if live else ZERO
        by_run = self._store.spend.reserved_in(budget.scope).items()
        return sum((cost for run_id, cost in by_run if live or not self._store.owners.is_owned(run_id)), ZERO)

    def _open(
        self, task: Task, agent: AgentSpec | None, model: str | None, worst: Spending, budgets: list[Budget]
    ) -> Reservation:
        with task.transaction():
            task.save()  # what it has staged shares this commit
            row_id = self._store.spend.reserve(self._run.id, task.row.id, agent.name if agent else None, model, worst)
        for budget in budgets:
            self._in_flight[budget.scope] += worst.known_cost
        return Reservation(self, row_id, task, agent, worst, [budget.scope for budget in budgets])

    def _close(self, reservation: Reservation) -> None:
        reservation.open = False
        for scope in reservation.scopes:
            self._in_flight[scope] -= reservation.worst.known_cost
        self._settled.set()
        self._settled.clear()

    async def _refuse(self, task: Task, agent: AgentSpec | None, budget: Budget, needed: Decimal) -> None:
        """Apply the policy of a budget that is too small, and return when that has changed."""
        standing = f"{budget.label} is {dollars(budget.amount)}, of which {dollars(budget.spent)} is spent"
        if estimated := self._estimated_part(budget):
            standing += f" ({dollars(estimated)} of that is an estimate, for work that was cut off or gave no cost)"
        if needed:
            standing += f", and the next {'request' if agent else 'command'} may cost {dollars(needed)}"
        with self._store.transaction():
            self._exhaust(budget)
            if budget.policy not in ("fail", "cancel_all"):
                self._ask_for_more(budget, standing)
        if budget.policy == "fail":
            self.starved.update(each for each in task.lineage() if budget.holder in each.lineage())
            raise TaskError(standing, final=True)

        def changed() -> bool:
            return (budget.scope, budget.amount) not in {
                (each.scope, each.amount) for each in self.enclosing(task, agent)
            }

        await TaskWaits(self._waits, task).until(
            Reason.BUDGET, changed, [Topic("budget.changed", {"scope": budget.scope})], budget.renewed_at
        )

    def _estimated_part(self, budget: Budget) -> Decimal:
        if not (holder := budget.holder):
            return self._store.spend.estimated_in(budget.scope)
        if not self.ledger.total(holder).estimated:
            return ZERO
        return min(
            self._store.spend.estimated_by(each.row.id for each in (holder, *holder.descendants())), budget.spent
        )

    def _ask_for_more(self, budget: Budget, standing: str) -> None:
        """One item for each budget. That of yesterday, or of an amount that a file no longer says, gives way."""
        inbox, path = self._store.inbox, budget.holder.path or None if budget.holder else None
        open_items = inbox.open_items(run_id=self._run.id, task=path, kind=ItemKind.BUDGET)
        asked = [item for item in open_items if item.details.get("budget") == budget.label]
        if not any(
            holds_pairs(item.details, {"scope": budget.scope, "amount_usd": float(budget.amount)}) for item in asked
        ):
            inbox.withdraw(asked)
            question = f"{standing[0].upper()}{standing[1:]}. What is its new total, in US dollars?"
            declared = None if budget.declared is None else str(budget.declared)
            inbox.open(self._run.id, path, ItemKind.BUDGET, question, [], budget.figures() | {"declared": declared})

    def withdraw_requests(self, task: Task) -> None:
        """Tasks inside this one have stopped waiting for money. Others may still need a budget that is around it."""
        items = self._store.inbox.open_items(run_id=self._run.id, kind=ItemKind.BUDGET)
        own = {each.path for each in (task, *task.descendants())}
        if items and any(each.row.reason is Reason.BUDGET for each in self._root.descendants()):
            items = [item for item in items if item.task in own]
        self._store.inbox.withdraw(items)

    def _announce(self, budget: Budget, *, exhausted: bool) -> None:
        if self._store.budgets.mark(budget.scope, "exhausted_at" if exhausted else "warned_at", budget.amount):
            type = "budget.exhausted" if exhausted else "budget.threshold_crossed"
            self._run.emit(type, budget.figures(), task=budget.holder.path if budget.holder else None)

    def _exhaust(self, budget: Budget) -> None:
        self._announce(budget, exhausted=True)
        if budget.policy == "cancel_all":
            self._store.db.after_commit(self._cancel_run)

    def _begin_grace(self, budget: Budget) -> None:
        if budget.policy == "timeout_grace" and (budget.scope, budget.amount) not in self._in_grace:
            self._in_grace.add((budget.scope, budget.amount))
            timer = asyncio.get_running_loop().call_later(budget.grace, self._end_grace, budget)
            self._run.cleanup.callback(timer.cancel)

    def _end_grace(self, budget: Budget) -> None:
        self._in_grace.discard((budget.scope, budget.amount))
        still_spending = not (budget.holder and budget.holder.status.ended)
        if still_spending and self._store.budgets.amount(budget.scope, budget.declared) == budget.amount:
            self._cancel_run()


class TaskBudget:
    """What one task may spend, and has spent."""

    def __init__(self, budgets: Budgets, task: Task) -> None:
        self._budgets, self._task = budgets, task
        self.reserve = partial(budgets.reserve, task)
        self.reserve_for_command = partial(budgets.reserve_for_command, task)
        self.enclosing = partial(budgets.enclosing, task)
        self.withdraw_requests = partial(budgets.withdraw_requests, task)
        self.set = partial(budgets.give, task, principal=task.run.principal)

    @property
    def spent(self) -> Spending:
        """With its descendants."""
        return self._budgets.ledger.total(self._task)

    @property
    def ran_out(self) -> bool:
        """Whether a budget around it has failed it, or a task inside it."""
        return self._task in self._budgets.starved


def _blocks(budget: Budget, task: Task) -> bool:
    """A check's workflow is part of finishing the task that it checks, so it is not new work."""
    if not budget.used_up or budget.policy == "unlimited":
        return False
    is_check = any(each.row.origin is Origin.CHECK for each in task.lineage())
    return bool(task.spec.action.cost) or (budget.policy in BLOCKING and not is_check)

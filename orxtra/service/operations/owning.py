"""What a run's owner does around the engine: take over from the last owner, connect, drive, and pack up."""

import asyncio
import os
import time
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from orxtra.core.concurrency import run_shielded
from orxtra.core.data import Json
from orxtra.core.errors import Unavailable
from orxtra.core.inbox import ItemKind
from orxtra.core.states import Origin, Reason, RunState
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import UNWATCHED, Files, Recovery, Services
from orxtra.engine.inbox import apply_escalation_answers, withdraw_escalations
from orxtra.engine.lifecycle import request_revision
from orxtra.engine.processes import learn_secrets_of_begun_tasks
from orxtra.engine.resume import RerunScope
from orxtra.engine.run import Run, RunSettings
from orxtra.engine.runner import drive_run
from orxtra.execution.executor import Executor
from orxtra.execution.local import LocalExecutor
from orxtra.execution.processes.ending import end_leftovers
from orxtra.files.attempt.needs import needs_of
from orxtra.files.layout import Layout
from orxtra.files.secrets import WorkspaceSecrets
from orxtra.service.operations.options import Retry, RunOptions
from orxtra.service.operations.outputs import task_id
from orxtra.service.operations.preflight import period_caps, require_keys
from orxtra.service.operations.session import Session
from orxtra.spec.agents import AgentSpec
from orxtra.spec.config import Config
from orxtra.spec.plan import Plan, changed_files, walk
from orxtra.store.runs import RunRow


class Ownership:
    """The caller holds the run's lock."""

    def __init__(self, session: Session, row: RunRow, plan: Plan, config: Config, options: RunOptions) -> None:
        self._session, self._store, self._workspace = session, session.store, session.workspace
        self._row, self._plan, self._config, self._options = row, plan, config, options
        self._journal = self._store.owners.journal(row.id)
        self._secrets = WorkspaceSecrets(self._workspace, [*plan.secret_names, *config.secret_names])
        self._limit: int | None = None  # an earlier `--limit` that still holds
        self._taken_over = False
        self._began_after = 0  # the last event before the run last began to run

    async def drive(self, stored: Plan | None, inputs: dict[str, Json]) -> None:
        """For a resume, `stored` is the plan that the run's rows were made for."""
        await (self._take_over(stored, inputs) if stored else self._drive())
        # An answer that is given while the run is running is the owner's to act on, even as it leaves.
        while self._has_late_answer(row := self._store.runs.find(self._row.id)):
            applied = replace(self._options, reload=False, from_paths=(), revision=None, budget=None)
            self._options = replace(applied, retry=Retry.ANSWERED)
            await self._take_over(self._plan, row.inputs)

    def _has_late_answer(self, row: RunRow) -> bool:
        """A running run does not look at its escalations, nor a pausing one at anything."""
        events = self._store.events.reaching(row.id, ["inbox.resolved"], after=self._began_after)
        answers = [(event.id, event.data["kind"]) for event in events if event.data["answer"] is not None]
        if any(kind == ItemKind.ESCALATION for _, kind in answers):
            return row.state in (RunState.WAITING, RunState.FAILED)
        unseen = (kind for event_id, kind in answers if event_id > (row.seen_event or 0))
        return row.state is RunState.WAITING and any(kind != ItemKind.ASSUMPTION for kind in unseen)

    async def _drive(self, prepare: Callable[[Executor], Run] | None = None) -> None:
        """Drive the run. `prepare` changes its rows, in the transaction that marks it as running."""
        executor = await self._connect()
        try:
            with self._store.transaction():
                run = prepare(executor) if prepare else self._load(self._plan, executor)
                run.use(self._settings(run))
                self._mark_running(run)
            try:
                async with self._notifying(run):
                    await drive_run(run, services_for(self._plan), wait=self._options.wait)
            finally:
                self._pack_up(run)
        finally:
            await run_shielded(executor.aclose())

    async def _take_over(self, stored: Plan, inputs: dict[str, Json]) -> None:
        from orxtra.engine import takeover  # a new run needs neither
        from orxtra.service.operations import edits

        store, row, options, self._taken_over = self._store, self._row, self._options, True
        wanted = dict.fromkeys(store.inbox.contradicted_tasks(row.id), RerunScope.ENDING)
        wanted |= {task_id(store, row.id, path): RerunScope.ALL for path in options.from_paths}
        revised = options.revision and task_id(store, row.id, options.revision.path)
        await asyncio.to_thread(end_leftovers, self._journal)
        edits.recover_files(store, self._workspace, row.id)
        notices = edits.reconcile(store, self._workspace, row.id, restore=options.restore, as_is=options.as_is)
        if not options.reload and (changed := changed_files(stored.definition, self._workspace)):
            notices.append(f"{', '.join(changed)} changed since the run stored it; add --reload to take the changes")

        def prepare(executor: Executor) -> Run:
            store.spend.settle_lost(row.id)
            if options.reload:
                by_reload: dict[int, RerunScope] = {}
                takeover.reconcile(self._load(stored, executor).root, self._plan.root, by_reload)
                wanted.update(by_reload | wanted)
                store.runs.update(row.id, inputs=inputs)
                store.inbox.withdraw(store.inbox.open_items(run_id=row.id, kind=ItemKind.BUDGET))
            if options.reload or options.rehearse:
                store.runs.define(row.id, self._plan)
            run = self._load(self._plan, executor)
            if options.reload:
                takeover.forget_csv_rows(run.root)
            learn_secrets_of_begun_tasks(run.root)
            if options.revision:
                task = next((each for each in run.root.descendants() if each.row.id == revised), run.root)
                takeover.require_revisable(task)
                request_revision(task, options.revision.note, self._session.caller.principal)
                wanted.setdefault(task.row.id, RerunScope.REVISION)
            self._limit = None if _stopped_at_its_limit(run) and not revised else run.settings.limit
            answered = apply_escalation_answers(run.root, only_answered=options.retry is Retry.ANSWERED)
            answered = takeover.left_failed_while_following(run.root) | answered
            takeover.rewind(run.root, answered | wanted, revive=options.retry is Retry.FAILED or run.root.status.ended)
            if self._plan.agents:
                require_keys(run.root)
            withdraw_escalations(run.root)
            for notice in notices:
                run.warn(notice)
            return run

        await self._drive(prepare)

    def _notifying(self, run: Run) -> AbstractAsyncContextManager[None]:
        if not self._config.notify:
            return nullcontext()
        from orxtra.service.operations.notify import notifying

        return notifying(self._session, run.id, self._config.notify, lambda: not run.root.busy)

    async def _connect(self) -> Executor:
        if self._options.cluster is None:
            return LocalExecutor(self._workspace, self._journal)
        from orxtra.execution import cluster

        resources = {spec.runs_on for spec in walk(self._plan.root) if spec.runs_on}
        secrets = list(self._secrets.listed)
        return await cluster.connect(self._options.cluster, self._workspace, self._journal, resources, secrets)

    def _load(self, plan: Plan, executor: Executor) -> Run:
        return Run(
            self._store.runs.find(self._row.id),
            plan,
            store=self._store,
            workspace=self._workspace,
            executor=executor,
            secrets=self._secrets,
            jobs=self._options.jobs,
            period_caps=period_caps(self._config),
        )

    def _settings(self, run: Run) -> RunSettings:
        options = self._options
        use_cache = run.settings.use_cache and not (options.no_cache or options.from_paths)
        return RunSettings(options.limit or self._limit, use_cache, by_a_job=options.retry is Retry.IF_ENDED)

    def _mark_running(self, run: Run) -> None:
        principal, self._began_after = self._session.caller.principal, self._store.events.last_id()
        self._store.secrets.add_names(self._config.secret_names)
        if (name := self._config.notify and self._config.notify.urls_env) and not os.environ.get(name):
            run.warn(f"[notify] urls_env: {name} is not set, so nothing will be sent there")
        if any(spec.branch for spec in walk(self._plan.root)):
            from orxtra.files.attempt.branch import note_first_head

            note_first_head(run.root.state, self._workspace)
        if self._options.budget is not None:
            run.budgets.give(run.root, self._options.budget, principal=principal)
        self._store.runs.move(
            run.id,
            RunState.RUNNING,
            principal=principal,
            data={"scripted": run.row.scripted},
            heartbeat=time.time(),
            workspace=str(self._workspace),
            cancelled_by=None if run.row.state.ended else run.row.cancelled_by,
            exit_code=None,
            awaited=None,
            wake_at=None,
        )

    def _pack_up(self, run: Run) -> None:
        if isinstance(run.fault, Unavailable):
            return
        completed = self._store.runs.find(run.id).state is RunState.COMPLETED
        if completed and not (self._taken_over or Layout(self._workspace, run.id).is_used()):
            return  # nothing was kept for it
        from orxtra.service.operations import edits

        if completed:
            edits.clean_up(self._store, self._workspace, run.id)
        else:
            for warning in edits.store_edits(self._store, self._workspace, run.id, run.secrets):
                run.warn(warning)


def _stopped_at_its_limit(run: Run) -> bool:
    """A resume after a kill or an answer has not shown the person the first items yet, so it must not do the rest."""
    reasons = {task.row.reason for task in run.root.descendants()} if run.settings.limit else set()
    return Reason.LIMIT in reasons and Reason.INBOX not in reasons


def services_for(plan: Plan) -> Services:
    """What the engine is handed for one plan. A part that the plan does not use is not imported."""
    services, specs = Services(files=_files, reuse=_reuse, recovery=Recovery()), list(walk(plan.root))
    has_team = any(agent.team for agent in plan.agents) or any(spec.team for spec in specs)
    if plan.agents:
        from orxtra.agents.builtin.track_record import RecordingRecovery

        services = replace(services, recovery=RecordingRecovery())
    if has_team or any(spec.constraints for spec in specs):
        from orxtra.checks.constraints.checking import with_constraints

        services = with_constraints(services)
    if has_team:
        from orxtra.agents.teams.services import with_teams

        services = with_teams(services)
    if any(spec.pushes for spec in specs):
        from orxtra.service.forges.publishing import publisher_of

        services = replace(services, publisher=publisher_of)
    return services


def _files(task: AttemptContext, agents: Collection[AgentSpec]) -> Files:
    if not (needs := needs_of(task, agents)):
        return UNWATCHED
    from orxtra.files.attempt.isolated import IsolatedFiles
    from orxtra.files.attempt.shared import SharedFiles

    if task.parent and task.parent.spec.action.has_tries and task.row.origin is Origin.PLAN:
        from orxtra.files.attempt.tries import TryFiles

        return TryFiles(task, needs)
    return IsolatedFiles(task, needs) if task.spec.isolate else SharedFiles(task, needs)


async def _reuse(task: AttemptContext) -> bool:
    from orxtra.files.attempt.cache import reuse

    return await reuse(task)

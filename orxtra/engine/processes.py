"""A task's processes. Where they run and what they may see is mostly inherited from the tasks around it."""

import asyncio
import codecs
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial

from orxtra.core.data import shorten
from orxtra.core.errors import TaskError, Unavailable
from orxtra.core.limits import KEPT_OF_CUT_OUTPUT
from orxtra.core.secrets import Secrets
from orxtra.engine.placeholders import Values
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import Task
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, Confinement, ExecEnvironment, Executor, Python, SecretFilter
from orxtra.execution.processes.ending import describe_exit
from orxtra.spec.agents import AgentSpec
from orxtra.spec.shell import failed_line
from orxtra.spec.template import CommandLine
from orxtra.store.tasks import LiveOutput, OutputPiece, Stream

SLOW_CHECK = 0.3  # seconds. Nobody could watch a quicker one, so it is spared the writes
KEPT_OF_RUNNING_CHECK = 50_000

RUNNING_CHECK = StateKey("checks.running", tuple[str, str], Lifetime.CHECKS)  # its name, and the end of its output

log = logging.getLogger(__name__)

# The delay before a write doubles from the first to the longest. A quick command has ended before the first.
FIRST_DELAY, LONGEST_DELAY = 0.005, 0.2
MAX_CAUSE_CHARACTERS = 300


class Processes:
    def __init__(self, task: Task, executor: Executor) -> None:
        self._task, self._executor = task, executor
        self._check: _RunningCheck | None = None

    def environment(self, agent: AgentSpec | None = None) -> ExecEnvironment:
        """Where its processes run, and what they may see. `agent` is one that is not its own, such as a reviewer."""
        task, lineage = self._task, self._task.lineage()
        if env := _own_variables(task):
            task.run.secrets.require_values(env)
            task.run.secrets.learn(env)
        agents = [each for each in (agent or task.agent, *(above.agent for above in lineage[1:])) if each]
        agents = agents or _agents_of_tries(task)
        if agents:  # an earlier task or a `setup` may have written a `.env`
            task.run.secrets.refresh()
        secret_filter = confinement = None
        # The checks of a group run code that its agents wrote, and that must not get the forge's token either.
        if agents or task.spec.pass_env or any(each.spec.pushes for each in lineage):
            passed = frozenset(agents[0].pass_env if agents else ()).union(*(each.spec.pass_env for each in lineage))
            secret_filter = SecretFilter(listed=task.run.secrets.listed, passed=passed)
        if agents and agents[0].sandbox is not False:
            confinement = next((each.confinement for each in lineage if each.copy_folder), None)
        return ExecEnvironment(
            folder=task.folder,
            env=env,
            secret_filter=secret_filter,
            confinement=confinement,
            sandbox=any(each.sandbox for each in agents),
            runs_on=next((each.spec.runs_on for each in lineage if each.spec.runs_on), None),
            on_worker=lambda worker: _note_worker(task, worker),
            while_queued=task.clocks.stopped,
        )

    def confine(self, confinement: Confinement) -> None:
        """For a task with a folder of its own. It holds for each agent that works there, and for its task's checks."""
        self._task.confinement = confinement

    def command(self, line: CommandLine, *, cwd: str | None = None, stdin: str = "") -> Command:
        """The line with its placeholders filled in."""
        argv, values = line.render(Values(self._task).lookup)
        self._task.run.secrets.require_values("\n".join([*argv, *values.values(), cwd or "", stdin]))
        return Command(argv=argv, env=values, cwd=cwd, stdin=stdin)

    async def run(self, command: Command, transcript: Transcript) -> int:
        return await self._executor.run(self.environment(), command, self.shown(transcript))

    def why_it_failed(self, code: int, transcript: Transcript) -> str:
        number, log = failed_line(self._task.run.secrets.mask(transcript.stderr.text()))
        ending = f"line {number} {describe_exit(code)}" if number else describe_exit(code)
        last_line = log.strip().rpartition("\n")[2].rpartition("\r")[2]  # a progress bar's last state
        return f"{ending}: {last_line[-MAX_CAUSE_CHARACTERS:]}" if last_line else ending

    def python(self, transcript: Transcript) -> AbstractAsyncContextManager[Python]:
        return self._executor.python(self.environment(), self.shown(transcript))

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Let people see that this check is running, and what its processes print."""
        self._check = check = _RunningCheck(self._task, name)
        try:
            yield
        finally:
            self._check = None
            check.close()

    def shown(self, transcript: Transcript) -> Transcript:
        """Return the transcript. If a check is running, what is written to it is shown as that check's output."""
        if self._check:
            self._check.record(transcript)
        return transcript

    @contextmanager
    def watched(self, transcript: Transcript) -> Iterator[None]:
        """Store the output as it comes. The caller must then stage the whole of it, however the block ends."""
        task = self._task
        rows = LiveOutput(task.run.store.db, task.row.id, task.row.attempt_number)
        if task.repeats_work:
            rows.clear_interrupted()
        recorder = OutputRecorder(transcript, rows.append, task.run.secrets)
        try:
            yield
        except asyncio.CancelledError:  # an interrupted task stores nothing more
            recorder.write()
            raise
        finally:
            recorder.stop()
            if recorder.has_written:
                task.result.with_next_save(rows.delete)


class _RunningCheck:
    """Keeps `RUNNING_CHECK` up to date, once the check has proved slow."""

    def __init__(self, task: Task, name: str) -> None:
        self._task, self._name, self._printed, self._stored = task, task.run.secrets.mask(name), "", False
        self._recorders: list[OutputRecorder] = []
        self._timer = asyncio.get_running_loop().call_later(SLOW_CHECK, self._store)

    def record(self, transcript: Transcript) -> None:
        self._recorders.append(OutputRecorder(transcript, self._append, self._task.run.secrets))

    def close(self) -> None:
        self._timer.cancel()
        for recorder in self._recorders:
            recorder.stop()
        if self._stored:
            with suppress(Unavailable):
                self._task.state.discard(RUNNING_CHECK)

    def _append(self, _: Stream, printed: OutputPiece) -> None:
        self._printed = (self._printed + printed.text)[-KEPT_OF_RUNNING_CHECK:]
        if self._stored:
            self._store()

    def _store(self) -> None:
        self._stored = True
        with suppress(Unavailable):  # the task meets the same fault when it stores the check's result
            self._task.state[RUNNING_CHECK] = self._name, self._printed


def learn_secrets_of_begun_tasks(root: Task) -> None:
    """On a resume: a stored output may hold a secret that was set in the `env` of the task that printed it."""
    for task in (root, *root.descendants()):
        if task.spec.env and task.row.attempts:
            with suppress(TaskError):  # then that task failed before any process of it saw the variable
                task.run.secrets.learn(_own_variables(task))


def _agents_of_tries(task: Task) -> list[AgentSpec]:
    """A `best_of` has no agent, but its checks run what these wrote. One that is confined comes first."""
    agents = (it.agent for each in task.lineage() if each.spec.action.has_tries for it in each.children.values())
    return sorted(filter(None, agents), key=lambda agent: agent.sandbox is False)


def _own_variables(task: Task) -> dict[str, str]:
    return {name: Values(each).render(value) for each in reversed(task.lineage()) for name, value in each.spec.env}


def _note_worker(task: Task, worker: str) -> None:
    if task.worker != (task.row.attempt_number, worker):
        task.worker = task.row.attempt_number, worker
        with task.transaction():
            task.save(worker=worker)
            task.emit("task.placed", attempt=task.row.attempt_number, worker=worker)


class OutputRecorder:
    """Records from its creation until `stop`."""

    def __init__(self, transcript: Transcript, store: Callable[[Stream, OutputPiece], None], secrets: Secrets) -> None:
        self._store, self._secrets = store, secrets
        self._buffers: dict[Stream, _Buffer] = defaultdict(_Buffer)
        self._timer: asyncio.TimerHandle | None = None
        self._delay = FIRST_DELAY
        self.has_written = False
        transcript.stdout.on_write = partial(self._receive, "output")
        transcript.stderr.on_write = partial(self._receive, "log")  # which also gets all of a merged transcript

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _receive(self, stream: Stream, chunk: bytes) -> None:
        self._buffers[stream].add(chunk)
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._delay, self.write)

    def write(self) -> None:
        """Store what has come so far."""
        self.stop()
        self._timer, self._delay, self.has_written = None, min(2 * self._delay, LONGEST_DELAY), True
        try:
            for stream, buffer in self._buffers.items():
                if (printed := buffer.take(self._secrets)).text:
                    self._store(stream, printed)
        except Unavailable as error:  # the task meets the same fault when it stores its result
            log.warning("a running command's output was not stored: %s", error)


class _Buffer:
    """The text of one stream that has not been stored yet."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text, self._position = "", 0

    def add(self, chunk: bytes) -> None:
        self._text += self._decoder.decode(chunk)
        if len(self._text) > KEPT_OF_CUT_OUTPUT:
            self._text = shorten(self._text, KEPT_OF_CUT_OUTPUT // 4)

    def take(self, secrets: Secrets) -> OutputPiece:
        """Return the text, masked, except for an end that may be the start of a secret."""
        length = secrets.maskable_length(self._text)
        printed, self._text = OutputPiece(self._position, secrets.mask(self._text[:length])), self._text[length:]
        self._position += len(printed.text)
        return printed

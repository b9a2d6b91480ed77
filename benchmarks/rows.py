"""The benchmarks, and their targets. Each function measures one kind of work, and yields its lines of the table."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import contenders, file_work
from benchmarks.contenders import AT_ONCE, chains
from benchmarks.environments import PEERS
from benchmarks.measuring import Contender, Figures, side_by_side
from benchmarks.table import (
    Line,
    Target,
    Took,
    added,
    beyond,
    faster_peer,
    landing_ratio,
    memory,
    memory_ratio,
    ratio,
    state,
)

QUICK = 3  # where a tenth of a second decides, this many times the rounds are run
SLEEPS = [[0.1, 0.9, 0.2, 0.8], [0.9, 0.1, 0.8, 0.2]]  # 2 s each; run in waves, they would take 3.4 s

BARE_LOOP = "a bare loop"
COLD_START: Contender = partial(contenders.orxtra_tasks, chains(["true"]), 1)


def cold(rounds: int) -> Iterator[Line]:
    took = side_by_side(_commands(1, 1), rounds * QUICK)
    yield Line("one `true` command, from a cold start", took, [ratio(took, faster_peer(took), 0.85)])


def chain(rounds: int) -> Iterator[Line]:
    took = side_by_side(_commands(1000, 1) | _bare_loop(1000, 1), rounds)
    yield Line("a chain of 1,000 commands", took, [ratio(took, faster_peer(took), 0.6), *_against_bare_loop(took)])


def wide(rounds: int) -> Iterator[Line]:
    took = side_by_side(_commands(10_000, AT_ONCE) | _bare_loop(10_000, AT_ONCE), rounds)
    targets = [
        ratio(took, faster_peer(took), 0.85),
        ratio(took, "make", None),
        *_against_bare_loop(took),
        memory(took, 120),
    ]
    yield Line(f"10,000 independent commands, {AT_ONCE} at a time", took, targets)


def sleeps(rounds: int) -> Iterator[Line]:
    tasks = chains(*([f"sleep {seconds}" for seconds in each] for each in SLEEPS))
    orxtra, make = (partial(program, tasks, 2) for program in (contenders.orxtra_tasks, contenders.make_tasks))
    took = side_by_side({"orxtra": orxtra, "make": make, "cold start": COLD_START}, rounds * QUICK)
    ideal = max(map(sum, SLEEPS))
    yield Line(f"two chains of uneven sleeps, {ideal:g} s each", took, [beyond(took, "cold start", 0.1, ideal=ideal)])


def turns(rounds: int) -> Iterator[Line]:
    direct, *others = _agent_lines("one agent, 200 tool turns", 0.4, rounds, count=1, turns=200, delay=0)
    direct.targets.append(state(direct.took, 1))
    yield from (direct, *others)


def crowd(rounds: int) -> Iterator[Line]:
    yield from _agent_lines("200 agents at once, 3 replies of 300 ms", 0.4, rounds, count=200, turns=2, delay=0.3)


def reply(rounds: int) -> Iterator[Line]:
    also = {"`import litellm`": contenders.bare_litellm}
    direct, litellm, bare = _agent_lines("one agent, one reply", 0.6, rounds, count=1, turns=0, delay=0, also=also)
    litellm.targets.append(beyond(litellm.took, *also, 0.6))
    yield from (direct, litellm, bare)


def claude(rounds: int) -> Iterator[Line]:
    works = {"one reply": (1, 0, 0), "200 tool turns": (1, 200, 0), "200 agents at once": (200, 2, 0.3)}
    clients = {"orxtra": "anthropic", "`openai/`": "direct"}
    for work, sizes in works.items():
        programs = {name: partial(contenders.agents, "orxtra", client, *sizes) for name, client in clients.items()}
        took = side_by_side(programs, rounds)
        yield Line(f"{work}, on an `anthropic/` model", took, [ratio(took, "`openai/`", 1.3), memory(took, 100)])


def gateway(rounds: int) -> Iterator[Line]:
    count, ways = 1000, {"orxtra": True, "no gateway": False}
    took = side_by_side({name: partial(contenders.requests, count, gateway=way) for name, way in ways.items()}, rounds)
    yield Line(f"{count:,} requests of 100 kB through the gateway", took, [added(took, "no gateway", count, 5)])


def items(rounds: int) -> Iterator[Line]:
    sizes = {"orxtra": 90_000, "9,000 items": 9_000}
    took = side_by_side({name: partial(contenders.orxtra_items, size, AT_ONCE) for name, size in sizes.items()}, rounds)
    yield Line("90,000 `for_each` items", took, [ratio(took, "9,000 items", 1.2, times_the_work=10), memory(took, 500)])


def landed(rounds: int) -> Iterator[Line]:
    count, loop = 20, "a loop of `git worktree add`, test, commit and merge"
    with tempfile.TemporaryDirectory() as folder:
        file_work.make_repository(repository := Path(folder), 2000)
        ways = {"orxtra": file_work.landed_items, loop: file_work.landing_loop}
        took = side_by_side({name: partial(way, repository, count) for name, way in ways.items()}, rounds)
        suites, gits = file_work.counts_per_change(repository, count)
        _, gits_alone = file_work.counts_per_change(repository, 1)
    targets = [
        ratio(took, loop, 0.5),
        Target(f"{suites:.2f} runs of the suite for each", "≤ 1.4", suites <= 1.4),
        Target(f"{gits:.1f} git processes for each"),
        Target(f"{gits_alone:.0f} git processes for a run of one such change", "≤ 40", gits_alone <= 40),
    ]
    yield Line(f"{count} one-line changes, each tested and committed, in 2,000 files", took, targets)


def branches(rounds: int) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        file_work.make_repository(Path(folder), 2000)
        items = partial(file_work.landed_items, Path(folder), branches=True)
        yield _tenfold("tested changes, each on a branch of its own", 200, items, rounds)


def environment(rounds: int) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        file_work.make_repository(repository := Path(folder), 100)
        file_work.make_environment(repository, 400)
        programs: dict[str, Contender] = {
            "orxtra": partial(file_work.items_with_environment, repository, 1),
            "`cp`": partial(file_work.plain_copy, repository / ".venv"),
            "five": partial(file_work.items_with_environment, repository, 5),
        }
        took = side_by_side(programs, rounds)
    reuse = Target(f"{(took['five'].seconds - took['orxtra'].seconds) / 4:+.2f} s for each task that reuses the copy")
    yield Line("one isolated task, with 2 GB of packages in 40,000 files", took, [ratio(took, "`cp`", None), reuse])


def isolated(rounds: int) -> Iterator[Line]:
    count, looped = 200, 5
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large"), Path(folder, "small")
        file_work.make_repository(large, 20_000)
        file_work.make_repository(small, 2000)
        loop = f"a `git worktree add` loop over {looped}"
        programs: dict[str, Contender] = {
            "orxtra": partial(file_work.isolated_items, large, count),
            "2,000 files": partial(file_work.isolated_items, small, count),
            loop: partial(file_work.worktree_loop, large, looped),
        }
        took = side_by_side(programs, rounds)
    targets = [ratio(took, loop, 1, times_the_work=count // looped), ratio(took, "2,000 files", 3)]
    targets.append(landing_ratio(took, "2,000 files"))
    yield Line(f"{count} isolated items, in a repository of 20,000 files", took, targets)


def queue(rounds: int) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        file_work.make_repository(Path(folder), 2000)
        slow = partial(file_work.isolated_items, Path(folder), 200, check="sleep 1")
        took = side_by_side({"orxtra": slow, "`overlap`": partial(slow, recheck="overlap")}, rounds)
        yield Line("200 isolated items that share a check of 1 s", took, [ratio(took, "`overlap`", None)])
        items = partial(file_work.isolated_items, Path(folder))
        yield _tenfold("isolated items with a quick check", 1000, items, rounds)


def writers(rounds: int) -> Iterator[Line]:
    yield _tenfold("agents that each write a file", 1000, file_work.writing_agents, rounds)


def growth(rounds: int) -> Iterator[Line]:
    yield _tenfold("cached items", 10_000, file_work.cached_items, rounds)
    yield _tenfold("CSV rows", 10_000, file_work.csv_rows, rounds)
    yield _tenfold("requests through the gateway", 5000, partial(contenders.requests, gateway=True), rounds)


def after(rounds: int) -> Iterator[Line]:
    def on(stopped: Path, *command: str, shows: str = "", completed: int = 9_999) -> Contender:
        return partial(contenders.orxtra_after, stopped, command, shows, completed)

    with tempfile.TemporaryDirectory() as folder:
        written, listed = Path(folder, "written"), Path(folder, "listed")
        contenders.stop_before_last(10_000, written, as_items=False)
        contenders.stop_before_last(10_000, listed, as_items=True)
        works = {
            "`resume` with one of 10,000 items left": (on(listed, "resume", "latest", completed=10_000), 3),
            "… of 10,000 tasks, each written out": (on(written, "resume", "latest", completed=10_000), 3),
            "`status` of that run": (on(written, "status", "latest", shows="failed"), 3),
            "`inbox`": (on(written, "inbox", shows="last"), 3),
            "`--help`": (contenders.orxtra_help, 0.6),
        }
        took = side_by_side({work: each for work, (each, _) in works.items()} | {"cold start": COLD_START}, rounds)
    for work, (_, most) in works.items():
        pair = {"orxtra": took[work], "cold start": took["cold start"]}
        yield Line(work, pair, [ratio(pair, "cold start", most)])


ROWS: dict[str, Callable[[int], Iterator[Line]]] = {
    row.__name__: row
    for group in (
        (cold, chain, wide, sleeps, after),
        (turns, crowd, reply, claude, gateway),
        (landed, branches, environment, isolated, queue, writers, items, growth),
    )
    for row in group
}


def _tenfold(work: str, count: int, contender: Callable[[int, Path], Figures], rounds: int) -> Line:
    """The work at this size, against a tenth of it."""
    tenth = f"{count // 10:,}"
    took = side_by_side({"orxtra": partial(contender, count), tenth: partial(contender, count // 10)}, rounds)
    return Line(f"{count:,} {work}", took, [ratio(took, tenth, 11), memory_ratio(took, tenth, 10)])


def _commands(count: int, at_once: int) -> dict[str, Contender]:
    tasks = chains(["true"] * count) if at_once == 1 else chains(*[["true"]] * count)
    return {
        "orxtra": partial(contenders.orxtra_tasks, tasks, at_once),
        "make": partial(contenders.make_tasks, tasks, at_once),
        **{peer: partial(contenders.peer_commands, peer, count, at_once) for peer in PEERS},
    }


def _bare_loop(count: int, at_once: int) -> dict[str, Contender]:
    return {BARE_LOOP: partial(contenders.bare_loop, count, at_once)} if sys.platform == "linux" else {}


def _against_bare_loop(took: Took) -> list[Target]:
    return [ratio(took, BARE_LOOP, None)] if BARE_LOOP in took else []


def _agent_lines(
    work: str,
    most: float,
    rounds: int,
    *,
    count: int,
    turns: int,
    delay: float,
    also: dict[str, Contender] | None = None,
) -> list[Line]:
    """Both paths against peers on OpenAI's SDK, and the direct one also against peers on aiohttp alone."""
    ways = [("orxtra", each) for each in ("direct", "litellm")]
    ways += [(peer, each) for each in ("sdk", "bare") for peer in PEERS]
    programs = {" ".join(way): partial(contenders.agents, *way, count, turns, delay) for way in ways}
    took = side_by_side(programs | (also or {}), rounds)

    def line(title: str, ours: str, theirs: str, most: float | None = None, *others: str) -> Line:
        shown = {"orxtra": took[f"orxtra {ours}"], **{peer: took[f"{peer} {theirs}"] for peer in PEERS}}
        shown |= {name: took[name] for name in others}
        return Line(title, shown, [ratio(shown, faster_peer(shown), most)])

    return [
        line(work, "direct", "sdk", most),
        line("… through litellm", "litellm", "sdk", None, *also or ()),
        line("… against peers on bare aiohttp", "direct", "bare"),
    ]

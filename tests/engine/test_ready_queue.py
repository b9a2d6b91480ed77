"""The countdown alone, against a slow and obvious statement of the same rules."""

from hypothesis import given, settings
from hypothesis import strategies as st

from orxtra.engine.ready_queue import Decision, Outcome, ReadyQueue


@st.composite
def graphs(draw):
    """By name: its dependencies, its `run_after`, and how it ends if it is started."""
    graph = {}
    for number in range(draw(st.integers(1, 12))):
        depends_on = draw(st.lists(st.sampled_from(list(graph)), unique=True, max_size=3)) if graph else []
        run_after = draw(st.sampled_from(["success", "no_failure", "any"]))
        graph[f"t{number}"] = depends_on, run_after, draw(st.sampled_from([*Outcome, Outcome.SUCCEEDED]))
    return graph


def expected(graph):
    outcomes, started = {}, set()
    for name, (depends_on, run_after, outcome) in graph.items():
        before = {outcomes[each] for each in depends_on}
        if Outcome.FAILED in before and run_after != "any":
            outcomes[name] = Outcome.FAILED
        elif Outcome.SKIPPED in before and run_after == "success":
            outcomes[name] = Outcome.SKIPPED
        else:
            outcomes[name] = outcome
            started.add(name)
    return outcomes, started


@settings(max_examples=300)
@given(graphs(), st.sampled_from([None, 1, 2]), st.randoms())
def test_any_order_of_adding_and_ending_gives_the_same_result(graph, limit, random):
    outcomes, to_start = expected(graph)
    schedule, unadded, running, started = ReadyQueue(limit), random.sample(list(graph), len(graph)), [], []
    while unadded or running:
        if unadded and (not running or random.random() < 0.7):
            name = unadded.pop()
            schedule.add(name, *graph[name][:2])
        else:
            name = running.pop(random.randrange(len(running)))
            schedule.end(name, graph[name][2])
        for name, decision in schedule.decisions():
            assert all(each in schedule.outcomes for each in graph[name][0])
            if decision is Decision.SKIP:
                schedule.end(name, Outcome.SKIPPED)
            else:
                running.append(name)
                started.append(name)
        assert len(running) <= (limit or len(graph))
        ready = {name for name in to_start - {*started, *unadded} if set(graph[name][0]) <= schedule.outcomes.keys()}
        assert not ready or len(running) == limit, "nothing that could start is kept waiting"
    assert schedule.outcomes == outcomes and sorted(started) == sorted(to_start) and not schedule.open


def test_a_long_chain_fails_without_recursion():
    names = list(map(str, range(20_000)))
    schedule = ReadyQueue()
    for index, name in enumerate(names):
        schedule.add(name, names[max(index - 1, 0) : index], "success")
    schedule.end("0", Outcome.FAILED)
    assert not schedule.open and list(schedule.decisions()) == []

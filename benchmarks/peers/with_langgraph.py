"""The work in LangGraph: a loop rather than a node for each task, fan-out in batches, and lists stored as deltas."""

from steps import OPENING, PRAGMAS, STATE_FILE, main, run_command, run_tool

# isort: split
import asyncio
import sqlite3
from itertools import chain
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

BATCH = 200  # the time of one step grows faster than its number of tasks
UNLIMITED = {"recursion_limit": 1_000_000}


def extend(items: list, writes: list[list]) -> list:
    return [*items, *chain.from_iterable(writes)]


class State(TypedDict):
    items: Annotated[list, DeltaChannel(extend, snapshot_frequency=1000)]


def adding(*messages: dict) -> State:
    """Wrapped, or LangGraph would turn each into an object of its own, to be turned back for every request."""
    return {"items": [{"message": each} for each in messages]}


def last(state: State) -> dict:
    return state["items"][-1]["message"]


def commands(count: int, at_once: int) -> list[str]:
    def again(state: State) -> str:
        return "command" if len(state["items"]) < count else END

    def next_batch(state: State) -> list[Send]:
        return [Send("command", None)] * min(BATCH, count - len(state["items"]))

    graph = StateGraph(State).add_node("command", lambda _: {"items": [run_command()]})
    if at_once == 1:
        graph.add_edge(START, "command").add_conditional_edges("command", again)
    else:
        graph.add_node("batch", lambda _: {}).add_edge(START, "batch").add_edge("command", "batch")
        graph.add_conditional_edges("batch", next_batch)
    connection = sqlite3.connect(STATE_FILE, check_same_thread=False)
    connection.executescript(PRAGMAS)
    config = {"configurable": {"thread_id": "1"}, "max_concurrency": max(at_once, 2), **UNLIMITED}
    return graph.compile(SqliteSaver(connection)).invoke({"items": []}, config, durability="sync")["items"]


async def agents(count: int, ask) -> list[str]:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def model(state: State) -> State:
        return adding(await ask([each["message"] for each in state["items"]]))

    async def tools(state: State) -> State:
        return adding(*map(run_tool, last(state)["tool_calls"]))

    async def after_model(state: State) -> str:
        return "tools" if last(state).get("tool_calls") else END

    graph = StateGraph(State).add_node(model).add_node(tools)
    graph.add_edge(START, "model").add_conditional_edges("model", after_model).add_edge("tools", "model")
    async with AsyncSqliteSaver.from_conn_string(STATE_FILE) as saver:
        await saver.conn.executescript(PRAGMAS)
        agent = graph.compile(saver)
        configs = [{"configurable": {"thread_id": str(number)}, **UNLIMITED} for number in range(count)]
        ends = await asyncio.gather(*(agent.ainvoke(adding(*OPENING), each, durability="sync") for each in configs))
    return [last(end)["content"] for end in ends]


main(commands, agents)

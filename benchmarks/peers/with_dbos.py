"""The work in DBOS. Fan-out is a few workflows that each loop over steps, which needs no queue and no polling."""

from steps import OPENING, PRAGMAS, STATE_FILE, main, run_command, run_tool

# isort: split
import asyncio

import sqlalchemy
from dbos import DBOS


def launch() -> None:
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", lambda connection, _: connection.executescript(PRAGMAS))
    settings = {"name": "benchmark", "application_version": "1", "enable_otlp": False, "log_level": "ERROR"}
    DBOS(config={"system_database_url": f"sqlite:///{STATE_FILE}", **settings})
    DBOS.launch()


def commands(count: int, at_once: int) -> list[str]:
    command = DBOS.step()(run_command)

    @DBOS.workflow()
    def lane(length: int) -> list[str]:
        return [command() for _ in range(length)]

    launch()
    if at_once == 1:
        return lane(count)
    lanes = [DBOS.start_workflow(lane, count // at_once) for _ in range(at_once)]
    return [output for each in lanes for output in each.get_result()]


async def agents(count: int, ask) -> list[str]:
    model = DBOS.step()(ask)

    @DBOS.step()
    async def tool(call: dict) -> dict:
        return run_tool(call)

    @DBOS.workflow()
    async def agent() -> str:
        messages = list(OPENING)
        while calls := (reply := await model(messages)).get("tool_calls"):
            messages += [reply, *[await tool(call) for call in calls]]
        return reply["content"]

    launch()
    return await asyncio.gather(*(agent() for _ in range(count)))


main(commands, agents)

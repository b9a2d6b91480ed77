import asyncio

import pytest

from orxtra.execution.local import LocalExecutor
from tests.executor.driving import Driver


@pytest.fixture
def new_driver(project):
    """For tests that change the environment first, since an executor takes it as it is made."""
    with asyncio.Runner() as runner:
        executors = []

        def make(**defaults):
            executors.append(LocalExecutor(project.folder, project.folder / ".orxtra/run.processes"))
            return Driver(runner, executors[-1], project, **defaults)

        yield make
        for each in executors:
            runner.run(each.aclose())


@pytest.fixture
def driver(new_driver):
    return new_driver()


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr("orxtra.execution.processes.ending.GRACE", 0.1)

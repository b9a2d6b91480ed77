"""The harness still drives orxtra, and its verdicts follow from its figures. No time is judged here."""

import pytest

from benchmarks import contenders, table
from benchmarks.measuring import Figures, NotDone


def test_orxtra_does_the_commands(tmp_path):
    assert contenders.orxtra_tasks(contenders.chains(["true", "true"], ["true"]), 2, tmp_path).state_mb > 0


def test_orxtra_does_the_agents_work(tmp_path):
    assert contenders.agents("orxtra", "direct", 2, 2, 0, tmp_path).memory_mb > 0


def test_work_that_was_not_done_gets_no_figures(tmp_path):
    failing = {"name": "a", "command": "false", "allow_failure": True}
    with pytest.raises(NotDone, match="expected 1, found 0"):
        contenders.orxtra_tasks([failing], 1, tmp_path)


def test_a_target_is_judged_against_the_faster_peer():
    took = {name: Figures(seconds, 0, 50, 0) for name, seconds in [("orxtra", 1), ("LangGraph", 4), ("DBOS", 1.6)]}
    targets = [table.ratio(took, table.faster_peer(took), 0.5), table.memory(took, 120)]
    *_, slow, small = table.markdown([table.Line("work", took, targets)]).splitlines()
    assert slow.endswith("DBOS | ≤ 0.5 | **missed** |")
    assert small.endswith("| 50 MB of memory | < 120 MB | met |")

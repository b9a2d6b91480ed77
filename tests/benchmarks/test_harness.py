"""The harness still drives orxtra, and its verdicts follow from its figures. No time is judged here."""

import sys

import pytest

from benchmarks import contenders, file_work, table
from benchmarks.measuring import Figures, NotDone


def test_orxtra_does_the_commands(tmp_path):
    assert contenders.orxtra_tasks(contenders.chains(["true", "true"], ["true"]), 2, tmp_path).state_mb > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it waits on a pidfd")
def test_the_bare_loop_does_the_commands(tmp_path):
    assert contenders.bare_loop(4, 2, tmp_path).state_mb > 0


def test_orxtra_does_the_agents_work(tmp_path):
    assert contenders.agents("orxtra", "direct", 2, 2, 0, tmp_path).memory_mb > 0


@pytest.mark.parametrize("work", [file_work.writing_agents, file_work.cached_items, file_work.csv_rows])
def test_orxtra_does_the_work_on_files(work, tmp_path):
    assert work(2, tmp_path).state_mb > 0


@pytest.mark.parametrize("work", [file_work.isolated_items, file_work.worktree_loop])
def test_both_ways_of_isolating_change_the_files(work, tmp_path):
    file_work.make_repository(tmp_path / "original", 3)
    work(tmp_path / "original", 2, tmp_path / "copy")
    assert (tmp_path / "copy/part0/file1.txt").read_text().endswith("more\n")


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

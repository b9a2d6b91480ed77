"""What a cluster costs per task, and what more workers buy. Prints the tables of docs/clusters.md.

    python benchmarks/cluster.py

It takes a few minutes. The scheduler and eight one-slot workers all run on this machine's loopback.
"""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster, as_completed

ORXTRA = Path(sys.executable).with_name("orxtra")
QUICK_TASKS = 1000
WAITING_TASKS, WAIT = 32, 0.5
SIZES = (1, 2, 4, 8)
WORKFLOW = """
[workflow]
name = "benchmark"

[[tasks]]
name = "each"
runs_on = "any"
for_each = {items}
command = "{command}"
"""


def run_orxtra(command: str, tasks: int, jobs: int, cluster: str | None) -> tuple[float, float]:
    """Seconds from the first task's start to the last one's end, and the CPU seconds of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "workflow.toml").write_text(WORKFLOW.format(items=list(range(tasks)), command=command))
        flags = ["--json", "--jobs", str(jobs), *(["--cluster", cluster] if cluster else [])]
        before = children_cpu()
        ended = subprocess.run([ORXTRA, "run", "workflow.toml", *flags], cwd=folder, capture_output=True, check=True)
    whole = next(task for task in json.loads(ended.stdout)["tasks"] if task["path"] == "each")
    return whole["duration_ms"] / 1000, children_cpu() - before


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_plain_dask(client: Client, tasks: int, jobs: int) -> float:
    def submit():
        return client.submit(subprocess.call, "true", shell=True, pure=False)

    began = time.perf_counter()
    running = as_completed([submit() for _ in range(jobs)], with_results=True)
    for ended, _ in enumerate(running):
        if ended + jobs < tasks:
            running.add(submit())
    return time.perf_counter() - began


def main() -> None:
    cluster = LocalCluster(
        n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=logging.ERROR
    )
    with cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        print(f"{os.cpu_count()} cores. {WAITING_TASKS} tasks of `sleep {WAIT}`:\n")
        print("| one-slot workers | seconds | speed-up | of linear |\n|---|---|---|---|")
        seconds = {}
        for size in SIZES:
            cluster.scale(size)
            client.wait_for_workers(size)
            seconds[size], _ = run_orxtra(f"sleep {WAIT}", WAITING_TASKS, size, address)
            gain = seconds[1] / seconds[size]
            print(f"| {size} | {seconds[size]:.2f} | {gain:.2f} | {gain / size:.0%} |", flush=True)

        print(f"\nMilliseconds per task, for {QUICK_TASKS:,} tasks of `true`:\n")
        print("| | one at a time | eight at a time |\n|---|---|---|")
        measures = {
            "orxtra, no cluster": lambda jobs: run_orxtra("true", QUICK_TASKS, jobs, None)[0],
            "orxtra on the cluster": lambda jobs: run_orxtra("true", QUICK_TASKS, jobs, address)[0],
            "plain Dask (`Client.submit`)": lambda jobs: run_plain_dask(client, QUICK_TASKS, jobs),
        }
        for name, measure in measures.items():
            print(f"| {name} |", *(f"{measure(jobs) / QUICK_TASKS * 1000:.1f} |" for jobs in (1, 8)), flush=True)

        few, many = (run_orxtra("true", tasks, 8, address)[1] for tasks in (1, 1 + QUICK_TASKS))
        each = (many - few) / QUICK_TASKS
        print(f"\nThe owner spends {each * 1000:.1f} ms of CPU on a task, so it can feed {1 / each:.0f} a second.\n")
        print("| tasks that last | slots that one owner keeps busy, at half of its core |\n|---|---|")
        for lasts in (0.1, 1, 10):
            print(f"| {lasts:g} s | {float(f'{lasts / each / 2:.2g}'):,.0f} |")


if __name__ == "__main__":
    main()

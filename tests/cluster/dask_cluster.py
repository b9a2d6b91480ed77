"""A real `dask scheduler` and real `dask worker` processes, on the loopback."""

import json
import os
import socket
import subprocess
import sys

from tests.support.project import eventually

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._workers = []
        contact = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", contact)
        eventually(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    def add_worker(self, *flags, **env):
        """Returns once it has joined. It has one slot, and its `name` is what ORXTRA_WORKER says."""
        worker = self._start("worker", self.address, "--no-nanny", "--nthreads", "1", *flags, **env)
        self._workers.append(worker)
        worker.name = f"{socket.gethostname()}:{worker.pid}"
        eventually(lambda: "Registered to" in worker.log.read_text())
        return worker

    def remove_workers(self):
        while self._workers:
            worker = self._workers.pop()
            worker.kill()
            worker.wait()

    def close(self):
        self.remove_workers()
        self.scheduler.kill()
        self.scheduler.wait()

    def _start(self, *args, **env):
        log = self._folder / f"{os.urandom(4).hex()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *map(str, args), *LOOPBACK],
                cwd=self._folder,
                env={"PATH": os.environ["PATH"], "DASK_TEMPORARY_DIRECTORY": str(self._folder), **env},
                stdout=file,
                stderr=file,
            )
        process.log = log
        return process

import contextlib
import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.system.test_processes import eventually

PRIVATE = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    """Dask's own commands, each in a directory of its own, on this machine's loopback only."""

    def __init__(self, directory):
        self.directory, self.processes = directory, {}
        file = directory / "scheduler.json"
        self._start("scheduler", ["scheduler", "--port=0", f"--scheduler-file={file}"], {})
        assert eventually(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, name, *options, **env):
        own = {
            "NUMERICS_CACHE": str(self.directory / name / "cache"),
            "NUMERICS_GPU_LOCKS": str(self.directory / "gpu-locks"),
        }
        words = ["worker", self.address, "--nthreads=1", f"--name={name}", *options]
        self._start(name, [*words, "--local-directory=."], own | env)

    def wait_for(self, *names):
        logs = [self.directory / name / "log" for name in names]
        assert eventually(lambda: all("Registered to" in log.read_text() for log in logs))

    def kill(self, name):
        process = self.processes.pop(name)
        # A nanny's worker would outlive it for a moment. The worker's own children must not.
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children():
                if "multiprocessing" in " ".join(child.cmdline()):
                    child.kill()
        process.kill()
        process.wait()

    def _start(self, name, words, env):
        (self.directory / name).mkdir()
        with (self.directory / name / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *PRIVATE],
                cwd=self.directory / name,
                env=os.environ | env,
                stdout=log,
                stderr=log,
            )


@pytest.fixture
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    for name in reversed(list(started.processes)):
        started.kill(name)

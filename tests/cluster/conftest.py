import contextlib
import multiprocessing
import os
import shlex
import socket
import sys

import psutil
import pytest

from tests.cluster import forked
from tests.system.test_processes import eventually
from tests.test_docs import ROOT, blocks

PRIVATE = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
EMPTY_LIBRARY = """#!/bin/sh
for word; do [ "$last" = -o ] && : > "$word"; last=$word; done
"""


class Cluster:
    """Dask's own commands, each in a directory of its own, on this machine's loopback only.

    It starts with the commands of the docs: a scheduler, and a worker named "first".
    """

    def __init__(self, directory):
        self.directory, self.processes = directory, {}
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload(forked.PRELOADED)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = str(free.getsockname()[1])
        (block,) = blocks(ROOT / "docs/many-machines.md", "console")
        lines = block.replace("\\\n", "").replace("8786", port).splitlines()
        scheduler, worker, self.documented_run = (shlex.split(line)[2:] for line in lines)
        # Each worker must offer the emulator, but none executes on it.
        (directory / "cc").write_text(EMPTY_LIBRARY)
        (directory / "cc").chmod(0o755)
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", scheduler, {})
        self._start("first", worker, {})
        self.wait_for("first")

    def add_worker(self, name, *options, **env):
        words = ["worker", self.address, "--nthreads=1", f"--name={name}", *options, *PRIVATE]
        self._start(name, words, env)

    def log(self, name):
        return (self.directory / name / "log").read_text()

    def wait_for(self, *names):
        assert eventually(lambda: all("Registered to" in self.log(name) for name in names))

    def kill(self, name):
        process = self.processes.pop(name)
        # A nanny's worker would outlive it for a moment. The worker's own children must not.
        with contextlib.suppress(psutil.Error):
            own = psutil.Process(process.pid)
            for child in own.children():
                if child.cmdline() == own.cmdline():
                    child.kill()
        process.kill()
        process.join()

    def _start(self, name, words, env):
        home = self.directory / name
        home.mkdir()
        (home / "log").touch()
        own = {
            "NUMERICS_CACHE": str(home / "cache"),
            "NUMERICS_GPU_LOCKS": str(self.directory / "gpu-locks"),
            "CC": str(self.directory / "cc"),
        }
        # Another import path needs a new Python.
        python = sys.executable if "PYTHONPATH" in env else None
        arguments = words, home, os.environ | own | env, python
        self.processes[name] = self._forks.Process(target=forked.dask_command, args=arguments)
        self.processes[name].start()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    for name in reversed(list(started.processes)):
        started.kill(name)

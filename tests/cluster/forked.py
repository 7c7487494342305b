"""Runs a `dask` command in a fork of a process that has imported Dask and the harness already."""

import os
import runpy
import sys

PRELOADED = [
    __name__,
    "dask.cli",
    "distributed.cli.dask_scheduler",
    "distributed.cli.dask_worker",
    "harness.runs.cluster.tasks",
]
_SETTINGS = {
    "distributed.worker.multiprocessing-method": "fork",
    # An idle worker otherwise spends a good part of a core on watching itself.
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def dask_command(words, home, env, python):
    os.chdir(home)
    log = os.open("log", os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    if python:
        os.execve(python, [python, "-m", "dask", *words], env)
    import dask

    os.environ.clear()
    os.environ.update(env)
    dask.config.set(_SETTINGS | {"temporary-directory": str(home)})
    sys.argv = ["dask", *words]
    runpy.run_module("dask", run_name="__main__")

"""Times a command, with all its children."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

from harness.runs.store import open_run

NUMERICS = [sys.executable, "-m", "harness"]


@dataclass
class Taken:
    wall: float
    cpu: float
    out: str


def taken(command, env=None, shell=False):
    started = time.perf_counter()
    process = subprocess.Popen(
        command if shell else list(map(str, command)),
        shell=shell,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    with process.stdout:
        out = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    wall = time.perf_counter() - started
    return Taken(wall, usage.ru_utime + usage.ru_stime, out)


def median(command, env=None, times=5):
    return sorted((taken(command, env) for _ in range(times)), key=lambda t: t.wall)[times // 2]


def run(directory, name, *words, numerics=NUMERICS):
    measured = taken([*numerics, "run", *words, "--out", directory / name])
    finished = open_run(directory / name)
    assert finished.complete
    return measured, finished.results

"""The PyTorch worker's main loop: loads torch once, then runs one job per line of input."""

import gc
import json
import os
import sys
import warnings
from functools import partial
from typing import Any

import torch

from harness.frontend.worker import contexts, export, jobs
from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.workers import LINE_BYTES
from harness.system import host


def prepare(kind: str) -> None:
    if kind == "export":
        export.warm_up()
        with Lockstep(1, {}):
            torch.ones(2, dtype=torch.half).exp()
        contexts.prepare()
    # After this, gc.get_objects() lists only what a case has created.
    gc.freeze()
    gc.enable()


def serve() -> None:
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(1)
    # A case that reads its standard input must not eat the next job.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    answers = os.dup(1)
    for line in requests:
        job = json.loads(line)
        if "kind" not in job:  # meant for a job that was killed while it waited
            continue
        say, status = partial(_say, answers, job["marker"]), 0
        if job["kind"] != "prepare":
            status = host.call_in_fork(
                partial(jobs.do, job, say, lambda: json.loads(requests.readline())["directory"])
            )
        else:
            prepare(job["for"])
        sys.stderr.flush()
        say({"status": status})


def _say(pipe: int, marker: str, message: dict[str, Any]) -> None:
    """Sends a message among the case's own output, in marked lines. The last of them is empty."""
    text, size = json.dumps(message), LINE_BYTES - len(marker) - 2
    for start in [*range(0, len(text), size), len(text)]:
        os.write(pipe, f"\n{marker}{text[start : start + size]}\n".encode())


if __name__ == "__main__":
    serve()

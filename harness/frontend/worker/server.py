"""The PyTorch worker's main loop: loads torch once, then runs one job per line of input."""

import gc
import json
import os
import sys
import warnings
from functools import partial

import torch

from harness.frontend.worker import export, jobs
from harness.frontend.worker.lockstep import Lockstep
from harness.system import host


def prepare(kind: str) -> None:
    if kind == "export":
        export.warm_up()
        with Lockstep(1, {}):
            torch.ones(2, dtype=torch.half).exp()
    # After this, gc.get_objects() lists only what a case has created.
    gc.freeze()
    gc.enable()


def serve() -> None:
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(1)
    # A case that reads its standard input must not eat the next job.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        job = json.loads(line)
        status = 0
        if job["kind"] != "prepare":
            status = host.call_in_fork(partial(jobs.do, job))
        else:
            prepare(job["for"])
        sys.stderr.flush()
        print(f"\n{job['marker']} {status}", flush=True)


if __name__ == "__main__":
    serve()

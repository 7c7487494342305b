"""Times a case's reference from PyTorch, and from the linalg that IREE lowers the case to.

Both run here, one after the other on one thread, and are timed in CPU seconds. It exits 1 if the
linalg takes too many times as long.
"""

import argparse
import gc
import sys
import tempfile
import time
from pathlib import Path

import torch

from harness.core.variant import ALL_VARIANTS
from harness.frontend.worker import loading
from harness.frontend.worker.program import Program
from harness.frontend.worker.readers.program import case_of
from harness.frontend.worker.reference import evaluate
from harness.iree import parser as mlir
from harness.runs import planning
from harness.runs.request import Request

MOST_TIMES = 3


def seconds(load, variant):
    gc.collect()
    gc.freeze()  # a program takes every tensor that is not frozen for its own
    started = time.process_time()
    evaluate(Program(load(), ALL_VARIANTS[variant]))
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="vae_conv")
    request = Request(selectors=(parser.parse_args().case,), backends=("cpu",), variants=("f16",))
    torch.set_num_threads(1)
    with planning.open_evaluator(request) as evaluator, tempfile.TemporaryDirectory() as directory:
        (cell,) = planning.plan(request, evaluator)
        bundle, lowered, case = evaluator.bundle(cell), Path(directory, "linalg.mlir"), cell.case
        mlir.lower(bundle.program.read_text("utf-8"), lowered, evaluator.prepare(cell).toolchain)
        own = seconds(
            lambda: loading.load_case(Path(case.file), case.function, dict(case.params), 0), "f16"
        )
        read = seconds(lambda: case_of(bundle, lowered.name, lowered), "as-is")
    print(f"{case.name}: {own:.1f} s from PyTorch, {read:.1f} s from linalg: {read / own:.2f}×")
    return int(read > MOST_TIMES * own)


if __name__ == "__main__":
    sys.exit(main())

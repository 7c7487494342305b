"""Measures the emulator in GFLOP for each second of CPU time, with start-up and decoding."""

import argparse
import re
import resource
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.emulator.catalogue import BACKENDS
from harness.backends import emulated
from harness.pipeline.judging import judge_bundle
from harness.runs import planning
from harness.runs.request import Request
from tests.emulator.tools import disassembly

CASES = ("sd3_to_q", "unet_conv", "unet_conv3x3_320_640", "unet_self_640")


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(cell, evaluator, scratch):
    bundle = evaluator.bundle(cell)
    compiled = evaluator.compile(cell, bundle)
    if compiled.failure:
        raise compiled.failure
    before = cpu_seconds_of_children()
    executed = evaluator.execute(cell, bundle, compiled.module)
    seconds = cpu_seconds_of_children() - before
    if executed.failure:
        raise executed.failure
    listing = disassembly(compiled.module.read_bytes(), scratch)
    gflop = bundle.facts.flops / 1e9
    return {
        "case": cell.case.name,
        "variant": cell.variant,
        "backend": cell.backend,
        "matrix instructions": " ".join(sorted({*re.findall(r"v_(?:s?mf|wm)ma\w+", listing)})),
        "status": judge_bundle(bundle, executed.outputs).status,
        "GFLOP": gflop,
        "CPU seconds": seconds,
        "GFLOP/s": gflop / seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=CASES)
    parser.add_argument("--variant", default="f16")
    arguments = parser.parse_args()
    request = Request(
        selectors=tuple(arguments.selectors),
        backends=BACKENDS,
        variants=(arguments.variant,),
        devices=(emulated.URI,),
    )
    with planning.open_evaluator(request) as evaluator, tempfile.TemporaryDirectory() as scratch:
        cells = planning.plan(request, evaluator)
        rows = [measured(cell, evaluator, Path(scratch)) for cell in cells]
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".2f"))


if __name__ == "__main__":
    sys.exit(main())

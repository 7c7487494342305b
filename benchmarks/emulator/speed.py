"""Times the emulator with its checks, without them, and as an earlier commit had it.

All three execute the same module in turn, with start-up and decoding, on all cores.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from harness.backends import emulated
from harness.core.errors import CellError
from harness.iree import driver, runtime
from harness.runs import planning
from harness.runs.request import Request

CASES = ("sd3_to_q", "unet_conv", "unet_conv3x3_320_640", "unet_self_640")
BACKENDS = ("rocm:gfx942", "rocm:gfx1100")
# Run in the other commit's tree, so that it builds its own library and names its own decoder.
BUILD = """
import json, subprocess, sys
from pathlib import Path
from harness.emulator import build

def run(command):
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr

decode = ["env", f"PYTHONPATH={Path.cwd()}", sys.executable, "-P", "-m", build.DECODER_MODULE]
built = build.build(Path("built").resolve(), sys.argv[2:], sys.argv[1], decode, run)
print(json.dumps(built.environment("")))
"""


def emulator_at(commit, directory):
    """Returns the variables that select that commit's emulator, but for the chip."""
    tree = subprocess.run(["git", "archive", commit, "harness"], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", directory], input=tree.stdout, check=True)
    compiler, disassembler = emulated.tools()
    command = [sys.executable, "-c", BUILD, disassembler, *compiler]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    built = subprocess.run(command, cwd=directory, env=env, capture_output=True, check=True)
    return {name: value for name, value in json.loads(built.stdout).items() if value}


def clocks():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic(), usage.ru_utime + usage.ru_stime


def measured(cell, evaluator, ways):
    bundle, prepared = evaluator.bundle(cell), evaluator.prepare(cell)
    compiled, device = evaluator.steps.compile(cell, bundle), prepared.target.device
    if compiled.failure or driver.is_needed(bundle):
        return None
    row = {"cell": cell.label, "GFLOP": bundle.facts.flops / 1e9}
    outputs = set()
    for way, env in ways.items():

        def execute(more, env=env):
            flags, variables = [f"--device={device.uri}"], {**device.env, **env, **more}
            return runtime.execute(
                bundle,
                [compiled.module],
                flags,
                variables,
                prepared.toolchain,
                evaluator.cache,
                1e5,
            )

        before = clocks()
        executed = device.examined(execute({}), execute)  # with any trials
        row[way], row[f"{way}, CPU"] = (b - a for a, b in zip(before, clocks(), strict=True))
        if executed.failure:
            raise CellError(
                executed.failure.status, f"{cell.label}, {way}: {executed.finished.output}"
            )
        outputs.add(tuple(output.tobytes() for output in executed.outputs))
    return row | {"same bits": len(outputs) == 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=CASES)
    parser.add_argument("--backend", action="append")
    parser.add_argument("--variant", default="f16")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--beside", metavar="COMMIT", help="also time that commit's emulator")
    arguments = parser.parse_args()
    request = Request(
        selectors=tuple(arguments.selectors),
        sets=tuple(arguments.set),
        backends=tuple(arguments.backend or BACKENDS),
        variants=(arguments.variant,),
        devices=(emulated.URI,),
    )
    with planning.open_evaluator(request) as evaluator, tempfile.TemporaryDirectory() as scratch:
        ways = {"checked": {}, "unchecked": {"NUMERICS_EMULATOR_CHECKS": "0"}}
        if arguments.beside:
            ways[arguments.beside] = emulator_at(arguments.beside, Path(scratch))
        cells = planning.plan(request, evaluator)
        table = pd.DataFrame(filter(None, (measured(cell, evaluator, ways) for cell in cells)))
    print(table.to_markdown(index=False, floatfmt=".2f"), end="\n\nIn seconds. ")
    for way in list(ways)[1:]:
        wall, cpu = (table[f"checked{c}"].sum() / table[f"{way}{c}"].sum() for c in ("", ", CPU"))
        print(f"Checked over {way}: {wall:.2f} in time, {cpu:.2f} in CPU time.")
    return int(not table["same bits"].all())


if __name__ == "__main__":
    sys.exit(main())

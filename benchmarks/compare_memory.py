"""Prints the peak memory of `numerics compare` over its bound: 3× both files' size plus 200 MB.

python -m benchmarks.compare_memory [MEGABYTES [CASE ...]]
"""

import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from harness.core.number_types import BY_MLIR

# The shape, where -1 takes up the size; the type; the format.
CASES = {
    "square": ((-1, 4096), "f32", "npy"),
    "column": ((-1, 1), "f32", "npy"),
    "row": ((-1,), "f16", "raw"),
    "pairs": ((-1, 2), "bf16", "safetensors"),
    "wide": ((-1, 2**19), "f16", "npy"),
    "axes": ((-1, *[2, 1] * 12, 2, 2, 2, 2), "f16", "npz"),
    "fortran": ((-1, 4096), "i8", "fortran"),
    "bool": ((-1, 1), "i1", "npy"),
    "compressed": ((-1,), "f16", "compressed"),
    "compressed-column": ((-1, 1), "f32", "compressed"),
    "compressed-fortran": ((-1, 4096), "f32", "compressed-fortran"),
    "many": ((-1, 32, 64), "i8", "many"),
}
MOST_TENSORS = 10_000


def write(path, shape, element, form, is_wrong):
    dtype = BY_MLIR[element].dtype
    seeds = np.ones(1) if "compressed" in form else np.random.default_rng(0).normal(0, 9, 10_007)
    seeds = seeds.astype(dtype)
    if is_wrong:  # nearly every element, which costs most to describe
        seeds = (seeds == 0).astype(dtype)
    array = np.tile(seeds, math.prod(shape) // len(seeds) + 1)[: math.prod(shape)].reshape(shape)
    array = np.asfortranarray(array) if "fortran" in form else array
    if form == "many":
        save_file({f"layer{n}.out": part for n, part in enumerate(array[:MOST_TENSORS])}, path)
    elif form == "safetensors":
        save_file({"x": array}, path)
    elif form == "raw":
        array.tofile(path)
    else:
        save = (
            np.savez_compressed if "compressed" in form else np.savez if form == "npz" else np.save
        )
        with path.open("wb") as file:
            save(file, array)


def measure(name, megabytes, directory):
    shape, element, form = CASES[name]
    count = megabytes * 10**6 / BY_MLIR[element].bytes / math.prod(shape[1:])
    shape = (math.ceil(count), *shape[1:])
    suffix = ".safetensors" if form in ("many", "safetensors") else ""
    right, wrong = (directory / f"{stem}{suffix}" for stem in ("right", "wrong"))
    stated = "x".join([*map(str, shape), f"{element}=@"]) if form == "raw" else ""
    for status, path in enumerate((right, wrong)):
        # A child's peak starts at its parent's, so this process must stay small.
        writer = multiprocessing.Process(target=write, args=(path, shape, element, form, status))
        writer.start()
        writer.join()
        command = [
            sys.executable,
            "-m",
            "harness",
            "compare",
            f"{stated}{path}",
            f"{stated}{right}",
        ]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, ended, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ended)
        assert process.returncode == status
        files, peak = (
            (path.stat().st_size + right.stat().st_size) / 1e6,
            usage.ru_maxrss * 1024 / 1e6,
        )
        print(
            f"{name:<19}{element:<5}{('pass', 'mismatch')[status]:<9}files {files:6,.0f} MB, peak "
            f"{peak:6,.0f} MB, {peak / (3 * files + 200):.2f} of the bound, "
            f"{time.perf_counter() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, float(sys.argv[1]) if sys.argv[1:] else 191, Path(scratch))

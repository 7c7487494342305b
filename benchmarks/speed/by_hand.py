"""The way it is done without the harness: export, compile, run and compare, a cell at a time.

It reads the cells from a JSON file, and shares no code with the harness but the cases themselves.
"""

import copy
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from iree.compiler.extras.fx_importer import FxImporter

TOOLS = Path(sys.executable).parent


class Wrapped(torch.nn.Module):
    def __init__(self, program, computed_in):
        super().__init__()
        self.program, self.computed_in = program, computed_in

    def forward(self, *inputs):
        own = [x.to(self.computed_in, copy=True) if x.is_floating_point() else x for x in inputs]
        result = self.program(*own)
        results = own[:1] if result is None else result if isinstance(result, tuple) else [result]
        return tuple(x.half() if x.is_floating_point() else x for x in results)


def evaluate(cell, directory):
    sys.path.insert(0, str(Path(cell["file"]).parent))
    torch.manual_seed(0)
    case = getattr(importlib.import_module(Path(cell["file"]).stem), cell["function"])
    # Weights in a closure cannot be cast, so they become inputs. That only makes this faster.
    unfrozen = {"frozen": False} if "frozen" in cell["params"] else {}
    program, inputs = case(**cell["params"] | unfrozen)
    inputs = tuple(x.half() if x.is_floating_point() else x for x in inputs)
    dtype = torch.float16 if cell["variant"] == "f16" else torch.float32
    with torch.no_grad():
        wanted = Wrapped(copy.deepcopy(program), torch.float32).half().float()(*inputs)
        exported = torch.export.export(Wrapped(program, dtype).half().to(dtype), inputs)
    # IREE takes neither an update in place nor `mT`.
    if any(re.search(r"_\.|\.mT\.", str(node.target)) for node in exported.graph.nodes):
        exported = exported.run_decompositions({})
    importer = FxImporter()
    importer.import_frozen_program(exported)
    source, module = directory / "program.mlir", directory / "module.vmfb"
    source.write_text(str(importer.module_op))

    command = [TOOLS / "iree-compile", source, *cell["compiler_flags"], "-o", module]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        return "compile-error"
    if not cell["device"]:
        return "compiled"
    command = [TOOLS / "iree-run-module", f"--module={module}", f"--device={cell['device']}"]
    for index, tensor in enumerate(inputs):
        np.save(directory / f"input_{index}.npy", tensor.numpy())
        command.append(f"--input=@{directory}/input_{index}.npy")
    files = [directory / f"output_{index}.npy" for index in range(len(wanted))]
    command += ["--function=main", *(f"--output=@{file}" for file in files)]
    env = os.environ | cell["env"]
    if subprocess.run(command, capture_output=True, check=False, env=env).returncode:
        return "run-error"
    pairs = zip(files, wanted, strict=True)
    return "pass" if all(np.allclose(np.load(f), w, 1e-2, 1e-2) for f, w in pairs) else "mismatch"


if __name__ == "__main__":
    listing = Path(sys.argv[1])
    print(json.dumps([evaluate(cell, listing.parent) for cell in json.loads(listing.read_text())]))

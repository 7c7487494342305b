"""A directory that shows a fault with IREE's own tools, and needs nothing of the harness."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np

from harness.iree import diagnostics
from harness.iree.flags import with_files_copied
from harness.pipeline.evaluator import Evaluator, Outcome
from harness.questions.repro_report import report, without_local_paths
from harness.system import host, processes
from harness.values.bundle import Bundle
from harness.values.cell import Cell
from harness.values.expected import Array, short_type_name
from harness.values.result import Result
from harness.values.status import Status
from harness.verdict import checks
from harness.verdict.comparison import Comparison

_CHECK = '''"""Exits with 1 if an output is further from the expected one than its limits allow."""

import sys

import numpy as np

wrong = False
for n in range({count}):
    wanted, limits = np.load(f"reference_{{n}}.npy"), np.load(f"limits_{{n}}.npy")
    if {raw}[n]:  # bf16, which is the upper half of an f32
        actual = (np.fromfile(f"output_{{n}}.bin", "u2").astype("u4") << 16).view("f4")
        actual = actual.reshape(wanted.shape)
    else:
        actual = np.load(f"output_{{n}}.npy")
    same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    with np.errstate(invalid="ignore"):
        error = np.where(same, 0, np.abs(actual.astype("f8") - wanted))
    beyond = np.count_nonzero(~(error <= limits))
    rms = np.sqrt(np.mean(error**2))
    print(f"output {{n}}: {{beyond}} of {{error.size}} elements wrong, RMS error {{rms:.3g}}")
    wrong |= bool(beyond) or not rms <= {rms_limits}[n]
sys.exit(int(wrong))
'''


def write_repro(cell: Cell, outcome: Outcome, evaluator: Evaluator, directory: Path) -> bool | None:
    """Whether the script then failed as it should; None where it could not be tried."""
    bundle, prepared = outcome.bundle, evaluator.prepare(cell)
    assert bundle
    program = without_local_paths(bundle.program.read_text("utf-8"))
    (directory / "program.mlir").write_text(program, "utf-8")
    flags = [with_files_copied(flag, directory) for flag in prepared.compiler_flags]
    commands = [["iree-compile", "program.mlir", *flags, "-o", "module.vmfb"]]

    device = prepared.target.device
    if device and outcome.result.executed_on:
        # Older runtimes open a software device only by its full name.
        uri = device.uri if device.executed_on == "software" else device.uri.partition(":")[0]
        run = ["iree-run-module", "--module=module.vmfb", f"--function={bundle.entry}"]
        run += [f"--device={uri}", *(with_files_copied(f, directory) for f in cell.runtime_flags)]
        for index, tensor in enumerate(bundle.inputs):
            file = Path(shutil.copy(bundle.input_path(index), directory)).name
            run.append(f"--input={tensor.as_argument(file)}")
        outputs = evaluator.outputs(cell, bundle) if outcome.verdict else None
        commands += _checked(run, bundle, outputs, directory)

    _write_scripts(commands, directory)
    (directory / "README.md").write_text(report(outcome, prepared, commands), "utf-8")
    if host.WINDOWS:
        return None
    tools = [str(prepared.toolchain.compiler.parent), str(prepared.toolchain.runtime.parent)]
    path = os.pathsep.join([*tools, str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    env = {**(device.env if device else {}), "PATH": path}
    before = set(directory.iterdir())
    tried = processes.run(
        ["sh", "repro.sh"], timeout=evaluator.settings.timeout, env=env, cwd=directory
    )
    has_compiled = (module := directory / "module.vmfb").is_file() and module.stat().st_size > 0
    for made in set(directory.iterdir()) - before:
        made.unlink() if made.is_file() else shutil.rmtree(made)
    return _shows(outcome.result, tried, has_compiled)


def _shows(result: Result, tried: processes.Finished, has_compiled: bool) -> bool:
    """Whether the script failed at the same step, and in the same way."""
    if tried.returncode == 0 or has_compiled != (result.executed_on is not None):
        return False
    if result.status is Status.MISMATCH:
        return re.search(r"\[FAILED\]|elements wrong", tried.output) is not None
    read = diagnostics.runtime_failure if has_compiled else diagnostics.compile_failure
    failure = read(tried, 0)
    is_worded = result.status in (Status.COMPILE_ERROR, Status.RUN_ERROR)
    same_words = diagnostics.signature(failure.cause) == result.signature
    return failure.status is result.status and (same_words or not is_worded)


def _checked(
    run: list[str], bundle: Bundle, outputs: list[Array] | None, directory: Path
) -> list[list[str]]:
    """With IREE's own comparison where one threshold tells the fault from rounding."""
    expected = [bundle.expected(index) for index in range(len(bundle.outputs))]
    files = [f"expected_{n}{tensor.suffix}" for n, tensor in enumerate(bundle.outputs)]
    comparisons, limits = [], []
    for n, (tensor, own) in enumerate(zip(bundle.outputs, expected, strict=True)):
        fits = outputs is not None and not checks.structure(outputs[n], own)
        with np.errstate(all="ignore"):
            c = Comparison(outputs[n] if outputs and fits else own.yardstick, own)
            limits.append(checks.allowed_errors(c, bundle.bound))
        comparisons.append(c)
        tensor.save(directory / files[n], c.yardstick.astype(c.dtype).reshape(tensor.shape))

    # IREE compares with PyTorch's result, which has an error of its own.
    widest = max(
        float((limit + np.abs(c.yardstick_error)).max(initial=0))
        for c, limit in zip(comparisons, limits, strict=True)
    )
    worst = max(
        float(np.nan_to_num(np.abs(c.actual - c.yardstick.astype("f8")), nan=np.inf).max(initial=0))
        for c in comparisons
    )
    is_plain = all(
        t.suffix == ".npy" and c.floating for t, c in zip(bundle.outputs, comparisons, strict=True)
    )
    is_plain = is_plain and all(
        np.isfinite(c.yardstick).all() and c.expected.choice_indices is None for c in comparisons
    )
    if is_plain and (outputs is None or worst > 1.1 * widest):
        types = sorted({short_type_name(tensor.dtype) for tensor in bundle.outputs})
        thresholds = [f"--expected_{name}_threshold={widest:.3g}" for name in types]
        return [[*run, *(f"--expected_output=@{file}" for file in files), *thresholds]]

    for n, (tensor, c) in enumerate(zip(bundle.outputs, comparisons, strict=True)):
        np.save(directory / f"reference_{n}.npy", c.reference.reshape(tensor.shape))
        np.save(directory / f"limits_{n}.npy", limits[n].reshape(tensor.shape))
    raw = [tensor.suffix == ".bin" for tensor in bundle.outputs]
    rms_limits = [checks.allowed_rms(c, bundle.bound) for c in comparisons]
    script = _CHECK.format(
        count=len(raw), raw=raw, rms_limits=repr(rms_limits).replace("inf", "np.inf")
    )
    (directory / "check.py").write_text(script, "utf-8")
    written = (f"--output=@output_{n}{tensor.suffix}" for n, tensor in enumerate(bundle.outputs))
    return [[*run, *written], ["python3", "check.py"]]


def _write_scripts(commands: list[list[str]], directory: Path) -> None:
    purpose = "# Fails while the fault is there. It needs IREE's tools on the PATH."
    posix = ["#!/bin/sh", purpose, "set -e", 'cd "$(dirname "$0")"', *map(shlex.join, commands)]
    (directory / "repro.sh").write_text("\n".join(posix) + "\n", "utf-8", newline="\n")
    (directory / "repro.sh").chmod(0o755)

    def quoted(word: str) -> str:
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"

    lines = ["#Requires -Version 7.3", purpose, "Set-Location $PSScriptRoot"]
    lines.append("$ErrorActionPreference = 'Stop'")
    for tool, *words in commands:
        lines.append(" ".join([tool.removesuffix("3"), *map(quoted, words)]))
        lines.append("if ($LASTEXITCODE -ne 0) { exit 1 }")
    (directory / "repro.ps1").write_text("\n".join(lines) + "\n", "utf-8")

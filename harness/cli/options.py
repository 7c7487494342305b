"""The options that several verbs share. Each fills the field of its name in a Request."""

import argparse
from typing import Any

from harness.core.cell import REQUIREMENTS, SOFTWARE_BUDGET, Settings
from harness.core.export_options import EXPORT_OPTIONS
from harness.core.variant import VARIANTS


def _repeatable(group: Any, option: str, metavar: str, text: str, name: str | None = None) -> None:
    name = name or option.removeprefix("--").replace("-", "_") + "s"
    group.add_argument(option, action="append", dest=name, metavar=metavar, help=text)


def add_selection(parser: argparse.ArgumentParser) -> None:
    text = (
        "a catalogue name, glob or tag, FILE.py[::FUNCTION], FILE.pt2, FILE.mlir, FILE.onnx, or a "
        "directory of iree-test-suites"
    )
    parser.add_argument("selectors", nargs="*", metavar="SELECTOR", help=text)
    _repeatable(
        parser, "--suite", "NAME", "smoke, reported, full, faults or a tag; narrows selectors"
    )


def add_run_options(parser: argparse.ArgumentParser, *, with_results: bool = True) -> None:
    add_selection(parser)
    cells = parser.add_argument_group("cells (options with a value can repeat, except --iree)")
    _repeatable(cells, "--backend", "B", "llvm-cpu, vulkan[:TARGET], rocm[:CHIP] or cuda[:sm_NN]")
    _repeatable(cells, "--variant", "V", ", ".join(VARIANTS))
    _repeatable(cells, "--set", "NAME=VALUE", 'set or sweep: k=64,100 or k=127..130 or "s=(2,3)"')
    _repeatable(cells, "--seed", "N", "input seed; several as 1,2,3 or 0..9 (default 0)")
    _repeatable(cells, "--flag", "F", "a flag for iree-compile")
    _repeatable(cells, "--flagfile", "FILE", "a file of iree-compile flags")
    _repeatable(cells, "--preset", "NAME", "a named set of flags; see `numerics doctor`")
    text = "also run with no flags, with each flag alone, and with each flag removed"
    cells.add_argument("--each-flag", action="store_true", help=text)
    _repeatable(cells, "--runtime-flag", "F", "a flag for iree-run-module")
    text = (
        "a release, a nightly build (X.Y.ZrcDATE or latest-nightly; NUMERICS_IREE_INDEX names "
        "another index for them), or a build directory"
    )
    cells.add_argument("--iree", metavar="VERSION|DIR", help=text)

    for name, (values, text) in EXPORT_OPTIONS.items():
        _repeatable(cells, f"--{name}", "|".join(values), text, name)

    text = "run each case's gradient program: seeded cotangents in, gradients out"
    cells.add_argument("--backward", action="store_true", help=text)

    files = parser.add_argument_group(
        "for FILE.mlir, FILE.onnx, or a directory of iree-test-suites"
    )
    text = "one for each argument: a .npy, .npz, .safetensors or .pt, or 2x3xf16=@raw.bin"
    _repeatable(files, "--input", "TENSOR", f"{text} (default: generated)")
    text = "one for each result and then each updated argument, as for --input"
    _repeatable(files, "--expected", "TENSOR", text, "expected")
    text = "several are called in order, on shared state (default: the only one, or main)"
    _repeatable(files, "--function", "NAME", text)
    _repeatable(files, "--parameters", "[SCOPE=]FILE", "an archive, such as .irpa", "parameters")
    text = "the reference backend when there are no expected values (default llvm-cpu)"
    files.add_argument("--against", metavar="B", help=text)
    _repeatable(files, "--config", "FILE", "a suite's config: backend, flags, expected failures")

    how = parser.add_argument_group("execution")
    _repeatable(how, "--device", "URI", "the device for its backend, such as hip://1")
    text = "a command prefix for iree-run-module, such as a container or a job scheduler"
    how.add_argument("--launcher", metavar="COMMAND", help=text)
    text = "the launcher is an emulator: mark results as emulated"
    how.add_argument("--launcher-emulates", action="store_true", help=text)
    how.add_argument("--compile-only", action="store_true", help="compile, but do not execute")
    how.add_argument("--require", choices=REQUIREMENTS, help="fail cells that do not meet this")
    text = f"limit per cell on a software driver (default {SOFTWARE_BUDGET:g}) or emulator, or inf"
    how.add_argument("--budget", type=float, metavar="GFLOP", help=text)
    text = f"time limit for each step of a cell (default {Settings.timeout:g})"
    how.add_argument("--timeout", type=float, metavar="SECONDS", help=text)
    how.add_argument("--jobs", type=int, metavar="N", help="parallel cells (default: core count)")
    how.add_argument("--no-cache", action="store_true", help="do not read or write the cache")

    if not with_results:
        return
    machines = parser.add_argument_group("many machines")
    machines.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    text = "run only shard I of N; `numerics merge` joins the shards"
    machines.add_argument("--shard", metavar="I/N", help=text)
    results = parser.add_argument_group("results")
    results.add_argument("--out", metavar="DIR", help="an empty directory (default: in reports/)")
    results.add_argument("--resume", action="store_true", help="finish the run that is in --out")
    results.add_argument("--baseline", metavar="PATH", help="accepted results (default: golden/)")

"""What a run records about the machine, the tools and the request."""

import platform
from collections.abc import Sequence
from typing import Any

from harness.core.cell import Cell, Settings
from harness.frontend.builder import installed_version
from harness.importers.cases import MlirCase
from harness.iree import builds, flags, releases
from harness.pipeline.evaluator import Evaluator
from harness.runs.software import software
from harness.runs.store import cell_key
from harness.system import host
from harness.system.cache import key_of

_LIBRARIES = ("numerics-harness", "torch", "numpy", "iree-base-compiler")


def describe_machine(cells: Sequence[Cell], evaluator: Evaluator) -> dict[str, Any]:
    prepared = {cell.backend: evaluator.prepare(cell) for cell in cells}
    toolchain = next(iter(prepared.values())).toolchain
    versions = {name: installed_version(name) for name in _LIBRARIES}
    versions["fx-importer"] = versions.pop("iree-base-compiler")
    return {
        "versions": {"python": platform.python_version(), **versions},
        "iree": {
            "version": toolchain.version,
            "commit": toolchain.commit,
            "compiler": str(toolchain.compiler),
            "runtime": str(toolchain.runtime),
        },
        "machine": {
            "name": platform.node(),
            "system": platform.platform(),
            "cpu": host.cpu_name(),
            "cores": host.cpu_count(),
        },
        "backends": {
            name: {
                "target": p.target.name,
                "compiler_flags": p.compiler_flags,
                "device": device and device.name,
                "uri": device and device.uri,
                "driver": device and device.driver,
                "executed_on": device and device.executed_on,
            }
            for name, p in prepared.items()
            for device in [p.target.device]
        },
    }


def request_key(cells: Sequence[Cell], evaluator: Evaluator) -> str:
    """Returns a hash that is equal for two requests only if their results fit in one run."""
    settings, toolchain = evaluator.settings, evaluator.prepare(cells[0]).toolchain
    every_flag = {flag for cell in cells for flag in (*cell.flags, *cell.runtime_flags)}
    cases = dict.fromkeys(cell.case for cell in cells)
    return key_of(
        [(*cell_key(cell), cell.runtime_flags) for cell in cells],
        [case.fingerprint() for case in cases],
        [flags.fingerprint(flag) for flag in sorted(every_flag)],
        describe_machine(cells, evaluator)["backends"],
        (toolchain.fingerprint, builds.of_runtime(toolchain.runtime), software()),
        (settings.compile_only, str(settings.budget), *settings.launcher),
        [repr(case) for case in cases if isinstance(case, MlirCase)],  # with its config
    )


def command_for(cell: Cell, evaluator: Evaluator) -> str:
    """Returns the `numerics run` command that evaluates exactly this cell."""
    return host.quote(["numerics", "run", *arguments_for(cell, evaluator)])


def arguments_for(cell: Cell, evaluator: Evaluator) -> list[str]:
    """Returns that command's selector, and then its options."""
    settings, words = evaluator.settings, cell.case.arguments(cell)
    words += [f"--flag={flag}" for flag in cell.flags]
    words += [f"--runtime-flag={flag}" for flag in cell.runtime_flags]
    drivers = evaluator.prepare(cell).backend.drivers
    optional = [
        ("--iree", cell.toolchain and releases.pinned(cell.toolchain)),
        ("--seed", cell.seed),
        *(("--device", uri) for uri in settings.devices if uri.startswith(drivers)),
        ("--launcher", host.quote(settings.launcher)),
        ("--timeout", settings.timeout != Settings.timeout and f"{settings.timeout:g}"),
        ("--budget", settings.budget is not None and f"{settings.budget:g}"),
    ]
    words += [str(word) for pair in optional if pair[1] for word in pair]
    words += ["--launcher-emulates"] * settings.launcher_emulates
    words += ["--compile-only"] * settings.compile_only
    return words

"""What a run records about the machine, the tools and the request."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.given.cases import arguments_of
from harness.iree import builds, flags
from harness.pipeline.evaluator import Evaluator
from harness.programs.builder import installed_version
from harness.runs.software import software
from harness.system import host
from harness.system.cache import key_of
from harness.system.files import file_hash, relative_to_here
from harness.values.cell import Cell, Settings, as_literal, canonical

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
    """Equal for two requests only if their results could belong to one run."""
    settings, toolchain = evaluator.settings, evaluator.prepare(cells[0]).toolchain
    every_flag = {flag for cell in cells for flag in (*cell.flags, *cell.runtime_flags)}
    given = dict.fromkeys(cell.case for cell in cells if cell.case.given)
    return key_of(
        [
            (
                c.case.id,
                canonical(c.case.params),
                c.variant,
                c.backend,
                c.seed,
                c.flags,
                c.runtime_flags,
            )
            for c in cells
        ],
        [file_hash(Path(file)) for file in sorted({cell.case.file for cell in cells})],
        [flags.fingerprint(flag) for flag in sorted(every_flag)],
        describe_machine(cells, evaluator)["backends"],
        (toolchain.fingerprint, builds.of_runtime(toolchain.runtime), software()),
        (settings.compile_only, str(settings.budget), *settings.launcher),
        *((repr(case.given), evaluator.given.fingerprint(case)) for case in given),
    )


def command_for(cell: Cell, evaluator: Evaluator) -> str:
    return host.quote(["numerics", "run", *_cell_arguments(cell, evaluator)])


def _cell_arguments(cell: Cell, evaluator: Evaluator) -> list[str]:
    """What selects exactly this cell on the command line."""
    case, settings = cell.case, evaluator.settings
    if case.given:
        # A config would bring back the flags that a trial leaves out.
        words = arguments_of(case, with_config=cell.flag_trial is None)
    elif not case.function:
        words = [relative_to_here(case.file)]
    else:
        words = [f"{relative_to_here(case.file)}::{case.function}" if "::" in case.id else case.id]
    for name in case.overridden:
        words += ["--set", f"{name}={as_literal(case.params[name])}"]
    words += ["--backend", cell.backend, *([] if case.given else ["--variant", cell.variant])]
    words += [f"--flag={flag}" for flag in cell.flags]
    words += [f"--runtime-flag={flag}" for flag in cell.runtime_flags]
    drivers = evaluator.prepare(cell).backend.drivers
    optional = [
        ("--iree", cell.toolchain),
        ("--seed", cell.seed),
        *(("--device", uri) for uri in settings.devices if uri.startswith(drivers)),
        ("--launcher", host.quote(settings.launcher)),
        ("--timeout", settings.timeout != Settings.timeout and f"{settings.timeout:g}"),
        ("--budget", settings.budget != Settings.budget and f"{settings.budget:g}"),
    ]
    words += [str(word) for pair in optional if pair[1] for word in pair]
    words += ["--launcher-emulates"] * settings.launcher_emulates
    return words + ["--compile-only"] * settings.compile_only

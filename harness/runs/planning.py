"""Expands a request into its cells."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.backends.registry import DEFAULT_BACKENDS, backend_of_device, parse_backend
from harness.core.cell import NO_CASE, Case, Cell, Settings
from harness.core.errors import UsageError
from harness.core.variant import DEFAULT_VARIANTS, variant_named
from harness.frontend.sweep import parse_assignments, parse_values
from harness.importers.cases import MlirCase
from harness.importers.discovery import is_mlir_selector
from harness.iree.flags import read_flagfile
from harness.known_faults import suite
from harness.known_faults.listing import known_faults
from harness.pipeline.evaluator import Evaluator
from harness.runs import file_cells, selection
from harness.runs.presets import preset_flags
from harness.runs.request import Request
from harness.runs.scheduling import prepare_all
from harness.system import host
from harness.system.cache import Cache, cache_directory, size_limit_bytes

MAX_CELLS = 100_000
_MAX_SEED = 2**63


@contextlib.contextmanager
def open_evaluator(request: Request, *, concurrent: int | None = None) -> Iterator[Evaluator]:
    """Opens an evaluator that splits the cores among `concurrent` cells (default: --jobs)."""
    settings = Settings(
        timeout=request.timeout,
        budget=request.budget,
        devices=request.devices,
        launcher=_launcher_of(request),
        launcher_emulates=request.launcher_emulates,
        compile_only=request.compile_only,
        threads=max(1, host.cpu_count() // (concurrent or job_count(request))),
    )
    if request.no_cache:
        with tempfile.TemporaryDirectory(prefix="numerics-") as directory:
            yield Evaluator(Cache(Path(directory)), settings)
        return
    cache, limit = Cache(cache_directory()), size_limit_bytes()
    yield Evaluator(cache, settings)
    cache.trim(limit)


def _launcher_of(request: Request) -> tuple[str, ...]:
    try:
        words = shlex.split(request.launcher or "")
    except ValueError as error:
        raise UsageError(f"--launcher: {str(error).lower()}. Write it as in a shell.") from None
    if words and "/" in words[0]:  # it is started in the cache's directory
        words[0] = str(Path(words[0]).expanduser().absolute())
    return tuple(words)


def job_count(request: Request) -> int:
    return int(request.jobs or host.cpu_count())


def backends_of(request: Request) -> list[str]:
    distinct: dict[object, str] = {}
    for name in request.named_backends or DEFAULT_BACKENDS:
        distinct.setdefault(parse_backend(name), name)
    for uri in request.devices:
        needed = backend_of_device(uri)
        if all(parse_backend(name)[0] is not needed for name in distinct.values()):
            raise UsageError(
                f"--device {uri} serves no selected backend. Add --backend {needed.name}."
            )
    return list(distinct.values())


def variants_of(request: Request) -> list[str]:
    names = [name.strip() for text in request.variants for name in text.split(",")]
    return list(dict.fromkeys(variant_named(name).name for name in names or DEFAULT_VARIANTS))


def seeds_of(request: Request) -> list[int]:
    seeds = []
    for text in request.seeds or ["0"]:
        try:
            seeds += parse_values(text)
        except ValueError as error:
            raise UsageError(f"--seed {text}: {error}.") from None
    if not all(type(seed) is int and 0 <= seed < _MAX_SEED for seed in seeds):
        raise UsageError("--seed takes whole numbers from 0, as in 7, 1,2,3 or 0..9.")
    return list(dict.fromkeys(seeds))


def plan(request: Request, evaluator: Evaluator) -> list[Cell]:
    """Returns the cells of a request. Validates all of it, so that errors show before any runs."""
    sweeps = parse_assignments(request.sets)
    known_faults()  # a damaged list is refused now, and not at the first failure
    has_files = any(map(is_mlir_selector, request.selectors))
    # Listing a case file imports torch, which takes seconds, so check the options first.
    names = [*request.suites, *request.selectors]
    only_faults = names and all(map(suite.named, names))
    templates = [] if has_files or only_faults else cell_templates(request, evaluator)
    workers = min(job_count(request), len({(cell.variant, cell.seed) for cell in templates}))
    declared_in = partial(evaluator.builder.declared_in, workers=workers)
    programs, files = selection.select(request, declared_in)
    programs = selection.swept(programs, sweeps, evaluator.builder.declared_in)
    programs = selection.with_export_options(programs, request)
    selection.check_backward(files, request)
    if request.asks_for_export and not any(case.has_graph for case in programs):
        raise UsageError(
            f"MLIR is compiled as it is written, and --{min(request.export_choices)} is for "
            "what the harness exports. Drop it."
        )
    fixed = {case.fixed_variant or "" for case in (*programs, *files)}
    if request.asks_for_variants and all(fixed) and fixed != set(variants_of(request)):
        raise UsageError(
            "MLIR is compiled as it is written, so its one variant is "
            f"{' or '.join(sorted(fixed))}. Drop --variant."
        )
    cells = [cell for case in programs for cell in _of_a_fault(case, request, evaluator)]
    if programs := [case for case in programs if not suite.fault_of(case)]:
        templates = templates or cell_templates(request, evaluator)
        cells += _of_programs(programs, templates, request, evaluator)
    if files:
        own = cells_of_mlir(files, request, evaluator)
        _check_count(len(cells) + len(own))
        file_cells.check_files(own, evaluator)
        cells += own
    return cells


def cells_of_mlir(cases: Sequence[MlirCase], request: Request, evaluator: Evaluator) -> list[Cell]:
    return file_cells.cells_of(
        cases, request, evaluator, partial(cell_templates, evaluator=evaluator)
    )


def _of_a_fault(case: Case, request: Request, evaluator: Evaluator) -> list[Cell]:
    """A known fault's case runs where and how it shows the fault, unless the request says."""
    if not (fault := suite.fault_of(case)):
        return []
    own = replace(
        request,
        backends=request.backends or fault.backends,
        devices=request.devices if request.backends else (),  # each need not serve every fault
        variants=request.variants if request.asks_for_variants else (fault.variant,),
        flags=(*(flag for flag in fault.flags if flag not in request.flags), *request.flags),
    )
    return cells_of([case], cell_templates(own, evaluator))


def _of_programs(
    cases: Sequence[Case], templates: Sequence[Cell], request: Request, evaluator: Evaluator
) -> list[Cell]:
    wanted_by_all = [name for name in cases[0].also_on if all(name in c.also_on for c in cases)]
    if wanted_by_all and not request.backends:
        wider = replace(request, backends=(*DEFAULT_BACKENDS, *wanted_by_all))
        templates = cell_templates(wider, evaluator)
    _check_count(len(cases) * len(templates))
    return cells_of(cases, templates)


def _check_count(count: int) -> None:
    if count > MAX_CELLS:
        raise UsageError(f"that is {count} cells, over the limit of {MAX_CELLS}. Split the run.")


def cells_of(cases: Sequence[Case], templates: Sequence[Cell]) -> list[Cell]:
    return [
        replace(template, case=case)
        for case in cases
        for template in _templates_for(case, templates)
    ]


def _templates_for(case: Case, templates: Sequence[Cell]) -> Iterable[Cell]:
    if not (variant := case.fixed_variant):
        return templates
    return dict.fromkeys(replace(template, variant=variant) for template in templates)


def cell_templates(request: Request, evaluator: Evaluator) -> list[Cell]:
    """Returns the cells that each case gets, with the case left blank."""
    backends, variants, seeds = backends_of(request), variants_of(request), seeds_of(request)
    from_files = [flag for name in request.flagfiles for flag in read_flagfile(Path(name))]
    per_backend = []
    for backend in backends:
        cell = Cell(NO_CASE, "", backend, toolchain=request.iree)
        flags = []
        for name in request.presets:
            bare = evaluator.prepare(cell)
            flags += preset_flags(name, request.own_presets, bare.backend.name, bare.target.name)
        for flag in [*from_files, *request.flags]:
            name, _, file = flag.partition("=")
            flags += read_flagfile(Path(file)) if name == "--flagfile" else [flag]
        cell = replace(cell, flags=tuple(flags), runtime_flags=request.runtime_flags)
        per_backend += _flag_trials(cell) if request.each_flag else [cell]
    if request.each_flag and not any(cell.flags for cell in per_backend):
        raise UsageError("--each-flag needs flags to try. Add --preset, --flagfile or --flag.")
    prepare_all(per_backend, evaluator, job_count(request))
    return [
        replace(cell, variant=variant, seed=seed)
        for seed in seeds
        for variant in variants
        for cell in per_backend
    ]


def _flag_trials(cell: Cell) -> list[Cell]:
    """Returns the cells of --each-flag. Trials with equal flags merge, under the first name."""
    trials: dict[tuple[str, ...], str] = {(): "none"}
    trials.setdefault(cell.flags, "all")
    for flag in cell.flags:
        trials.setdefault((flag,), f"only {flag}")
    for flag in cell.flags:
        trials.setdefault(tuple(other for other in cell.flags if other != flag), f"without {flag}")
    return [replace(cell, flags=flags, flag_trial=name) for flags, name in trials.items()]

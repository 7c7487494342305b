"""Plans the cells of MLIR cases. They have one variant, and in a suite may have a config."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.backends.base import DEFAULT_TARGET
from harness.backends.registry import parse_backend
from harness.core.cell import NO_CASE, Case, Cell
from harness.core.errors import CellError, UsageError
from harness.importers.cases import VARIANT, MlirCase, SuiteCase
from harness.importers.config import Config, read_config
from harness.importers.onnx_models import is_model
from harness.importers.signature import read_module
from harness.pipeline.evaluator import Evaluator
from harness.runs.request import Request
from harness.system.files import relative_to_cwd

Templates = Callable[[Request], list[Cell]]


def cells_of(
    cases: Sequence[MlirCase], request: Request, evaluator: Evaluator, templates: Templates
) -> list[Cell]:
    request = replace(request, variants=(VARIANT,))
    _check_against(request, evaluator)
    configs = [read_config(Path(name)) for name in request.configs]
    of_suites = any(isinstance(case, SuiteCase) for case in cases)
    if configs and not of_suites:
        raise UsageError("--config is for a directory of iree-test-suites. Name one, or drop it.")
    for_suites = _configured(request, configs, templates) if of_suites else []
    cells = []
    for case in cases:
        if isinstance(case, SuiteCase):
            cells += [
                replace(cell, case=case.under(config) if config else case)
                for cell, config in for_suites
            ]
        else:
            own = _for_program(case, request, evaluator)
            cells += [replace(cell, case=case) for cell in templates(own)]
    return cells


def check_files(cells: Sequence[Cell], evaluator: Evaluator) -> None:
    """Raises UsageError for a broken MLIR case, unless a suite can fail only that case's cells."""
    first = {cell.case.id: cell for cell in reversed(cells)}
    for cell in first.values():
        case = cell.case
        fails_per_cell = isinstance(case, SuiteCase) and (len(first) > 1 or case.listings)
        if isinstance(case, MlirCase) and not fails_per_cell:
            with contextlib.suppress(CellError):  # IREE's importer failed, which is a result
                case.read_files(cell.seed, evaluator.builder)


def _check_against(request: Request, evaluator: Evaluator) -> None:
    if request.against:
        cell = Cell(NO_CASE, VARIANT, request.against, toolchain=request.iree)
        target = evaluator.prepare(cell).target
        if target.device is None and not (request.compile_only or request.scheduler):
            raise UsageError(
                f"--against {request.against} cannot execute here: {target.why_no_device}. "
                "Name a backend that can."
            )


def _serves(own: str, asked: str) -> bool:
    (backend, target), (other, wanted) = parse_backend(own), parse_backend(asked)
    return backend is other and (None in (target, wanted) or target == wanted)


def _for_program(case: Case, request: Request, evaluator: Evaluator) -> Request:
    """Restricts the request to the backend that the file was compiled for, if it has one."""
    if is_model(path := Path(case.file)):
        return request
    own = read_module(path, request.iree, evaluator.cache.scratch)[1].executable_backend
    if own is None:
        return request
    if any(not _serves(own, name) for name in request.named_backends):
        raise UsageError(
            f"{relative_to_cwd(path)} holds code for {own} alone. Give --backend {own}."
        )
    return request if request.backends and ":" not in own else replace(request, backends=(own,))


def _configured(
    request: Request, configs: Sequence[Config], templates: Templates
) -> list[tuple[Cell, Config | None]]:
    """Pairs each cell template with its config. With no --backend, the configs pick backends."""
    if not configs:
        return [(cell, None) for cell in templates(request)]
    backends = request.named_backends or [config.backend for config in configs]
    for config in configs:
        if not any(_serves(config.backend, name) for name in backends):
            raise UsageError(
                f"{relative_to_cwd(config.path)} is for {config.backend}, which is not selected. "
                f"Add --backend {config.backend}."
            )
    found: list[tuple[Cell, Config | None]] = []
    for name in {parse_backend(name): name for name in backends}.values():
        serving = [config for config in configs if _serves(config.backend, name)]
        if len(serving) > 1:
            raise UsageError(f"two configs are for {name}. Give each a run of its own.")
        own = replace(request, backends=(name,), devices=())
        for config in serving:
            own = replace(
                own,
                backends=(name if parse_backend(name)[1] else _with_target(config.backend),),
                flags=_merged_flags(config.flags, request.flags),
                runtime_flags=_merged_flags(config.runtime_flags, request.runtime_flags),
            )
        found += [(cell, next(iter(serving), None)) for cell in templates(own)]
    return found


def _with_target(name: str) -> str:
    """A config's lists hold for what its flags compile: with no target, the compiler's default."""
    backend, target = parse_backend(name)
    return f"{name}:{DEFAULT_TARGET}" if backend.has_default_target and not target else name


def _merged_flags(configs: Sequence[str], users: Sequence[str]) -> tuple[str, ...]:
    return (*(flag for flag in configs if flag not in users), *users)

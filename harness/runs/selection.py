"""Resolves selectors, suites and --set to cases."""

import fnmatch
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.core.cell import MAX_CASES, Case, canonical
from harness.core.errors import UsageError, suggestion
from harness.core.variant import variant_named
from harness.frontend import catalogue
from harness.frontend.cases import PythonCase
from harness.frontend.declared import Declared
from harness.importers.cases import MlirCase
from harness.importers.discovery import cases_at, is_mlir_selector
from harness.importers.paired import PairedCase
from harness.known_faults import suite
from harness.known_faults.listing import known_faults
from harness.runs.request import Request
from harness.system.files import id_of_path

# Lists the cases of a Python file, which needs torch.
DeclaredIn = Callable[[Path], Mapping[str, Declared]]


def select(request: Request, declared_in: DeclaredIn) -> tuple[list[Case], list[MlirCase]]:
    """Returns the selected cases: the named and the PyTorch ones, and the user's MLIR files."""
    files = [selector for selector in request.selectors if is_mlir_selector(selector)]
    others = [selector for selector in request.selectors if selector not in files]
    if not files:
        _refuse_mlir_options(request)
    elif request.suites:
        raise UsageError(f"{files[0]} is in no suite of the catalogue. Drop --suite.")
    cases_of = partial(python_cases, declared_in=declared_in, toolchain=request.iree)
    faults = partial(suite.cases, request.iree)
    named = (
        catalogue.select(others, request.suites, cases_of, faults) if others or not files else []
    )
    return named, mlir_cases(files, request)


def mlir_cases(selectors: Sequence[str], request: Request) -> list[MlirCase]:
    if request.against and request.expected:
        raise UsageError("--expected and --against each name the reference. Drop one of them.")
    options = MlirCase(
        *("", "", "", ",".join(request.functions)),
        inputs=request.inputs,
        expected=request.expected,
        parameters=request.parameters,
        against=request.against,
        toolchain=request.iree,
    )
    return list({case.id: case for s in selectors for case in cases_at(s, options)}.values())


def _refuse_mlir_options(request: Request) -> None:
    for field in ("inputs", "expected", "functions", "parameters", "against", "configs"):
        if getattr(request, field):
            option = field if field == "parameters" else field.removesuffix("s")
            raise UsageError(
                f"--{option} is for an MLIR file or a directory of iree-test-suites, and none is "
                "selected. Name one, or drop the option."
            )


def python_cases(
    selector: str, declared_in: DeclaredIn, toolchain: str | None = None
) -> list[Case]:
    file, colons, function = selector.partition("::")
    if colons or file.lower().endswith(".py"):
        return _in_file(Path(file).expanduser(), function, declared_in)
    if file.lower().endswith(".pt2"):
        return [_saved_program(Path(file).expanduser())]
    cases = catalogue.in_catalogue(selector) or suite.named(selector, toolchain)
    if not cases:
        names = [each.name for every in (catalogue.catalogue(), known_faults()) for each in every]
        near = suggestion(selector, [*names, *catalogue.tags()])
        raise UsageError(
            f"'{selector}' selects no case.{near} A selector is a name, glob or tag that "
            "`numerics list` shows, FILE.py[::FUNCTION], FILE.pt2, FILE.mlir, FILE.onnx, or a "
            "directory of iree-test-suites."
        )
    return cases


def _saved_program(path: Path) -> Case:
    if not path.is_file():
        near = suggestion(str(path), map(str, path.parent.glob("*.pt2")))
        raise UsageError(f"there is no file {path}.{near}")
    return PythonCase(path.stem, id_of_path(path), str(path.resolve()))


def _in_file(path: Path, pattern: str, declared_in: DeclaredIn) -> list[Case]:
    if not path.is_file():
        near = suggestion(str(path), map(str, path.parent.glob("*.py")))
        raise UsageError(f"there is no case file {path}.{near}")
    declared = declared_in(path)
    names = [name for name in declared if fnmatch.fnmatchcase(name, pattern or "*")]
    if not names:
        wanted = f"no case '{pattern}'.{suggestion(pattern, declared)}" if pattern else "no cases."
        raise UsageError(f"{path} has {wanted} A case is a function marked with @harness.case.")
    return [case_in_file(path, name, declared[name]) for name in names]


def case_in_file(path: Path, name: str, declared: Declared) -> Case:
    identity = name, id_in_file(path, name), str(path.resolve()), name, declared.defaults
    tags, about = tuple(declared.tags), declared.about
    if (paired := declared.paired) is None:
        return PythonCase(*identity, tags=tags, about=about)
    return PairedCase(
        *identity,
        tags=tags,
        about=about,
        fixed_variant=variant_named(paired["variant"]).name,
        mlir=paired["mlir"],
        entry=tuple(paired["entry"]),
        parameters=tuple(paired["parameters"]),
    )


def id_in_file(path: Path, name: str) -> str:
    return f"{id_of_path(path)}::{name}"


def with_export_options(cases: Sequence[Case], request: Request) -> list[Case]:
    """Returns each case that the harness exports at every combination of the export options."""
    check_backward(cases, request)
    found = [replace(case, backward=True) if request.backward else case for case in cases]
    for name, values in request.export_choices.items():
        each = (
            [c.with_export_option(name, v) for v in values] if c.has_graph else [c] for c in found
        )
        found = list(itertools.chain.from_iterable(each))
    return found


def check_backward(cases: Sequence[Case], request: Request) -> None:
    if request.backward and (given := [case for case in cases if not case.has_graph]):
        raise UsageError(
            f"{given[0].name} is compiled as its MLIR is written, and has no gradient program. "
            "Drop --backward, or select only PyTorch cases."
        )


def swept(
    cases: Sequence[Case], sweeps: Mapping[str, list[Any]], declared_in: DeclaredIn
) -> list[Case]:
    """Returns each case at every combination of the --set values, for the parameters it has."""

    def parameters(case: Case) -> list[str]:
        if not case.function or all(name in case.params for name in sweeps):
            return list(case.params)
        return declared_in(Path(case.file))[case.function].parameters

    known = [parameters(case) for case in cases]
    every = sorted({name for names in known for name in names})
    for name in sweeps.keys() - every:
        raise UsageError(
            f"--set {name}: no selected case has that parameter.{suggestion(name, every)} "
            f"They have: {', '.join(every) or 'none'}."
        )
    own = [{name: sweeps[name] for name in sweeps if name in names} for names in known]
    count = sum(math.prod(map(len, values.values())) for values in own)
    if count > MAX_CASES:
        raise UsageError(f"the sweep makes {count} cases, over the limit of {MAX_CASES}. Split it.")
    results = (
        case.with_params(dict(zip(values, combination, strict=True)))
        for case, values in zip(cases, own, strict=True)
        for combination in itertools.product(*values.values())
    )
    return list({(case.id, canonical(case.params)): case for case in results}.values())

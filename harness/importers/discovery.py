"""Finds the cases that a selector names in MLIR files and in directories of iree-test-suites."""

import os
from dataclasses import replace
from pathlib import Path

from harness.core.cell import MAX_CASES
from harness.core.errors import UsageError, suggestion
from harness.frontend.catalogue import in_catalogue
from harness.importers import onnx_models, onnx_ops, torch_ops
from harness.importers.cases import MlirCase, SuiteCase
from harness.system.files import id_of_path

MANIFESTS = (torch_ops.MANIFEST, onnx_ops.MANIFEST)
FILE_SUFFIXES = (*onnx_ops.PROGRAM_SUFFIXES, onnx_models.SUFFIX)


def is_mlir_selector(selector: str) -> bool:
    """Returns whether it selects MLIR cases. A catalogue name wins over a directory: use ./NAME."""
    path = Path(selector.partition("::")[0]).expanduser()
    if path.suffix.lower() in FILE_SUFFIXES or path.name in MANIFESTS:
        return True
    return bool(selector) and os.path.isdir(path) and not in_catalogue(selector)  # noqa: PTH112


def cases_at(selector: str, options: MlirCase) -> list[MlirCase]:
    """Returns the selected cases. `options` is a template with the command line's options."""
    file, _, named = selector.partition("::")
    path, function = Path(file).expanduser(), named or options.function
    if not path.exists():
        near = suggestion(str(path), map(str, path.parent.glob(f"*{path.suffix}")))
        raise UsageError(f"there is no file {path}.{near}")
    if not path.is_dir() and path.name not in MANIFESTS:
        return [_of_program(path, function.removeprefix("@"), options)]
    if function or options.inputs or options.expected or options.parameters:
        raise UsageError(
            f"the cases in {path} name their own function and tensors. Drop --function, --input, "
            "--expected and --parameters, or name one MLIR file."
        )
    manifests = _manifests_under(path) if path.is_dir() else [path]
    return [_of_manifest(each.parent.resolve() / each.name, options) for each in manifests]


def _manifests_under(root: Path) -> list[Path]:
    found: list[Path] = []
    for directory, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        found += [Path(directory, name) for name in MANIFESTS if name in files][:1]
        if len(found) > MAX_CASES:
            raise UsageError(f"{root} has over {MAX_CASES} cases, the limit. Name a part of it.")
    if not found:
        raise UsageError(
            f"{root} holds no case of iree-test-suites: no {' or '.join(MANIFESTS)} is under it. "
            "For other cases, name their files."
        )
    return found


def _of_manifest(path: Path, options: MlirCase) -> SuiteCase:
    # Name the case as its suite does.
    name = "/".join(path.parent.parts[-2 if path.name == torch_ops.MANIFEST else -1 :])
    return SuiteCase(
        name,
        id_of_path(path.parent),
        str(path),
        params={"against": options.against} if options.against else {},
        against=options.against,
        toolchain=options.toolchain,
    )


def _of_program(path: Path, function: str, options: MlirCase) -> MlirCase:
    """Returns the case for an MLIR file. Tensors go in `params`, so baselines tell them apart."""
    case = options.with_paths(str)
    relative, suffix = case.with_paths(id_of_path), f"::{function}" * bool(function)
    params = {
        "input": list(relative.inputs),
        "expected": list(relative.expected),
        "parameters": list(relative.parameters),
        "against": case.against,
    }
    return replace(
        case,
        name=path.stem + suffix,
        id=id_of_path(path) + suffix,
        file=str(path.absolute()),
        function=function,
        params={name: value for name, value in params.items() if value},
    )

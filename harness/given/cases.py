"""From selectors that name MLIR files or a suite's directories to cases, and back to words."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.given import onnx_ops, torch_ops
from harness.given.config import Config
from harness.given.description import Description
from harness.given.parameters import parse_archive, spell_archive
from harness.given.tensor_spec import parse_spec
from harness.programs.selection import MAX_CASES, id_of_path, in_catalogue
from harness.system.files import relative_to_here
from harness.values.cell import Case, Given, Listing
from harness.values.errors import UsageError, suggestion

MANIFESTS = (torch_ops.MANIFEST, onnx_ops.MANIFEST)


def is_given(selector: str) -> bool:
    """A directory that is named like something in the catalogue is written ./NAME."""
    path = Path(selector.partition("::")[0]).expanduser()
    if path.suffix.lower() in onnx_ops.PROGRAM_SUFFIXES or path.name in MANIFESTS:
        return True
    return bool(selector) and os.path.isdir(path) and not in_catalogue(selector)  # noqa: PTH112


def cases_at(selector: str, given: Given, function: str | None) -> list[Case]:
    """`given` has the options as they were typed."""
    file, _, named = selector.partition("::")
    path = Path(file).expanduser()
    if not path.exists():
        near = suggestion(str(path), map(str, path.parent.glob(f"*{path.suffix}")))
        raise UsageError(f"there is no file {path}.{near}")
    if not path.is_dir() and path.name not in MANIFESTS:
        return [_of_program(path, (named or function or "").removeprefix("@"), given)]
    if named or function or given.inputs or given.expected or given.parameters:
        raise UsageError(
            f"the cases in {path} name their own function and tensors. Drop --function, --input, "
            "--expected and --parameters, or name one MLIR file."
        )
    manifests = _manifests_under(path) if path.is_dir() else [path]
    return [
        _of_manifest(manifest.parent.resolve() / manifest.name, given) for manifest in manifests
    ]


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


def _of_manifest(path: Path, given: Given) -> Case:
    # Each suite's own name for a case.
    parts = path.parent.parts[-2 if path.name == torch_ops.MANIFEST else -1 :]
    params = {"against": given.against} if given.against else {}
    return Case("/".join(parts), id_of_path(path.parent), str(path), "", params, given=given)


def _of_program(path: Path, function: str, typed: Given) -> Case:
    """The tensors are its parameters, so that a baseline tells one set of them from another."""
    given = _with_paths(typed, str)
    relative = _with_paths(given, id_of_path)
    params = {
        "input": list(relative.inputs),
        "expected": list(relative.expected),
        "parameters": list(relative.parameters),
        "against": given.against,
    }
    return Case(
        f"{path.stem}::{function}" if function else path.stem,
        f"{id_of_path(path)}::{function}" if function else id_of_path(path),
        str(path.absolute()),
        function,
        {name: value for name, value in params.items() if value},
        given=given,
    )


def _with_paths(given: Given, spell: Callable[[Path], str]) -> Given:
    def tensors(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(parse_spec(text, Path.cwd()).spelled(spell) for text in texts)

    archives = (parse_archive(text, Path.cwd()) for text in given.parameters)
    return replace(
        given,
        inputs=tensors(given.inputs),
        expected=tensors(given.expected),
        parameters=tuple(spell_archive(scope, spell(path)) for scope, path in archives),
    )


def is_of_a_suite(case: Case) -> bool:
    return Path(case.file).name in MANIFESTS


def under_config(case: Case, config: Config) -> Case:
    assert case.given
    given = replace(
        case.given,
        config=str(config.path),
        listings=config.listings_of(Path(case.file).parent),
        tolerance_flags=config.tolerance_flags,
    )
    return replace(case, given=given)


def describe(case: Case) -> Description:
    path, given = Path(case.file), case.given
    assert given
    if path.name == torch_ops.MANIFEST:
        description = torch_ops.describe(path, has_other_backend=given.against is not None)
    elif path.name == onnx_ops.MANIFEST:
        description = onnx_ops.describe(path, given.tolerance_flags)
    else:
        description = Description(
            path,
            case.function or None,
            tuple(parse_spec(text, path.parent) for text in given.inputs),
            expected=tuple(parse_spec(text, path.parent) for text in given.expected),
            parameters=tuple(parse_archive(text, path.parent) for text in given.parameters),
        )
    if Listing.SKIP_RUN in given.listings:
        return replace(description, why_not_execute=f"the config has it in {Listing.SKIP_RUN}")
    return description


def arguments_of(case: Case, *, with_config: bool) -> list[str]:
    """What selects this case on the command line."""
    assert case.given
    given, path = _with_paths(case.given, relative_to_here), Path(case.file)
    selector = relative_to_here(path.parent if is_of_a_suite(case) else path)
    words = [f"./{selector}" if in_catalogue(selector) or selector[0] == "-" else selector]
    options = [
        ("--function", case.function),
        *(("--input", text) for text in given.inputs),
        *(("--expected", text) for text in given.expected),
        *(("--parameters", text) for text in given.parameters),
        ("--against", given.against),
        ("--config", relative_to_here(given.config) if given.config and with_config else None),
    ]
    return words + [f"{option}={value}" for option, value in options if value]

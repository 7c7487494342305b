"""Imports a case file and calls a case."""

import codecs
import importlib
import inspect
import pickle
import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch

from harness.core.bundle import EAGER
from harness.core.errors import CellError
from harness.core.expected import Bound
from harness.core.status import Status
from harness.frontend.declare import MAX_STEPS, Declaration, declaration_of
from harness.frontend.declared import Declared, declared, named_parameters
from harness.frontend.pickling import PICKLE_FILE
from harness.frontend.worker import saved
from harness.frontend.worker.user_code import as_cell_error, is_installed

_HOW_TO_RETURN = "A case ends with `return program, (x, y)`; a single input is `(x,)`"


@dataclass(frozen=True)
class LoadedCase:
    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    bound: Bound | None
    file: Path
    defined_at: tuple[str, int]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    output_kind: str | None = None
    reference: str = EAGER
    written_in: torch.dtype | None = None  # a saved graph's float type, which a variant replaces
    training: bool = False  # its modules keep their mode, and are not put in eval mode
    later: tuple["LoadedCase", ...] = ()  # the functions that are called after this one


def ignore_bytecode() -> None:
    """Imports the user's modules from source: a .pyc misses a second edit in the same second."""
    sys.dont_write_bytecode = True
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_installed(file := loader.get_filename(name)):
            return usual(loader, name)
        return loader.source_to_code(loader.get_data(file), file)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010


def import_file(path: Path) -> ModuleType:
    """Imports a file as `python FILE` would, or as a member of its package if it is in one."""
    root = path.parent
    package: list[str] = []
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        package.insert(0, root.name)
        root = root.parent
    sys.path[:0] = [str(root)]
    sys.path.append(str(path.parent))
    name = ".".join([*package, path.stem])
    module = ModuleType(f"{name}_case_file" if name in sys.modules else name)
    module.__file__, module.__package__ = str(path), ".".join(package)
    with as_cell_error(Status.CASE_ERROR):
        source: bytes | str = path.read_bytes()
        if isinstance(source, bytes) and source[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            source = source.decode("utf-16")
        if package:
            importlib.import_module(module.__package__)
        sys.modules[module.__name__] = module
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def declared_in(module: ModuleType) -> dict[str, Declared]:
    found = ((name, declared(value, module.__name__)) for name, value in vars(module).items())
    return {name: known for name, known in found if known}


def load_case(path: Path, name: str, params: Mapping[str, Any], seed: int) -> LoadedCase:
    _seed(seed)  # for tensors made as the file is imported
    if path.name == PICKLE_FILE:
        return _unpickled(path)
    if path.suffix.lower() == ".pt2":
        graph, inputs, dtype = saved.program_in(path)
        where = (str(path), 1)
        return LoadedCase(graph, inputs, None, path, where, {}, None, saved.REFERENCE, dtype)
    function = getattr(import_file(path), name, None)
    declaration = declaration_of(function)
    if function is None or declaration is None:
        raise CellError(Status.CASE_ERROR, f"{path.name} has no @harness.case named {name}")
    named = named_parameters(function)
    # JSON has turned tuples into lists.
    arguments = {
        key: value if key in named and isinstance(named[key].default, list) else _tuples(value)
        for key, value in params.items()
    }
    _seed(seed)
    with as_cell_error(Status.CASE_ERROR):
        returned = function(**arguments)

    code = inspect.unwrap(function).__code__
    source = f"{code.co_filename}:{code.co_firstlineno}"
    is_list = isinstance(returned, list | tuple) and returned and not _wrong_return(returned[0])
    returned, *later = calls = returned if is_list else [returned]
    if problem := next(filter(None, map(_wrong_return, calls)), None):
        raise CellError(Status.CASE_ERROR, f"{name} {problem}. {_HOW_TO_RETURN}", source=source)
    if later and (problem := _wrong_calls(len(calls), declaration)):
        raise CellError(Status.CASE_ERROR, f"{name} returned {problem}", source=source)
    has_bound = declaration.atol or declaration.rtol
    inputs, keywords = _arguments(returned)
    case = LoadedCase(
        returned[0],
        inputs,
        Bound(declaration.atol, declaration.rtol, declaration.reason or "") if has_bound else None,
        path,
        (code.co_filename, code.co_firstlineno),
        keywords,
        declaration.output,
        training=declaration.training,
    )
    stages = ((call[0], *_arguments(call)) for call in later)
    others = (replace(case, function=f, inputs=given, keywords=named) for f, given, named in stages)
    return replace(case, later=tuple(others))


def _wrong_calls(count: int, declaration: Declaration) -> str | None:
    if not declaration.paired:
        return "several calls, which only your own export can make. Name it with mlir='...'"
    return f"{count} calls, over the limit of {MAX_STEPS}" if count > MAX_STEPS else None


def _unpickled(path: Path) -> LoadedCase:
    with as_cell_error(Status.CASE_ERROR):
        given, called_at = pickle.loads(path.read_bytes())
    if _wrong_return(given):
        cause = "assert_matches takes a callable and a tuple of its inputs; a single input is (x,)"
        raise CellError(Status.CASE_ERROR, cause)
    inputs, keywords = _arguments(given)
    return LoadedCase(given[0], inputs, None, path, called_at, keywords)


def _arguments(returned: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    positional = () if isinstance(returned[1], Mapping) else tuple(returned[1])
    return positional, dict(returned[-1]) if isinstance(returned[-1], Mapping) else {}


def _seed(seed: int) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _wrong_return(returned: object) -> str | None:
    def kind(value: object) -> str:
        return "None" if value is None else f"a {type(value).__name__}"

    if not isinstance(returned, tuple | list):
        return f"returned {kind(returned)}"
    has_keywords = len(returned) in (2, 3) and isinstance(returned[-1], Mapping)
    if len(returned) != 2 and not has_keywords:
        return f"returned {len(returned)} values"
    if not callable(returned[0]):
        return f"returned {kind(returned[0])} as its program, which is not callable"
    if not isinstance(returned[1], tuple | list) and not (has_keywords and len(returned) == 2):
        return f"returned {kind(returned[1])} as its inputs, which is not a tuple"
    return None

"""The public API for case files. It has no heavy imports."""

import os
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Tensor = TypeVar("_Tensor")
_Path = str | os.PathLike[str]
OUTPUT_KINDS = ("image", "logits")
MAX_STEPS = 256


class Declaration(NamedTuple):  # dataclasses take as long to import as Python takes to start
    tags: tuple[str, ...]
    atol: float
    rtol: float
    reason: str | None
    output: str | None
    paired: dict[str, Any] | None  # the user's own MLIR, which is compiled in place of the program
    training: bool


@overload
def case(function: _Function, /) -> _Function: ...
@overload
def case(
    *,
    tags: Iterable[str] = (),
    atol: float = 0.0,
    rtol: float = 0.0,
    reason: str | None = None,
    output: str | None = None,
    mlir: _Path | None = None,
    entry: str | Iterable[str] | None = None,
    parameters: _Path | Iterable[_Path] = (),
    variant: str | None = None,
    training: bool = False,
) -> Callable[[_Function], _Function]: ...
def case(
    function: Any = None,
    /,
    *,
    tags: Iterable[str] = (),
    atol: float = 0.0,
    rtol: float = 0.0,
    reason: str | None = None,
    output: str | None = None,
    mlir: _Path | None = None,
    entry: str | Iterable[str] | None = None,
    parameters: _Path | Iterable[_Path] = (),
    variant: str | None = None,
    training: bool = False,
) -> Any:
    """Marks a function that returns a program, a tuple of its inputs, and optionally a kwargs dict.

    `output` says that the first output is an "image" or "logits", which get extra metrics.

    Modules are put in eval mode. With `training`, each keeps the mode that the case gave it.

    With `atol` or `rtol`, an element is right within `atol + rtol * |reference|`, in place of
    PyTorch's own error. Such a bound needs a `reason`, which every report shows.

    With `mlir`, that file's function `entry` is compiled in place of the program, which stays the
    reference. `parameters` are its archives, each as [SCOPE=]FILE, and `variant` says which
    precision it was exported in (by default as-is). Such a case may return a list of programs with
    their inputs, which are called in turn on shared state; `entry` then lists a function for each.
    """
    if not (0 <= atol < float("inf") and 0 <= rtol < float("inf")):
        raise ValueError("atol and rtol must be finite and not negative")
    if (atol or rtol) and not (reason and reason.strip()):
        raise ValueError("a case with its own atol or rtol must say why: add reason='...'")
    if output not in (None, *OUTPUT_KINDS):
        raise ValueError(f"output must be {' or '.join(map(repr, OUTPUT_KINDS))}, not {output!r}")
    if function is not None and type(function) is not FunctionType:
        raise TypeError("harness.case marks a function, and its own arguments are keywords")
    tags = (tags,) if isinstance(tags, str) else tuple(tags)
    declared = Declaration(
        tags, atol, rtol, reason, output, _paired(mlir, entry, parameters, variant), bool(training)
    )

    def mark(marked: Any) -> Any:
        marked.__numerics_case__ = declared
        return marked

    return mark if function is None else mark(function)


def _paired(
    mlir: _Path | None,
    entry: str | Iterable[str] | None,
    archives: _Path | Iterable[_Path],
    variant: str | None,
) -> dict[str, Any] | None:
    if mlir is None:
        if entry or archives or variant:
            raise ValueError("entry, parameters and variant describe an MLIR file: add mlir='...'")
        return None
    functions = list(filter(None, [entry] if isinstance(entry, str) else entry or ()))
    if not all(isinstance(name, str) for name in functions):
        raise TypeError("entry is the name of a function in the MLIR, or a list of such names")
    several = [archives] if isinstance(archives, str | os.PathLike) else archives
    return {
        "mlir": os.fspath(mlir),
        "entry": functions,
        "parameters": [os.fspath(archive) for archive in several],
        "variant": variant or "as-is",
    }


def declaration_of(value: object) -> Declaration | None:
    # Check only functions: other globals may be proxies, where attribute access has side effects.
    declared = vars(value).get("__numerics_case__") if type(value) is FunctionType else None
    return declared if isinstance(declared, Declaration) else None


def dynamic(tensor: _Tensor, *dims: int) -> _Tensor:
    """Marks dimensions of an input as unknown at compile time, and returns the input."""
    shape = tuple(getattr(tensor, "shape", ()))
    if not dims or not all(-len(shape) <= dim < len(shape) for dim in dims):
        raise ValueError(f"harness.dynamic needs dimensions of a tensor of shape {shape}")
    if any(shape[dim] < 2 for dim in dims):
        raise ValueError(
            "torch.export fixes sizes 0 and 1: give a dynamic dimension size 2 or more"
        )
    vars(tensor)["_numerics_dynamic"] = dynamic_dims(tensor) | {dim % len(shape) for dim in dims}
    return tensor


def per_step(tensor: _Tensor) -> _Tensor:
    """Marks an input whose first dimension counts steps, and returns the input.

    The program is called once per step, with that step's slice and the state that the previous
    step updated.
    """
    shape = tuple(getattr(tensor, "shape", ()))
    if not shape or not 1 <= shape[0] <= MAX_STEPS:
        raise ValueError(f"harness.per_step needs a first dimension of 1 to {MAX_STEPS}: {shape}")
    vars(tensor)["_numerics_per_step"] = True
    return tensor


def is_per_step(tensor: object) -> bool:
    return "_numerics_per_step" in vars(tensor)


def dynamic_dims(tensor: object) -> set[int]:
    """Returns the dimensions marked by `dynamic` or by torch._dynamo.mark_dynamic."""
    marks = vars(tensor)
    return {*marks.get("_numerics_dynamic", ()), *marks.get("_dynamo_dynamic_indices", ())}

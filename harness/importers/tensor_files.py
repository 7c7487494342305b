"""Reads tensors in every supported format. A file's own shape and type are never overridden."""

import errno
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors

from harness.core.bundle import Bundle, TensorType
from harness.core.cell import BuildTools
from harness.core.errors import CellError, UsageError, suggestion
from harness.core.expected import Array
from harness.core.number_types import BY_MLIR, BY_NAME, NUMBER_TYPES, is_floating
from harness.frontend.builder import READ_SECONDS
from harness.importers import numpy_files
from harness.importers.mapped_files import loaded, mapped
from harness.importers.numpy_files import Unreadable, check_size
from harness.importers.tensor_spec import TensorSpec
from harness.system.faults import MachineFault
from harness.system.files import relative_to_cwd

MAX_BYTES = 2 * 2**30  # of one file, and of the tensors in it
MAX_RANK = 32
_TOO_MANY_AXES = f"has over {MAX_RANK} axes. Use a tensor with fewer"
_SAFETENSORS = {each.safetensors: each for each in NUMBER_TYPES}
_SELF_DESCRIBING = (".npy", ".npz", ".safetensors", ".pt", ".pth")


@dataclass(frozen=True)
class Tensor:
    origin: str  # for error messages
    array: Array
    signless: bool = False  # raw bytes of a type such as i8, which has no sign in IREE
    is_untyped: bool = False  # a bare number
    name: str = ""  # within its file
    has_place: bool = True  # its file, or its number, puts it in an order


def read_tensors(spec: TensorSpec, tools: BuildTools) -> list[Tensor]:
    """Returns all of a file's tensors, in order, or only the one that the spec names."""
    tensors = open_tensors(spec, tools)
    if not all(tensor.has_place for tensor in tensors):
        raise UsageError(
            f"{relative_to_cwd(spec.path or Path())} holds {listed([t.name for t in tensors])} in "
            "no order. Name each one, as in FILE::NAME."
        )
    return [replace(tensor, array=loaded(tensor.array)) for tensor in tensors]


def open_tensors(spec: TensorSpec, tools: BuildTools) -> list[Tensor]:
    """Returns the tensors as views of their file, in its layout. `loaded` reads a part of one."""
    try:
        if spec.element:
            check_shape(spec.shape, BY_MLIR[spec.element].name)
        if spec.path is None and spec.element is None:
            is_whole = spec.values.lstrip("+-").isdigit()
            number = _literal(replace(spec, element="i64" if is_whole else "f64"))
            return [Tensor(str(spec)[:80], number, is_untyped=True)]
        if spec.path is None:
            return [Tensor(str(spec)[:80], _literal(spec))]
        return _in_file(spec, spec.path, tools)
    except Unreadable as problem:
        what = relative_to_cwd(spec.path) if spec.path else str(spec)[:80]
        raise UsageError(f"{what} {problem}.") from None
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise unreadable(spec.path or Path(), error) from None


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)


def is_numbered(names: Sequence[str]) -> bool:
    """Returns whether the names differ only in a number, as arr_0, arr_1, ..., arr_10 do."""
    stems = {name.rstrip("0123456789") for name in names}
    return len(stems) == 1 and not stems.intersection(names)


def unreadable(path: Path, error: OSError) -> UsageError:
    shown = Path(relative_to_cwd(path))
    near = ""
    if isinstance(error, FileNotFoundError):
        beside = (other.name for other in shown.parent.glob("*"))
        near = suggestion(shown.name, beside, 0.8) or " Check its name."
    return UsageError(f"cannot read {shown}: {error.strerror or error}.{near}")


def check_shape(shape: tuple[int, ...], dtype: str) -> None:
    if len(shape) > MAX_RANK:
        raise Unreadable(_TOO_MANY_AXES)
    check_size(math.prod(max(n, 1) for n in shape) * BY_NAME[dtype].bytes, MAX_BYTES)


def _in_file(spec: TensorSpec, path: Path, tools: BuildTools) -> list[Tensor]:
    size, shown = path.stat().st_size, relative_to_cwd(path)
    check_size(size, MAX_BYTES)
    if not path.is_file():
        raise Unreadable("is not a file. Name a tensor file")
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise Unreadable("is a Git LFS pointer, not the tensor. Run `git lfs pull`")
    is_described = start.startswith(numpy_files.MAGIC) or path.suffix.lower() in _SELF_DESCRIBING
    if spec.element and not is_described:
        return [Tensor(shown, _raw(spec, path, size), spec.element.startswith("i"))]
    held, has_order = _described(path, start, size, tools)
    names = _chosen(list(held), spec.name)
    has_place = has_order or len(names) == 1 or is_numbered(names)
    tensors = [
        Tensor(f"{shown}::{n}" if len(held) > 1 else shown, held[n], name=n, has_place=has_place)
        for n in names
    ]
    if any(tensor.array.ndim > MAX_RANK for tensor in tensors):
        raise Unreadable(_TOO_MANY_AXES)
    if spec.element:
        stated = TensorType(spec.shape, BY_MLIR[spec.element].name)
        own = [TensorType.of(t.array) for t in tensors]
        unsigned = BY_MLIR.get(f"u{spec.element}", BY_NAME[stated.dtype])
        if own not in ([stated], [TensorType(spec.shape, unsigned.name)]):
            raise Unreadable(
                f"holds {', '.join(map(str, own[:5]))}, not {stated}. Drop the shape and type, "
                "which such a file states itself"
            )
    return tensors


def _described(
    path: Path, start: bytes, size: int, tools: BuildTools
) -> tuple[dict[str, Array], bool]:
    """Returns a self-describing file's tensors by name, and whether it keeps their order."""
    suffix = path.suffix.lower()
    if start.startswith(numpy_files.ZIP_MAGIC):
        held = numpy_files.read_npz(path, MAX_BYTES)
        return _saved_by_torch(path, tools) if held is None else held, True
    if start.startswith(numpy_files.MAGIC) or suffix in (".npy", ".npz"):
        with path.open("rb") as file:
            arrays = numpy_files.read_npy(file, mapped(file), size, MAX_BYTES)
        return {str(n): array for n, array in enumerate(arrays)}, True
    if suffix in (".pt", ".pth"):
        return _saved_by_torch(path, tools), True
    if suffix == ".safetensors":
        return _safetensors(path), False
    raise Unreadable(
        f"is none of {', '.join(_SELF_DESCRIBING[:-1])}. For raw bytes, state the shape and type, "
        f"as in 2x3xf16=@{path.name}"
    )


def _saved_by_torch(path: Path, tools: BuildTools) -> dict[str, Array]:
    """Returns a torch.save file's tensors by key or position, without running code from it."""
    try:
        job = {"kind": "tensors", "file": str(path.resolve())}
        held = Bundle.open(tools.run_job(job, READ_SECONDS))
    except MachineFault:
        raise
    except CellError as error:
        raise Unreadable(error.cause) from None
    return {name: held.expected(i).yardstick for i, name in enumerate(held.output_names)}


def _safetensors(path: Path) -> dict[str, Array]:
    held = {}
    try:
        # The library only checks the file: its loader for numpy copies, and knows no bf16.
        safetensors.safe_open(path, "numpy")
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            contents, start = mapped(file), file.tell()
        header.pop("__metadata__", None)
        for name, tensor in header.items():
            if tensor["dtype"] not in _SAFETENSORS:
                raise Unreadable(f"holds {tensor['dtype']}, which is not supported. Convert it")
            dtype, offset = _SAFETENSORS[tensor["dtype"]].dtype, start + tensor["data_offsets"][0]
            held[name] = np.ndarray(tensor["shape"], dtype, contents, offset)
    except (safetensors.SafetensorError, ValueError):
        raise Unreadable("is not a whole .safetensors file. Copy or save it again") from None
    return dict(sorted(held.items()))


def _chosen(names: list[str], wanted: str | None) -> list[str]:
    if not names:
        raise Unreadable("holds no tensor. Save it again")
    if wanted:
        if wanted not in names:
            raise Unreadable(f"holds no tensor '{wanted}'. It holds {listed(names)}")
        return [wanted]
    return sorted(names, key=lambda name: (len(name), name)) if is_numbered(names) else names


def _raw(spec: TensorSpec, path: Path, size: int) -> Array:
    stated = TensorType(spec.shape, BY_MLIR[spec.element or ""].name)
    dtype = BY_NAME[stated.dtype].dtype
    if size != (needed := math.prod(spec.shape) * dtype.itemsize):
        raise Unreadable(
            f"has {size:,} bytes, and {stated} takes {needed:,}. Check the shape and the type, "
            "or copy the file again"
        )
    with path.open("rb") as file:
        array: Array = np.ndarray(spec.shape, dtype, mapped(file))
    if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise Unreadable("has bytes other than 0 and 1, so it is not i1. Check the type")
    return array


def _literal(spec: TensorSpec) -> Array:
    """Parses inline values. As in iree-run-module, one fills the tensor, and none means zero."""
    dtype = BY_MLIR[spec.element or ""].dtype
    words = re.findall(r"[^\s,\[\]]+", spec.values) or ["0"]
    if len(words) not in (1, count := math.prod(spec.shape)):
        raise Unreadable(f"has {len(words):,} values. Give one, or all {count:,}")
    try:
        numbers = list(map(float if is_floating(dtype) else int, words))
        with np.errstate(all="ignore"):
            values = np.array(numbers, dtype)
        lost = np.isinf(values) != np.isinf(numbers) if is_floating(dtype) else values != numbers
        if lost.any():
            raise OverflowError
    except (ValueError, OverflowError):
        raise Unreadable(
            f"has a value that is no {spec.element}. Correct it, or name a file after =@"
        ) from None
    return np.broadcast_to(values[0], spec.shape) if len(words) == 1 else values.reshape(spec.shape)

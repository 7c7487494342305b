"""What the harness and its worker share about codes: the values that a program quantises to."""

from pathlib import Path

import numpy as np

from harness.core.expected import Array
from harness.core.number_types import BY_NAME

# A job's `codes` are these, or else a directory with those that a compiled program gave.
AS_IN_PYTORCH = "pytorch"
_OF_AN_EXPORT = "exported"  # a file whose presence says that the harness exported the program


def kind_of(type_name: str) -> str:
    """Tells the results of a rounding, of a cast to an integer, and of a cast to fp8 apart."""
    own = BY_NAME[type_name]
    return "fp8" if own.is_quantised else "rounded" if own.eps else "integer"


def flattened(codes: Array) -> tuple[str, Array]:
    """Returns their kind, and their values in a type that both numpy and PyTorch have."""
    plain = codes.astype(np.float32) if BY_NAME[codes.dtype.name].is_narrow else codes
    return kind_of(codes.dtype.name), plain.reshape(-1)


def write(codes: list[Array], directory: Path, *, is_exported: bool) -> None:
    for index, (kind, values) in enumerate(map(flattened, codes)):
        np.save(directory / f"{index:06}.{kind}.npy", values)
    if is_exported:
        (directory / _OF_AN_EXPORT).touch()


def read(directory: Path) -> tuple[list[tuple[str, Array]], bool]:
    """Returns each tensor's kind and flat values, in order, and whether they are of an export."""
    files = sorted(directory.glob("*.npy"))
    codes = [(file.suffixes[0][1:], np.load(file, mmap_mode="c")) for file in files]
    return codes, (directory / _OF_AN_EXPORT).exists()

"""Reads .npy and .npz files, checking each header against the size limit before allocating."""

import math
import tokenize
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from harness.core.expected import Array
from harness.core.number_types import BFLOAT16

MAGIC = npy.MAGIC_PREFIX
_MOST_ARRAYS = 10_000
_DAMAGE = (ValueError, EOFError, TypeError, SyntaxError, OverflowError, RecursionError)
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError, OSError)
_NOT_WHOLE = "is not a whole .npy or .npz file of numbers. Write it again with numpy.save"


class Unreadable(Exception):
    """A tensor cannot be read. The caller prefixes the message with the file name."""


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(f"is over the limit of {limit / 2**30:g} GiB. Use a smaller tensor")


def read_npy(file: IO[bytes], size: int, limit: int) -> list[Array]:
    """Reads every array in a .npy file: iree-run-module can write several to one."""
    arrays: list[Array] = []
    try:
        while not arrays or file.tell() < size:
            arrays.append(_next_array(file, size, limit))
            if len(arrays) > _MOST_ARRAYS:
                raise Unreadable(f"holds over {_MOST_ARRAYS:,} tensors. Save fewer")
    except (*_DAMAGE, tokenize.TokenError):
        raise Unreadable(_NOT_WHOLE) from None
    return arrays


def _next_array(file: IO[bytes], size: int, limit: int) -> Array:
    is_first_version = npy.read_magic(file) == (1, 0)
    with warnings.catch_warnings(action="ignore"):
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names:
        dtype = BFLOAT16.dtype  # numpy.save records bf16 only as two-byte void
    elif dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise Unreadable(f"holds no real numbers: it is {shape} of {dtype}. Save a plain array")
    needed, left = math.prod(shape) * dtype.itemsize, size - file.tell()
    if min(shape, default=0) < 0:
        raise ValueError
    check_size(needed, limit)
    if needed > left:
        raise Unreadable(
            f"is not a whole .npy file: {shape} of {dtype.name} takes {needed:,} bytes, and it "
            f"has {left:,}. Copy or save it again"
        )
    array = np.frombuffer(file.read(needed), dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.asarray(array, dtype if dtype.isnative else dtype.newbyteorder("="), order="C")


def read_npz(path: Path, limit: int) -> dict[str, Array] | None:
    """Returns the arrays by name, or None for an archive that torch.save wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_size(sum(member.file_size for member in members), limit)
            if any(member.filename.endswith("/data.pkl") for member in members):
                return None
            found = {}
            for member in members:
                with archive.open(member) as file:
                    (array,) = read_npy(file, member.file_size, limit)
                found[member.filename.removesuffix(".npy")] = array
            return found
    except (*_ZIP_DAMAGE, ValueError):
        raise Unreadable("is not a whole .npz or .pt archive. Copy or save it again") from None

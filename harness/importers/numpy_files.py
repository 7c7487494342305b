"""Maps the arrays of .npy and .npz files, checking each header against the size limit."""

import contextlib
import math
import mmap
import tempfile
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from harness.core.expected import Array
from harness.core.number_types import BFLOAT16
from harness.importers.mapped_files import Mapped, Unpacked, mapped

MAGIC = npy.MAGIC_PREFIX
ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")
_MOST_ARRAYS = 10_000
_CHUNK_BYTES = 2**20
_DAMAGE = (ValueError, EOFError, TypeError, SyntaxError, OverflowError, RecursionError)
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError, OSError)
_NOT_WHOLE = "is not a whole .npy or .npz file of numbers. Write it again with numpy.save"
_NOT_AN_ARCHIVE = "is not a whole .npz or .pt archive. Copy or save it again"


class Unreadable(Exception):
    """A tensor cannot be read. The caller prefixes the message with the file name."""


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(f"is over the limit of {limit / 2**30:g} GiB. Use a smaller tensor")


def read_npy(file: IO[bytes], contents: Mapped, end: int, limit: int) -> list[Array]:
    """Returns every array up to `end`: iree-run-module can write several to one file."""
    arrays: list[Array] = []
    try:
        while not arrays or file.tell() < end:
            arrays.append(_next_array(file, contents, end, limit))
            if len(arrays) > _MOST_ARRAYS:
                raise Unreadable(f"holds over {_MOST_ARRAYS:,} tensors. Save fewer")
    except (*_DAMAGE, tokenize.TokenError):
        raise Unreadable(_NOT_WHOLE) from None
    return arrays


def _next_array(file: IO[bytes], contents: Mapped, end: int, limit: int) -> Array:
    is_first_version = npy.read_magic(file) == (1, 0)
    with warnings.catch_warnings(action="ignore"):
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names:
        dtype = BFLOAT16.dtype  # numpy.save records bf16 only as two-byte void
    elif dtype.kind == "V" and dtype.itemsize == 1:
        raise Unreadable("does not say which 8-bit type it holds. Save it as .safetensors or .pt")
    elif dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise Unreadable(f"holds no real numbers: it is {shape} of {dtype}. Save a plain array")
    needed, left = math.prod(shape) * dtype.itemsize, end - file.tell()
    if min(shape, default=0) < 0:
        raise ValueError
    check_size(needed, limit)
    if needed > left:
        raise Unreadable(
            f"is not a whole .npy file: {shape} of {dtype.name} takes {needed:,} bytes, and it "
            f"has {left:,}. Copy or save it again"
        )
    start = file.seek(needed, 1) - needed
    return np.ndarray(shape, dtype, contents, start, order="F" if is_fortran else "C")


def read_npz(path: Path, limit: int) -> dict[str, Array] | None:
    """Returns the arrays by name, or None for an archive that torch.save wrote."""
    with _archive_damage():
        archive = zipfile.ZipFile(path)
    with archive, tempfile.TemporaryFile() as file:
        members = archive.infolist()
        check_size(sum(member.file_size for member in members), limit)
        if any(member.filename.endswith("/data.pkl") for member in members):
            return None
        spans = {}
        for member in members:
            name, start = member.filename.removesuffix(".npy"), file.tell()
            if name in spans:
                raise Unreadable(f"holds two tensors named '{name}'. Save it again")
            _unpack(archive, member, file)
            spans[name] = start, file.tell()
        is_compressed = file.tell() > path.stat().st_size
        contents, found = mapped(file, Unpacked if is_compressed else mmap.mmap), {}
        for name, (start, end) in spans.items():
            file.seek(start)
            found[name], *more = read_npy(file, contents, end, limit)
            if more:
                raise Unreadable(_NOT_AN_ARCHIVE)
        return found


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file: IO[bytes]) -> None:
    def chunks() -> Iterator[bytes]:
        with _archive_damage(), archive.open(member) as packed:
            while chunk := packed.read(_CHUNK_BYTES):
                yield chunk

    try:
        file.writelines(chunks())
        file.flush()
    except OSError as error:
        raise Unreadable(
            f"cannot be unpacked in {tempfile.gettempdir()}: {error.strerror}. Make room there, "
            "or set TMPDIR"
        ) from None


@contextlib.contextmanager
def _archive_damage() -> Iterator[None]:
    try:
        yield
    except (*_ZIP_DAMAGE, ValueError):
        raise Unreadable(_NOT_AN_ARCHIVE) from None

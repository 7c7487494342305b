"""Maps tensor files into memory, and copies parts out of them."""

import mmap
import os
from typing import IO

import numpy as np

from harness.core.expected import Array

Mapped = mmap.mmap | bytes
_RESIDENT_BYTES = 2**23


class Unpacked(mmap.mmap):
    """A compressed file's contents, which may be far larger than it, and so never stay resident."""


def mapped(file: IO[bytes], kind: type[mmap.mmap] = mmap.mmap) -> Mapped:
    is_empty = not os.fstat(file.fileno()).st_size
    return b"" if is_empty else kind(file.fileno(), 0, access=mmap.ACCESS_READ)


def loaded(view: Array) -> Array:
    """Returns a copy of a tensor, or of a part of one, in C order and the machine's byte order."""
    copy = np.empty(view.shape, view.dtype if view.dtype.isnative else view.dtype.newbyteorder("="))
    owner: object = view
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, Unpacked) and hasattr(mmap, "MADV_DONTNEED"):
        _copy_and_release(view, copy, owner)
    else:
        copy[...] = view
    return copy


def _copy_and_release(view: Array, copy: Array, pages: Unpacked) -> None:
    reach = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    if view.size and sum(reach) > _RESIDENT_BYTES:  # in Fortran order, one row touches every page
        axis = reach.index(max(reach))
        for halves in zip(*(np.array_split(each, 2, axis) for each in (view, copy)), strict=True):
            _copy_and_release(halves[0], halves[1], pages)
    else:
        copy[...] = view
        pages.madvise(mmap.MADV_DONTNEED)

"""Hashes what a compiled module executes: its bytecode, kernels, launch settings and constants.

IREE also embeds the source's paths and lines, so a module's bytes change with the place of the
cache, or with a comment. Those are left out. A part that is not understood is hashed whole: that
can make equal code look new, but never new code look equal.

Runs store this hash and later runs are compared with them, so it must not change for a module.
"""

import hashlib
import struct
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from harness.iree import elf
from harness.system.files import file_hash

# The layout of a FlatBuffers value: a scalar's size, a table's fields, or [a vector's element].
# None is a field that is left out, and a function reads a vector of bytes.
_Layout: TypeAlias = (
    "int | tuple[_Layout, ...] | list[_Layout] | Callable[[bytes], Iterator[bytes]] | None"
)
_TEXT: _Layout = [1]
_DEBUG = None
_ATTRIBUTES: _Layout = [(_TEXT, _TEXT)]
_SIGNATURE: _Layout = (_TEXT, _ATTRIBUTES)
_KERNEL: tuple[_Layout, ...] = (4, _TEXT, 12, 4, 4, [8], _DEBUG)
# By file identifier, as in runtime/src/iree/schemas of IREE.
_LAYOUTS: dict[bytes, _Layout] = {
    b"IREE": (
        _TEXT,  # name
        4,  # version
        4,  # requirements
        _ATTRIBUTES,
        [(_TEXT,)],  # types
        [(_TEXT, 4, 4)],  # dependencies
        [(_TEXT, _SIGNATURE, 4)],  # imports
        [(_TEXT, 4)],  # exports
        [_SIGNATURE],
        [(1, (), [1], None, None)],  # constants, without the places of those in other members
        [(4,)],  # writable segments
        (4, 4),  # state
        [20],  # functions
        4,  # the bytecode's version
        [1],  # the bytecode
        _DEBUG,
    ),
    b"HIP1": ([_KERNEL], [(elf.code_of,)], _DEBUG),
    b"CDA1": ([(*_KERNEL, _TEXT)], [(_TEXT,)], _DEBUG),  # IREE 3.14 writes a second name
    b"VKE1": (
        [(4, _TEXT, 4, 4, _DEBUG, 1, (4, 4, 4, 4, 4, 1, 4, [(4, 8)]))],  # pipelines
        [([(4, 4, 4, 4)],)],  # descriptor sets
        [([4], [12])],  # pipeline layouts
        [([4],)],  # SPIR-V
        _DEBUG,
    ),
}
# Where a FlatBuffer starts: at once, after its size, or after IREE's own header.
_STARTS = (0, 4, 64)
_NOT_UNDERSTOOD = (ValueError, IndexError, struct.error)


def code_hash(module: Path) -> str:
    try:
        with zipfile.ZipFile(module) as archive:
            parts = [_member_hash(archive, member) for member in archive.infolist()]
    except zipfile.BadZipFile:
        parts = []
    return (_hash(iter(parts)).hex() if parts else file_hash(module))[:16]


def _member_hash(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        if not member.filename.endswith((".fb", ".so")):  # a constant, which may be huge
            whole = hashlib.sha256()
            while block := file.read(2**20):
                whole.update(block)
            return whole.digest()
        data = file.read()
    try:
        return _hash(elf.code_of(data) if data.startswith(elf.MAGIC) else _flatbuffer(data))
    except _NOT_UNDERSTOOD:
        return hashlib.sha256(data).digest()


def _hash(parts: Iterator[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _flatbuffer(data: bytes) -> Iterator[bytes]:
    for start in _STARTS:
        if layout := _LAYOUTS.get(data[start + 4 : start + 8]):
            return _value(data, start, layout)
    raise ValueError("an unknown format")


def _value(data: bytes, place: int, layout: _Layout) -> Iterator[bytes]:
    if layout is None:
        return
    if isinstance(layout, int):
        yield data[place : place + layout]
        return
    place += struct.unpack_from("<I", data, place)[0]
    if isinstance(layout, tuple):
        yield from _table(data, place, layout)
        return
    (count,), first = struct.unpack_from("<I", data, place), place + 4
    if callable(layout):
        yield from layout(data[first : first + count])
    elif isinstance(size := layout[0], int):
        yield data[first : first + count * size]
    else:
        yield b"%d elements" % count
        for index in range(count):
            yield from _value(data, first + 4 * index, layout[0])


def _table(data: bytes, place: int, fields: tuple[_Layout, ...]) -> Iterator[bytes]:
    vtable = place - struct.unpack_from("<i", data, place)[0]
    (size,) = struct.unpack_from("<H", data, vtable)
    for index, offset in enumerate(struct.unpack_from(f"<{size // 2 - 2}H", data, vtable + 4)):
        # A field that a later IREE has added raises IndexError.
        if offset and fields[index] is not None:
            yield b"field %d" % index
            yield from _value(data, place + offset, fields[index])
    yield b"end"

"""Reads an AMDGPU code object: its memory image, and each kernel's descriptor and metadata."""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

_LOAD, _NOTE = 1, 4  # kinds of segment
_RELOCATIONS, _DYNAMIC_SYMBOLS = 4, 11  # kinds of section
_METADATA_NOTE = 32
_DESCRIPTOR = struct.Struct("<III4xq24xIIHH4x")


@dataclass(frozen=True)
class Kernel:
    metadata: Mapping[str, Any]
    lds_bytes: int
    scratch_bytes: int
    argument_bytes: int
    entry: int
    # The descriptor's bit fields, which LLVM's AMDGPUUsage describes under these names.
    rsrc1: int
    rsrc2: int
    code_properties: int
    kernarg_preload: int


@dataclass(frozen=True)
class CodeObject:
    chip: str
    image: bytes
    kernels: list[Kernel]
    has_relocations: bool


def read_code_object(elf: bytes) -> CodeObject:
    segments_at, sections_at, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", elf)
    image, metadata = bytearray(), {}
    for index in range(segment_count):
        header_at = segments_at + 56 * index
        kind, offset, address, stored, size = struct.unpack_from("<I4xQQ8xQQ", elf, header_at)
        if kind == _LOAD:
            image = image.ljust(address + size, b"\0")
            image[address : address + stored] = elf[offset : offset + stored]
        elif kind == _NOTE:
            for note in _metadata_notes(elf[offset : offset + stored]):
                metadata = msgspec.msgpack.decode(note)
    sections = [
        struct.unpack_from("<4xI16xQQI", elf, sections_at + 64 * index)
        for index in range(section_count)
    ]
    symbols = dict(_symbols(elf, sections))
    kernels = []
    for described in metadata["amdhsa.kernels"]:
        address = symbols[described[".symbol"]]
        lds, scratch, arguments, to_entry, *fields = _DESCRIPTOR.unpack_from(image, address)
        kernels.append(Kernel(described, lds, scratch, arguments, address + to_entry, *fields))
    chip = re.search(r"gfx[\w-]+", metadata["amdhsa.target"])
    has_relocations = any(kind == _RELOCATIONS and size for kind, _, size, _ in sections)
    return CodeObject(chip[0] if chip else "", bytes(image), kernels, has_relocations)


def _metadata_notes(notes: bytes) -> Iterator[bytes]:
    place = 0
    while place < len(notes):
        name_size, size, kind = struct.unpack_from("<III", notes, place)
        start = place + 12 + name_size + -name_size % 4
        if kind == _METADATA_NOTE:
            yield notes[start : start + size]
        place = start + size + -size % 4


def _symbols(elf: bytes, sections: list[tuple[int, ...]]) -> Iterator[tuple[str, int]]:
    for kind, offset, size, link in sections:
        if kind == _DYNAMIC_SYMBOLS:
            names = sections[link][1]
            for name, address in struct.iter_unpack("<I4xQ8x", elf[offset : offset + size]):
                yield elf[names + name : elf.index(0, names + name)].decode(), address

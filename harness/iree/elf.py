"""Picks the code out of an ELF file of IREE's: a CPU library or an AMD GPU code object.

A CPU library keeps each kernel's source path among its constants. A longer path moves all that
follows it, so addresses are restated in a form that does not depend on its length.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_X86_64, _IS_LOADED, _NO_BITS = 62, 2, 8
_CONSTANTS, _RELOCATIONS = b".rodata", b".rela.dyn"
# Tables of addresses for the loader and for debuggers, and padding.
_NOT_CODE = (b".dynsym", b".dynamic", b".eh_frame", b".relro_padding", _RELOCATIONS)
# A ModRM byte that means "relative to the next instruction", before a negative displacement.
_BACKWARD_REFERENCE = re.compile(rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=...\xff)", re.DOTALL)


@dataclass
class _Section:
    start: int
    end: int
    data: bytearray


def code_of(elf: bytes) -> Iterator[bytes]:
    """Yields parts that are equal for two files if these differ only in debug information."""
    if not elf.startswith(MAGIC):
        raise ValueError("not a 64-bit ELF file")
    machine, flags = struct.unpack_from("<18xH28xI", elf)
    sections = dict(_loaded_sections(elf))
    none = _Section(0, 0, bytearray())
    constants = sections.get(_CONSTANTS, none)
    relocations = list(struct.iter_unpack("<QQQ", sections.get(_RELOCATIONS, none).data))

    def place_of(address: int) -> tuple[bytes, int]:
        inside = ((n, address - s.start) for n, s in sections.items() if s.start <= address < s.end)
        return next(inside, (b"", address))

    # A source location is a line, a path's length, and a pointer to the path.
    paths: dict[int, int] = {}
    for slot, _, target in relocations:
        name, offset = place_of(slot)
        if name and offset >= 8 and constants.start <= target < constants.end:
            (length,) = struct.unpack_from("<I", sections[name].data, offset - 4)
            start = target - constants.start
            if length and constants.data.find(0, start) == start + length:
                paths[start] = length + 1
                sections[name].data[offset - 8 : offset] = bytes(8)
    first = min(paths, default=len(constants.data))
    last = first + sum(paths.values())
    if any(start + size > last for start, size in paths.items()):
        raise ValueError("something lies between the paths")

    def restated(address: int) -> object:
        offset = address - constants.start
        if not paths or not 0 <= offset <= len(constants.data) or offset < first:
            return place_of(address)
        return "a path" if offset < last else address - constants.end

    yield repr([(place_of(slot), kind, restated(to)) for slot, kind, to in relocations]).encode()
    if machine == _X86_64 and (text := sections.get(b".text")):
        for match in _BACKWARD_REFERENCE.finditer(code := bytes(text.data)):
            after = match.end() + 4
            target = text.start + after + struct.unpack_from("<i", code, match.end())[0]
            if constants.start - 4 <= target < constants.end:  # an immediate may follow
                text.data[match.end() : after] = bytes(4)
                yield repr((after, restated(target))).encode()
    constants.data[first:] = constants.data[last:].lstrip(b"\0")
    yield repr((machine, flags)).encode()
    for name, section in sections.items():
        if name not in _NOT_CODE:
            yield from (name, bytes(section.data))


def _loaded_sections(elf: bytes) -> Iterator[tuple[bytes, _Section]]:
    table, count, names_index = struct.unpack_from("<40xQ12xHH", elf)
    headers = [struct.unpack_from("<IIQQQQ", elf, table + 64 * index) for index in range(count)]
    names = headers[names_index][4]
    for name, kind, flags, address, offset, size in headers:
        if flags & _IS_LOADED:
            data = b"%d zeros" % size if kind == _NO_BITS else elf[offset : offset + size]
            title = elf[names + name : elf.index(0, names + name)]
            yield title, _Section(address, address + size, bytearray(data))

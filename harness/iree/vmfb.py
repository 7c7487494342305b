"""Reads from a compiled module which of the runtime's functions its own functions call.

The layout is that of IREE's schemas/bytecode_module_def.fbs.
"""

import mmap
import re
import struct
from dataclasses import dataclass
from pathlib import Path

_HEADER_BYTES = 512  # the FlatBuffer follows the header of a ZIP archive
_IMPORTS, _EXPORTS, _DESCRIPTORS, _BYTECODE = 6, 7, 12, 14
_DESCRIPTOR = struct.Struct("<ii12x")  # a function's offset and length in the bytecode
# One of the four call opcodes, and the callee's ordinal, whose top bit marks an import.
# An operand can look the same, which at worst adds a callee.
_CALL = re.compile(rb"[\x58\x59\x87\x88](?=(..)\x00([\x00\x80]))", re.DOTALL)


@dataclass(frozen=True)
class _Table:
    data: mmap.mmap
    start: int

    def _read(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self.data, at)[0])

    def _place(self, field: int) -> int | None:
        layout, slot = self.start - self._read("<i", self.start), 4 + 2 * field
        offset = self._read("<H", layout + slot) if slot < self._read("<H", layout) else 0
        return self.start + offset if offset else None

    def number(self, field: int) -> int:
        return self._read("<i", at) if (at := self._place(field)) else 0

    def _items(self, field: int, size: int) -> range:
        if not (at := self._place(field)):
            return range(0)
        at += self._read("<I", at)
        return range(at + 4, at + 4 + size * self._read("<I", at), size)

    def raw(self, field: int, item_size: int = 1) -> bytes:
        items = self._items(field, item_size)
        return self.data[items.start : items.stop]

    def tables(self, field: int) -> list["_Table"]:
        return [_Table(self.data, at + self._read("<I", at)) for at in self._items(field, 4)]


def runtime_calls(module: Path) -> dict[str, set[str]]:
    """Maps each exported function to the imports that it can reach. Empty if unreadable."""
    try:
        with module.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
            at = data[:_HEADER_BYTES].index(b"IREE") - 4
            root = _Table(data, at + struct.unpack_from("<I", data, at)[0])
            imports = [table.raw(0).decode() for table in root.tables(_IMPORTS)]
            exports = {table.raw(0).decode(): table.number(1) for table in root.tables(_EXPORTS)}
            code = root.raw(_BYTECODE)
            spans = _DESCRIPTOR.iter_unpack(root.raw(_DESCRIPTORS, _DESCRIPTOR.size))
            bodies = [code[offset : offset + length] for offset, length in spans]
        return {name: _reached(ordinal, bodies, imports) for name, ordinal in exports.items()}
    except (ValueError, IndexError, struct.error):
        return {}


def _reached(function: int, bodies: list[bytes], imports: list[str]) -> set[str]:
    functions, found = [function], set()
    for caller in functions:
        for low, top in set(_CALL.findall(bodies[caller])):
            callee = int.from_bytes(low, "little")
            if top == b"\x80":
                found.update(imports[callee : callee + 1])
            elif callee < len(bodies) and callee not in functions:
                functions.append(callee)
    return found

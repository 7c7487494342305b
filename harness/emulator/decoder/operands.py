"""Operands, numbered as core/program.h numbers them."""

import re
import struct
from typing import NamedTuple

from harness.emulator.decoder.syntax import Unknown, integer

TYPES = ("U32", "I32", "B32", "F32", "U16", "I16", "B16", "F16", "U64", "I64", "F64", "MASK")
PARTS = ("DWORD", "WORD_0", "WORD_1", "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3")
VECTOR, NEG, ABS, SEXT, PERMUTED, PRESERVE, CLAMP, _PLAIN = (1 << bit for bit in range(8))
SPARE_REGISTER = 512
_DISCARDED, _FIRST_CONSTANT = 128, 130
_FILES = {"s": (0, 106, 0), "v": (0, 256, VECTOR), "a": (256, 256, VECTOR)}
_NAMED = {"vcc": (106, 2), "vcc_lo": (106, 1), "vcc_hi": (107, 1), "m0": (124, 1)}
_NAMED |= {"src_scc": (125, 1), "exec": (126, 2), "exec_lo": (126, 1), "exec_hi": (127, 1)}
# RDNA 4 finds the numbers of its workgroup and its wave in these.
GROUP_Y_AND_Z, WAVE_NUMBER, GROUP_X = 115, 116, 117
_NAMED |= {"ttmp7": (GROUP_Y_AND_Z, 1), "ttmp8": (WAVE_NUMBER, 1), "ttmp9": (GROUP_X, 1)}
_APERTURES = {"src_shared_base": 0xFFF10000 << 32, "src_private_base": 0xFFF20000 << 32}
_REGISTER = re.compile(r"([sva])(?:([0-9]+)(?:\.([lh]))?|\[([0-9]+):([0-9]+)\])")
_INLINE_FLOAT = re.compile(r"-?(0\.5|[124]\.0)|0\.15915494(309189532)?")
_WRAPPERS = (
    (re.compile(r"sext\((.*)\)"), SEXT),
    (re.compile(r"neg\((.*)\)|-([|a-z].*)"), NEG),
    (re.compile(r"\|(.*)\|"), ABS),
)
_LAYOUT = struct.Struct("<I4B")


class Operand(NamedTuple):
    register: int = 0
    width: int = 0  # in registers; 0 for an operand that is off
    type: str = "U32"
    part: str = "DWORD"
    flags: int = 0

    @property
    def is_vector(self) -> bool:
        return bool(self.flags & VECTOR)

    @property
    def is_narrow(self) -> bool:
        return self.type.endswith("16")

    @property
    def is_constant(self) -> bool:
        return not self.is_vector and self.register >= _FIRST_CONSTANT

    def with_flags(self, flags: int) -> "Operand":
        return self._replace(flags=self.flags | flags)

    def half(self, is_high: int) -> "Operand":
        return self._replace(part="WORD_1" if is_high else "WORD_0")

    def packed(self, *, is_plain_allowed: bool) -> bytes:
        is_whole = (
            self.flags in (0, VECTOR)
            and self.width > 0
            and self.part == "DWORD"
            and self.type.endswith("32")
        )
        flags = self.flags | _PLAIN * (is_whole and is_plain_allowed)
        numbers = TYPES.index(self.type), PARTS.index(self.part)
        return _LAYOUT.pack(self.register, self.width, *numbers, flags)


class Constants:
    """The constant pool. It follows the scalar registers, so the interpreter reads both alike."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._places: dict[bytes, int] = {}

    def place(self, value: bytes) -> int:
        if value not in self._places:
            self._places[value] = _FIRST_CONSTANT + len(self.data) // 4
            self.data += value
        return self._places[value]


class Operands:
    """Parses operands for one wave size."""

    def __init__(self, constants: Constants, lanes: int) -> None:
        self._constants, self._lanes = constants, lanes

    def source(self, text: str, type: str = "U32", width: int | None = None) -> Operand:
        flags, bare = 0, text
        for wrapper, flag in _WRAPPERS:
            if found := wrapper.fullmatch(bare):
                flags, bare = flags | flag, found[found.lastindex or 0]
        if flags & (NEG | ABS) and type[0] not in "FB":
            raise Unknown(f"the sign of the integer operand {text}")
        width = width or self._width_of(type)
        if operand := _register(bare, type, width):
            return operand.with_flags(flags)
        value = struct.pack("<Q", _constant(bare, type) % 2**64)
        return Operand(self._constants.place(value), width, type, flags=flags)

    def register(self, text: str, type: str = "U32", width: int | None = None) -> Operand:
        width = width or self._width_of(type)
        if text == "null" and width <= 2:
            return Operand(_DISCARDED, width, type)
        if operand := _register(text, type, width):
            return operand
        raise Unknown(f"the operand {text}")

    def vector(self, text: str, width: int = 1) -> Operand:
        operand = self.register(text, width=width)
        if not operand.is_vector:
            raise Unknown(f"the operand {text}")
        return operand

    def scalar(self, text: str, type: str = "U32", width: int | None = None) -> Operand:
        operand = self.source(text, type, width)
        if operand.flags & ~(NEG | ABS) or (operand.is_constant and operand.width > 2):
            raise Unknown(f"the operand {text}")
        return operand

    def _width_of(self, type: str) -> int:
        return self._lanes // 32 if type == "MASK" else 2 if type.endswith("64") else 1


def _register(text: str, type: str, width: int) -> Operand | None:
    part, flags = "DWORD", 0
    if text in _NAMED:
        index, count = _NAMED[text]
    elif found := _REGISTER.fullmatch(text):
        start, size, flags = _FILES[found[1]]
        first, last = int(found[2] or found[4]), int(found[2] or found[5])
        index, count = start + first, last - first + 1 if last < size else 0
        part = {"l": "WORD_0", "h": "WORD_1"}.get(found[3], part)
    else:
        return None
    # LLVM prints RDNA's masks for 32 lanes, whatever size of wave the kernel asks for.
    is_short_mask = type == "MASK" and count == 1
    if (count != width and not is_short_mask) or (type == "MASK" and flags):
        raise Unknown(f"the operand {text}")
    return Operand(index, width, type, part, flags)


def _constant(text: str, type: str) -> int:
    if text == "null":
        return 0
    if text in _APERTURES and type.endswith("64"):
        return _APERTURES[text]
    if _INLINE_FLOAT.fullmatch(text) and type not in ("U16", "I16", "MASK"):
        layout = {"16": "<e", "32": "<f", "64": "<d"}[type[1:]]
        return int.from_bytes(struct.pack(layout, float(text)), "little")
    literal = re.fullmatch(r"lit\((0x\w+)\)|(0x\w+)", text)
    try:
        value = integer(literal[literal.lastindex or 0] if literal else text)
    except Unknown:
        raise Unknown(f"the operand {text}") from None
    if literal and value < 2**32 and type == "F64":
        return value << 32
    if literal and 2**31 <= value < 2**32 and type == "I64":
        return value - 2**32
    return value

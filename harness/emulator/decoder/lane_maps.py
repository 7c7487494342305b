"""Which lane each lane reads from, under DPP and ds_swizzle."""

import re
import struct
from collections.abc import Callable

from harness.emulator.decoder.syntax import Statement, Unknown

_NO_LANE = 255
# Each maps (lane, the control's argument) to the source lane.
_DPP: dict[str, Callable[[int, int], int]] = {
    "row_shl": lambda lane, n: lane + n if lane % 16 + n < 16 else _NO_LANE,
    "row_shr": lambda lane, n: lane - n if lane % 16 >= n else _NO_LANE,
    "row_ror": lambda lane, n: lane & 48 | (lane - n) % 16,
    "row_share": lambda lane, n: lane & 48 | n % 16,
    "row_newbcast": lambda lane, n: lane & 48 | n % 16,
    "row_xmask": lambda lane, n: lane ^ n % 16,
    "row_bcast": lambda lane, n: (lane & ~n) - 1 if n in (15, 31) and lane > n else _NO_LANE,
    "wave_shl": lambda lane, _: lane + 1 if lane < 63 else _NO_LANE,
    "wave_shr": lambda lane, _: lane - 1 if lane > 0 else _NO_LANE,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
}
_MIRRORS = {"row_mirror": 15, "row_half_mirror": 7}
_LANES = range(64)


def dpp(statement: Statement) -> bytes:
    rows, banks = statement.number("row_mask", 15), statement.number("bank_mask", 15)
    written = sum(1 << n for n in _LANES if rows >> n // 16 & banks >> n // 4 % 4 & 1)
    return _packed(_dpp_sources(statement), written)


def _dpp_sources(statement: Statement) -> list[int]:
    for name, pattern in (
        ("quad_perm", r"\[[0-3](,[0-3]){3}\]"),
        ("dpp8", r"\[[0-7](,[0-7]){7}\]"),
    ):
        if re.fullmatch(pattern, statement.modifiers.get(name, "")):
            return _in_groups([int(digit) for digit in statement.modifiers.pop(name)[1::2]])
    for name, flipped in _MIRRORS.items():
        if statement.flag(name):
            return [lane ^ flipped for lane in _LANES]
    for name, source in _DPP.items():
        if name in statement.modifiers:
            amount = statement.number(name) % 32
            return [source(lane, amount) for lane in _LANES]
    raise Unknown("this DPP control")


def swizzle(statement: Statement) -> bytes:
    text = statement.modifiers.pop("offset", 'swizzle(BITMASK_PERM,"00000")')
    if found := re.fullmatch(r"swizzle\(QUAD_PERM((?:,[0-3]){4})\)", text):
        return _packed(_in_groups([int(digit) for digit in found[1][1::2]]))
    kept, forced, flipped = 31, 0, 0
    if found := re.fullmatch(r'swizzle\(BITMASK_PERM,"([01pi]{5})"\)', text):
        kept, forced, flipped = (
            sum(16 >> place for place, letter in enumerate(found[1]) if letter in letters)
            for letters in ("pi", "1", "i")
        )
    elif found := re.fullmatch(r"swizzle\(SWAP,(1|2|4|8|16)\)", text):
        flipped = int(found[1])
    elif found := re.fullmatch(r"swizzle\(REVERSE,(2|4|8|16|32)\)", text):
        flipped = int(found[1]) - 1
    elif found := re.fullmatch(r"swizzle\(BROADCAST,(2|4|8|16|32),([0-9]+)\)", text):
        kept, forced = 32 - int(found[1]), int(found[2]) % 32
    else:
        raise Unknown(f"the modifier offset:{text}")
    return _packed([(lane & (32 | kept) | forced) ^ flipped for lane in _LANES])


def _in_groups(choices: list[int]) -> list[int]:
    return [lane - lane % len(choices) + choices[lane % len(choices)] for lane in _LANES]


def _packed(sources: list[int], written: int = 2**64 - 1) -> bytes:
    return struct.pack("<Q64B", written, *sources)

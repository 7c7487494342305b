"""The chips that the emulator supports."""

from enum import IntEnum


class Family(IntEnum):
    """Numbered as in core/program.h."""

    CDNA3 = 0
    CDNA4 = 1
    RDNA3 = 2
    RDNA4 = 3

    @property
    def is_rdna(self) -> bool:
        return self >= Family.RDNA3


CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1103", "gfx1201")
# IREE compiles for this one only up to 3.7, so it is not advertised.
ALL_CHIPS = (*CHIPS, "gfx1102")
_FAMILIES = {"gfx95": Family.CDNA4, "gfx11": Family.RDNA3, "gfx12": Family.RDNA4}


def family_of(chip: str) -> Family:
    return _FAMILIES.get(chip[:5], Family.CDNA3)

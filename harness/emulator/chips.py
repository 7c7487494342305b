"""The chips that the emulator supports."""

CHIPS = ("gfx942", "gfx1100", "gfx1101", "gfx1103")
# IREE compiles for this one only up to 3.7, so it is not advertised.
ALL_CHIPS = (*CHIPS, "gfx1102")


def is_rdna(chip: str) -> bool:
    return chip.startswith("gfx1")

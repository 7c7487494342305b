"""The chips that the emulator supports."""

CHIPS = ("gfx942", "gfx1100", "gfx1101", "gfx1102", "gfx1103")


def is_rdna(chip: str) -> bool:
    return chip.startswith("gfx1")

"""Parses and filters the passes of --iree-preprocessing-pass-pipeline."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from harness.iree.spellings import flag_name

_PIPELINE_FLAG = "iree-preprocessing-pass-pipeline"


@dataclass(frozen=True)
class Pass:
    text: str  # with its options
    nest: tuple[tuple[int, str], ...]  # (offset in the flag, name) of each enclosing operation


def passes_in(flag: str) -> list[Pass]:
    """Returns the passes of a pipeline flag, or an empty list for any other flag."""
    if flag_name(flag) != _PIPELINE_FLAG:
        return []
    passes: list[Pass] = []
    nest: list[tuple[int, str]] = []
    word, braces = "", 0
    for position, character in enumerate(flag.partition("=")[2] + ","):
        braces += (character == "{") - (character == "}")
        if braces or character not in "(),":
            word += character
            continue
        if character == "(":
            nest.append((position, word.strip()))
        elif word.strip():
            passes.append(Pass(word.strip(), tuple(nest)))
        if character == ")" and nest:
            nest.pop()
        word = ""
    return passes


def with_only(flag: str, kept: Collection[int]) -> str:
    """Returns the flag with only the passes at indices `kept`, preserving their nesting."""
    text = ""
    inside: tuple[tuple[int, str], ...] = ()
    for own in (own for index, own in enumerate(passes_in(flag)) if index in kept):
        shared = sum(a == b for a, b in zip(inside, own.nest, strict=False))
        text += ")" * (len(inside) - shared) + ", "
        text += "".join(f"{name}(" for _, name in own.nest[shared:]) + own.text
        inside = own.nest
    return f"{flag.partition('=')[0]}={re.sub('^, ', '', text)}{')' * len(inside)}"

"""Reads operations and their types from MLIR's text, even from fragments that no parser takes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from harness.core.mlir_text import STRING
from harness.core.mlir_types import Slot, parse_type

VALUE = r"%[\w.$-]++(?:#\d++)?"
_NAME = r'"?(?P<name>[a-z_]\w*+\.[\w.]++)"?'
START = re.compile(rf"[ \t]*+(?:(?P<results>{VALUE}(?::\d++)?(?:, ?{VALUE})*+) *+= *+)?{_NAME}")
_ALIAS = re.compile(r"\s*(![\w.$]+) = (.+)")
_PLACEHOLDER = re.compile(r' "([\w.]+)"|.*?\bname = "([\w.]+)"')
_WORD = re.compile(rf"{STRING}|//.*|{VALUE}|->|[!#@^]?[A-Za-z_][\w.$]*+|[{{:]")
_BRACKET = re.compile(rf"{STRING}|->|>=|[<>(){{}}\[\]]")
_TYPE = re.compile(r"tensor|memref|vector|![\w.$]+")
_NUMBER_TYPE = re.compile(r"index|complex|[su]?i\d+|b?f\d\w*")
_LONGEST_OPERATION, _LONGEST_TYPE = 4000, 400


@dataclass(frozen=True)
class Operation:
    name: str  # of a `torch.operator`, the one that it stands for, such as onnx.Conv
    operands: tuple[Slot, ...]  # the types, as far as its syntax states them
    results: tuple[Slot, ...]
    constants: tuple[str | None, ...]  # each operand's value, if it is a constant of torch
    text: str  # without the operations in its regions
    line: int  # where it starts


def operations_in(lines: Iterable[str]) -> Iterator[Operation]:
    aliases: dict[str, str] = {}
    constants: dict[str, str] = {}
    for line, text in _statements(lines):
        if alias := _ALIAS.match(text):
            aliases[alias[1]] = alias[2].strip()
        elif start := START.match(text):
            name, rest = start["name"], text[start.end() :]
            if name.startswith("torch.constant."):
                constants[start["results"]] = [*rest.partition("loc(")[0].split(), "none"][0]
            elif name == "torch.operator" and (named := _PLACEHOLDER.match(rest)):
                name = named[1] or named[2]
            values = tuple(map(constants.get, re.findall(VALUE, rest)))
            yield Operation(name, *_types(rest, aliases), values, text.strip(), line)


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Joins each operation with the lines that continue it. Constants can fill megabytes."""
    start, text = 0, ""
    for number, whole in enumerate(lines, 1):
        line = whole[:_LONGEST_OPERATION].rstrip("\n")
        if START.match(line) or not re.match(r"\s*+(?!return\b)[^\s!#^}]", line):
            yield start, text
            start, text = number, line
        elif len(text) < _LONGEST_OPERATION:
            text += "\n" + line
    yield start, text


def _types(text: str, aliases: Mapping[str, str]) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
    """Returns the types of the operands and of the results. Those in attributes are neither."""
    operands: list[Slot] = []
    results: list[Slot] = []
    side, position, is_after_colon = operands, 0, False
    while found := _WORD.search(text, position):
        word, position = found[0], found.end()
        if word == "{":
            position = end_of_brackets(text, found.start()) or len(text)
        elif text.startswith("<", position) or word == "loc":
            position = end_of_brackets(text, position) or len(text)
        is_after_colon |= word == ":"
        if is_after_colon and word in ("->", "to", "into"):
            side = results
        elif is_after_colon and (_TYPE.fullmatch(word) or _NUMBER_TYPE.fullmatch(word)):
            spelled = aliases.get(word, text[found.start() : position])
            side.append(parse_type(spelled) if len(spelled) < _LONGEST_TYPE else Slot(word))
    return tuple(operands), tuple(results)


def end_of_brackets(text: str, start: int) -> int | None:
    """Returns the position after the bracket that closes the one at `start`, if any does."""
    depth = 0
    for found in _BRACKET.finditer(text, start):
        depth += (found[0] in ("<", "(", "{", "[")) - (found[0] in (">", ")", "}", "]"))
        if depth <= 0:
            return found.end()
    return None

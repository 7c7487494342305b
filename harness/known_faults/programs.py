"""Tells whether a program has the operations that a known fault needs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from harness.core.mlir_text import STRING, unquoted
from harness.core.mlir_types import Slot
from harness.iree.operations import Operation, operations_in
from harness.known_faults.listing import Fault, Pattern

_LOCATION = re.compile(rf"(#loc\w*+)|({STRING}):(\d+)")


def in_program(faults: Sequence[Fault], mlir: Iterable[str], source: str | None) -> list[Fault]:
    """Returns the faults whose operations the program has. `source` is the FILE:LINE at fault.

    A whole model has nearly every operation, so the place tells faults with one message apart.
    """
    aliases: dict[str, str] = {}

    def lines() -> Iterator[str]:
        for line in mlir:
            if line.startswith("#loc"):
                name, _, location = line.partition(" = ")
                aliases[name] = location
            yield line

    found: dict[Pattern, list[Operation]] = {p: [] for fault in faults for p in fault.patterns}
    for operation in operations_in(lines()):
        for pattern, own in found.items():
            own += [operation] if fits_operation(pattern, operation) else []
    return [
        fault
        for fault in faults
        if all(found[pattern] for pattern in fault.patterns)
        and (
            fault.anywhere
            or not source
            or any(_is_at(source, operation, aliases) for operation in found[fault.patterns[0]])
        )
    ]


def _is_at(source: str, operation: Operation, aliases: Mapping[str, str]) -> bool:
    file, _, line = source.rpartition(":")
    if not file.endswith(".py"):
        return line == str(operation.line)
    seen: set[str] = set()
    places, unread = set(), [operation.text]
    while unread:
        for alias, name, number in _LOCATION.findall(unread.pop()):
            if name:
                places.add((PurePath(unquoted(name)).name, number))
            elif alias not in seen:
                seen.add(alias)
                unread.append(aliases.get(alias, ""))
    return not places or (PurePath(file).name, line) in places


def is_named(name: str, globs: str) -> bool:
    return any(fnmatchcase(name, glob.strip()) for glob in globs.split("|"))


def fits_operation(pattern: Pattern, operation: Operation) -> bool:
    if not is_named(operation.name, pattern.name):
        return False
    if pattern.text and not re.search(pattern.text, operation.text):
        return False
    if pattern == Pattern(pattern.name, pattern.text):
        return True
    index = pattern.operand
    own = slice(index, index + 1) if isinstance(index, int) else slice(None)
    if pattern.constant:
        values = filter(None, operation.constants[own])
        return any(re.fullmatch(pattern.constant, value) for value in values)
    # Some operations state one type, for their operands and their result.
    results = operation.results or operation.operands[-1:]
    slots = results if index == "result" else operation.operands[own]
    return any(_fits_tensor(pattern, slot) for slot in slots)


def _fits_tensor(pattern: Pattern, slot: Slot) -> bool:
    if not slot.is_tensor or slot.dims is None or pattern.rank not in (None, len(slot.dims)):
        return False
    if pattern.element and not is_named(slot.element or "", pattern.element):
        return False
    if (pattern.at_least, pattern.at_most, pattern.dynamic) == (None, None, None):
        return True
    if not -len(slot.dims) <= pattern.axis < len(slot.dims):
        return False
    size = slot.dims[pattern.axis]
    if size is None:
        return bool(pattern.dynamic)
    most = size if pattern.at_most is None else pattern.at_most
    return not pattern.dynamic and (pattern.at_least or 0) <= size <= most

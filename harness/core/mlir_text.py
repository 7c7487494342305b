"""What can be done to MLIR's text without a parser."""

import re

from harness.core.number_types import BY_MLIR, NumberType

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_SKIPPED = rf"{STRING}|//.*"
_LOCATION = re.compile(rf"{_SKIPPED}|=\s*loc\(|(?<![\w@%#!^.$-])(loc)\(")
_PARENTHESIS = re.compile(rf"{_SKIPPED}|([()])")


def unquoted(string: str) -> str:
    def unescaped(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if found[1] else b"\\"

    data = re.sub(rb"\\(?:([0-9A-F]{2})|\\)", unescaped, string[1:-1].encode())
    return data.decode(errors="replace")


def narrow_type_in(text: str) -> NumberType | None:
    """Returns the first floating type of 16 bits that the text names."""
    narrow = "|".join(n for n, each in BY_MLIR.items() if each.is_narrow and not each.is_quantised)
    found = re.search(rf"[x<, (]({narrow})\b", text)
    return BY_MLIR[found[1]] if found else None


def with_resources(part: str, whole: str) -> str:
    """Appends the data of each `dense_resource` that a part of the module `whole` refers to."""
    used = set(re.findall(rf"dense_resource<({STRING}|[^>]+)>", part))
    entries = re.finditer(rf'^ *({STRING}|[\w.$-]+): "0x\w*"', whole.rpartition("{-#")[2], re.M)
    blobs = ",\n".join(entry[0] for entry in entries if entry[1] in used)
    return part + "\n{-# dialect_resources: {builtin: {\n" + blobs + "\n}} #-}\n" if blobs else part


def without_locations(text: str) -> str:
    """Removes each operation's `loc(...)`, so that a parser gives it its line in this text."""
    kept, start, position = [], 0, 0
    while found := _LOCATION.search(text, position):
        position = found.end()
        if found[1]:
            position = _end_of_parentheses(text, position)
            kept += [text[start : found.start()], "\n" * text.count("\n", found.start(), position)]
            start = position
    return "".join([*kept, text[start:]])


def _end_of_parentheses(text: str, start: int) -> int:
    depth = 1
    for found in _PARENTHESIS.finditer(text, start):
        depth += (found[1] == "(") - (found[1] == ")")
        if not depth:
            return found.end()
    return len(text)

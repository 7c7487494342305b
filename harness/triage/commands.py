"""Finds IREE's command lines in pasted text: POSIX, PowerShell or a Python list."""

import re
from dataclasses import dataclass

_TOOL = re.compile(r"\b(iree-compile|iree-run-module|iree-benchmark-module)(\.exe)?\b")
_CONTINUED = re.compile(r"[ \t][\\`^][ \t]*\n")
_PYTHON_LIST = re.compile(
    r"""\[(?:\s*+[rf]?(?:'[^'\n]*'|"[^"\n]*")\s*+,?)++\s*(?:\]|['"][^\n]*$)""", re.MULTILINE
)
_FLAG_START = re.compile(r"""(?:(?<=\s)|^)['"]?(--[A-Za-z][\w-]*)""")
_CUT = re.compile(r"\.\.\.|…|<truncated>")


@dataclass(frozen=True)
class Command:
    position: int  # of its start, in the text
    compiles: bool
    flags: tuple[str, ...]
    truncated: tuple[str, ...]  # truncated flags


def commands_in(text: str) -> list[Command]:
    # Join continued lines with spaces of equal length, so that positions stay valid.
    joined = _CONTINUED.sub(lambda found: " " * len(found[0]), text)
    found = []
    for listed in _PYTHON_LIST.finditer(joined):
        items = re.findall(r"""'([^'\n]*)(')?|"([^"\n]*)(")?""", listed[0])
        words = [((a or c).replace("\\\\", "\\"), bool(b or d)) for a, b, c, d in items]
        flags = [(word, whole) for word, whole in words if word.startswith("--")]
        found.append(_command(listed.start(), listed[0], flags))
        joined = joined[: listed.start()] + " " * len(listed[0]) + joined[listed.end() :]
    for line in re.finditer(r"^.+$", joined, re.MULTILINE):
        if tool := _TOOL.search(line[0]):
            rest = re.split(r"\s#|\s\|\s|\s&&\s", line[0][tool.end() :])[0]
            found.append(_command(line.start(), tool[1], _flags_in(rest)))
    return sorted((c for c in found if c.flags or c.truncated), key=lambda c: c.position)


def _command(position: int, context: str, flags: list[tuple[str, bool]]) -> Command:
    def is_whole(flag: str, closed: bool) -> bool:
        return closed and flag.count("(") == flag.count(")") and not _CUT.search(flag)

    runs = re.search(r"iree-(run|benchmark)-module|--module=", context) is not None
    return Command(
        position,
        not runs,
        tuple(flag for flag, closed in flags if is_whole(flag, closed)),
        tuple(flag for flag, closed in flags if not is_whole(flag, closed)),
    )


def _flags_in(line: str) -> list[tuple[str, bool]]:
    """Returns each flag and whether its quotes close. Logs may leave spaces in values unquoted."""
    starts = [found.start() for found in _FLAG_START.finditer(line)]
    flags = []
    for start, end in zip(starts, [*starts[1:], len(line)], strict=False):
        flag, quote, depth = "", "", 0
        for character in line[start:end].rstrip():
            if character == quote or (not quote and character in "'\"" and not depth):
                quote = "" if quote else character
            elif character.isspace() and not quote and depth <= 0:
                break
            else:
                depth += (character in "({") - (character in ")}")
                flag += character
        flags.append((flag, not quote))
    return flags

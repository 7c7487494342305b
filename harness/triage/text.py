"""Undoes what terminals, CI and mail do to a log, and tells its prose from the tools' output."""

import re
from collections import Counter
from collections.abc import Iterator

# IR can put megabytes on one line, and only the start of it is useful.
LONGEST_LINE = 8000
_COLOUR = re.compile(r"\x1b\[[\d;]*+[A-Za-z]")
# A CI's time stamp, and the margin of a failure in pytest or of a quotation.
_MARGIN = re.compile(r"(?:\d{4}-\d\d-\d\dT[\d:.]++Z )?(?:E {3}|> )?")
_TERMINAL_WIDTHS = (80, 100, 120, 132, 160, 200)
_STARTS_ANEW = re.compile(r"\s*+(\^?$|\$ |iree-compile |iree-run-module )|.*\b(error|note): ")
_NOT_PROSE = re.compile(
    r"""\b(?:error|note|warning|remark): |%[\w.]++ ?[=:,)]|(?:tensor|memref)<|#\w++\.\w"""
    r"""|^\s*+(?:#\d++ |File "|(?:func|util)\.func |return\b|Traceback )"""
)
_OPTION_ONWARD = re.compile(r"""(?<![\w-])--[A-Za-z]\S*+|\biree-(?:compile|\w++-module)\S*+""")


def cleaned(text: str) -> str:
    lines = []
    for whole in text.replace("\xa0", " ").split("\n"):
        line = _COLOUR.sub("", whole[:LONGEST_LINE]) + "…" * (len(whole) > LONGEST_LINE)
        lines.append(_MARGIN.sub("", line, count=1))
    width = _wrapped_at(lines)
    joined: list[str] = []
    for previous, line in zip(["", *lines], lines, strict=False):
        continues = len(previous) == width and not _STARTS_ANEW.match(line)
        if continues and len(joined[-1]) < LONGEST_LINE:
            joined[-1] += line
        else:
            joined.append(line)
    return "\n".join(joined)


def _wrapped_at(lines: list[str]) -> int | None:
    """Returns the width of the terminal that broke these lines in mid-word, if one did."""
    lengths = Counter(map(len, set(lines)))
    width = max(lengths)
    if width < 60 or lengths[width] < (1 if width in _TERMINAL_WIDTHS else 3):
        return None
    # Wrapping between words leaves most lines a little short.
    return width if lengths[width] > sum(lengths[n] for n in range(width - 10, width)) else None


def lines_of(text: str) -> Iterator[re.Match[str]]:
    return re.finditer(r"^.++", text, re.MULTILINE)


def prose_of(text: str) -> str:
    """Returns what a person wrote. All else becomes spaces, so that positions stay valid."""
    lines = text.split("\n")
    kept = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_output = following.strip() == "^" or _NOT_PROSE.search(line)
        kept.append(" " * len(line) if is_output else _OPTION_ONWARD.sub(_blank, line))
    return "\n".join(kept)


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])

"""Parses the report that the emulator prints when it aborts the runtime."""

import re
from typing import NamedTuple


class Report(NamedTuple):
    kind: str  # `fault` (in the kernel), `unsupported` (by the emulator) or `limit` (instructions)
    text: str


def report_in(output: str) -> Report | None:
    found = re.search(r"^emulator: (fault|unsupported|limit).*\n(.*)", output, re.MULTILINE)
    return Report(found[1], found[2]) if found else None

"""What the library says, in the output of the process that loaded it, when it has to stop."""

import re
from typing import NamedTuple


class Report(NamedTuple):
    kind: str  # a `fault` of the kernel, something `unsupported`, or the `limit` on instructions
    text: str


def report_in(output: str) -> Report | None:
    found = re.search(r"^emulator: (fault|unsupported|limit).*\n(.*)", output, re.MULTILINE)
    return Report(found[1], found[2]) if found else None

"""What the library says, in the output of the process that loaded it, when it has to stop."""

import re
from typing import NamedTuple


class Report(NamedTuple):
    is_fault: bool  # of the kernel; otherwise the emulator has met its own limit
    text: str


def report_in(output: str) -> Report | None:
    found = re.search(r"^emulator: (fault|unsupported).*\n(.*)", output, re.MULTILINE)
    return Report(found[1] == "fault", found[2]) if found else None

"""Parses what the emulator prints: why it aborted the runtime, and what its checks found."""

import re
from enum import StrEnum
from typing import NamedTuple


class Report(NamedTuple):
    kind: str  # `fault` (in the kernel), `unsupported` (by the emulator) or `limit` (instructions)
    text: str
    billions: float | None = None  # of instructions, if a limit was passed by extrapolation


class Kind(StrEnum):
    SUSPECT = "suspect"  # unordered accesses of the kernel overlap, which only a trial can judge
    MISSING_WAIT = "missing-wait"
    # In a trial: the second instruction reads, or overwrites, what the first one wrote.
    RACING_READ = "racing-read"
    RACING_WRITE = "racing-write"


class Finding(NamedTuple):
    """A suspect has only the first two fields."""

    kind: Kind
    kernel: str
    place: str = ""  # a register, or a byte of LDS or of a buffer
    first_address: str = ""
    first: str = ""
    second_address: str = ""
    second: str = ""


_FINDING = re.compile(rf"^emulator found\t({'|'.join(Kind)})\t(.*)\n", re.MULTILINE)


def report_in(output: str) -> Report | None:
    found = re.search(
        r"^emulator: (fault|unsupported|limit).*\n((?:about (\S+) billion)?.*)",
        output,
        re.MULTILINE,
    )
    return Report(found[1], found[2], float(found[3]) if found[3] else None) if found else None


def findings_in(output: str) -> list[Finding]:
    """Returns each finding once, in an order that does not depend on the threads."""
    found = {Finding(Kind(kind), *rest.split("\t")[:6]) for kind, rest in _FINDING.findall(output)}
    return sorted(
        found, key=lambda f: (f.kind, f.kernel, len(f.second_address), f.second_address, f)
    )


def without_findings(output: str) -> str:
    return _FINDING.sub("", output)

"""What can happen to a cell."""

from enum import StrEnum


class Status(StrEnum):
    PASS = "pass"
    MISMATCH = "mismatch"
    INCONCLUSIVE = "inconclusive"
    COMPILED = "compiled"
    CASE_ERROR = "case-error"
    EXPORT_ERROR = "export-error"
    COMPILE_ERROR = "compile-error"
    RUN_ERROR = "run-error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"

    @property
    def failed(self) -> bool:
        return self not in (Status.PASS, Status.COMPILED, Status.UNSUPPORTED)

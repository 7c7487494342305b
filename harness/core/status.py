"""Enums that describe a cell's outcome. Their values are stored in results: never change them."""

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


class Stage(StrEnum):
    """The steps of a cell, in order."""

    BUILD = "build"
    COMPILE = "compile"
    EXECUTE = "execute"
    JUDGE = "judge"


class FailureKind(StrEnum):
    """Failures that are unrelated to the program's numerics."""

    MACHINE = "machine"  # a full disk, too little memory, a dead GPU, a lost worker
    UNKNOWN_OPERATION = "unknown-operation"  # this release of IREE lacks it


class Symptom(StrEnum):
    """How an output fails the verdict."""

    TOO_LARGE = "error too large"
    NOT_FINITE = "not finite"
    NOT_EXACT = "not exact"
    STRUCTURE = "wrong shape or type"
    NO_YARDSTICK = "no yardstick"

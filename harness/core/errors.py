"""UsageError (exit 2) and CellError (one cell fails)."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

from harness.core.status import FailureKind, Status


class UsageError(Exception):
    """An invalid argument, input file or setup. The message gives the cause and the fix."""


class CellError(Exception):
    """A failure in one step of a cell. It becomes that cell's result.

    `cause` is for display. Baselines and histories identify a failure by `signature`, derived from
    `signature_text` or else `cause`. When rewording a cause, pass the old text as `signature_text`.
    """

    def __init__(
        self,
        status: Status,
        cause: str,
        *,
        kind: FailureKind | None = None,
        log: str = "",
        operation: str | None = None,
        source: str | None = None,
        signature_text: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.status, self.cause, self.kind, self.log = status, cause, kind, log
        self.operation, self.source = operation, source
        self.signature = signature_of(signature_text or cause) if status.failed else None
        self.program_line: int | None = None  # the MLIR line in the compiler's diagnostic
        self.time_limit: float | None = None

    def __str__(self) -> str:
        return self.cause

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles every field, so that a cluster worker can return the error."""
        return _uninitialized, (type(self),), vars(self)


def _uninitialized(kind: type[CellError]) -> CellError:
    return kind.__new__(kind)


def timed_out(what: str, seconds: float, log: str) -> CellError:
    """Returns a timeout error. The limit is a user setting, so the signature omits it."""
    cause = f"{what} after {seconds:g} s; --timeout gives it longer"
    error = CellError(Status.TIMEOUT, cause, log=log, signature_text=what)
    error.time_limit = seconds
    return error


def signature_of(text: str) -> str:
    """Normalises a failure message by masking paths, SSA names, dispatch names and numbers."""
    text = re.sub(r"""(?:[A-Za-z]:)?[\w.~$@-]*(?:[/\\][\w.~$@+-]+){2,}(?::\d+)*""", "PATH", text)
    text = re.sub(r"[\w.$-]+\.(?:mlir|py|vmfb)(?::\d+)*", "PATH", text)
    text = re.sub(r"%[\w.$#-]+", "%V", text)
    text = re.sub(r"@?[\w$]*dispatch_\d+\w*", "DISPATCH", text)
    text = re.sub(r"0x[0-9a-f]{6,}|(?<![A-Za-z\d])\d+(?:\.\d+)?|(?<=\dx)\d+", "N", text)
    return " ".join(text.split())


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns " Did you mean 'X'?" for the closest known word, or "" if none is close."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f" Did you mean '{by_lower[near[0]]}'?" if near else ""

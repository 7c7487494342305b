"""The two ways in which work stops short."""

import difflib
from collections.abc import Iterable

from harness.values.status import Status


class UsageError(Exception):
    """The request is wrong. The message names the cause and the remedy."""


class CellError(Exception):
    """A step failed in a way that costs one cell, and becomes that cell's result."""

    def __init__(
        self,
        status: Status,
        cause: str,
        *,
        log: str = "",
        operation: str | None = None,
        source: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.status = status
        self.cause = cause
        self.log = log
        self.operation = operation
        self.source = source


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing when no known word is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f" Did you mean '{by_lower[near[0]]}'?" if near else ""

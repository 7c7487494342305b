"""The errors for whatever a reader does not cover. A reader never guesses."""

import contextlib
from collections.abc import Iterator

from harness.core.errors import CellError
from harness.core.status import Status


class Unreadable(CellError):
    """A handler gives only the reason. The interpreter adds the operation and its line."""

    def __init__(self, reason: str, operation: str | None = None, line: int | None = None) -> None:
        place = f"{operation}{f' at line {line}' if line else ''}: " if operation else ""
        super().__init__(Status.UNSUPPORTED, place + reason, operation=operation)
        self.reason, self.program_line = reason, line


class Undefined(Unreadable):
    """For these inputs MLIR gives the program no meaning: it reads out of bounds, for example."""


class Undecided(CellError):
    """The file has no one right answer, so no other reference can stand in."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.INCONCLUSIVE, reason)


@contextlib.contextmanager
def unreadable_at(operation: str, line: int | None = None) -> Iterator[None]:
    """Turns whatever goes wrong in reading an operation into an Unreadable that names it."""
    try:
        yield
    except Unreadable as error:
        if error.operation:
            raise
        raise type(error)(error.reason, operation, line) from error
    except CellError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        raise Unreadable(reason, operation, line) from error

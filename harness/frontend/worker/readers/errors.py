"""The error for whatever a reader does not cover. A reader never guesses."""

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

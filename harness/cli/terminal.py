"""Results go to standard output, and progress to standard error."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from harness.core.result import Result
from harness.reporting.report import WIDTH
from harness.reporting.text import counted, one_line
from harness.system import step_log

_SECONDS_BETWEEN_LINES = 15
_LINES_AT_ONCE = 100


def width() -> int:
    return Console().width if sys.stdout.isatty() else WIDTH


def show(lines: Iterable[Text]) -> None:
    # The time that rich takes for one text grows faster than the text does.
    console, rest = Console(), iter(lines)
    while batch := list(itertools.islice(rest, _LINES_AT_ONCE)):
        console.print(Text("\n").join(batch), soft_wrap=True)


def warn_of_machine_faults(results: Iterable[Result]) -> bool:
    """Warns of cells that a machine fault left unchecked. Returns whether there are any."""
    if lost := [result for result in results if result.is_machine_fault]:
        print(
            f"numerics: {counted(len(lost), 'cell')} went unchecked, one because "
            f"{one_line(str(lost[0].cause))}. With --resume, a run tries them again.",
            file=sys.stderr,
        )
    return bool(lost)


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[Result], None]]:
    """Shows a progress bar on a terminal, or else an occasional line."""
    last_cell = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    columns = BarColumn(30), MofNCompleteColumn(), TimeElapsedColumn(), last_cell
    is_terminal = sys.stderr.isatty() and not step_log.logger.handlers
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_terminal)
    task = bar.add_task("starting", total=total)
    last_line = time.monotonic()

    def advance(result: Result) -> None:
        nonlocal last_line
        text = one_line(f"{result.cell_name} {result.status}")
        bar.update(task, advance=1, description=text)
        if not is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{bar.tasks[0].completed:.0f}/{total} {text}", file=sys.stderr)

    with bar if is_terminal else contextlib.nullcontext():
        yield advance

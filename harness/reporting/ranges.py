"""The range report: operations whose values come near the largest value of their dtype."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from harness.core.number_types import mlir_name
from harness.core.ranges import Range
from harness.reporting.report import wrapped
from harness.reporting.text import counted, one_line, table_lines

_NEAREST = 12


def range_report(ranges: Sequence[Range], width: int, *, every: bool) -> Iterator[Text]:
    if not ranges:
        yield Text("The program computes nothing in a floating type.")
        return
    over = [found for found in ranges if found.overflows]
    sums = [r for r in ranges if (r.largest_sum or 0) > r.limit and not r.overflows]
    nearest = sorted(ranges, key=lambda found: -found.largest / found.limit)
    chosen = set(map(id, ranges if every else [*nearest[:_NEAREST], *over[:1], *sums[:1]]))
    rows = [_row(number, found) for number, found in enumerate(ranges) if id(found) in chosen]
    yield from map(Text, table_lines(rows))
    if len(rows) < len(ranges):
        yield Text(f"{len(rows)} of {len(ranges)} operations; --all lists every one.", "dim")
    yield Text()
    if over:
        text = f"First to overflow: {_reaching(over[0])}. {len(over)} of {len(ranges)} overflow."
        yield from wrapped(text, 0, width, "bold red")
    else:
        yield from wrapped(f"Nothing overflows. The nearest: {_reaching(nearest[0])}.", 0, width)
    if sums:
        text = (
            f"In {counted(len(sums), 'operation')} the result fits but a sum inside does not, so "
            f"correct code must sum in a wider type. The first: {_named(sums[0])}."
        )
        yield from wrapped(text, 0, width)


def _row(number: int, found: Range) -> dict[str, str]:
    return {
        "#": str(number),
        "operation": found.operation,
        "type": mlir_name(found.dtype),
        "largest": f"{found.largest:.6g}",
        "of limit": f"{100 * found.largest / found.limit:.1f} %",
        "sum inside": f"{found.largest_sum:.3g}" if found.largest_sum else "",
        "where": one_line(found.module or found.source),
    }


def _named(found: Range) -> str:
    module = f" in {found.module}" * bool(found.module)
    return f"{found.operation}{module}" + f" at {found.source}" * bool(found.source)


def _reaching(found: Range) -> str:
    limit = f"{mlir_name(found.dtype)} ends at {found.limit:.6g}"
    return f"{_named(found)} reaches {found.largest:.6g}, and {limit}"

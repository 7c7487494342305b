"""Renders a run's report for the terminal, and as Markdown and CSV files."""

import textwrap
from collections.abc import Iterator

from rich.text import Text

from harness.baselines.changes import Standing
from harness.core.bundle import EAGER
from harness.reporting import findings, tables
from harness.reporting.text import markdown, markdown_code, one_line, table_lines
from harness.runs.store import REPORT, TABLE, Run, writing_to
from harness.system.files import write_atomically

_Table = dict[tables.Row, dict[str, tables.Entry]]
WIDTH = 100
_GAP = 2
_NARROWEST_CASE = 8
_STYLES = {"pass": "green", "compiled": "dim", "unsupported": "dim", "inconclusive": "magenta"}


def terminal_report(run: Run, width: int = WIDTH, *, in_pytest: bool = False) -> Iterator[Text]:
    yield from (Text(one_line(line), "dim") for line in findings.heading(run))
    if run.results:
        yield Text()
        yield from _table(run, width)
    for section in findings.sections(run):
        if in_pytest and section.is_reported_by_pytest:
            continue
        yield Text()
        yield Text(section.heading, "bold red" if section.is_bad else "bold")
        for item in section.items:
            yield from wrapped(item.title, 2, width, "bold" if item.lines else "")
            for line in item.lines:
                yield from wrapped(line, 4, width)
            if item.command:
                yield Text(f"    {one_line(item.command)}", "cyan")
    yield Text()
    yield from (Text(one_line(line)) for line in findings.summary(run))


def wrapped(text: str, indent: int, width: int, style: str = "") -> Iterator[Text]:
    """Wraps text without breaking paths or other long words, so that they can be copied."""
    lines = textwrap.wrap(
        one_line(text),
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return (Text(line, style) for line in lines)


def _table(run: Run, width: int) -> Iterator[Text]:
    """Yields the table. If it is too wide, drops the largest errors and splits the columns."""
    columns = list(dict.fromkeys(result.backend for result in run.results))
    table, with_error = tables.matrix(run.results, with_error=True), True
    longest = max(len(case) for case, _ in table)

    def room_for_cases(columns: list[str]) -> int:
        return width - sum(size + _GAP for size in _widths(table, columns))

    if room_for_cases(columns) < min(longest, 24):
        table, with_error = tables.matrix(run.results, with_error=False), False
    while columns:
        count = len(columns)
        while count > 1 and room_for_cases(columns[:count]) < _NARROWEST_CASE:
            count -= 1
        part, columns = columns[:count], columns[count:]
        yield from _rows(table, part, max(4, min(longest, room_for_cases(part))))
    legend = _legend(run, with_error=with_error)
    if any(tables.agreement(run.results)):
        legend += "; = marks backends that agree bit for bit"
    if any(result.error_ratio is not None or result.output_hash for result in run.results):
        yield from wrapped(legend, 0, width, "dim")


def _legend(run: Run, *, with_error: bool) -> str:
    if any(r.error_ratio is not None or r.reference == EAGER for r in run.results):
        then = ", then comes the largest error" if with_error else ""
        return f"1.0× is RMS error over PyTorch's own{then}"
    return "a figure is the largest error"


def _widths(table: _Table, columns: list[str]) -> list[int]:
    variants = max(len("variant"), *(len(variant) for _, variant in table))
    texts = ([name, *(row[name].text for row in table.values() if name in row)] for name in columns)
    return [variants, *(max(map(len, column)) for column in texts)]


def _rows(table: _Table, columns: list[str], case_width: int) -> Iterator[Text]:
    widths = [case_width, *_widths(table, columns)]

    def row(cells: list[Text]) -> Text:
        for cell, size in zip(cells, widths, strict=True):
            cell.pad_right(size - cell.cell_len)
        line = Text(" " * _GAP).join(cells)
        line.rstrip()
        return line

    yield row([Text(name, "bold") for name in ("case", "variant", *columns)])
    previous = None
    for (case, variant), entries in table.items():
        name, previous = "" if case == previous else case, case
        if len(name) > case_width:
            yield Text(name)
            name = ""
        yield row([Text(name), Text(variant), *(_styled(entries.get(c)) for c in columns)])


def _styled(entry: tables.Entry | None) -> Text:
    if entry is None:
        return Text()
    is_known = entry.result.baseline == Standing.KNOWN
    return Text(entry.text, "yellow" if is_known else _STYLES.get(entry.result.status, "bold red"))


def markdown_report(run: Run) -> str:
    lines = ["# numerics run", "", *(f"- {markdown(line)}" for line in findings.heading(run)), ""]
    if run.results:
        blank = dict.fromkeys(["case", "variant", *(r.backend for r in run.results)], "")
        rows = [
            blank | {"case": case, "variant": variant, **{n: e.text for n, e in entries.items()}}
            for (case, variant), entries in tables.matrix(run.results, with_error=True).items()
        ]
        lines += [*table_lines(rows, as_markdown=True), ""]
    lines += [f"{_legend(run, with_error=True)}; = marks equal bits.", ""]
    for section in findings.sections(run):
        lines += [f"## {markdown(section.heading)}", ""]
        for item in section.items:
            lines += [f"- {markdown(item.title)}", *(f"  - {markdown(x)}" for x in item.lines)]
            lines += [f"  - {markdown_code(item.command)}"] if item.command else []
        lines.append("")
    return "\n".join([*lines, "\n\n".join(map(markdown, findings.summary(run))), ""])


def write_reports(run: Run) -> None:
    with writing_to(run.directory):
        write_atomically(run.directory / TABLE, tables.to_csv(run.results))
        write_atomically(run.directory / REPORT, markdown_report(run))

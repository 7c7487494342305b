"""A run as a person reads it: in a terminal, and as files beside its results."""

import textwrap
from collections.abc import Container, Iterator

import pandas as pd
from rich.text import Text

from harness.questions import findings, tables
from harness.questions.text import markdown, markdown_code, one_line
from harness.runs.store import REPORT, TABLE, Run, writing_to
from harness.system.files import write_atomically
from harness.values.bundle import EAGER

WIDTH = 100
_GAP = 2
_NARROWEST_CASE = 8
_STYLES = {"pass": "green", "compiled": "dim", "unsupported": "dim", "inconclusive": "magenta"}


def terminal_report(
    run: Run, width: int = WIDTH, *, only: Container[str] | None = None
) -> Iterator[Text]:
    yield from (Text(one_line(line), "dim") for line in findings.heading(run))
    if run.results:
        yield Text()
        yield from _table(run, width)
    for section in findings.sections(run):
        if only is not None and section.heading not in only:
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
    """Paths and other long words stay whole, so that they can be copied."""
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
    """With each cell's largest error where there is room, and in several parts where needed."""
    table, with_error = tables.matrix(run.results, with_error=True), True
    longest = max(len(case) for case, _ in table.index)
    if _room_for_cases(table, width) < min(longest, 24):
        table, with_error = tables.matrix(run.results, with_error=False), False
    columns = list(table.columns)
    while columns:
        count = len(columns)
        while count > 1 and _room_for_cases(table[columns[:count]], width) < _NARROWEST_CASE:
            count -= 1
        part, columns = table[columns[:count]], columns[count:]
        yield from _rows(part, max(4, min(longest, _room_for_cases(part, width))))
    legend = _legend(run, with_error=with_error)
    if table.map(lambda text: "=" in text).to_numpy().any():
        legend += "; = marks backends that agree bit for bit"
    if any(result.error_ratio is not None or result.output_hash for result in run.results):
        yield from wrapped(legend, 0, width, "dim")


def _legend(run: Run, *, with_error: bool) -> str:
    if any(r.error_ratio is not None or r.reference == EAGER for r in run.results):
        return (
            "1.0× is RMS error over PyTorch's own" + ", then comes the largest error" * with_error
        )
    return "a figure is the largest error"


def _widths(table: pd.DataFrame) -> list[int]:
    variants = max(len("variant"), *(len(variant) for _, variant in table.index))
    return [variants, *(max(len(name), *map(len, table[name])) for name in table.columns)]


def _room_for_cases(table: pd.DataFrame, width: int) -> int:
    return width - sum(size + _GAP for size in _widths(table))


def _rows(table: pd.DataFrame, case_width: int) -> Iterator[Text]:
    widths = [case_width, *_widths(table)]

    def row(cells: list[Text]) -> Text:
        for cell, size in zip(cells, widths, strict=True):
            cell.pad_right(size - cell.cell_len)
        line = Text(" " * _GAP).join(cells)
        line.rstrip()
        return line

    yield row([Text(name, "bold") for name in ("case", "variant", *table.columns)])
    previous = None
    for (case, variant), texts in zip(table.index, table.to_numpy(), strict=True):
        name, previous = "" if case == previous else case, case
        if len(name) > case_width:
            yield Text(name)
            name = ""
        yield row([Text(name), Text(variant), *(Text(text, _style(text)) for text in texts)])


def _style(text: str) -> str:
    return "yellow" if "*" in text else _STYLES.get(text.partition(" ")[0], "bold red")


def markdown_report(run: Run) -> str:
    lines = ["# numerics run", "", *(f"- {markdown(line)}" for line in findings.heading(run)), ""]
    if run.results:
        table = tables.matrix(run.results, with_error=True).reset_index().map(markdown)
        lines += [table.to_markdown(index=False, disable_numparse=True), ""]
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

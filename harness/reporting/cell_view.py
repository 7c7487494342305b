"""Shows one cell in a terminal: figures, worst elements, histogram and error map."""

import bisect
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from rich.text import Text

from harness.core.errors import UsageError
from harness.core.result import Result
from harness.reporting.findings import detail_lines, files_of, other_reference, output_figures
from harness.reporting.report import wrapped
from harness.reporting.text import one_line, table_lines
from harness.runs.store import EVIDENCE, Run
from harness.verdict.checks import times
from harness.verdict.evidence import HISTOGRAM_EDGES, NOT_FINITE
from harness.verdict.figures import Figures

# Upper bounds of the error map's shades, in multiples of the expected rounding error.
SHADE_EDGES = (0, 4, 8, 64)
SHADE_NAMES = ("exact", "up to 4×", "up to 8×", "up to 64×", "more", "NaN or infinity")
_SHADES = ((" ", ""), ("·", "dim"), ("░", "yellow"), ("▒", "red"), ("█", "red"), ("N", "magenta"))
_BAR_WIDTH = 40


def evidence_for(run: Run, result: Result) -> dict[str, Any] | None:
    path = run.directory / (result.files or "") / EVIDENCE
    try:
        return dict(json.loads(path.read_text("utf-8"))) if path.is_file() else None
    except ValueError:
        raise UsageError(f"{path} is damaged. To make it again: {result.reproduce}") from None


def shade(size: float) -> int:
    return len(SHADE_NAMES) - 1 if size == NOT_FINITE else bisect.bisect_left(SHADE_EDGES, size)


def cell_view(run: Run, result: Result, width: int) -> Iterator[Text]:
    style = "bold red" if result.status.failed else "bold"
    yield Text(one_line(f"{result.cell_name}: {result.status}"), style)
    for line in dict.fromkeys([*filter(None, [result.cause]), *detail_lines(result)]):
        yield from wrapped(line, 2, width)
    for line in result.evidence:
        yield from wrapped(f"- {line}", 4, width)
    yield Text()
    yield from labelled([*_setting(result), *figure_rows(result), ("seconds", _seconds(result))])
    if evidence := evidence_for(run, result):
        yield from evidence_view(evidence)
    for heading, lines in (
        ("Pictures", files_of(result, run.directory, "*.png")),
        ("Logs", files_of(result, run.directory, "*.log")),
        ("IREE's commands", result.commands),
        ("To reproduce", [result.reproduce]),
    ):
        if lines:
            yield Text(f"\n{heading}", "bold")
            yield from (Text(f"  {one_line(line)}") for line in lines)


def labelled(rows: list[tuple[str, str]]) -> Iterator[Text]:
    return (Text(f"  {label:<19}{one_line(value)}") for label, value in rows if value)


def _setting(result: Result) -> list[tuple[str, str]]:
    device = f"{result.device} ({result.executed_on}, {result.driver})" if result.device else ""
    exported = {"updates": result.updates, "weights": result.weights}
    return [
        ("parameters", ", ".join(f"{name}={value}" for name, value in result.params.items())),
        ("compiled", f"for {result.target} by IREE {result.iree}, with seed {result.seed}"),
        ("exported", ", ".join(f"{name}: {how}" for name, how in exported.items() if how)),
        ("executed on", device),
        ("flags", " ".join([*result.flags, *result.runtime_flags])),
        ("reference", other_reference(result) or ""),
        ("own bound", result.bound or ""),
    ]


def figure_rows(figures: Result | Figures) -> list[tuple[str, str]]:
    f, rows = figures, []
    if f.max_abs_error is not None and f.rms_error is not None:
        ratio = "" if f.error_ratio is None else f", {times(f.error_ratio)} PyTorch's own"
        place = f" at {f.max_abs_at}" if f.max_abs_error > 0 else ""
        relative = f"{f.max_rel_error:.4g} at {f.max_rel_at}" if f.max_rel_error else ""
        rows += [
            ("largest error", f"{f.max_abs_error:.4g}{place}"),
            ("largest relative", relative),
            ("RMS error", f"{f.rms_error:.4g}{ratio}"),
        ]
    if f.percent_correct is not None:
        # Rounded down, so that one wrong element in a million does not read as 100 %.
        rows.append(("elements correct", f"{math.floor(f.percent_correct * 1e4) / 1e4:g} %"))
    if f.nan_count is not None:
        rows.append(("not finite", f"{f.nan_count:,} NaN, {f.inf_count:,} infinite"))
    if isinstance(f, Result):
        if f.unchecked_elements is not None:
            rows.append(("unchecked elements", f"{f.unchecked_elements:,}"))
        rows += [("allowance", f.allowance)] if f.allowance else []
        rows += output_figures(f)
    return rows


def _seconds(result: Result) -> str:
    steps = ((s, getattr(result, f"{s}_seconds")) for s in ("build", "compile", "execute", "judge"))
    return ", ".join(f"{step} {seconds:.2f}" for step, seconds in steps if seconds is not None)


def evidence_view(evidence: Mapping[str, Any]) -> Iterator[Text]:
    if not evidence["worst"]:
        return
    output = one_line(evidence["output"])
    yield Text(f"\nWorst elements of {output}, shape {evidence['shape']}", "bold")
    worst = [dict(row) for row in evidence["worst"]]
    for row in worst:
        row["error"] = "-" if (size := row.pop("size")) is None else times(size)
    yield from (Text(f"  {line}") for line in table_lines(worst))

    yield Text("\nErrors, in multiples of the rounding error to expect at each element", "bold")
    edges = HISTOGRAM_EDGES
    names = [*(f"below {edge:g}×" for edge in edges), f"from {edges[-1]:g}×", SHADE_NAMES[-1]]
    counts = evidence["histogram"]
    used = [index for index, count in enumerate(counts) if count]
    for index in range(used[0], used[-1] + 1):
        bar = "█" * math.ceil(_BAR_WIDTH * counts[index] / max(counts))
        yield Text(f"  {names[index]:>15} {counts[index]:>11,} {bar}".rstrip())

    plane = evidence["map"]
    yield Text(f"\nWhere they lie: {map_caption(evidence)}", "bold")
    repeat = max(1, min(4, 64 // len(plane["cells"][0])))
    for number, row in enumerate(plane["cells"]):
        shades = ((_SHADES[shade(size)][0] * repeat, _SHADES[shade(size)][1]) for size in row)
        yield Text.assemble(f"  {number * plane['steps'][0]:>6} │", *shades, "│")
    legend = (f"'{mark}' {name}" for (mark, _), name in zip(_SHADES, SHADE_NAMES, strict=True))
    yield Text("  " + "  ".join(legend), "dim")


def map_caption(evidence: Mapping[str, Any]) -> str:
    axes, (rows, columns) = evidence["map"]["axes"], evidence["map"]["steps"]
    down = f"axis {axes[0]} down, " if len(axes) == 2 else ""
    return f"{down}axis {axes[-1]} across, the worst of each block of {rows}×{columns}"

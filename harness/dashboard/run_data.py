"""Writes run data as JavaScript files, since a page opened from file:// cannot fetch JSON."""

import json
from collections.abc import Iterator
from typing import Any

from harness.baselines.growth import DRIFT_FACTOR
from harness.baselines.outputs import three_digits
from harness.dashboard.cells import TONES, case_slug, cell_slug, file_name, tone
from harness.history.records import PastRun
from harness.history.series import History


def run_files(history: History) -> Iterator[tuple[str, str]]:
    """Yields (path, text) for the list of runs, the list of cells, and each run's results."""
    runs = [_about(run) for run in history.runs]
    yield "data/runs.js", _script("runs", runs)

    cells = [
        {
            "label": series.result.label,
            "id": series.first.case_id,
            "backend": series.result.backend,
            "variant": series.first.variant,
            "place": series.executed_on,
            "link": f"cases/{case_slug(series)}.html#{cell_slug(series)}",
        }
        for series in history.series
    ]
    names: dict[str, int] = {}  # of outputs, which the results give by number
    rows: list[list[object]] = [[] for _ in runs]
    for series in history.series:
        for p in series.points:
            outcome, ratio = p.signature or p.status, three_digits(p.error_ratio)
            row: list[object] = [series.number, tone(p), p.brief, outcome, ratio]
            if p.outputs:
                row.append({names.setdefault(o.name, len(names)): o.ratio for o in p.outputs})
            rows[p.run.index].append(row)
    marks = {name: mark for name, (mark, _) in TONES.items()}
    shared = {"all": cells, "marks": marks, "factor": DRIFT_FACTOR, "outputs": list(names)}
    yield "data/cells.js", _script("cells", shared)
    for about, own in zip(runs, rows, strict=True):
        yield about["file"], _script(f"results[{json.dumps(about['name'])}]", own)


def _about(run: PastRun) -> dict[str, Any]:
    record = run.record
    devices = (f"{n}: {b.device} ({b.driver})" for n, b in record.backends.items() if b.device)
    return {
        "name": run.name,
        "tick": run.iree if run.is_backfilled else run.label,
        "complete": run.complete,
        "file": f"data/{file_name(run.name, run.name)}.js",
        "facts": {
            "started": f"{run.started:%Y-%m-%d %H:%M} UTC",
            "IREE": run.iree,
            "torch": record.versions.get("torch"),
            "host": record.machine.name,
            "devices": "; ".join(devices) or "none",
            "command": record.command,
            "results": f"{run.results:,}" + ("" if run.complete else " (incomplete)"),
        },
    }


def _script(name: str, value: object) -> str:
    return f"numerics.{name} = {json.dumps(value, separators=(',', ':'))};\n"

"""Writes run data as JavaScript files, since a page opened from file:// cannot fetch JSON."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from harness.baselines.growth import DRIFT_FACTOR
from harness.baselines.outputs import three_digits
from harness.dashboard.cells import TONES, case_page, cell_slug, file_name, past_anchors, tone
from harness.history.points import Point
from harness.history.records import PastRun
from harness.history.review import Review
from harness.history.series import History, Series

Counterparts = Mapping[PastRun, PastRun]


def counterparts(history: History) -> Counterparts:
    """Finds for each run the earlier one that is best to compare it with, if any shares a cell."""
    names: dict[object, int] = {}
    held = dict.fromkeys(history.runs, 0)  # bitmasks
    for s in history.series:
        name = s.first.case_id, s.result.label, s.result.backend, s.first.variant
        bit = 1 << names.setdefault(name, len(names))
        for point in s.points:
            held[point.run] |= bit

    def fitness(run: PastRun, earlier: PastRun) -> tuple[bool, bool, bool, int]:
        covers = 2 * (held[run] & held[earlier]).bit_count() >= held[run].bit_count()
        return covers, earlier.machine is run.machine, earlier.complete, earlier.index

    found = {}
    for run in history.runs:
        if sharing := [old for old in history.runs[: run.index] if held[old] & held[run]]:
            found[run] = max((fitness(run, old), old) for old in sharing)[1]
    return found


def opening_run(review: Review, before: Counterparts) -> PastRun:
    """Returns the run of last night whose comparison says most: it has alarms, or most cells.

    A history of releases has no last night, so any of them may be chosen.
    """
    of_releases = review.latest.is_backfilled
    alarmed = {
        c.reported_in for c in (review.changes if of_releases else review.news) if c.is_alarm
    }
    recent = [run for run in before if of_releases or review.is_recent(run)]
    return max(recent, key=lambda r: (r in alarmed, r.cells, r.index), default=review.latest)


def run_files(review: Review, before: Counterparts) -> Iterator[tuple[str, str]]:
    """Yields (path, text) for the list of runs, the list of cells, and each run's results."""
    history = review.history
    runs = [_about(run, before.get(run)) for run in history.runs]
    yield "data/runs.js", _script("runs", runs)

    devices: dict[object, set[str | None]] = {}  # a device is named only to tell it from another
    for series in history.series:
        devices.setdefault(_backend(series), set()).add(series.device)
    cells = [
        {
            "label": series.result.label,
            "id": series.first.case_id,
            "backend": series.result.backend,
            "variant": series.first.variant,
            "device": series.device if len(devices[_backend(series)]) > 1 else None,
            "page": case_page(series),
            "anchor": cell_slug(series),
            "past": past_anchors(series),
        }
        for series in history.series
    ]
    names: dict[str, int] = {}  # of outputs, which the results give by number
    # What many results of a run have in common is written once, and they give its number.
    states: list[dict[tuple[object, ...], int]] = [{} for _ in runs]
    rows: list[list[object]] = [[] for _ in runs]
    for series in history.series:
        for p in series.points:
            own = states[p.run.index]
            state, ratio = own.setdefault(_state(p), len(own)), three_digits(p.error_ratio)
            row: list[object] = [series.number, state, p.brief + p.caveats, ratio, p.code, p.bits]
            if p.outputs:
                row.append({names.setdefault(o.name, len(names)): o.ratio for o in p.outputs})
            rows[p.run.index].append(row)
    marks = {name: mark for name, (mark, _) in TONES.items()}
    shared = {"all": cells, "marks": marks, "factor": DRIFT_FACTOR, "outputs": list(names)}
    yield "data/cells.js", _script("cells", shared)
    for about, own, results in zip(runs, states, rows, strict=True):
        data = {"states": [dict(zip(_STATE, state, strict=True)) for state in own], "rows": results}
        yield about["file"], _script(f"results[{json.dumps(about['name'])}]", data)


def _backend(series: Series) -> object:
    return series.last.run.machine, series.result.backend


_STATE = "tone", "status", "failed", "signature", "place", "lost", "seeds", "cause"


def _state(p: Point) -> tuple[object, ...]:
    status, seeds = p.status, p.seeds
    return (
        tone(p),
        status,
        status.failed,
        p.signature,
        p.executed_on,
        p.is_machine_fault,
        seeds,
        p.cause,
    )


def _about(run: PastRun, before: PastRun | None) -> dict[str, Any]:
    record = run.record
    devices = (
        f"{name}: {backend.device} ({backend.executed_on}, {backend.driver})"
        for name, backend in record.backends.items()
        if backend.device
    )
    return {
        "name": run.name,
        "index": run.index,
        "before": before and before.name,
        "complete": run.complete,
        "file": f"data/{file_name(run.name, run.name)}.js",
        "facts": {
            "started": f"{run.started:%Y-%m-%d %H:%M} UTC",
            "IREE": run.iree,
            "torch": record.versions.get("torch"),
            "host": record.machine.name,
            "devices": "\n".join(devices) or "none",
            "command": record.command,
            "cells": f"{run.cells:,}, {run.failures:,} failing"
            + ("" if run.complete else " (the run is incomplete)"),
        },
    }


def _script(name: str, value: object) -> str:
    return f"numerics.{name} = {json.dumps(value, separators=(',', ':'))};\n"

"""Measures detection on simulated series: how soon drift is flagged, and how often noise is.

python -m benchmarks.history.simulation [CELLS]
"""

import math
import random
import statistics
import sys
from pathlib import Path

import msgspec

from harness.core.stored_results import result_from_json
from harness.history.detection import detect_changes
from harness.history.points import point_of
from harness.history.records import PastRun
from harness.history.series import Series
from harness.runs.stored_record import Record
from tests.history.synthetic import FIRST_NIGHT, cell

_RESULT = result_from_json(cell())
_RECORD = {
    "format": 1,
    "started": FIRST_NIGHT,
    "finished": FIRST_NIGHT,
    "cells": 0,
    "iree": {"version": "3.14.0"},
}
_RUNS = [PastRun(Path(), msgspec.convert(_RECORD, Record), index=i) for i in range(400)]
_POINT = point_of(_RUNS[0], _RESULT, [_RESULT])


def alarms(ratios, reported_noise):
    """The nights, from 0, on which a cell with a new seed each night raises one."""
    series = Series(0, _RESULT, _RESULT, "Some CPU", "hardware")
    for run, ratio in zip(_RUNS, ratios, strict=False):
        own = {"error_ratio": ratio, "ratio_noise": reported_noise, "seed": run.index}
        series.points.append(msgspec.structs.replace(_POINT, run=run, **own))
    return [
        change.reported_in.index for change in detect_changes(series).changes if change.is_alarm
    ]


def noisy(noise, seed, *, nights=365, drift_from=math.inf):
    draw = random.Random(seed)
    return [1.03 ** max(0, n - drift_from) * draw.lognormvariate(0, noise) for n in range(nights)]


def nights_to_flag(noise, seed, start):
    raised = alarms(noisy(noise, seed, nights=start + 90, drift_from=start), noise)
    return raised[0] - start if raised else math.inf


def main(cells=500):
    print(f"{cells} cells a row. False alarms are in 365 nights; delays are for 3 % a night.")
    print("noise  false alarms  if unreported  delay from night 0  from night 60 (median, worst)")
    for noise in (0.01, 0.03, 0.1, 0.2, 0.5):
        years = [noisy(noise, f"{noise} {seed}") for seed in range(cells)]
        false = [sum(len(alarms(year, told)) for year in years) for told in (noise, None)]
        delays = [[nights_to_flag(noise, seed, s) for seed in range(cells)] for s in (0, 60)]
        texts = [f"{statistics.median(own):g}, {max(own):g}" for own in delays]
        print(f"{noise:<7g}{false[0]:<14}{false[1]:<15}{texts[0]:<20}{texts[1]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

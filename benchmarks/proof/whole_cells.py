"""Scores the verdict on quantised programs and on gradient programs, with all their outputs.

Here a fault is caught only by a `mismatch`, and a correct cell must be a `pass`.
"""

import threading
import zlib
from functools import cache

import numpy as np

from benchmarks.proof import faults, own_faults
from benchmarks.proof.rules import RULES
from harness.core.codes import AS_IN_PYTORCH
from harness.core.status import Status
from harness.pipeline.judging import Judge

OWN_FAULTS = {
    "quantised_layers": own_faults.of_quantised,
    "differentiable": own_faults.of_gradients,
}
_ONE_AT_A_TIME = threading.Lock()  # the generators draw from torch's one generator


def tightest(cell, bundle, evaluator):
    """What each output is measured against, if no code takes another side than in PyTorch."""
    if bundle.facts.open_sides:
        bundle = evaluator.judge.with_sides(cell, bundle, AS_IN_PYTORCH)
    return [bundle.expected(index) for index in range(len(bundle.outputs))]


def _size(right, faulty, expected):
    """In units, as for any fault. A changed integer is as wrong as can be."""
    with np.errstate(all="ignore"):
        change = np.nan_to_num(np.abs(faulty.astype(float) - right), nan=np.inf)
        if right.dtype.kind != "f":
            return np.inf if change.any() else 0.0
        return float(np.max(change / faults.units(right, expected)))


def rows_of(cell, bundle, outputs, evaluator, name, count):
    """Yields a row for the cell as it is, and at seed 0 about `count` rows of faults."""
    expected = tightest(cell, bundle, evaluator)

    def row(kind, size, given, codes=None):
        """A fault is in the program whether or not it returns its codes too."""
        judge = Judge(evaluator.builder, lambda *_: [*given, *codes()]) if kind else evaluator.judge
        status = judge.verdict(cell, bundle, given)[0].status
        pairs = list(zip(given, expected, strict=True))
        with np.errstate(all="ignore"):
            others = {
                label: any(rule(*pair) for pair in pairs) for label, rule in [*RULES.items()][1:]
            }
        objects = status is Status.MISMATCH if kind else status is not Status.PASS
        return {"kind": kind, "size": size, "status": status, "verdict": objects, **others}

    @cache
    def real_codes():
        return evaluator.judge.run_observed(cell, bundle)[len(outputs) :]

    yield row(None, None, outputs)
    if cell.seed:
        return
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with _ONE_AT_A_TIME:
        own = list(OWN_FAULTS[cell.case.function](cell, bundle, outputs, count // 2, rng))
    for kind, pairs, codes in own:
        if size := min(max(map(_size, *pair, expected)) for pair in pairs):
            yield row(kind, size, pairs[0][1], codes.copy)
    floating = [n for n, output in enumerate(outputs) if output.dtype.kind == "f"]
    for kind in rng.permutation(faults.KINDS)[: count // 2] if floating else ():
        faulty, index = list(outputs), rng.choice(floating)
        unit = faults.units(outputs[index], expected[index])
        with np.errstate(all="ignore"):
            wanted = rng.choice(faults.SIZES)
            faulty[index], size = faults.inject(kind, outputs[index], unit, wanted, rng)
        if size > 0:
            yield row(kind.__name__, size, faulty, real_codes)

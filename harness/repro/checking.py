"""Generates a reproducer's output check: iree-run-module thresholds, or a check.py."""

from pathlib import Path

import numpy as np

from harness.core.bundle import Bundle
from harness.core.expected import Array
from harness.core.number_types import BY_NAME, mlir_name
from harness.verdict import checks
from harness.verdict.comparison import Comparison
from harness.verdict.limits import allowed_errors

# How iree-run-module marks a wrong output. The reproducer's own check prints the same.
FAILED = "[FAILED]"
_CHECK = '''"""Exits with 1 if an output is further from the expected one than its limits allow."""

import sys

import numpy as np

wrong = False
for n in range({count}):
    wanted, limits = np.load(f"reference_{{n}}.npy"), np.load(f"limits_{{n}}.npy")
    if {raw}[n]:  # numpy lacks this type, so each code's value is looked up
        values = np.load(f"values_{{n}}.npy")
        codes = np.fromfile(f"output_{{n}}.bin", "u1" if len(values) == 256 else "u2")
        actual = values[codes].reshape(wanted.shape)
    else:
        actual = np.load(f"output_{{n}}.npy")
    if wanted.dtype.kind == "u":  # IREE writes every integer as signed
        actual = actual.view(wanted.dtype)
    same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    with np.errstate(invalid="ignore"):
        error = np.where(same, 0, np.abs(actual.astype("f8") - wanted))
    beyond = np.count_nonzero(~(error <= limits))
    rms = np.sqrt(np.sum(error**2) / max(error.size, 1))
    print(f"output {{n}}: {{beyond}} of {{error.size}} elements wrong, RMS error {{rms:.3g}}")
    wrong |= bool(beyond) or not rms <= {rms_limits}[n]
    if limit := {region_limits}[n]:  # no one element is far off there, but all are together
        rms = np.sqrt(np.mean(error[np.load(f"region_{{n}}.npy")] ** 2))
        print(f"output {{n}}: RMS error {{rms:.3g}} in its region; the limit is {{limit:.3g}}")
        wrong |= not rms <= limit
print("{verdict_line}" if wrong else "[SUCCESS]")
sys.exit(int(wrong))
'''


def with_output_check(
    run: list[str], bundle: Bundle, outputs: list[Array] | None, directory: Path
) -> list[list[str]]:
    """Adds the check to the command `run`. `outputs` is None if there were none."""
    comparisons = []
    files = [f"expected_{n}{tensor.suffix}" for n, tensor in enumerate(bundle.outputs)]
    with np.errstate(all="ignore"):
        for n, tensor in enumerate(bundle.outputs):
            expected = bundle.expected(n)
            fits = outputs and not checks.structure(outputs[n], expected)
            c = Comparison(outputs[n] if outputs and fits else expected.yardstick, expected)
            tensor.save(directory / files[n], c.yardstick.astype(c.dtype).reshape(tensor.shape))
            comparisons.append(c)
        limits = [allowed_errors(c, bundle.bound) for c in comparisons]
        threshold = _threshold(comparisons, limits, must_fail=outputs is not None)
    if threshold is None:
        _write_check(bundle, comparisons, limits, directory)
        return [run, ["python3", "check.py"]]
    run = [word for word in run if not word.startswith("--output=")]
    types = sorted({mlir_name(tensor.dtype) for tensor in bundle.outputs})
    thresholds = [f"--expected_{name}_threshold={threshold:.3g}" for name in types]
    return [[*run, *(f"--expected_output=@{file}" for file in files), *thresholds]]


def _threshold(
    comparisons: list[Comparison], limits: list[Array], *, must_fail: bool
) -> float | None:
    """Returns a tolerance for iree-run-module that separates the fault from rounding, if any."""
    widest = worst = 0.0
    for c, own in zip(comparisons, limits, strict=True):
        has_threshold = c.floating and BY_NAME[c.dtype.name].in_numpy
        has_choices = c.expected.choice_indices is not None
        if not has_threshold or has_choices or not np.isfinite(c.yardstick).all():
            return None
        # IREE compares with PyTorch's result, which has an error of its own.
        widest = max(widest, (own + np.abs(c.yardstick_error)).max(initial=0))
        apart = np.nan_to_num(np.abs(c.actual - c.yardstick.astype("f8")), nan=np.inf)
        worst = max(worst, apart.max(initial=0))
    return widest if worst > 1.1 * widest or not must_fail else None


def _wrong_region(c: Comparison) -> tuple[Array, float] | None:
    """Returns elements that are wrong only together, and the RMS error that they may have."""
    with np.errstate(all="ignore"):
        if not c.floating or c.exact.all() or checks.elements(c):
            return None
        by_slice = checks.regions(c)
        found = by_slice or checks.magnitudes(c)
        if not found or found.wrong is None or not (region := found.wrong & c.measured).any():
            return None
        parts = (np.broadcast_to(part, c.shape)[region] for part in c.parts)
        sums = c.terms(*parts).each(np.sum)
    times = checks.REGION_LIMIT if by_slice else checks.MAGNITUDE_LIMIT
    times += checks.REGION_SMALL_SAMPLE / np.sqrt(sums.elements + 1)
    return region, float(times * np.sqrt(sums.own / sums.elements))


def _write_check(
    bundle: Bundle, comparisons: list[Comparison], limits: list[Array], directory: Path
) -> None:
    region_limits: list[float | None] = []
    for n, (tensor, c) in enumerate(zip(bundle.outputs, comparisons, strict=True)):
        if region := None if bundle.bound else _wrong_region(c):
            np.save(directory / f"region_{n}.npy", region[0].reshape(tensor.shape))
        region_limits.append(region[1] if region else None)
        np.save(directory / f"reference_{n}.npy", c.reference.reshape(tensor.shape))
        np.save(directory / f"limits_{n}.npy", limits[n].reshape(tensor.shape))
        if tensor.suffix == ".bin":
            codes = np.arange(256**c.dtype.itemsize, dtype=f"u{c.dtype.itemsize}")
            with np.errstate(invalid="ignore"):
                np.save(directory / f"values_{n}.npy", codes.view(c.dtype).astype("f4"))
    raw = [tensor.suffix == ".bin" for tensor in bundle.outputs]
    rms_limits = repr([checks.allowed_rms(c, bundle.bound) for c in comparisons])
    script = _CHECK.format(
        count=len(raw),
        verdict_line=FAILED,
        raw=raw,
        rms_limits=rms_limits.replace("inf", "np.inf"),
        region_limits=region_limits,
    )
    (directory / "check.py").write_text(script, "utf-8")

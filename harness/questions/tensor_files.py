"""Judges one tensor file against another, with no program at hand."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np

from harness.values.bundle import Facts
from harness.values.errors import UsageError
from harness.values.expected import Array, Expected, is_floating, short_type_name
from harness.values.status import Status
from harness.values.variant import Variant
from harness.verdict.cause import Witnesses, name_cause
from harness.verdict.judge import Verdict, judge

# About what a float32 sum of 4,096 terms is off by, beside the size of its row.
_FLOAT32_SUM_ERROR = 1.2e-6


def load_tensor(path: Path) -> Array:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.lib.npyio.NpzFile):
            with loaded:
                if len(loaded.files) != 1:
                    raise UsageError(f"{path} holds {len(loaded.files)} tensors. Save one alone.")
                loaded = loaded[loaded.files[0]]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, MemoryError):
        raise UsageError(
            f"{path} is not a whole .npy or .npz file of numbers. Write it with numpy.save."
        ) from None
    if loaded.dtype.kind not in "fiub" or loaded.size == 0:
        raise UsageError(f"{path} holds no real numbers: it is {loaded.shape} of {loaded.dtype}.")
    return np.asarray(loaded, loaded.dtype.newbyteorder("="), order="C")


def compare_tensors(actual: Array, wanted: Array) -> tuple[Verdict, str | None, str]:
    """The verdict, its cause, and the rule that took the place of a yardstick."""
    if is_floating(actual.dtype) and is_floating(wanted.dtype):
        coarser = max(actual.dtype, wanted.dtype, key=lambda t: float(ml_dtypes.finfo(t).eps))
        rule = f"one rounding to {short_type_name(coarser.name)} stands in for PyTorch's own error"
        reference, spread = wanted.astype(np.float64), None
        with np.errstate(all="ignore"):
            actual, yardstick = actual.astype(coarser), wanted.astype(coarser)
            if coarser == np.float32:
                rule = "the error of an f32 sum of 4,096 terms stands in for PyTorch's own"
                rows = np.atleast_1d(np.nan_to_num(reference, posinf=0, neginf=0))
                size = np.sqrt(np.square(rows).mean(-1, keepdims=True))
                spread = (_FLOAT32_SUM_ERROR * np.maximum(np.abs(rows), size)).astype(np.float32)
        expected = Expected("tensor", reference, yardstick, spread, given_inf=True)
    else:
        rule = "integers must be equal"
        expected = Expected("tensor", wanted, wanted, exact=np.ones(wanted.shape, np.bool_))
    verdict = judge([(actual, expected)])
    if verdict.status is not Status.MISMATCH:
        return verdict, next(iter(verdict.messages), None), rule
    return verdict, name_cause(verdict, Variant("", None), Facts(), Witnesses()).line, rule

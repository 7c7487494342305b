"""What takes the yardstick's place where there is no PyTorch program to measure one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.values.expected import Array, Expected, is_floating, short_type_name
from harness.verdict.judge import Verdict

# About what a float32 sum of 4,096 terms is off by, beside the size of its row.
_FLOAT32_SUM_ERROR = 1.2e-6


def expectation(name: str, wanted: Array, dtype: np.dtype[Any]) -> Expected:
    """For an output of type `dtype`. Integers must be exact."""
    if not is_floating(dtype):
        return Expected(name, wanted, wanted, exact=np.ones(wanted.shape, np.bool_))
    reference, spread = wanted.astype(np.float64), None
    with np.errstate(all="ignore"):
        if dtype.itemsize >= 4:
            rows = np.atleast_1d(np.nan_to_num(reference, posinf=0, neginf=0))
            size = np.sqrt(np.square(rows).sum(-1, keepdims=True) / max(rows.shape[-1], 1))
            error = _FLOAT32_SUM_ERROR * float(np.finfo(dtype).eps / np.finfo(np.float32).eps)
            spread = (error * np.maximum(np.abs(rows), size)).astype(np.float32)
        return Expected(name, reference, wanted.astype(dtype), spread, given_inf=True)


def rule_for(dtypes: Iterable[np.dtype[Any]]) -> str:
    def rule(dtype: np.dtype[Any]) -> str:
        name = short_type_name(dtype.name)
        if not is_floating(dtype):
            return "integers must be equal"
        if dtype.itemsize >= 4:
            return f"{name} may be off by a few times the error of a sum of 4,096 terms"
        return f"{name} may be off by a few roundings"

    return ", and ".join(dict.fromkeys(map(rule, dtypes)))


def without_pytorch(verdict: Verdict) -> Verdict:
    """The same verdict, with no word or figure that claims PyTorch was asked."""
    messages = tuple(
        message.replace("PyTorch's own result", "the rounded reference")
        .replace("PyTorch's own", "one rounding's")
        .replace("the float64 reference", "the reference")
        for message in verdict.messages
    )
    evidence = verdict.evidence
    if evidence:
        worst = [{k: v for k, v in row.items() if k != "pytorch"} for row in evidence["worst"]]
        evidence = evidence | {"worst": worst}
    figures = replace(verdict.figures, error_ratio=None, ratio_noise=None)
    return replace(verdict, messages=messages, evidence=evidence, figures=figures)

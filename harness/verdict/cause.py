"""Infers the likely cause of a mismatch from its error pattern, and other variants and backends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.core.bundle import Facts
from harness.core.number_types import FLOAT16
from harness.core.status import Status
from harness.core.variant import ALL_VARIANTS, Variant
from harness.verdict.checks import times
from harness.verdict.judge import Verdict

# A relative error that float32's rounding does not explain, however long the sums.
_BEYOND_FLOAT32 = 1e-3
_RIGHT_IF_RETURNED = "right when the update is returned"
# A wrong region is off by about its own size; one that lost precision is nearly right.
_GROSS = 0.2
_EXACT_CHECKS = ("exactness", "repeats")


@dataclass(frozen=True)
class OtherResults:
    """The same case's results in other variants and on other backends. Any may be missing."""

    exported_graph: Status | None = None  # evaluated by PyTorch, without IREE
    variants: Mapping[str, Status] = field(default_factory=dict)
    backends: Mapping[str, Status] = field(default_factory=dict)
    variants_on: str | None = None  # set if the variants ran on another backend with the same error
    improved_by: str | None = None  # a variant that also fails, but with far less error
    when_returned: Status | None = None  # if it updates in place: with `--updates returned`
    is_exported_elsewhere: bool = False  # the user's own MLIR, which may differ from the program


@dataclass(frozen=True)
class Cause:
    kind: str
    line: str
    evidence: tuple[str, ...]


def infer_cause(verdict: Verdict, variant: Variant, facts: Facts, others: OtherResults) -> Cause:
    kind, line = _likeliest(verdict, variant, facts, others)
    evidence = list(verdict.messages)
    if verdict.pattern.region and kind not in ("region", "unwritten"):
        evidence.append(f"the wrong elements lie in {verdict.pattern.region}")
    if others.exported_graph is Status.PASS:
        evidence.append("the exported graph is right when PyTorch evaluates it")
    evidence += returned_evidence(others.when_returned)
    if others.variants_on:
        line += f" (tried on {others.variants_on}, which has the same error)"
    there = f" on {others.variants_on}" if others.variants_on else ""
    evidence += [f"in {name}{there}: {status}" for name, status in others.variants.items()]
    evidence += [f"on {name}: {status}" for name, status in others.backends.items()]
    elsewhere = [name for name, status in others.backends.items() if status is Status.PASS]
    if others.is_exported_elsewhere and not elsewhere:
        line += "; the MLIR or its parameters may differ from the PyTorch program"
    return Cause(kind, f"{line}; right on {elsewhere[0]}" if elsewhere else line, tuple(evidence))


def returned_evidence(status: Status | None) -> list[str]:
    if status is Status.PASS:
        return [f"{_RIGHT_IF_RETURNED}, with --updates returned"]
    return [f"when the update is returned: {status}"] if status else []


def _likeliest(
    verdict: Verdict, variant: Variant, facts: Facts, others: OtherResults
) -> tuple[str, str]:
    pattern, symptom = verdict.pattern, verdict.messages[0]
    if verdict.only_by_bound:
        return "bound", f"the case's own bound is tighter than rounding allows: {symptom}"
    if others.exported_graph is Status.MISMATCH:
        return "export", "a fault of export: the exported graph already differs from the program"
    if verdict.check == "structure":
        return "structure", symptom
    if others.when_returned is Status.PASS:
        return "in-place", f"the update in place: {symptom}; {_RIGHT_IF_RETURNED}"
    fixed_by = next((v for v, status in others.variants.items() if status is Status.PASS), None)
    wider = fixed_by or others.improved_by
    if wider and (narrow := _narrow_cause(verdict, variant, facts, wider)):
        outcome = "passes" if fixed_by else "fixes that, but shows a second fault"
        return narrow[0], f"{narrow[1]}; {wider} {outcome}"

    if pattern.unwritten:
        where = f" in {pattern.region}" if pattern.region else ""
        return "unwritten", f"unwritten output: the wrong elements{where} {pattern.unwritten}"
    if pattern.scale is not None:
        return "scale", f"a constant scale: the output is {pattern.scale:.5g} × the reference"
    if pattern.offset is not None:
        return "offset", f"a constant offset of {pattern.offset:.4g} from the reference"
    in_f32 = [status for name, status in others.variants.items() if ALL_VARIANTS[name].is_wide]
    persists = variant.is_wide or (not fixed_by and Status.MISMATCH in in_f32)
    fix = f"; {fixed_by} passes" if fixed_by else ""
    if pattern.region:
        what = "NaN or infinity in" if pattern.not_finite else "a wrong region:"
        also = ", still wrong in f32" if persists else fix
        return "region", f"{what} {pattern.region}{also}"
    is_gross = pattern.not_finite or pattern.relative_error > _BEYOND_FLOAT32
    if persists and (is_gross or verdict.check in _EXACT_CHECKS):
        return "miscompile", f"miscompile: still wrong in f32: {symptom}"
    return "unknown", f"unknown cause: {symptom}{fix}"


def _narrow_cause(
    verdict: Verdict, variant: Variant, facts: Facts, wider: str
) -> tuple[str, str] | None:
    """Returns overflow or accumulation, if plausible: `wider` may just have used other kernels."""
    pattern, limits = verdict.pattern, variant.storage or FLOAT16
    narrow = limits.mlir
    if verdict.check in _EXACT_CHECKS:
        return None
    error = pattern.relative_error
    if facts.cancelled_terms:  # a sum's error goes with its terms, not with what is left of them
        error = min(error, (verdict.figures.rms_error or 0) / facts.cancelled_terms)
    is_gross = pattern.not_finite or error > _GROSS
    if facts.largest_sum > limits.largest and is_gross:
        reach = f"a sum inside {facts.largest_sum_in} reaches {facts.largest_sum:.3g}"
        return "overflow", f"overflow in {narrow}: {reach}"
    if pattern.unwritten or (pattern.region and is_gross):
        return None
    if pattern.not_finite:
        return "overflow", f"overflow in {narrow}: {verdict.messages[0]}"
    # Rounding every partial sum costs at worst an epsilon a term. Beyond a tenth, only a sum that
    # has stalled explains the error, and that takes many more terms.
    worst = facts.longest_sum * limits.eps
    is_plausible = error <= max(min(worst, 0.1), min(worst / 16, 0.99))
    if ALL_VARIANTS[wider].wide_sums and is_plausible:
        ratio = verdict.figures.error_ratio
        size = f"error {times(ratio)} PyTorch's" if ratio and ratio > 2 else verdict.messages[0]
        return "accumulation", f"accumulation in {narrow}, not a miscompile: {size}"
    return None

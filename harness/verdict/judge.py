"""Runs the checks on a cell's outputs, and combines them into one verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.core.expected import Array, Bound, Expected
from harness.core.result import OutputResult
from harness.core.status import Status, Symptom
from harness.verdict import checks, fitness
from harness.verdict.allowances import allowance_of
from harness.verdict.blocks import rms
from harness.verdict.checks import Finding
from harness.verdict.comparison import Comparison
from harness.verdict.evidence import evidence_of
from harness.verdict.figures import Figures, figures_of, worst_of
from harness.verdict.measures import pictures_of, with_measures
from harness.verdict.patterns import Pattern, pattern_of

# Which size check fails first depends on the seed, so all the others map to TOO_LARGE.
_SYMPTOMS = {
    "structure": Symptom.STRUCTURE,
    "finiteness": Symptom.NOT_FINITE,
    "exactness": Symptom.NOT_EXACT,
    "repeats": Symptom.NOT_EXACT,
    "fitness": Symptom.NO_YARDSTICK,
}
# Above this, outputs are not named: which of a model's many caches fail depends on the seed.
_MOST_NAMED = 16
_SEVERITY = {Status.PASS: 0, Status.INCONCLUSIVE: 1, Status.MISMATCH: 2}


@dataclass(frozen=True)
class Verdict:
    status: Status
    check: str | None = None  # the first that failed
    signature: str | None = None  # how each output fails
    symptoms: tuple[Symptom, ...] = ()
    messages: tuple[str, ...] = ()
    figures: Figures = field(default_factory=Figures)
    pattern: Pattern = field(default_factory=Pattern)
    evidence: dict[str, Any] | None = None
    pictures: Mapping[str, bytes] = field(default_factory=dict)  # PNG files, by name
    relative_error: float = 0.0  # RMS error over the RMS of the reference
    outputs: tuple[OutputResult, ...] = ()  # empty if there is only one
    unchecked_elements: int = 0
    allowance: str | None = None  # why a pass may be far from PyTorch's result
    only_by_bound: bool = False  # a mismatch that would pass without the case's own bound


def judge(outputs: Iterable[tuple[Array, Expected]], bound: Bound | None = None) -> Verdict:
    """Returns the verdict on the worst output, with the worst of each metric over all outputs."""
    with np.errstate(all="ignore"):
        judged = [(e.name, e.stand_in, judge_one(actual, e, bound)) for actual, e in outputs]
    verdicts = [verdict for *_, verdict in judged]
    worst = max(verdicts, key=badness)
    failing = [
        (_SYMPTOMS.get(v.check, Symptom.TOO_LARGE), name) for name, _, v in judged if v.check
    ]
    symptoms = tuple(symptom for symptom in Symptom if symptom in dict(failing))
    parts = [symptom + f" in {name}" * (len(judged) > 1) for symptom, name in failing]
    if len(parts) > _MOST_NAMED:
        parts = [f"{symptom} in many outputs" for symptom in sorted(symptoms)]
    pictures = next((v.pictures for v in (worst, *verdicts) if v.pictures), worst.pictures)
    figures = worst_of([verdict.figures for verdict in verdicts])
    if any(stand_in for _, stand_in, _ in judged):  # there is no PyTorch error to divide by
        figures = replace(figures, error_ratio=None, ratio_noise=None)
    signature = "; ".join(parts) or None
    allowances = (v.allowance for v in (worst, *verdicts) if worst.status is Status.PASS)
    return replace(
        worst,
        signature=signature,
        symptoms=symptoms,
        figures=figures,
        pictures=pictures,
        outputs=tuple(_output_result(*each) for each in judged if len(judged) > 1),
        unchecked_elements=sum(verdict.unchecked_elements for verdict in verdicts),
        allowance=next(filter(None, allowances), None),
        only_by_bound=all(v.only_by_bound for v in verdicts if v.status is Status.MISMATCH)
        and worst.only_by_bound,
    )


def badness(verdict: Verdict) -> tuple[int, float]:
    return _SEVERITY[verdict.status], verdict.figures.error_ratio or 0


def _output_result(name: str, stand_in: bool, verdict: Verdict) -> OutputResult:
    figures = verdict.figures
    return OutputResult(
        name=name,
        status=verdict.status,
        max_abs_error=figures.max_abs_error,
        rms_error=figures.rms_error,
        error_ratio=None if stand_in else figures.error_ratio,
        ratio_noise=None if stand_in else figures.ratio_noise,
        not_finite=(figures.nan_count or 0) + (figures.inf_count or 0),
    )


def judge_one(actual: Array, expected: Expected, bound: Bound | None) -> Verdict:
    if finding := checks.structure(actual, expected):
        return Verdict(Status.MISMATCH, finding.check, messages=(finding.message,))
    if actual.size == 0:
        return Verdict(Status.PASS)
    c = Comparison(actual, expected)
    doubt, findings = examine(c, bound)
    wrong = np.zeros(c.shape, np.bool_)
    for finding in findings:
        # Mark whole slices only if no check has located single elements.
        if finding.wrong is not None and (finding.check != "regions" or not wrong.any()):
            wrong |= finding.wrong
    figures = with_measures(figures_of(c, None if doubt and not findings else wrong), c)
    size = rms(c.reference, c.finite)
    relative = (figures.rms_error or 0.0) / size if size else 0.0
    verdict = Verdict(
        Status.PASS,
        figures=figures,
        evidence=evidence_of(c, wrong),
        pictures=pictures_of(c),
        relative_error=relative,
        unchecked_elements=_unchecked(c, bound, judged=not doubt),
    )
    if findings:
        messages = tuple(finding.message for finding in findings)
        verdict = replace(verdict, messages=messages, pattern=pattern_of(c, wrong))
        only_bound = findings[0].check == "bound" and examine(c) == (None, [])
        return replace(
            verdict, status=Status.MISMATCH, check=findings[0].check, only_by_bound=only_bound
        )
    if doubt:
        return replace(verdict, status=Status.INCONCLUSIVE, check="fitness", messages=(doubt,))
    return replace(verdict, allowance=allowance_of(c, bound))


def _unchecked(c: Comparison, bound: Bound | None, *, judged: bool) -> int:
    if not judged:
        return int(np.count_nonzero(~c.exact))
    return 0 if bound else int(np.count_nonzero(c.unstable))


def examine(c: Comparison, bound: Bound | None = None) -> tuple[str | None, list[Finding]]:
    """Returns why the output cannot be fully judged (or None), and the checks that failed."""
    overflow = fitness.overflowed_yardstick(c)
    doubt = overflow.message if overflow else None if bound else fitness.noisy_yardstick(c)
    found: list[Finding | None]
    if doubt:
        found = [checks.exactness(c), checks.repeats(c)]
    elif bound:
        found = [checks.finiteness(c), checks.exactness(c), checks.own_bound(c, bound)]
    elif not c.floating:
        found = [checks.exactness(c), checks.repeats(c), checks.rounded_integers(c)]
    else:
        found = [checks.finiteness(c), checks.exactness(c)]
        if not c.exact.all():
            found += [checks.rms_error(c), checks.elements(c), checks.regions(c)]
            found += [None if any(found) else checks.magnitudes(c)]
    doubt = doubt or fitness.unsound_reference(c) or (None if bound else fitness.unverified_tie(c))
    return doubt, [finding for finding in found if finding]

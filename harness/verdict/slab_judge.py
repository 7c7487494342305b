"""Judges a tensor that is too large to hold in float64, a slab at a time."""

from dataclasses import replace

import numpy as np

from harness.core.status import Status
from harness.verdict import fitness
from harness.verdict.checks import Finding
from harness.verdict.figures import Figures, figures_of, worst_of
from harness.verdict.judge import Verdict, examine
from harness.verdict.slab_evidence import SlabEvidence
from harness.verdict.slab_patterns import SlabPatterns
from harness.verdict.slabs import ReadSlab, Slab, Whole

_CHECKS = ("finiteness", "exactness", "integers", "rms", "elements", "regions")


def judge_in_slabs(shape: tuple[int, ...], read: ReadSlab, *, is_floating: bool) -> Verdict:
    """Returns the status, messages, figures, pattern and evidence that the whole tensor has.

    It is for a stand-in's expectations, and leaves out what only a run's result needs.
    """
    with np.errstate(all="ignore"):
        whole = Whole(shape, read, sample_rows=is_floating)
        tally = _Tally(whole, marks_slices=False)
        whole.for_each_slab(tally.add)
        # Mark whole slices only if no check has located single elements.
        if "regions" in tally.findings and not tally.patterns.count:
            tally = _Tally(whole, marks_slices=True)
            whole.for_each_slab(tally.add)
        return tally.verdict()


class _Counted:
    """One slab's finding, to be told with the count of all slabs."""

    def __init__(self) -> None:
        self.count, self._finding, self._rank = 0, Finding("", ("",)), (-np.inf, 0)

    def add(self, finding: Finding, c: Slab) -> None:
        """Keeps the finding about the largest error, or else about the first element."""
        rank, wrong = (0.0, 0), finding.wrong
        if wrong is not None and wrong.any():
            sizes = wrong if finding.check == "exactness" else np.where(wrong, np.abs(c.error), -1)
            at = int(sizes.argmax())
            rank = float(sizes.flat[at]), -int(np.ravel_multi_index(c.indices(at), c.whole.shape))
            self.count += int(np.count_nonzero(wrong))
        if rank > self._rank:
            self._finding, self._rank = replace(finding, wrong=None), rank

    def message(self, size: int) -> str:
        return self._finding.counting(self.count, size)


class _Tally:
    def __init__(self, whole: Whole, *, marks_slices: bool) -> None:
        self.whole, self.marks_slices = whole, marks_slices
        self.findings: dict[str, _Counted] = {}
        self.overflow = _Counted()
        self.doubt: str | None = None
        self.is_all_infinite = True
        self.figures = Figures()
        self.evidence, self.patterns = SlabEvidence(whole), SlabPatterns(whole)

    def add(self, c: Slab) -> None:
        doubt, findings = examine(c)
        if overflow := fitness.overflowed_yardstick(c):
            self.overflow.add(overflow, c)
        # Nothing but infinities is a doubt about a tensor, not about a slab of it.
        if not np.isinf(c.reference).all():
            self.doubt = doubt if self.is_all_infinite else self.doubt or doubt
            self.is_all_infinite = False
        elif self.is_all_infinite:
            self.doubt = doubt
        wrong = np.zeros(c.shape, np.bool_)
        for finding in findings:
            self.findings.setdefault(finding.check, _Counted()).add(finding, c)
            if finding.wrong is not None and (finding.check != "regions" or self.marks_slices):
                wrong |= finding.wrong
        self.figures = worst_of([self.figures, figures_of(c, None)])
        self.evidence.add(c, wrong)
        self.patterns.add(c, wrong)

    def verdict(self) -> Verdict:
        size, figures = self.whole.size, self.figures
        if figures.rms_error is not None:
            error, own = self.whole.moments.rms_errors
            ratio = error / own if own else None
            figures = replace(figures, rms_error=error, error_ratio=ratio, ratio_noise=None)
        verdict = Verdict(Status.INCONCLUSIVE, "fitness", evidence=self.evidence.summary())
        doubt = self.overflow.message(size) or self.doubt
        if doubt and (self.overflow.count or not self.findings):
            return replace(verdict, messages=(doubt,), figures=figures)
        figures = replace(figures, percent_correct=100 * (1 - self.patterns.count / size))
        if not self.findings:
            return replace(verdict, status=Status.PASS, check=None, figures=figures)
        checks = sorted(self.findings, key=lambda check: (*_CHECKS, check).index(check))
        return replace(
            verdict,
            status=Status.MISMATCH,
            check=checks[0],
            messages=tuple(self.findings[check].message(size) for check in checks),
            figures=figures,
            pattern=self.patterns.pattern(),
        )

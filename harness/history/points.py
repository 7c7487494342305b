"""A compact form of a result, so that a year of runs fits in memory."""

import functools
import hashlib
import math
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import msgspec

from harness.baselines.file import Entry
from harness.baselines.outputs import OutputEntry, outputs_of, three_digits
from harness.core.result import Result
from harness.core.status import Status, Symptom
from harness.history.records import PastRun
from harness.reporting.findings import hint_lines, other_reference
from harness.reporting.text import brief, caveats, counted, spell_ratios

_T = TypeVar("_T")


class Point(msgspec.Struct, gc=False):
    """One cell's result in one run."""

    run: PastRun
    status: Status
    executed_on: str | None
    seed: int
    driver: str | None
    case_hash: str | None
    signature: str | None
    symptoms: tuple[Symptom, ...]
    cause: str | None
    cause_kind: str | None
    reproduce: str
    error_ratio: float | None
    ratio_noise: float | None
    rms_error: float | None
    max_abs_error: float | None
    nan_count: int | None
    inf_count: int | None
    is_machine_fault: bool
    seeds: tuple[int, ...]
    outputs: tuple[OutputEntry, ...]
    failing_seeds: tuple[int, ...]
    code: int | None  # a digest of every seed's code, and of their outputs
    bits: int | None
    caveats: str
    unchecked: int
    remarks: tuple[str, ...]  # what else limits the result's meaning
    known: tuple[str, ...]  # the lines on the known faults that it fits, with their workarounds

    @property
    def is_off_hardware(self) -> bool:
        return self.executed_on not in (None, "hardware")

    @property
    def is_not_finite(self) -> bool:
        return self.status is Status.MISMATCH and Symptom.NOT_FINITE in self.symptoms

    @property
    def size(self) -> float:
        """The figure that `brief` gives."""
        has_ratio = self.error_ratio is not None and self.status is not Status.INCONCLUSIVE
        return (self.error_ratio if has_ratio else self.max_abs_error) or 0

    @property
    def outcome(self) -> object:
        """Equal for points that one line can stand for, since only their figures differ."""
        kinds = self.max_abs_error == 0, self.error_ratio is None
        return self.status, self.caveats, self.known, self.brief if self.is_not_finite else kinds

    def is_like(self, other: "Point") -> bool:
        return (self.status, self.signature) == (other.status, other.signature)

    @property
    def brief(self) -> str:
        return brief(cast(Result, self))  # Point has the fields that brief reads

    @property
    def entry(self) -> Entry:
        """The point as a baseline entry for `change_between`, which ignores the cell's identity."""
        return Entry(
            case_id="",
            params="",
            variant="",
            target="",
            executed_on=self.executed_on,
            status=self.status,
            signature=self.signature,
            ratio=three_digits(self.error_ratio),
            noise=self.ratio_noise,
            rms=three_digits(self.rms_error),
            max_abs=three_digits(self.max_abs_error),
            not_finite=(self.nan_count or 0) + (self.inf_count or 0) or None,
            seed=self.seed,
            seeds=self.seeds if self.outputs else (),
            outputs=self.outputs,
        )


@dataclass(frozen=True)
class Movement:
    """None stands for unknown: a side has no code or no outputs, or the seeds differ."""

    same_code: bool | None
    same_bits: bool | None

    @property
    def text(self) -> str:
        sides = (self.same_code, "code"), (self.same_bits, "bits")
        return ", ".join(
            f"{'same' if same else 'new'} {n}" for same, n in sides if same is not None
        )


def movement(old: Point, new: Point) -> Movement:
    def is_same(a: int | None, b: int | None) -> bool | None:
        # Another seed gives other inputs, and other weights in the code.
        return None if a is None or b is None or (a != b and old.seeds != new.seeds) else a == b

    return Movement(is_same(old.code, new.code), is_same(old.bits, new.bits))


def worst_of(seeds: Sequence[Result]) -> Result:
    # A seed lost to a machine fault might have failed, so it ranks as worse than a pass.
    return max(seeds, key=lambda r: (r.status.failed, r.is_machine_fault, r.rms_error or 0))


def _error_ratio(worst: Result, seeds: Sequence[Result]) -> float | None:
    """Returns the geometric mean if every seed passes, and otherwise the worst seed's."""
    if worst.status is not Status.PASS or len(seeds) < 2:
        return worst.error_ratio
    logs = [math.log(result.error_ratio) for result in seeds if result.error_ratio]
    return math.exp(statistics.fmean(logs)) if len(logs) > 1 else worst.error_ratio


def _digest(hashes: list[str | None]) -> int | None:
    """Returns 48 bits, which JavaScript's numbers hold exactly, or None if a hash is missing."""
    if not all(hashes):
        return None
    return int.from_bytes(hashlib.blake2s(repr(hashes).encode(), digest_size=6).digest())


@functools.lru_cache(maxsize=4096)
def _shared(values: tuple[_T, ...]) -> tuple[_T, ...]:
    return values


def _remarks(
    worst: Result, seeds: Sequence[Result], failing: Sequence[int], unchecked: int
) -> tuple[str, ...]:
    lines = []
    if failing and len(seeds) > 1:
        which = f" (seed {', '.join(map(str, failing))})" * (len(failing) < len(seeds))
        lines.append(f"fails with {len(failing)} of {len(seeds)} seeds{which}")
    lines += [spell_ratios(r.allowance) for r in seeds if r.allowance][:1]
    if unchecked:
        lines.append(f"{counted(unchecked, 'element')} too uncertain to judge")
    if reference := other_reference(worst):
        lines.append(f"reference: {reference}")
    return _shared(tuple(lines))


def _known(result: Result) -> tuple[str, ...]:
    return _shared(tuple(hint_lines(result)))


def readable(sentence: str, result: Result, run: PastRun) -> str:
    """Adds where each backend executed to a cause or evidence that an earlier version stored."""
    compared_with = run.record.backends if result.status is Status.MISMATCH else {}
    for name, backend in compared_with.items():
        if backend.executed_on not in (None, "hardware") and name in sentence:
            named = rf"\bon {re.escape(name)}(?=$|[,;]|: )"
            sentence = re.sub(named, rf"\g<0> ({backend.executed_on})", sentence)
    return spell_ratios(sentence)


def point_of(run: PastRun, result: Result, seeds: Sequence[Result]) -> Point:
    """Converts the worst seed's result to a point, sharing what repeats from run to run."""
    seeds = sorted(seeds, key=lambda each: each.seed)
    failing = tuple(each.seed for each in seeds if each.status.failed)
    unchecked = max(each.unchecked_elements or 0 for each in seeds)
    once, has_outputs = sys.intern, bool(result.outputs)
    return Point(
        run,
        result.status,
        result.executed_on and once(result.executed_on),
        result.seed,
        result.driver and once(result.driver),
        result.case_hash and once(result.case_hash),
        result.signature and once(result.signature),
        result.symptoms,
        result.cause and once(readable(result.cause, result, run)),
        result.cause_kind and once(result.cause_kind),
        once(result.reproduce),
        _error_ratio(result, seeds),
        result.ratio_noise,
        result.rms_error,
        result.max_abs_error,
        result.nan_count,
        result.inf_count,
        result.is_machine_fault,
        _shared(tuple(each.seed for each in seeds)),
        outputs_of(seeds) if has_outputs else (),
        _shared(failing),
        _digest([each.code_hash for each in seeds]),
        _digest([each.output_hash for each in seeds]),
        once(caveats(result) if failing else max(map(caveats, seeds), key=len)),
        unchecked,
        _remarks(result, seeds, failing, unchecked),
        _known(result) if result.known_faults else (),
    )

"""A lean reader of results.jsonl: a year of runs is too many lines to make a Result of each."""

import json
import math
import statistics
import sys
from collections.abc import Sequence
from typing import Annotated, Any, cast

import msgspec

from harness.questions.history.records import PastRun
from harness.questions.text import brief
from harness.runs.baseline import Entry, three_digits
from harness.runs.store import RESULTS
from harness.system.faults import is_machine_fault
from harness.values.errors import UsageError
from harness.values.result import RESULT_FORMAT, Result
from harness.values.status import Status

_Size = Annotated[float, msgspec.Meta(ge=0)] | None


class Line(msgspec.Struct, kw_only=True, gc=False):
    """The fields of a Result that are read from every run."""

    format: int
    case: str
    case_id: str
    params: dict[str, Any] = {}
    overridden: tuple[str, ...] = ()
    seed: int = 0
    backend: str
    variant: str
    family: str = ""
    device: str | None = None
    driver: str | None = None
    flags: tuple[str, ...] = ()
    runtime_flags: tuple[str, ...] = ()
    flag_trial: str | None = None
    case_hash: str | None = None
    status: Status
    executed_on: str | None = None
    cause: str | None = None
    cause_kind: str | None = None
    signature: str | None = None
    max_abs_error: _Size = None
    rms_error: _Size = None
    error_ratio: _Size = None
    ratio_noise: _Size = None
    nan_count: int | None = None
    inf_count: int | None = None
    reproduce: str = ""
    baseline: str | None = None
    baseline_note: str | None = None


class Point(msgspec.Struct, gc=False):
    """One series in one run."""

    run: PastRun
    status: Status
    executed_on: str | None
    seed: int
    driver: str | None
    case_hash: str | None
    signature: str | None
    cause: str | None
    cause_kind: str | None
    reproduce: str
    error_ratio: float | None
    ratio_noise: float | None
    rms_error: float | None
    max_abs_error: float | None
    nan_count: int | None
    inf_count: int | None

    @property
    def brief(self) -> str:
        return brief(cast(Result, self))  # which has these fields under the same names

    @property
    def entry(self) -> Entry:
        """For `change_between`, which looks at what happened and not at which cell it was."""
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
        )


_decode = msgspec.json.Decoder(Line).decode


def read_lines(run: PastRun) -> list[tuple[Line, bytes]]:
    """Each result with its text. Raises UsageError if the file is damaged."""
    path, lines = run.directory / RESULTS, []
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    lines.append((_decode(text), text))
                except (msgspec.MsgspecError, ValueError, RecursionError):
                    if second_try := _read_leniently(text):
                        lines.append(second_try)
                    elif text.strip() and text.endswith(b"\n"):  # else a write was cut short
                        raise UsageError(
                            f"{path}:{number} is not a result. Remove that line."
                        ) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    if (newest := max((line.format for line, _ in lines), default=0)) > RESULT_FORMAT:
        raise UsageError(f"{path} has result format {newest}. Upgrade numerics.")
    return lines


def _read_leniently(text: bytes) -> tuple[Line, bytes] | None:
    """Python writes a file name that is not Unicode with escapes that strict JSON forbids."""
    try:
        text = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return _decode(text), text
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def pooled(seeds: Sequence[tuple[Line, bytes]]) -> tuple[Line, bytes]:
    """As in a baseline: the worst seed stands for all, and a pass has their mean error ratio."""
    if len(seeds) == 1:
        return seeds[0]
    worst, text = max(seeds, key=lambda pair: _badness(pair[0]))
    logs = [math.log(line.error_ratio) for line, _ in seeds if line.error_ratio]
    if worst.status is Status.PASS and logs:
        worst = msgspec.structs.replace(worst, error_ratio=math.exp(statistics.fmean(logs)))
    return worst, text


def _badness(line: Line) -> tuple[bool, bool, float]:
    """The seed that the machine lost may be the one that fails, so a pass cannot speak for it."""
    return line.status.failed, is_machine_fault(cast(Result, line)), line.rms_error or 0


def point_of(run: PastRun, line: Line) -> Point:
    """Texts repeat night after night, so each is held once."""
    once = sys.intern
    return Point(
        run,
        line.status,
        line.executed_on and once(line.executed_on),
        line.seed,
        line.driver and once(line.driver),
        line.case_hash and once(line.case_hash),
        line.signature and once(line.signature),
        line.cause and once(line.cause),
        line.cause_kind and once(line.cause_kind),
        once(line.reproduce),
        line.error_ratio,
        line.ratio_noise,
        line.rms_error,
        line.max_abs_error,
        line.nan_count,
        line.inf_count,
    )

"""The result of one cell. docs/results.md describes each field."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import msgspec

from harness.core.cell import as_literal
from harness.core.status import FailureKind, Stage, Status, Symptom

RESULT_FORMAT = 1
NO_KERNEL = (
    "no kernel ran, so the backend was not tested: the compiler worked out the outputs itself. "
    "Pass the tensors as inputs, and compute the outputs from them."
)
_Size = Annotated[float, msgspec.Meta(ge=0)] | None
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)] | None


@dataclass(frozen=True, kw_only=True, slots=True)
class OutputResult:
    """The verdict on one of a cell's several outputs."""

    name: str
    status: Status
    max_abs_error: _Size = None
    rms_error: _Size = None
    error_ratio: _Size = None
    ratio_noise: _Size = None
    not_finite: _Count = 0


@dataclass(frozen=True, slots=True)
class KnownFault:
    """A known fault of IREE's that a failure fits. It is a hint, and decides nothing."""

    name: str
    title: str
    workaround: str | None = None
    upstream: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    format: int = RESULT_FORMAT
    case: str
    case_id: str
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    overridden: tuple[str, ...] = ()
    seed: int = 0
    iree: str = ""
    backend: str
    variant: str
    target: str = ""
    family: str = ""
    device: str | None = None
    driver: str | None = None
    flags: tuple[str, ...] = ()
    runtime_flags: tuple[str, ...] = ()
    flag_trial: str | None = None
    export_options: tuple[str, ...] = ()
    updates: str | None = None
    weights: str | None = None
    case_hash: str | None = None
    bundle_hash: str | None = None
    program_hash: str | None = None
    code_hash: str | None = None
    idle_flags: tuple[str, ...] = ()
    reference: str | None = None
    machine: str | None = None

    status: Status
    executed_on: str | None = None
    cause: str | None = None
    cause_kind: str | None = None
    evidence: tuple[str, ...] = ()
    signature: str | None = None
    operation: str | None = None
    source: str | None = None
    bound: str | None = None

    max_abs_error: _Size = None
    max_abs_at: str | None = None
    max_rel_error: float | None = None
    max_rel_at: str | None = None
    rms_error: _Size = None
    error_ratio: _Size = None
    ratio_noise: _Size = None
    percent_correct: _Percent = None
    nan_count: _Count | None = None
    inf_count: _Count | None = None
    psnr: float | None = None
    top1_agreement: float | None = None
    kl_divergence: float | None = None
    output_hash: str | None = None
    outputs: tuple[OutputResult, ...] = ()
    unchecked_elements: int | None = None
    allowance: str | None = None
    kernel_ran: bool | None = None

    build_seconds: float | None = None
    compile_seconds: float | None = None
    execute_seconds: float | None = None
    judge_seconds: float | None = None

    commands: tuple[str, ...] = ()
    reproduce: str = ""
    files: str | None = None  # this cell's directory, relative to the run

    expected_failure: str | None = None  # the list in a test suite's config that names the case
    baseline: str | None = None
    baseline_note: str | None = None
    baseline_status: Status | None = None

    failed_stage: Stage | None = None
    failure_kind: FailureKind | None = None
    symptoms: tuple[Symptom, ...] = ()
    time_limit: float | None = None
    known_faults: tuple[KnownFault, ...] = ()
    story: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.case + self.label_suffix

    @property
    def label_suffix(self) -> str:
        return self.overrides + f" flags: {self.flag_trial}" * bool(self.flag_trial)

    @property
    def overrides(self) -> str:
        """The parameters that --set changed, and the export options, in brackets."""
        swept = (f"{name}={as_literal(self.params[name])}" for name in self.overridden)
        changed = ",".join([*swept, *(word.removeprefix("--") for word in self.export_options)])
        return f"({changed})" * bool(changed)

    @property
    def cell_name(self) -> str:
        return f"{self.label}[{self.backend}-{self.variant}]"

    @property
    def is_machine_fault(self) -> bool:
        return self.failure_kind is FailureKind.MACHINE

    def to_json(self) -> dict[str, Any]:
        return dict(strict_json(asdict(self)))


def strict_json(value: Any) -> Any:
    """Recursively replaces NaN and infinity, which JSON cannot represent, with None."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, Mapping):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return value

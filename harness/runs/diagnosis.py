"""Finds the cause of a mismatch by evaluating the case on other backends and in wider types."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

from harness.core.bundle import Bundle
from harness.core.cell import Cell, canonical
from harness.core.codes import AS_IN_PYTORCH
from harness.core.errors import CellError
from harness.core.export_options import IN_PLACE, RETURNED
from harness.core.mlir_text import narrow_type_in
from harness.core.number_types import FLOAT32, NumberType
from harness.core.result import Result
from harness.core.status import Status
from harness.core.variant import ALL_VARIANTS, WIDER, WIDER_THAN_A_FILE, Variant
from harness.frontend.cases import job_for
from harness.importers.file_parts import read_back
from harness.importers.paired import PairedCase
from harness.pipeline.evaluator import Evaluator, Outcome
from harness.pipeline.judging import judge_bundle
from harness.verdict.cause import OtherResults, infer_cause, returned_evidence
from harness.verdict.sides import NotObserved

_WAS_JUDGED = (Status.PASS, Status.MISMATCH)
_BROKE = (Status.COMPILE_ERROR, Status.RUN_ERROR, Status.CRASH)
_FAR_BETTER = 10
_OVERWRITES = "torch.overwrite.tensor.contents"


class Diagnostician:
    """Evaluates cells and diagnoses mismatches. A cell evaluated for a diagnosis is reused."""

    def __init__(self, evaluator: Evaluator, peers: Sequence[Cell]) -> None:
        """`peers` give the backends, with their flags, that a mismatch is compared with."""
        self._evaluator = evaluator
        self._peers = {cell.backend: cell for cell in peers if cell.flag_trial in (None, "none")}
        self._locks: dict[object, threading.Lock] = {}
        self._results: dict[object, Result] = {}
        self._unclaimed: dict[object, Outcome] = {}

    def evaluate(self, cell: Cell) -> Outcome:
        key = _key(cell)
        with self._locks.setdefault(key, threading.Lock()):
            outcome = self._unclaimed.pop(key, None) or self._evaluator.evaluate(cell)
            self._results[key] = outcome.result
        needs_cause = outcome.result.status is Status.MISMATCH and not outcome.result.cause_kind
        if needs_cause and outcome.verdict and outcome.bundle:
            cross_checks = self._cross_check(cell, outcome.bundle)
            variant = _variant_of(cell, outcome.bundle)
            cause = infer_cause(outcome.verdict, variant, outcome.bundle.facts, cross_checks)
            outcome.update(cause=cause.line, cause_kind=cause.kind, evidence=cause.evidence)
        elif (
            outcome.result.status in _BROKE
            and outcome.bundle
            and not outcome.result.is_machine_fault
        ):
            more = returned_evidence(self._when_returned(cell, outcome.bundle))
            outcome.update(evidence=(*outcome.result.evidence, *more))
        return outcome

    def _cross_check(self, cell: Cell, bundle: Bundle) -> OtherResults:
        judged = {}
        for name, like in self._peers.items():
            peer = replace(like, case=cell.case, variant=cell.variant, seed=cell.seed)
            can_execute = name != cell.backend and self._evaluator.prepare(peer).target.device
            if can_execute and self._result(peer).status in _WAS_JUDGED:
                judged[name] = peer
        backends = {_where(r): r.status for r in map(self._result, judged.values())}
        if not cell.case.has_graph:
            return self._of_a_file(cell, bundle, backends)
        if (returned := self._when_returned(cell, bundle)) is Status.PASS:
            return OtherResults(backends=backends, when_returned=returned)
        # If any backend passes, the export is correct.
        exported = None if Status.PASS in backends.values() else self._exported_graph(cell)

        tried, proxy_backend = cell, None
        variants = self._wider(cell)
        alike = [n for n, peer in judged.items() if _alike(self._result(peer), self._result(cell))]
        if variants and alike and set(variants.values()).isdisjoint(_WAS_JUDGED):
            # The wider variants do not execute on this backend. Use one with the same error.
            tried, proxy_backend = judged[alike[0]], _where(self._result(judged[alike[0]]))
            variants = self._wider(tried)
        wider = {name: self._result(replace(tried, variant=name)) for name in variants}
        far_better = (name for name in wider if _is_far_better(wider[name], self._result(tried)))
        improved_by = next(far_better, None)
        return OtherResults(exported, variants, backends, proxy_backend, improved_by, returned)

    def _when_returned(self, cell: Cell, bundle: Bundle) -> Status | None:
        """Returns the status with the updates returned, if the harness exported them in place."""
        if not cell.case.has_graph or bundle.updates != IN_PLACE:
            return None
        case = cell.case.with_export_option("updates", RETURNED)
        return self._result(replace(cell, case=case)).status

    def _of_a_file(self, cell: Cell, bundle: Bundle, backends: dict[str, Status]) -> OtherResults:
        """A file has one variant. The wider ones are exported from the program that it reads as."""
        is_paired = isinstance(cell.case, PairedCase)
        others = OtherResults(backends=backends, is_exported_elsewhere=is_paired)
        if bundle.read_from and not is_paired and _OVERWRITES in bundle.program.read_text("utf-8"):
            # What it reads as has the same operations, but returns its updates.
            others = replace(others, when_returned=self._result(read_back(cell, bundle)).status)
        if not (bundle.read_from or is_paired) or not _narrow_type(bundle):
            return others
        exported = read_back(cell, bundle)
        # If exporting it anew has mended it already, a wider variant that passes shows nothing.
        if not _alike(self._result(exported), self._result(cell)):
            return others
        variants = self._wider(exported, WIDER_THAN_A_FILE)
        return replace(others, variants=variants, is_exported_elsewhere=False)

    def _wider(self, cell: Cell, names: Sequence[str] = ()) -> dict[str, Status]:
        statuses = {}
        for name in names or WIDER.get(cell.variant, ()):
            statuses[name] = self._result(replace(cell, variant=name)).status
            if statuses[name] is Status.PASS:
                break
        return statuses

    def _result(self, cell: Cell) -> Result:
        key = _key(cell)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._unclaimed[key] = self._evaluator.evaluate(cell)
                self._results[key] = self._unclaimed[key].result
        return self._results[key]

    def _exported_graph(self, cell: Cell) -> Status | None:
        try:
            graph = Bundle.open(self._evaluator.builder.run_job(job_for("exported-outputs", cell)))
            bundle = self._evaluator.bundle(cell)
            if bundle.facts.open_sides:  # the graph runs in PyTorch too, and takes its sides
                bundle = self._evaluator.judge.with_sides(cell, bundle, AS_IN_PYTORCH)
        except (CellError, NotObserved):
            return None
        outputs = [graph.expected(index).yardstick for index in range(len(graph.outputs))]
        verdict = judge_bundle(bundle, outputs)
        return Status.PASS if verdict.only_by_bound else verdict.status


def _where(result: Result) -> str:
    is_hardware = result.executed_on == "hardware"
    return result.backend if is_hardware else f"{result.backend} ({result.executed_on})"


def _variant_of(cell: Cell, bundle: Bundle) -> Variant:
    """For a file that was read, returns the variant that its types amount to."""
    if not bundle.read_from:
        return ALL_VARIANTS[cell.variant]
    return Variant(cell.variant, _narrow_type(bundle) or FLOAT32)


def _narrow_type(bundle: Bundle) -> NumberType | None:
    return narrow_type_in(bundle.program.read_text("utf-8"))


def _is_far_better(wider: Result, narrow: Result) -> bool:
    """Returns whether `wider` still fails but by far less, which suggests two separate faults."""
    if wider.status is not Status.MISMATCH or wider.nan_count or wider.inf_count:
        return False
    if narrow.nan_count or narrow.inf_count:
        return wider.rms_error is not None
    return 0 < _FAR_BETTER * (wider.rms_error or 0) < (narrow.rms_error or 0)


def _alike(one: Result, other: Result) -> bool:
    same_size = math.isclose(one.rms_error or 0, other.rms_error or 0, rel_tol=0.1)
    return same_size and one.signature == other.signature


def _key(cell: Cell) -> tuple[Cell, str]:
    return cell, canonical(cell.case.params)

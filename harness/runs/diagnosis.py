"""Finds the cause of a mismatch by evaluating the same case in other ways."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from harness.pipeline.evaluator import Evaluator, Outcome, judge_bundle
from harness.values.bundle import Bundle
from harness.values.cell import Cell, canonical
from harness.values.errors import CellError
from harness.values.status import Status
from harness.values.variant import ALL_VARIANTS, WIDER
from harness.verdict.cause import Witnesses, name_cause

_WAS_JUDGED = (Status.PASS, Status.MISMATCH)


class Diagnostician:
    """Evaluates each cell once, whether it is asked for or only serves as a witness."""

    def __init__(self, evaluator: Evaluator, peers: Sequence[Cell]) -> None:
        """`peers` show the backends, with their flags, that a mismatch is compared with."""
        self._evaluator = evaluator
        self._peers = {cell.backend: cell for cell in peers if cell.flag_trial in (None, "none")}
        self._locks: dict[object, threading.Lock] = {}
        self._statuses: dict[object, Status] = {}
        self._unclaimed: dict[object, Outcome] = {}

    def evaluate(self, cell: Cell) -> Outcome:
        key = _key(cell)
        with self._locks.setdefault(key, threading.Lock()):
            outcome = self._unclaimed.pop(key, None) or self._evaluator.evaluate(cell)
            self._statuses[key] = outcome.result.status
        if outcome.result.status is Status.MISMATCH and outcome.verdict and outcome.bundle:
            witnesses = self._witnesses(cell, outcome.bundle)
            variant = ALL_VARIANTS[cell.variant]
            cause = name_cause(outcome.verdict, variant, outcome.bundle.facts, witnesses)
            outcome.update(cause=cause.line, cause_kind=cause.kind, evidence=cause.evidence)
        return outcome

    def _witnesses(self, cell: Cell, bundle: Bundle) -> Witnesses:
        variants = {}
        for name in WIDER.get(cell.variant, ()):
            variants[name] = self._status(replace(cell, variant=name))
            if variants[name] is Status.PASS:
                break
        backends = {}
        for name, like in self._peers.items():
            peer = replace(like, case=cell.case, variant=cell.variant, seed=cell.seed)
            if name != cell.backend and self._evaluator.prepare(peer).target.device:
                backends[name] = self._status(peer)
        backends = {name: status for name, status in backends.items() if status in _WAS_JUDGED}
        # If any backend got it right, export did.
        exported = None if Status.PASS in backends.values() else self._exported_graph(cell, bundle)
        return Witnesses(exported, variants, backends)

    def _status(self, cell: Cell) -> Status:
        key = _key(cell)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._statuses:
                self._unclaimed[key] = self._evaluator.evaluate(cell)
                self._statuses[key] = self._unclaimed[key].result.status
        return self._statuses[key]

    def _exported_graph(self, cell: Cell, bundle: Bundle) -> Status | None:
        try:
            outputs = self._evaluator.builder.exported_outputs(cell.case, cell.variant, cell.seed)
        except CellError:
            return None
        return judge_bundle(bundle, outputs).status


def _key(cell: Cell) -> tuple[Cell, str]:
    return cell, canonical(cell.case.params)

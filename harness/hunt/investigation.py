"""Takes one failure to a finding: confirms it, groups it, and reduces and dates it if it is new."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.bisect.fault import Fault, Seen
from harness.bisect.probing import NoAnswer, Prober
from harness.bisect.reducing.reducer import Reduced, Reducer, reducing
from harness.bisect.reducing.trials import loosened
from harness.core.cell import Cell
from harness.core.result import Result
from harness.hunt import grouping
from harness.hunt.ledger import Aside, Example, Finding, Ledger
from harness.pipeline.evaluator import Evaluator
from harness.repro import reduced as writing
from harness.system.cache import key_of

_FINDINGS = "findings"


@dataclass(frozen=True)
class Dating:
    is_wanted: bool
    oldest: str | None


@dataclass(frozen=True)
class Observer:
    say: Callable[[str], None]
    advance: Callable[[Ledger], None]  # called after each cell


class Investigator:
    """Thread-safe. Failures of one group wait for each other, so only the first is reduced."""

    def __init__(
        self,
        ledger: Ledger,
        evaluator: Evaluator,
        dating: Dating,
        is_over: Callable[[], bool],
        observer: Observer,
    ) -> None:
        self._ledger, self._evaluator, self._dating = ledger, evaluator, dating
        self._is_over, self._say, self._advance = is_over, observer.say, observer.advance
        self._locks: dict[str, threading.Lock] = {}

    def investigate(self, cell: Cell, result: Result) -> Aside | None:
        """Adds the failure to the ledger. Returns the reason, if it is set aside."""
        reason = grouping.why_set_aside(result)
        if not reason:
            try:
                prober = Prober(self._evaluator, 1, lambda _: self._advance(self._ledger))
                reason = self._follow(cell, result, prober)
            except NoAnswer as why_not:
                reason, result = Aside.UNCONFIRMED, replace(result, cause=str(why_not))
        if reason:
            what = result.operation if reason is Aside.UNIMPLEMENTED else None
            with self._ledger.changing() as record:
                examples = record.set_aside.setdefault(reason, {})
                new = Example(result.cause, result.reproduce)
                examples.setdefault(what or result.signature or "", new).count += 1
        return reason

    def _follow(self, cell: Cell, result: Result, prober: Prober) -> Aside | None:
        by_message = grouping.group_by_message(result)
        with self._lock_of(by_message or cell.label):
            if by_message and (earlier := self._findings_of(by_message)):
                return self._count(earlier[0], cell)
            if Fault(result).seen_in(again := prober.results([cell])[0]) is not Seen.PRESENT:
                raise NoAnswer(f"It gave {result.status}, and then on this machine {again.status}.")
            with reducing(cell, Fault(result), prober, self._is_over) as reducer:
                if by_message:
                    return self._add(by_message, reducer, cell, prober)
                small = reducer.so_far()
                group = grouping.group_by_operations(result, small.draft.operations)
                with self._lock_of(group):
                    same = (f for f in self._findings_of(group) if _shares(f, small, prober))
                    if finding := next(same, None):
                        return self._count(finding, cell)
                    return self._add(group, reducer, cell, prober)

    def _lock_of(self, name: str) -> threading.Lock:
        return self._locks.setdefault(name, threading.Lock())

    def _findings_of(self, group: str) -> list[Finding]:
        return [finding for finding in self._ledger.record.findings if finding.group == group]

    def _count(self, finding: Finding, cell: Cell) -> Aside | None:
        with self._ledger.changing():
            finding.count += 1
            finding.backends += [cell.backend] * (cell.backend not in finding.backends)
        return None

    def _add(self, group: str, reducer: Reducer, cell: Cell, prober: Prober) -> Aside | None:
        self._say(f"reducing {cell.label}: {group}")
        reduced = reducer.finish()
        ops = list(map(grouping.short_name, reduced.draft.operations))
        name = f"{'-'.join(ops[-2:])}-{key_of(group, cell.backend)[:6]}"
        directory = self._ledger.directory / _FINDINGS / name
        shutil.rmtree(directory, ignore_errors=True)  # left by a hunt that was killed
        try:
            written = writing.write_case(reduced, prober, directory)
            result = written.outcome.result
            if reason := grouping.why_set_aside(result):
                shutil.rmtree(directory)
                return reason
        except NoAnswer:
            shutil.rmtree(directory)
            raise
        found, since = list(reduced.found), None
        if self._dating.is_wanted and not self._is_over():
            date = writing.dated(written, prober, self._dating.oldest)
            found, since = [*found, *writing.sentences_of(date)], date.data.get("since")
        finding = Finding(
            file=f"{_FINDINGS}/{name}/{written.file.name}",
            options=written.options,
            status=result.status,
            operations=len(ops),
            since=since,
            known=None,
            cause=result.cause,
            ops=ops,
            backends=[cell.backend],
            program=cell.label,
            is_reduced=reduced.is_complete,
            reproduced=writing.add_reproducer(written, prober, found),
            group=group,
        )
        with self._ledger.changing() as record:
            record.findings.append(finding)
        self._say(f"found {finding.file}: {result.status}: {result.cause}")
        return None


def _shares(finding: Finding, small: Reduced, prober: Prober) -> bool:
    """Two backends can get one operation wrong for different reasons, so this tries both."""
    if small.cell.backend in finding.backends:
        return True
    there = prober.results([replace(small.cell, backend=finding.backends[0])])[0]
    return loosened(small.result).seen_in(there) is Seen.PRESENT

"""Takes one failure to a finding: confirms it, groups it, and reduces and dates it if it is new."""

import shutil
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from harness.bisect.fault import Fault, Seen
from harness.bisect.probing import Answer, NoAnswer, Prober
from harness.bisect.reducing.reducer import Reduced, Reducer, reducing
from harness.bisect.reducing.trials import loosened
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.result import KnownFault, Result
from harness.core.status import Status
from harness.hunt import grouping, limits
from harness.hunt.ledger import Aside, Example, Finding, Ledger
from harness.known_faults.listing import known_faults
from harness.known_faults.matching import matching
from harness.pipeline.evaluator import Evaluator
from harness.repro import reduced as writing
from harness.system import tracebacks
from harness.system.cache import key_of
from harness.system.faults import MachineFault


@dataclass(frozen=True)
class Dating:
    is_wanted: bool
    oldest: str | None


@dataclass(frozen=True)
class Observer:
    say: Callable[[str], None]
    advance: Callable[[Ledger], None]  # called after each cell


@dataclass
class _SetAside(Exception):
    reason: Aside
    result: Result


class Investigator:
    """Thread-safe. Failures of one group wait for each other, so only the first is reduced."""

    def __init__(
        self,
        ledger: Ledger,
        evaluator: Evaluator,
        backends: Sequence[str],
        dating: Dating,
        is_over: Callable[[], bool],
        observer: Observer,
    ) -> None:
        self._ledger, self._evaluator, self._dating = ledger, evaluator, dating
        self._backends, self._is_over, self._observer = backends, is_over, observer
        self._locks: dict[str, threading.Lock] = {}

    def investigate(self, cell: Cell, result: Result) -> Aside | None:
        """Adds the failure to the ledger. Returns the reason, if it is set aside."""
        try:
            _refuse_if_no_finding(result)
            self._follow(cell, result, Prober(self._evaluator, 1, self._note_progress))
        except _SetAside as aside:
            reason, result = aside.reason, replace(aside.result, reproduce=result.reproduce)
        except limits.TooSlow:
            reason = Aside.SLOW
        except NoAnswer as why_not:
            reason, result = Aside.UNCONFIRMED, replace(result, cause=str(why_not))
        except MachineFault as fault:
            reason, result = Aside.MACHINE, replace(result, cause=fault.cause)
        except (UsageError, OSError):
            raise
        except Exception as error:  # or the hunt would end here each time that it is resumed
            cause = f"internal error ({type(error).__name__}); {tracebacks.kept(error)}"
            reason, result = Aside.HARNESS, replace(result, cause=cause)
            self._observer.say(f"{cell.case.name}: {cause}")
        else:
            return None
        self.set_aside(reason, result)
        return reason

    def set_aside(self, reason: Aside, result: Result) -> None:
        what = result.operation if reason is Aside.UNIMPLEMENTED else None
        with self._ledger.changing() as record:
            examples = record.set_aside.setdefault(reason, {})
            new = Example(result.cause, result.reproduce)
            examples.setdefault(what or result.signature or "", new).count += 1

    def has_a_hang_like(self, result: Result) -> bool:
        group = grouping.group_by_message(result)
        return any(finding.group == group for finding in self._ledger.record.findings)

    def _note_progress(self, _line: str) -> None:
        self._observer.advance(self._ledger)

    def _follow(self, cell: Cell, result: Result, prober: Prober) -> None:
        # A wrong number may only look like a known fault because of another of its operations.
        group = grouping.group_by_message(result)
        known = _name_of(result.known_faults) if group else None
        with self._lock_of(known or group or cell.label):
            if self._is_counted(cell, group, known) if group else self._is_explained(cell, result):
                return
            # Each probe of a hang takes the whole limit. The small case gets the full one again.
            cell = limits.hurried(cell) if result.status is Status.TIMEOUT else cell
            if Fault(result).seen_in(again := prober.results([cell])[0]) is not Seen.PRESENT:
                raise NoAnswer(f"It gave {result.status}, and then on this machine {again.status}.")
            deadline = time.monotonic() + limits.SECONDS_TO_REDUCE

            def is_over() -> bool:
                return self._is_over() or time.monotonic() > deadline

            own = limits.ReducingProber(self._evaluator, again, prober.say)
            with reducing(cell, Fault(result), own, is_over) as reducer:
                own.lift()
                if group:
                    self._add(group, known, reducer, cell, prober)
                    return
                small = reducer.so_far()
                program = self._evaluator.bundle(small.cell).program
                diagnosed = replace(small.result, cause_kind=result.cause_kind)
                known = _name_of(matching(diagnosed, program))
                group = grouping.group_by_operations(result, small.draft.operations)
                with self._lock_of(known or group):
                    if not self._is_counted(cell, group, known, partial(_shares, small, prober)):
                        self._add(group, known, reducer, cell, prober)

    def _lock_of(self, name: str) -> threading.Lock:
        return self._locks.setdefault(name, threading.Lock())

    def _is_counted(
        self,
        cell: Cell,
        group: str,
        known: str | None,
        is_same: Callable[[Finding], bool] = lambda _: True,
    ) -> bool:
        """Adds the cell to the finding that has its fault already, if there is one."""
        for finding in list(self._ledger.record.findings):
            # What does not fit a known fault may be a new one, though of the same operation.
            is_open = finding.group == group and (finding.is_reduced or not finding.known)
            if finding.known == known if known else is_open and is_same(finding):
                self._count(cell, finding)
                return True
        return False

    def _is_explained(self, cell: Cell, result: Result) -> bool:
        """Counts the cell with no search, if it has a finding's operations and fails like it.

        A new fault that this hides will show in a program without those operations.
        """
        program, fits = self._evaluator.bundle(cell).program, {f.name for f in result.known_faults}
        for finding in list(self._ledger.record.findings):
            if (
                cell.backend in finding.backends
                and (finding.known in fits if finding.known else finding.is_reduced and not fits)
                and grouping.could_be_in(finding.group, finding.ops, result, program)
            ):
                self._count(cell, finding)
                return True
        return False

    def _count(self, cell: Cell, finding: Finding) -> None:
        with self._ledger.changing():
            finding.count += 1
            finding.backends += [cell.backend] * (cell.backend not in finding.backends)

    def _add(
        self, group: str, known: str | None, reducer: Reducer, cell: Cell, prober: Prober
    ) -> None:
        if not known:
            self._observer.say(f"reducing {cell.case.name} on {cell.backend}: {group}")
        is_hang = reducer.so_far().result.status is Status.TIMEOUT  # a smaller one is only slow
        reduced = reducer.so_far() if known or is_hang else reducer.finish()
        reduced = replace(reduced, cell=limits.unhurried(reduced.cell))
        ops = list(map(grouping.short_name, reduced.draft.operations))
        name = known or f"{'-'.join(ops[-2:])}-{key_of(group, cell.backend)[:6]}"
        place = f"{'known' if known else 'findings'}/{name}"
        shutil.rmtree(self._ledger.directory / place, ignore_errors=True)  # a killed hunt's
        try:
            written = writing.write_case(reduced, prober, self._ledger.directory / place)
            _refuse_if_no_finding(result := written.outcome.result)
        except (NoAnswer, _SetAside):
            shutil.rmtree(self._ledger.directory / place)
            raise
        known = known or _name_of(result.known_faults)
        date = _date_of(known) if known else self._dated(written, prober)
        others = [] if known or is_hang else self._others_that_share(written, prober)
        found = [*reduced.found, *writing.sentences_of(date)]
        finding = Finding(
            file=f"{place}/{written.file.name}",
            options=written.options,
            status=result.status,
            operations=len(ops),
            since=date.data.get("since"),
            may_be_older=date.data.get("may_be_older", True),
            known=known,
            cause=result.cause,
            ops=ops,
            backends=[cell.backend, *others],
            program=cell.label,
            is_reduced=reduced.is_complete,
            reproduced=None if known else writing.add_reproducer(written, prober, found),
            group=group,
        )
        with self._ledger.changing() as record:
            record.findings.append(finding)
        self._observer.say(f"met {known}" if known else f"found {finding.file}: {result.cause}")

    def _others_that_share(self, written: writing.Written, prober: Prober) -> list[str]:
        cell, result = limits.hurried(written.cell), written.outcome.result
        others = [name for name in self._backends if name != cell.backend and not self._is_over()]
        return [name for name in others if _fails_on(name, cell, result, prober)]

    def _dated(self, written: writing.Written, prober: Prober) -> Answer:
        is_hang = written.outcome.result.status is Status.TIMEOUT
        if not self._dating.is_wanted or is_hang or self._is_over():
            return Answer("", found=False)
        if not (date := writing.dated(written, prober, self._dating.oldest)).found:
            self._observer.say(f"not dated: {date.headline}")
        return date


def _refuse_if_no_finding(result: Result) -> None:
    if reason := grouping.why_set_aside(result):
        raise _SetAside(reason, result)


def _name_of(faults: Sequence[KnownFault]) -> str | None:
    return faults[0].name if faults else None


def _date_of(name: str) -> Answer:
    first = next((fault.first for fault in known_faults() if fault.name == name), None) or "<="
    since = first.removeprefix("<=")
    return Answer("", data={"since": since or None, "may_be_older": since != first})


def _shares(small: Reduced, prober: Prober, finding: Finding) -> bool:
    """Two backends can get one operation wrong for different reasons, so this tries both."""
    is_there = small.cell.backend in finding.backends
    return is_there or _fails_on(finding.backends[0], small.cell, small.result, prober)


def _fails_on(backend: str, cell: Cell, result: Result, prober: Prober) -> bool:
    there = prober.results([replace(cell, backend=backend)], can_skip=True)[0]
    return loosened(result).seen_in(there) is Seen.PRESENT

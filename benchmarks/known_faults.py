"""Checks each known fault with the real tools, and counts those that stand.

A fault stands if its case is recognised as that fault alone, has at most five operations, is no
unimplemented operation, fails unlike every other, shows in its reproducer or on the emulator, lists
each backend that has it, and is dated as its table says. Dating fetches IREE's releases from 3.0.0.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.bisect.probing import Prober, try_search
from harness.bisect.versions import first_release, releases_between
from harness.core.status import Status
from harness.hunt.grouping import why_set_aside
from harness.iree.operations import operations_in
from harness.known_faults.listing import known_faults
from harness.known_faults.matching import fits_backend, matching
from harness.repro.directory import write_repro
from harness.runs import planning
from harness.runs.diagnosis import Diagnostician
from harness.runs.request import Request

LEAST_FAULTS, LEAST_WRONG, MOST_OPERATIONS = 60, 25, 5
BACKENDS = {"llvm-cpu", "vulkan", "rocm"}
# Constants, lists, the casts of a variant, and what stands around any program.
_NO_WORK = re.compile(
    r"constant\b|literal|Construct|\.to\.dtype|symbolic|copy\.to|overwrite|func\.|yield|empty|util\."
)


def operations_of(bundle):
    every = operations_in(bundle.program.read_text("utf-8").split("\n"))
    return [each.name for each in every if not _NO_WORK.search(each.name)]


def cell_of(fault, evaluator):
    (cell,) = planning.plan(Request((fault.name,), backends=fault.backends[:1]), evaluator)
    return cell


def likeness(outcome):
    """What two cases of one fault would have in common, besides their first release."""
    result, types = outcome.result, [tensor.dtype for tensor in outcome.bundle.outputs]
    how = result.backend, result.status, result.signature, result.cause_kind
    return *how, frozenset(operations_of(outcome.bundle)), *types


def unlisted_backends(fault, cell, evaluator):
    """Yields those on which the case fails in the same way. Their users would get no hint."""
    for backend in sorted(b for b in BACKENDS if not fits_backend(fault, b)):
        other = replace(cell, backend=backend)
        outcome = Diagnostician(evaluator, [other]).evaluate(other)
        as_listed = replace(outcome.result, backend=cell.backend, family="")
        is_explained = matching(outcome.result, outcome.bundle)
        if fault.hint in matching(as_listed, outcome.bundle) and not is_explained:
            yield backend


def objections(fault, cell, outcome, evaluator):
    result = outcome.result
    if (fits := matching(result, outcome.bundle)) != (fault.hint,):
        yield f"it gives {result.status} ({result.cause}), and fits {[f.name for f in fits]}"
        return
    if (count := len(operations_of(outcome.bundle))) > MOST_OPERATIONS:
        yield f"it has {count} operations"
    if fault.last != f">={result.iree}":
        yield f"it shows in {result.iree}, and its last release is given as {fault.last}"
    if not fault.first:
        yield "it is not dated"
    if unlisted := ", ".join(unlisted_backends(fault, cell, evaluator)):
        yield f"it shows on {unlisted} too"
    if result.executed_on != "emulated":
        with tempfile.TemporaryDirectory() as directory:
            if not write_repro(cell, outcome, evaluator, Path(directory)):
                yield "its reproducer does not show it"


def measured_first(cell, evaluator, versions):
    """Returns the first release as a table gives it, or why there is none."""
    prober = Prober(evaluator, 1, lambda _: None)
    answer = try_search(lambda: first_release(cell, prober, versions))
    if not answer.found:
        return answer.headline
    return "<=" * answer.data["may_be_older"] + answer.data["since"]


def agrees(fault, measured, cell, evaluator):
    """A table may name the release that brought the operation, where a search only sees it fail.
    It may also reach back past a change in the message's words, at which a search stops.
    """
    if fault.first in (measured, measured.removeprefix("<=")):
        return True
    if not (fault.first or "").startswith("<="):
        return False
    then = evaluator.evaluate(replace(cell, toolchain=fault.first.removeprefix("<=")))
    return bool(then.bundle) and fault.hint in matching(then.result, then.bundle)


def summary(counted):
    """Returns the figures in words, and whether they meet the aims."""
    wrong = sum(result.status is Status.MISMATCH for _, result in counted)
    backends = Counter(result.backend.partition(":")[0] for _, result in counted)
    text = (
        f"Faults that stand: {len(counted)}. Wrong numbers: {wrong}. First met by a hunt: "
        f"{sum(fault.hunted for fault, _ in counted)}. Shown on: "
        + ", ".join(f"{name} {count}" for name, count in backends.most_common())
    )
    return text, len(counted) >= LEAST_FAULTS and wrong >= LEAST_WRONG and set(backends) >= BACKENDS


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the faults to check; by default all")
    parser.add_argument("--no-dates", action="store_true", help="trust each table's first release")
    options = parser.parse_args(words)
    if unknown := set(options.names) - {fault.name for fault in known_faults()}:
        parser.error(f"there is no fault {min(unknown)}. See `numerics list --suite faults`.")
    faults = [f for f in known_faults() if f.name in options.names or not options.names]
    versions = [] if options.no_dates else releases_between(None, None)
    counted, seen, is_sound = [], {}, True
    with planning.open_evaluator(Request()) as evaluator:
        for fault in faults:
            cell = cell_of(fault, evaluator)
            outcome = Diagnostician(evaluator, [cell]).evaluate(cell)
            if not outcome.bundle:
                sys.exit(f"{fault.name} does not build: {outcome.result.cause}")
            against = list(objections(fault, cell, outcome, evaluator))
            first = measured_first(cell, evaluator, versions) if versions else fault.first
            if (twin := seen.setdefault((likeness(outcome), first), fault)) is not fault:
                against.append(f"it fails like {twin.name}")
            if versions and not agrees(fault, first, cell, evaluator):
                against.append(f"its first release is {first}, not {fault.first}")
            aside = why_set_aside(replace(outcome.result, known_faults=()))
            counted += [] if against or aside else [(fault, outcome.result)]
            is_sound &= not against
            verdict = "; ".join(against) or (f"not counted: {aside}" if aside else "stands")
            print(f"{fault.name}: {verdict}", flush=True)
    text, is_enough = summary(counted)
    print(f"\n{text}")
    return int(not is_sound or not (is_enough or options.names))


if __name__ == "__main__":
    sys.exit(main())

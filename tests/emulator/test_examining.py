"""What becomes of a cell when its trials find something, or cannot finish."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from harness.backends.hazards import examined
from harness.core.bundle import Facts
from harness.core.errors import CellError
from harness.core.hazard import RACE, Hazard
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.runtime import Execution
from harness.pipeline.hazards import with_hazards
from harness.system.processes import Finished

SUSPECT = "emulator found\tsuspect\tkernel\n"
PAIR = "emulator found\tracing-{}\tkernel\tbyte 0 of LDS\t0x10\tfirst\t0x20\tsecond\n"
PASSED = Result(case="c", case_id="c", backend="rocm", variant="f16", status=Status.PASS)


def execution(log, value=1.0, status=None):
    failure = status and CellError(status, "it stopped")
    return Execution([] if failure else [np.array(value)], "", Finished(0, log, 0, False), failure)


def fields(when_poisoned, verb="read", result=PASSED, **facts):
    def execute(env):
        is_poisoned = env.get("NUMERICS_EMULATOR_POISONED")
        return when_poisoned if is_poisoned else execution(PAIR.format(verb))

    executed = examined(execution(SUSPECT), execute)
    assert executed.finished.output == ""
    bundle = SimpleNamespace(facts=Facts(**facts), why_no_reference=None, outputs=(), expected=None)
    return with_hazards(result, executed, bundle)


def test_poison_that_changes_nothing_is_no_race():
    assert fields(execution(PAIR.format("read"))) == {}


def test_poison_that_ends_in_a_fault_is_a_race():
    log = PAIR.format("read") + "emulator: fault at 0x30: load\nout-of-bounds access\n"
    assert fields(execution(log, status=Status.RUN_ERROR))["cause_kind"] == "race"


@pytest.mark.parametrize("status", [Status.TIMEOUT, Status.CRASH])
def test_a_trial_that_does_not_finish_is_no_pass(status):
    assert fields(execution("", status=status))["status"] is Status.INCONCLUSIVE


@pytest.mark.parametrize("found", ["", PAIR.format("read")])
@pytest.mark.parametrize("kind", ["limit", "fault"])
def test_trials_that_stop_with_or_without_poison_are_no_pass(kind, found):
    stopped = execution(f"{found}emulator: {kind}\nit stopped\n", status=Status.RUN_ERROR)
    executed = examined(execution(SUSPECT), lambda _: stopped)
    assert with_hazards(PASSED, executed, None)["status"] is Status.INCONCLUSIVE


def test_wrong_numbers_keep_their_signature():
    wrong = replace(PASSED, status=Status.MISMATCH, signature="not finite", cause="3 NaN")
    changed = fields(execution(PAIR.format("read"), 2.0), result=wrong)
    assert (changed["cause_kind"], changed["signature"]) == ("race", "not finite")
    assert changed["evidence"] == ("the numbers of this execution: mismatch: 3 NaN",)


def test_duplicate_indices_excuse_only_a_race_of_two_stores():
    reads, writes = (execution(PAIR.format(verb), 2.0) for verb in ("read", "write"))
    assert fields(writes, "write")["signature"] == "race of a write with another"
    assert fields(writes, "write", order_dependent="index_put") == {}
    assert fields(reads, order_dependent="index_put")["cause_kind"] == "race"


@pytest.mark.parametrize(("ranks", "is_excused"), [(None, True), (np.array([[0, 1]]), False)])
def test_a_tie_in_a_sort_is_no_duplicate_index(ranks, is_excused):
    expected = SimpleNamespace(choice_indices=np.array([0]), choice_ranks=ranks)
    bundle = SimpleNamespace(facts=Facts(), why_no_reference=None, outputs=[None])
    bundle.expected = lambda _: expected
    race = Hazard(RACE, "kernel", "byte 0 of LDS", "first", "second", is_between_stores=True)
    changed = with_hazards(PASSED, replace(execution(""), hazards=(race,)), bundle)
    assert (changed == {}) is is_excused

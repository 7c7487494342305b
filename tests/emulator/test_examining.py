"""What becomes of a cell when its trials find something, or cannot finish."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from harness.backends.hazards import examined
from harness.core.bundle import Facts
from harness.core.errors import CellError
from harness.core.result import Result
from harness.core.status import Status
from harness.iree.runtime import Execution
from harness.pipeline.hazards import with_hazards
from harness.system.processes import Finished

SUSPECT = "emulator found\tsuspect\tkernel\n"
PAIR = "emulator found\tracing-{}\tkernel\tbyte 0 of LDS\t0x10\tfirst\t0x20\tsecond\n"
PASSED = Result(case="c", case_id="c", backend="rocm", variant="f16", status=Status.PASS)


def execution(log, value=(1.0, 1.0), status=None):
    failure = status and CellError(status, "it stopped")
    return Execution([] if failure else [np.array(value)], "", Finished(0, log, 0, False), failure)


def fields(when_poisoned, verb="read", result=PASSED, choices=None, ranks=None, **facts):
    def execute(env):
        is_poisoned = env.get("NUMERICS_EMULATOR_POISONED")
        return when_poisoned if is_poisoned else execution(PAIR.format(verb))

    executed = examined(execution(SUSPECT), execute)
    assert executed.finished.output == ""
    expected = SimpleNamespace(choice_indices=choices and np.array(choices), choice_ranks=ranks)
    bundle = SimpleNamespace(
        facts=Facts(**facts), why_no_reference=None, expected=lambda _: expected
    )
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
    changed = fields(execution(PAIR.format("read"), (2.0, 1.0)), result=wrong)
    assert (changed["cause_kind"], changed["signature"]) == ("race", "not finite")
    assert changed["evidence"] == ("the numbers of this execution: mismatch: 3 NaN",)


def test_duplicate_indices_excuse_only_a_race_of_two_stores():
    reads, writes = (execution(PAIR.format(verb), (2.0, 1.0)) for verb in ("read", "write"))
    assert fields(writes, "write")["signature"] == "race of a write with another"
    assert fields(writes, "write", choices=[0, 0]) == {}
    assert fields(writes, "write", choices=[0, 0], order_dependent="mm") == {}
    assert fields(reads, choices=[0, 0], order_dependent="mm")["cause_kind"] == "race"


@pytest.mark.parametrize("poisoned", [(1.0, 2.0), (2.0, 2.0), (2.0, 1.0, 1.0)])
def test_duplicate_indices_do_not_excuse_a_race_for_another_element(poisoned):
    writes = execution(PAIR.format("write"), poisoned)
    assert fields(writes, "write", choices=[0, 0])["cause_kind"] == "race"
    # What is computed from such a place has no list of right values, so either may be the cause.
    unknown = fields(writes, "write", choices=[0, 0], order_dependent="mm")
    assert unknown["status"] is Status.INCONCLUSIVE


def test_duplicate_indices_do_not_excuse_a_race_that_ends_in_a_fault():
    log = PAIR.format("write") + "emulator: fault at 0x30: load\nout-of-bounds access\n"
    stopped = execution(log, status=Status.RUN_ERROR)
    assert fields(stopped, "write", choices=[0, 0])["cause_kind"] == "race"


@pytest.mark.parametrize(("ranks", "is_excused"), [(None, True), (np.array([[0, 1]]), False)])
def test_a_tie_in_a_sort_is_no_duplicate_index(ranks, is_excused):
    writes = execution(PAIR.format("write"), (2.0, 1.0))
    assert (fields(writes, "write", choices=[0], ranks=ranks) == {}) is is_excused

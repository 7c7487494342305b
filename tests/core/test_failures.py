import pickle

import pytest

from harness.core.errors import CellError, timed_out
from harness.core.status import FailureKind, Status
from harness.system.faults import MachineFault
from harness.system.files import code_hashes


def test_rewording_a_cause_need_not_change_its_signature():
    old = CellError(Status.RUN_ERROR, "no room for 12 tiles")
    new = CellError(Status.RUN_ERROR, "too many tiles", signature_text="no room for 3 tiles")
    assert old.signature == new.signature == "no room for N tiles"


def test_a_timeouts_limit_is_a_field_and_not_in_its_signature():
    error = timed_out("the compiler was still running", 2.5, "")
    assert (error.time_limit, error.signature) == (2.5, "the compiler was still running")


def test_a_failure_crosses_to_another_machine_whole():
    sent = MachineFault("a disk is full", log="the log")
    received = pickle.loads(pickle.dumps(sent))
    assert (type(received), vars(received), str(received)) == (MachineFault, vars(sent), str(sent))
    assert received.kind is FailureKind.MACHINE


def test_a_cache_key_cannot_name_a_package_that_has_moved():
    assert "frontend/worker/export.py" in code_hashes("frontend")
    with pytest.raises(AssertionError, match="no package"):
        code_hashes("programs")

"""An error of the harness's own is one line, which names a log with its traceback."""

import re
import tempfile
from pathlib import Path

import pytest

# The case spoils the worker's code, in the fork that serves this one job.
SPOILING = """
    from harness.frontend.worker import {module}
    @harness.case
    def c():
        {module}.{function} = None
        return torch.neg, (torch.ones(2),)
"""


@pytest.fixture(autouse=True)
def logs_stay_here(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def log_named_in(message):
    return Path(re.search(r"its traceback is in (\S+\.log)", message)[1]).read_text()


def test_in_a_command(numerics, monkeypatch, internal_errors_are_raised):
    monkeypatch.setattr("harness.cli.main._report_internal", internal_errors_are_raised)
    monkeypatch.setattr("harness.cli.cache.main", lambda _: {}["é"])
    answer = numerics("cache")
    assert (answer.status, answer.err.count("\n")) == (1, 1)
    assert "internal error (KeyError: 'é')" in answer.err
    assert "in <lambda>" in log_named_in(answer.err)

    monkeypatch.setattr(tempfile, "tempdir", "no such directory")
    assert "in <lambda>" in numerics("cache").err


def test_in_the_worker_it_leaves_the_signature_alone(numerics, scripted):
    file = numerics.write(SPOILING.format(module="identity", function="add_exported"))
    result = numerics.run(file).result
    assert "in _exporting" in log_named_in(result["cause"])
    assert result["signature"] == result["cause"].partition(";")[0]


def test_in_the_middle_of_the_users_program(numerics):
    file = numerics.write(SPOILING.format(module="operations", function="named_arguments"))
    assert "__torch_dispatch__" in log_named_in(numerics("ranges", file).err)
    numerics.write("@harness.case\ndef c():\n    return torch.mm, (torch.ones(2, 3),) * 2")
    answer = numerics("ranges", file)
    assert ("RuntimeError" in answer.err, "traceback" in answer.err) == (True, False)

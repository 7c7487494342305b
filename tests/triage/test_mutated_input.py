"""The parsers of logs, flags and signatures take anything, and take it in linear time."""

import contextlib
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.errors import signature_of
from harness.core.mlir_types import parse_type
from harness.importers.signature import parse_module
from harness.iree.flags import parse_flag_line
from harness.iree.operations import operations_in
from tests.iree.test_diagnostics import failure
from tests.triage.test_command import FORMS, LOG, OLD
from tests.triage.test_next_steps import OPERATIONS
from tests.triage.test_reading import COMPILE, MESSAGE, RUN, advice_on

LOGS = [LOG + form for form in FORMS.values()]
LOGS += [f"{COMPILE}a.mlir:1:1: error: {MESSAGE}\n{each}\n{RUN}" for each in OPERATIONS.values()]
FUNCTION = """"builtin.module"() ({
  "func.func"() <{function_type = (tensor<2x?xf32>, !torch.tensor<[2],si8>) -> i32, sym_name = "f"}> ({
  }) : () -> ()
}) : () -> ()"""  # noqa: E501
PIECES = [*"\"'`\\()[]{}<>%#@=:,;^?x-0 \n\0…İ", "->", "--", "::", "error: ", "loc(", "9" * 5000]


@st.composite
def mutated(draw, samples):
    """Cuts pieces out of a sample, repeats them, and puts in what its syntax cares about."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 5))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 1, 3, 20, 400]))
        repeated = st.integers(0, 30).map(text[start:end].__mul__)
        new = draw(st.sampled_from(PIECES) | st.text(max_size=3) | repeated)
        text = text[:start] + new + text[end:]
    return text


@settings(max_examples=200)
@given(mutated(LOGS))
def test_a_log(text):
    advice = advice_on(text, lambda *_: "op.mlir")
    assert all(flag.startswith("--iree-") for flag in advice.flags.today)
    for command in advice.commands:
        assert command.isprintable()
        assert shlex.join(shlex.split(command)) == command
    assert "\n" not in failure(text).cause


@given(mutated([" ".join(OLD), shlex.join(OLD)]))
def test_a_line_of_flags(line):
    with contextlib.suppress(ValueError):  # which its caller reports with the line's number
        assert all(flag.startswith("-") for flag in parse_flag_line(line))


@given(mutated([MESSAGE, *LOGS]))
def test_the_signature_of_a_failure(text):
    assert "\n" not in signature_of(text[:1000])


@given(mutated([FUNCTION]))
def test_the_signature_of_a_function(text):
    for function in parse_module(text).functions:
        assert all(parse_type(slot.text) == slot for slot in function.arguments)


@given(mutated(list(OPERATIONS.values())))
def test_the_operations_of_a_program(text):
    assert all("." in each.name or "torch.operator" in each.text for each in operations_in([text]))


@pytest.mark.parametrize("piece", ["a", "1x", "a/", "['", "(", " ", "%a, ", "iree-compile --a "])
def test_long_runs_of_one_thing(piece):
    """A pattern that backtracks would not finish these."""
    line = piece * (8000 // len(piece))
    text = f"error: {line}\n%1 = math.exp {line} : tensor<2xf32>\niree-compile --a={line}\n{line}\n"
    assert advice_on(text, lambda *_: "op.mlir").problems

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.cell import as_literal
from harness.core.errors import UsageError
from harness.frontend.sweep import parse_assignments, parse_values

scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
scalars |= st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=6)


@given(st.lists(values, min_size=1, max_size=4))
def test_what_a_command_prints_reads_back(given_values):
    assert repr(parse_values(",".join(map(as_literal, given_values)))) == repr(given_values)


@given(st.text("ab1(),'\"[]{}.= -e\\\0"))
def test_any_text_is_parsed_or_refused(text):
    try:
        assert parse_assignments([f"k={text}"])["k"]
    except UsageError as error:
        assert "--set" in str(error)  # noqa: PT017


def test_sweeps():
    sweeps = parse_assignments(["k=64, 127..129", "k=64,1e3", "s=(2,3),(4,)", "mask=causal,True"])
    assert sweeps == {"k": [64, 127, 128, 129, 1e3], "s": [(2, 3), (4,)], "mask": ["causal", True]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k", "NAME=VALUE"),
        ("k=", "empty"),
        ("k=(2,3", "not closed"),
        ("k=9..1", "backwards"),
        ("k=1e999", "finite"),
        ("k=1..99999999999999999999999", "at most 1000"),
        ("k=" + "(" * 50, "nest"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(UsageError, match=message):
        parse_assignments([text])

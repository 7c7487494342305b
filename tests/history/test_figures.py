import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.stored_results import result_from_json
from harness.reporting.picture import Scale
from harness.reporting.text import brief, spell_ratios
from tests.history.synthetic import WRONG, cell


@pytest.mark.parametrize(
    ("ratio", "text"),
    [(3579, "3,579×"), (3.2e6, "3 million×"), (9.7e8, "1 billion×"), (2e38, "about 10³⁸×")],
)
def test_a_ratio_has_no_exponent(ratio, text):
    assert brief(result_from_json(cell(**WRONG | {"ratio": ratio}))) == f"mismatch {text}"
    assert spell_ratios(f"1e+06 is {ratio:.4e}× that") == f"1e+06 is {text} that"


@given(st.lists(st.floats(0, 3.5e38), min_size=1, max_size=8))
def test_every_error_has_a_shade_that_bounds_it(sizes):
    scale = Scale.of([sizes])
    colours = [colour for _, colour in scale.legend]
    for size in sizes:
        shade = colours.index(scale.colour(size))
        assert ([-1, *scale.edges][shade]) < size <= scale.edges[shade]

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.bisect.fault import Fault
from harness.bisect.search import boundary, smallest_set
from harness.core.status import FailureKind
from harness.iree.pipelines import passes_in, with_only
from tests.baselines.test_baseline import BROKEN, COMPILED, PASS, WRONG

causes = st.lists(st.frozensets(st.integers(0, 14), min_size=1, max_size=4), min_size=1, max_size=3)


@given(causes)
def test_the_smallest_set_is_one_of_the_causes(sets):
    found = smallest_set(range(15), lambda tried: [any(s <= set(t) for s in sets) for t in tried])
    assert set(found) in sets
    assert not any(s < set(found) for s in sets)


@given(st.integers(0, 14))
def test_one_culprit_in_fifteen_takes_at_most_eight_probes(culprit):
    probes = []

    def holds(subsets):
        probes.extend(subsets)
        return [culprit in subset for subset in subsets]

    assert smallest_set(range(15), holds) == [culprit]
    assert len(probes) <= 8


@given(st.integers(1, 40), st.frozensets(st.integers(1, 39), max_size=8), st.integers(1, 4))
def test_a_boundary_is_as_close_as_the_skipped_probes_allow(first_bad, skipped, width):
    def test(positions):
        return [None if n in skipped else n >= first_bad for n in positions]

    low, high = boundary(0, 40, test, width)
    assert low < first_bad <= high
    assert set(range(low + 1, high)) <= skipped


UNKNOWN_OPERATION = replace(BROKEN, failure_kind=FailureKind.UNKNOWN_OPERATION)


@pytest.mark.parametrize(
    ("example", "probe", "seen"),
    [
        (WRONG, replace(WRONG, rms_error=0.3), "present"),
        (WRONG, replace(WRONG, rms_error=0.001), "other"),
        (WRONG, replace(WRONG, signature="not finite"), "other"),
        (WRONG, BROKEN, "other"),
        (WRONG, COMPILED, "unknown"),
        (WRONG, UNKNOWN_OPERATION, "unknown"),
        (WRONG, PASS, "absent"),
        (BROKEN, COMPILED, "absent"),
        (BROKEN, replace(BROKEN, signature="no tiling"), "other"),
    ],
)
def test_a_search_holds_on_to_one_fault(example, probe, seen):
    assert Fault(example).seen_in(probe) == seen


def test_drift_is_followed():
    def at(ratio):
        return replace(PASS, error_ratio=ratio, rms_error=ratio / 1000)

    assert Fault.between(at(1.0), at(1.05)) is None
    drift = Fault.between(at(1.0), at(3.0))
    assert [drift.seen_in(at(ratio)) for ratio in (1.1, 2.8)] == ["absent", "present"]


PIPELINE = "--iree-preprocessing-pass-pipeline="
leaves = st.from_regex(r"[a-z]{1,3}(\{k=\(1,2\) j=3\})?", fullmatch=True)
nested = st.recursive(
    leaves,
    lambda inner: st.lists(inner, min_size=1, max_size=3).map(lambda p: f"f({', '.join(p)})"),
)


@given(nested, st.data())
def test_passes_can_be_left_out_of_a_pipeline(body, data):
    flag = f"{PIPELINE}builtin.module({body})"
    passes = passes_in(flag)
    assert with_only(flag, range(len(passes))) == flag
    kept = sorted(data.draw(st.sets(st.sampled_from(range(len(passes))), min_size=1)))
    found = [(p.text, len(p.nest)) for p in passes_in(with_only(flag, kept))]
    assert found == [(passes[n].text, len(passes[n].nest)) for n in kept]

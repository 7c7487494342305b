"""What the torch side makes of a case. Nothing here is compiled."""

import numpy as np
import pytest

from harness.core.errors import CellError
from harness.verdict.judge import judge


def inputs_of(bundle):
    return [t.load(bundle.input_path(i)).astype(np.float64) for i, t in enumerate(bundle.inputs)]


def status_of(actual, expected):
    return judge([(actual, expected)]).status


def test_the_reference_is_float64_on_rounded_inputs_even_where_the_program_casts(build):
    bundle = build(sample="casts_inside")
    x, gain = inputs_of(bundle)
    wanted = gain * x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6)
    assert bundle.inputs[0].dtype == "float16"
    np.testing.assert_allclose(bundle.expected(0).reference, wanted, rtol=1e-14)


def test_the_yardstick_rounds_after_each_operation_unless_upcast(build):
    source = """
        @harness.case
        def c():
            return (lambda x, y: (x * y).half() + x), (torch.randn(64), torch.randn(64))
    """
    narrow, wide = build(source), build(variant="f32-upcast")
    x, y = (array.astype(np.float32) for array in inputs_of(narrow))
    twice = ((x * y).astype(np.float16) + x).astype(np.float16)
    np.testing.assert_array_equal(narrow.expected(0).yardstick, twice)
    np.testing.assert_array_equal(wide.expected(0).yardstick, (x * y + x).astype(np.float16))


@pytest.mark.parametrize(("variant", "lowest"), [("f16", -65504), ("f32", np.finfo("f4").min)])
def test_constants_that_depend_on_the_type_keep_the_variants_values(build, variant, lowest):
    source = """
        @harness.case
        def c():
            return (lambda x: torch.full_like(x, torch.finfo(x.dtype).min)), (torch.randn(4),)
    """
    assert build(source, variant).expected(0).reference[0] == lowest


def test_a_default_epsilon_does_not_inflate_the_yardstick(build):
    source = """
        @harness.case
        def c():
            return (lambda x: torch.rms_norm(x, (256,))), (torch.randn(8, 256) * 1e-3,)
    """
    expected = build(source).expected(0)
    assert status_of(expected.yardstick, expected) == "pass"
    assert status_of(expected.yardstick * np.float16(1.01), expected) == "mismatch"


def test_as_is_casts_nothing_and_f32_accum_widens_only_sums(build):
    source = """
        @harness.case
        def c():
            inputs = torch.randn(4, 4).half(), torch.randn(4), torch.ones(4, dtype=torch.int32)
            return (lambda a, b, n: ((a @ a).tanh(), b + n)), inputs
    """
    assert [t.dtype for t in build(source, "as-is").inputs] == ["float16", "float32", "int32"]
    lines = build(variant="f32-accum").program.read_text().splitlines()
    assert "f16" not in next(line for line in lines if "aten.matmul" in line)
    assert "f32" not in next(line for line in lines if "aten.tanh" in line)


@pytest.mark.parametrize("variant", ["f16", "f32-upcast"])
def test_an_updated_cache_is_an_output_whose_untouched_part_is_exact(build, variant):
    bundle = build(sample="updates_a_cache", variant=variant)
    before, index, x = inputs_of(bundle)
    cache = bundle.expected(1)
    assert bundle.output_names == ("output 0", "updated cache")
    assert "vtensor<[?,8],f16>" in bundle.program.read_text()
    np.testing.assert_array_equal(cache.reference[index.astype(int)], 2 * x)
    assert np.flatnonzero(~cache.exact.all(1)).tolist() == [2, 7]
    assert status_of(before.astype(np.float16), cache) == "mismatch"


def test_buffers_are_state_and_weights_are_constants(build):
    bundle = build(sample="updates_buffers")
    assert bundle.output_names == ("output 0", "updated total", "updated calls")
    assert len(bundle.inputs) == 1
    assert bundle.program.read_text().count("util.global private mutable") == 2
    assert bundle.expected(2).reference.tolist() == [4]


def test_tensors_that_a_program_stores_are_outputs(build):
    bundle = build(sample="grows_its_caches")
    assert bundle.output_names[1:] == ("updated total", "stored tensor 0", "stored tensor 1")
    assert [tensor.shape for tensor in bundle.outputs[2:]] == [(4, 8), (1, 8)]


def test_a_mask_of_f32s_lowest_is_no_overflow_when_upcast(build):
    expected = build(sample="returns_a_finfo_min_mask", variant="f32-upcast").expected(0)
    assert status_of(expected.yardstick, expected) == "pass"


def test_the_first_of_equal_flags_is_not_a_near_tie(build):
    source = """
        @harness.case
        def c():
            return (lambda x: (x > 0).to(x.dtype).argmax(-1)), (torch.tensor([[-1.0, 2, 3]]),)
    """
    expected = build(source).expected(0)
    assert [status_of(np.array([n]), expected) for n in (1, 2)] == ["pass", "mismatch"]


def test_duplicate_indices_accept_each_value_written_and_no_other(build):
    bundle = build(sample="duplicate_indices")
    expected, rows = bundle.expected(0), inputs_of(bundle)[2]
    statuses = []
    for row in rows:
        actual = expected.yardstick.copy()
        actual[3] = row
        statuses.append(status_of(actual, expected))
    assert statuses == ["pass", "mismatch", "pass", "pass", "mismatch"]


@pytest.mark.parametrize("pick", ["argmax(-1)", "topk(3).indices[:, 0]", "T.max(0).indices.int()"])
def test_a_ranking_accepts_a_near_tie_and_nothing_else(build, pick):
    bundle = build(f"""
        @harness.case
        def c():
            return (lambda x, w: (x @ w).{pick}), (torch.randn(1024, 64), torch.randn(64, 128))
    """)
    expected, (x, w) = bundle.expected(0), inputs_of(bundle)
    scores = x @ w
    order = np.argsort(-scores)
    gaps = -np.diff(np.take_along_axis(scores, order[:, :2], 1))[:, 0]
    for row, wanted in ((gaps.argmin(), "pass"), (np.abs(gaps - 0.2).argmin(), "mismatch")):
        actual = order[:, 0].astype(expected.yardstick.dtype)
        actual[row] = order[row, 1]
        assert status_of(actual, expected) == wanted


def test_a_plain_sequential_f32_sum_passes_and_an_f16_operand_does_not(build):
    bundle = build(sample="long_sum", variant="f32")
    a, b = (array.astype(np.float32) for array in inputs_of(bundle))
    sequential = np.cumsum(a[:, :, None] * b, axis=1, dtype=np.float32)[:, -1]
    assert status_of(sequential, bundle.expected(0)) == "pass"
    assert status_of(sequential.astype("f2").astype("f4"), bundle.expected(0)) == "mismatch"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("return torch.randn(3)", "case-error", "c returned a Tensor. A case ends with"),
        ("return torch.relu, torch.randn(3)", "case-error", "a Tensor as its inputs"),
        ("return torch.randn(3), ()", "case-error", "not callable"),
        ("return (lambda x: x.sum().item()), (torch.ones(3),)", "case-error", "returned a float"),
        ("return (lambda x: None), (torch.ones(3),)", "case-error", "nothing to judge"),
        ("return (lambda x: x @ x), (torch.ones(2, 3),)", "case-error", "RuntimeError"),
        ("return (lambda x: x @ x.float()), (torch.ones(3, 3),)", "case-error", "dtype"),
        ("raise SystemExit(0)", "case-error", "SystemExit"),
        ("import os; os._exit(0)", "crash", "ended its Python process"),
        ("import os; os.abort()", "crash", "SIGABRT"),
        (
            "return (lambda x: torch.cond(x > 0, x.cos, x.sin)), (torch.ones(1),)",
            "unsupported",
            "cond",
        ),
        ("return torch.rand_like, (torch.ones(3),)", "unsupported", "random numbers"),
        ("return (lambda x: x if x.sum() > 0 else -x), (torch.ones(3),)", "export-error", "export"),
    ],
)
def test_a_case_that_cannot_be_built_says_why(build, body, status, words):
    with pytest.raises(CellError) as caught:
        build(f"@harness.case\ndef c():\n    {body}\n")
    assert caught.value.status == status
    assert words in caught.value.cause


def test_bf16_constants_are_exported(build):
    source = """
        @harness.case
        def c():
            gain, bias = torch.full([1], 1.5), torch.full([3], 1.5)
            return (lambda x: x * gain + bias), (torch.ones(3),)
    """
    mlir = build(source, "bf16").program.read_text()
    assert "dense<1.500000e+00>" in mlir
    assert "C03FC03FC03F" in mlir

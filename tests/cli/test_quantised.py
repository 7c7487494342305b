"""Quantised programs from end to end. tests/verdict/test_quantised.py has the verdict's logic."""

from pathlib import Path

from tests.bisect.test_flags_and_versions import bisect
from tests.toolchains import build_tree, miscompiling

CASES = """
    import numpy as np

    @harness.case
    def layer(is_seeded=True):
        x = np.random.default_rng(0 if is_seeded else None).random(256)
        return (lambda x: (x * 37.3).round() * 0.03125), (torch.from_numpy(x),)

    @harness.case
    def fp8_cast():
        def program(x, w):
            return (x * 4).to(torch.float8_e4m3fn).to(x.dtype) @ w
        return program, (torch.randn(4, 8), torch.randn(8, 4))

    @harness.case
    def scaled_mm():
        a, b = (torch.randn(16, 16).to(torch.float8_e4m3fn) for _ in range(2))
        one = torch.tensor(1.0)
        return (lambda a, b: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32)), (a, b)
"""
FILE = """func.func @f(%x: !torch.vtensor<[512],f16>) -> !torch.vtensor<[512],f16> {
  %scale = torch.constant.float 9.730000e+01
  %0 = torch.aten.mul.Scalar %x, %scale
    : !torch.vtensor<[512],f16>, !torch.float -> !torch.vtensor<[512],f16>
  %1 = torch.aten.round %0 : !torch.vtensor<[512],f16> -> !torch.vtensor<[512],f16>
  return %1 : !torch.vtensor<[512],f16>
}"""


def test_a_scale_that_is_one_percent_off_is_traced_to_its_operation(numerics, tmp_path):
    case = numerics.write(CASES) + "::layer"
    wrong = miscompiling("constant.float 3.125000e-02", "constant.float 3.156250e-02")
    tree = build_tree(tmp_path / "tree", compiler=wrong)
    culprit = bisect(numerics, "nodes", case, "--iree", tree)["culprit"]
    assert culprit["node"] == "mul_1"


def test_a_file_may_take_other_sides_than_pytorch(numerics):
    Path("quantise.mlir").write_text(FILE)
    result = numerics.run("quantise.mlir", variant=None).result
    assert (result["status"], "another side" in result["allowance"]) == ("pass", True)


def test_a_case_that_is_not_seeded_is_not_judged_by_other_values(numerics, scripted):
    result = numerics.run(numerics.write(CASES) + "::layer", "--set=is_seeded=False").result
    assert (result["status"], "seed them" in result["cause"]) == ("inconclusive", True)


def test_a_cast_to_fp8_is_compiled_as_it_is_written(numerics):
    case = numerics.write(CASES) + "::fp8_cast"
    result = numerics.run(case, variant="f32-upcast").result
    assert result["status"] == "pass"
    assert "f8E4M3FN" in Path(result["commands"][0].split()[1]).read_text()


def test_scaled_mm_reaches_the_compiler_which_cannot_lower_it(numerics):
    result = numerics.run(numerics.write(CASES) + "::scaled_mm").result
    assert (result["status"], result["operation"]) == ("compile-error", "torch.aten._scaled_mm")

"""fp8 in a case, in MLIR and in tensor files."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness.core.bundle import Bundle, Facts
from harness.core.expected import Expected
from harness.repro.checking import with_output_check

FORMS = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"]
PRODUCT = """func.func @product(%a: tensor<4x8xf8E5M2>, %b: tensor<8x4xf8E4M3FNUZ>)
    -> (tensor<4x4xf32>, tensor<4x8xf8E5M2>) {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %c = linalg.matmul ins(%a, %b : tensor<4x8xf8E5M2>, tensor<8x4xf8E4M3FNUZ>)
    outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %c, %a : tensor<4x4xf32>, tensor<4x8xf8E5M2>
}"""


def test_a_variant_leaves_fp8_as_it_is(numerics, cache):
    file = numerics.write("""
        @harness.case
        def dequantise():
            codes = torch.randn(4, 9).to(torch.float8_e4m3fnuz)
            return (lambda codes, scale: codes.float() * scale), (codes, torch.rand(4, 1))
    """)
    results = numerics.run(file, variant="f16,f32-upcast").results
    assert [result["status"] for result in results] == ["pass", "pass"]
    assert all("--input=4x9xf8E4M3FNUZ=" in result["commands"][1] for result in results)


def test_a_file_with_fp8_arguments_and_results(numerics):
    Path("product.mlir").write_text(PRODUCT)
    result = numerics.run("product.mlir", variant=None).result
    assert (result["status"], "the file itself" in result["reference"]) == ("pass", True)


@pytest.mark.parametrize("form", FORMS)
def test_fp8_tensors_may_differ_by_one_step(numerics, form):
    wanted = np.random.default_rng(0).uniform(1, 1.4, (8, 16)).astype(np.float32)
    np.save("wanted.npy", wanted)
    codes = wanted.astype(getattr(ml_dtypes, f"float8_{form}")).view(np.uint8)
    for more, status in ((0, 0), (2, 1)):
        codes[3, 3] += more
        codes.tofile("actual.bin")
        assert numerics("compare", f"8x16xf8{form}=@actual.bin", "wanted.npy").status == status


@pytest.mark.parametrize("name", ["bfloat16", *(f"float8_{form}" for form in FORMS)])
def test_a_reproducer_reads_a_type_that_numpy_lacks(numerics, name):
    here, right = Path.cwd(), np.linspace(-3, 3, 16).astype(getattr(ml_dtypes, name))
    Bundle.write(here, "", [], [Expected("output 0", right.astype("f8"), right)], Facts(), None)
    assert with_output_check([], Bundle.open(here), [-right], here)[-1] == ["python3", "check.py"]
    for output, status in ((right, 0), (-right, 1)):
        output.tofile("output_0.bin")
        with pytest.raises(SystemExit, match=str(status)):
            runpy.run_path("check.py")


def test_ranges_and_harvest(numerics, scripted):
    file = numerics.write("""
        @harness.case
        def product():
            w, scale = torch.randn(16, 16).to(torch.float8_e4m3fn), torch.tensor(0.01)
            def program(x):
                return torch._scaled_mm((x * 999).to(w.dtype), w.T, scale, scale, out_dtype=x.dtype)
            return program, (torch.randn(16, 16),)
    """)
    assert "f8E4M3FN ends at 448" in numerics("ranges", file).text
    assert numerics("harvest", file, "--out", "pieces").status == 0
    result = numerics.run("pieces/harvested.py").result
    assert (result["status"], "16x16xf8E4M3FN" in result["commands"][1]) == ("pass", True)

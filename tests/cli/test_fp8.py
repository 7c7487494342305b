"""fp8 in a case, in MLIR and in tensor files."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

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

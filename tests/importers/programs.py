"""Small MLIR programs, and cases in the layouts of iree-test-suites."""

import json
from pathlib import Path

import numpy as np

SUBTRACT = """func.func @subtract(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %r = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%b : tensor<2x3xf32>) outs(%a : tensor<2x3xf32>) {
  ^body(%y: f32, %x: f32):
    %difference = arith.subf %x, %y : f32
    linalg.yield %difference : f32
  } -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}
"""
TORCH = """!t = !torch.vtensor<[?,4],f32>
func.func @main(%a: !t, %b: !t) -> !t {
  %r = torch.aten.div.Tensor %a, %b : !t, !t -> !t
  return %r : !t
}
"""
WEIGHTED = """util.global private @w = #flow.parameter.named<"model"::"/layer/w"> : tensor<2x3xf32>
func.func @main(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %w = util.global.load @w : tensor<2x3xf32>
  %r = arith.mulf %a, %w : tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}
"""
MATMUL = """!t = tensor<64x64xf32>
func.func @main(%a: !t, %b: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %r = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %r : !t
}
"""
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A * A + 1


def onnx(operator, tensor="[2,3],f32"):
    return f"""!t = !torch.vtensor<{tensor}>
func.func @graph(%a: !t, %b: !t) -> !t attributes {{torch.onnx_meta.opset_version = 17 : si64}} {{
  %r = torch.operator "onnx.{operator}"(%a, %b) : (!t, !t) -> !t
  return %r : !t
}}
"""


def write_subtraction():
    Path("sub.mlir").write_text(SUBTRACT)
    for name, array in {"a": A, "b": B, "right": A - B, "wrong": B - A}.items():
        np.save(name, array)


def onnx_case(name, mlir, inputs, outputs, stated="2x3xf32"):
    directory = Path("onnx_ops/node", name)
    directory.mkdir(parents=True)
    (directory / "model.mlir").write_text(mlir)
    flags = []
    for option, stem, arrays in (("input", "input", inputs), ("expected_output", "out", outputs)):
        for n, array in enumerate(arrays):
            array.tofile(directory / f"{stem}_{n}.bin")
            flags.append(f"--{option}={stated}=@{stem}_{n}.bin\n")
    (directory / "run_module_io_flags.txt").write_text("".join(flags))
    return directory


def torch_case(name, scale=1.0, **fields):
    """A quotient, whose expected values are off by `scale`."""
    directory = Path("torch_ops/generated/Div", name)
    directory.mkdir(parents=True)
    (directory / "test.mlir").write_text(TORCH)
    formula = {"Formula": {"shape": [3, 4], "dtype": "float32", "coeff": 2, "offset": 1}}
    np.random.seed(5)
    a, b = ((2 * np.random.rand(3, 4) + 1).astype(np.float32) for _ in range(2))
    np.save(directory / "expected_result_0.npy", a / b * np.float32(scale))
    manifest = {"flat_args": [formula] * 2, "seed": 5, "expected_output": ["expected_result_0.npy"]}
    (directory / "run_module_io.json").write_text(json.dumps(manifest | fields))
    return directory


def config(name="config.json", **fields):
    flags = {
        "config_name": "cpu",
        "iree_compile_flags": ["--iree-hal-target-backends=llvm-cpu", "--iree-opt-level=O1"],
        "iree_run_module_flags": ["--device=local-sync"],
    }
    Path(name).write_text(json.dumps(flags | fields))
    return name

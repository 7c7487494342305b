"""ONNX models and StableHLO from the command line."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core import extras
from harness.core.errors import UsageError
from harness.importers import onnx_models

HEADER = '<ir_version: 8, opset_import: ["" : 17]>\n'
SHUFFLE = """g (float[1,2,2,2] x) => (float[1,3,4,4] y) {
  c = Conv (x, w)
  [shuffle] y = DepthToSpace <blocksize = 2, mode = "CRD"> (c)
}"""
POOL = """g (float[1,1,5] x) => (float[1,1,3] y) {
  y = AveragePool <kernel_shape = [4], strides = [2], pads = [1, 1], ceil_mode = 1,
                   count_include_pad = 1> (x)
}"""
STABLEHLO = """!t = tensor<4x4xf16>
func.func @main(%x: !t) -> !t {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (!t, !t) -> !t
  %r = stablehlo.tanh %y : !t
  return %r : !t
}"""


def save(path, graph=SHUFFLE, location="weights.bin"):
    """Saves a model whose weight is in weights.bin beside it, and is said to be at `location`."""
    model, path = onnx.parser.parse_model(HEADER + graph), Path(path)
    weight = onnx.numpy_helper.from_array(
        np.linspace(-1, 1, 24, dtype="f4").reshape(12, 2, 1, 1), "w"
    )
    path.parent.mkdir(exist_ok=True)
    path.with_name("weights.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    path.write_bytes(model.SerializeToString())
    return path


def test_a_model_with_external_data_gets_the_full_verdict(numerics):
    """IREE's front end has a fault in this mode, which every backend shares."""
    wrong = save("mes modèles/wrong.onnx")
    right = save("mes modèles/right.onnx", SHUFFLE.replace("CRD", "DCR"))
    results = numerics.run(right, wrong, save("pool.onnx", POOL), variant=None).results
    by_name = {result["case"]: result for result in results}
    assert [by_name[name]["status"] for name in ("right", "wrong", "pool")] == [
        "pass",
        "mismatch",
        "inconclusive",
    ]
    assert by_name["right"]["error_ratio"] > 0
    assert "onnx.reference" in by_name["right"]["reference"]
    assert "onnx.reference and onnxruntime disagree on onnx.AveragePool" in by_name["pool"]["cause"]


def test_stablehlo_gets_the_full_verdict(numerics):
    Path("p.mlir").write_text(STABLEHLO)
    result = numerics.run("p.mlir", variant=None).result
    assert (result["status"], result["error_ratio"] > 0) == ("pass", True)
    assert "StableHLO's reference interpreter" in result["reference"]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../weights.bin", "outside its directory"),
        ("{outer}/weights.bin", "outside its directory"),
        ("link.bin", "outside its directory"),
        ("absent.bin", "which is not a file"),
        ("nul\0", "which is not a file"),
    ],
)
def test_external_data_must_be_a_file_in_the_models_directory(numerics, location, message):
    save("outer.onnx")
    model = save("inner/m.onnx", location=location.format(outer=Path.cwd()))
    Path("inner/link.bin").symlink_to("../weights.bin")
    answer = numerics.run(model, variant=None)
    assert (answer.status, message in " ".join(answer.err.split())) == (2, True)


def test_other_bad_models_are_refused(numerics, monkeypatch):
    def refusal(path):
        answer = numerics.run(path, variant=None)
        assert answer.status == 2
        return " ".join(answer.err.split())

    Path("text.onnx").write_text("version 1 of a pointer to a model")
    assert "is not an ONNX model" in refusal("text.onnx")
    assert "not a valid ONNX model" in refusal(save("m.onnx", SHUFFLE.replace("(c)", "(d)")))
    monkeypatch.setattr(onnx_models, "MAX_MODEL_BYTES", 1000)
    model = save("large.onnx")
    Path("weights.bin").write_bytes(bytes(1001))
    assert "the limit" in refusal(model)
    monkeypatch.setitem(extras.PACKAGES, "onnx", ("absent_package",))
    assert "pip install 'numerics-harness[onnx]'" in refusal(save("other.onnx"))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 250), st.binary(max_size=4))
def test_a_damaged_model_names_no_other_file(tmp_path_factory, start, damage):
    path = save(tmp_path_factory.mktemp("model") / "m.onnx")
    data = path.read_bytes()
    path.write_bytes(data[:start] + damage + data[start + len(damage) :])
    with contextlib.suppress(UsageError):
        assert onnx_models.data_files(path) in ([], [path.with_name("weights.bin")])

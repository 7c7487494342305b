from pathlib import Path

import iree.runtime
import numpy as np
import pytest

from tests.importers import programs
from tests.importers.test_state import STATEFUL

PAIRED = """
    @harness.case(mlir="out/model.mlir", entry="main", parameters="model=out/w.irpa", variant="f32")
    def layer(rows=2):
        weight = torch.arange(6.0).reshape(2, 3) / 7
        return lambda x: x * weight if x.sum() < 1e9 else x, (torch.randn(rows, 3),)
"""
COUNTING = """func.func @step(%x: tensor<4xf16>, %total: tensor<4xf16>) -> tensor<4xf16> {
  %r = arith.addf %total, %x : tensor<4xf16>
  return %r : tensor<4xf16>
}
"""


def write_weights(scale):
    index = iree.runtime.ParameterIndex()
    index.add_buffer("/layer/w", np.float32(scale) * programs.A / np.float32(7))
    Path("team é/out/w.irpa").unlink(missing_ok=True)
    index.create_archive_file("team é/out/w.irpa")


@pytest.fixture
def paired(numerics):
    """Its program branches on data, so torch.export could not have made the MLIR."""
    file = numerics.write(PAIRED, "team é/test_layer.py")
    Path("team é/out").mkdir()
    Path("team é/out/model.mlir").write_text(programs.WEIGHTED)
    write_weights(1)
    return file


def test_the_shipped_file_gets_the_full_verdict_and_each_change_to_it_is_seen(numerics, paired):
    result = numerics.run(paired, variant=None).result
    assert (result["status"], result["variant"]) == ("pass", "f32")
    assert result["error_ratio"] == pytest.approx(1)
    assert result["reference"] == "eager PyTorch"

    write_weights(1.001)
    result = numerics.run(paired, variant=None).result
    assert (result["status"], result["cause_kind"]) == ("mismatch", "scale")
    assert "its parameters may differ" in result["cause"]
    assert numerics("repro", paired, "--backend=llvm-cpu", "--out=shown").status == 0
    assert "/layer/w" in Path("shown/program.mlir").read_text()

    write_weights(1)
    Path("team é/out/model.mlir").write_text(programs.WEIGHTED.replace("mulf", "addf"))
    assert numerics.run(paired, variant=None).result["status"] == "mismatch"


def test_pytest_runs_it_in_its_one_variant(numerics, paired, inner_pytest):
    ran = inner_pytest(numerics.directory / paired, "--numerics-backend=llvm-cpu")
    ran.assert_outcomes(passed=1)


def test_state_is_fed_back_through_the_shipped_file(numerics):
    Path("count.mlir").write_text(COUNTING)
    file = numerics.write("""
        @harness.case(mlir="count.mlir", variant="f16")
        def counting():
            def step(x, total):
                total += x
            return step, (harness.per_step(torch.randn(3, 4)), torch.ones(4))
    """)
    assert numerics.run(file).result["status"] == "pass"
    Path("count.mlir").write_text(COUNTING.replace("addf", "subf"))
    assert numerics.run(file).result["status"] == "mismatch"


def test_a_function_must_not_overwrite_what_the_program_leaves_alone(numerics):
    Path("state.mlir").write_text(STATEFUL)
    file = numerics.write("""
        @harness.case(mlir="state.mlir", entry=["fill", "add"], variant="f16")
        def calls(updates=True):
            last, total = torch.zeros(3), torch.randn(3)
            def fill(x, total):
                last.copy_(x)
                total.copy_(-x)
            def add(total):
                return (total if updates else total.clone()).add_(last, alpha=2)
            return [(fill, (torch.randn(3), total)), (add, (total,))]
    """)
    right, wrong = numerics.run(file, "--set=updates=True,False").results
    assert right["status"] == "pass"
    assert "globals are not read back" in right["reference"]
    assert [(o["name"], o["status"]) for o in wrong["outputs"]] == [
        ("step 0's updated total", "pass"),
        ("step 1's output 0", "pass"),
        ("step 1's argument 0", "mismatch"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"f32"', '"f16"', "takes (2x3xf32), but in the variant f16 the program's inputs are"),
        ("x * weight if", "(x, x + 1) if", "returns (2x3xf32), but"),
        ('parameters="model=out/w.irpa", ', "", "parameters='model=FILE.irpa'"),
        ('"main"', '["main", "main"]', "`entry` names 2 functions, but the case returns 1"),
        ('"main"', '"mian"', "no public function 'mian'"),
        ("model.mlir", "absent.mlir", "absent.mlir"),
    ],
)
def test_a_pair_that_does_not_agree_is_an_error_of_the_case(numerics, paired, old, new, said):
    numerics.write(PAIRED.replace(old, new), paired)
    result = numerics.run(paired, variant=None).result
    assert result["status"] == "case-error"
    assert said in result["cause"]


def test_another_variant_is_refused(numerics, paired):
    answer = numerics.run(paired, variant="f16")
    assert answer.status == 2
    assert "its one variant is f32" in answer.err

import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.iree.toolchain import find_toolchain
from tests.bisect.test_flags_and_versions import FAULTS, bisect
from tests.conftest import SAMPLES
from tests.toolchains import build_tree, when

MODEL = [SAMPLES / "models.py", "--set=blocks=2", "--set=wide_block=1"]


def line_at(source):
    file, _, line = source.rpartition(":")
    return Path(file).read_text().splitlines()[int(line) - 1]


@pytest.mark.long
def test_the_wrong_operation_is_named_and_not_a_milder_one_before_it(numerics):
    found = bisect(numerics, "nodes", *MODEL)
    assert found["culprit"]["module"] == "1.attention"
    assert "scaled_dot_product_attention" in found["culprit"]["op"]
    assert "scaled_dot_product_attention" in line_at(found["culprit"]["source"])
    assert found["also_wrong"][0]["module"] == "0.norm1"


def test_the_wrong_dispatch_is_cut_out_with_its_inputs(numerics):
    found = bisect(numerics, "dispatches", *MODEL, "--out=cut")
    assert "attention" in found["culprit"]["dispatch"]
    assert "scaled_dot_product_attention" in line_at(found["culprit"]["source"])

    tools = find_toolchain(None)
    target = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    compile_it = [tools.compiler, "dispatch.mlir", "--compile-from=flow", *target, "-o", "d.vmfb"]
    subprocess.run(compile_it, cwd="cut", check=True)
    inputs = [f"--input=@{path.name}" for path in sorted(Path("cut").glob("input_*"))]
    run = [tools.runtime, "--module=d.vmfb", "--function=main", *inputs, "--output=@mine.npy"]
    subprocess.run(run, cwd="cut", check=True)
    np.testing.assert_array_equal(np.load("cut/mine.npy"), np.load("cut/output_0.npy"))
    assert np.abs(np.load("cut/mine.npy") - np.load("cut/expected_0.npy")).max() > 0.05


def test_a_compile_failure_is_traced_to_its_operations_its_dispatch_and_its_pass(numerics):
    found = bisect(numerics, "nodes", "smoke_paged_write")
    assert "index_put" in [node["op"].split(".")[1] for node in found["subgraph"]]
    assert "cache[:, layer, 0]" in line_at(found["culprit"]["source"])

    found = bisect(numerics, "dispatches", "smoke_paged_write", "--out=cut")
    assert "cache[:, layer, 0]" in line_at(found["culprit"]["source"])
    assert found["pass"] == "VerifyWorkgroupDistributionPass"
    assert ["write affecting" in key for key in found["groups"]] == [True]
    assert "func.func" in Path("cut/before_failing_pass.mlir").read_text()


def test_a_fault_that_needs_two_operations_together(numerics):
    file = numerics.write("""
        @harness.case
        def c():
            return (lambda x: ((x + 1).sin().cos() * 2).tanh()), (torch.randn(8, 8),)
    """)
    # Only where the cosine takes the sine's result, and nothing else looks at that.
    edit = """grep -q 'aten.sin' "$1" && [ "$(grep -c 'return %[0-9]* :' "$1")" = 1 ] && {
        sed 's/aten.cos/aten.exp/' "$1" > "$1.$$.mlir"; program="$1.$$.mlir"; shift
        "$REAL" "$program" "$@"; rm "$program"; exit; }"""
    tree = build_tree(
        Path("build"),
        compiler=when("*program.mlir*", edit.replace('"$1.$$', f'"{numerics.directory}/$$')),
    )
    found = bisect(numerics, "nodes", file, "--iree", tree)
    assert [node["node"] for node in found["subgraph"]] == ["sin", "cos"]
    assert "vanishes when every result is observed" in found["explanation"][0]


def test_making_error_amplifying_it_and_the_fewest_operations_to_upcast(numerics):
    file = numerics.write("""
        @harness.case
        def c():
            def program(x):
                return (torch.layer_norm(x * 1.1, (1280,)) + 6).sin().tanh()
            return program, (torch.randn(16, 1280),)
    """)
    assert [node["node"] for node in bisect(numerics, "nodes", file, "--upcast")["upcast"]] == [
        "layer_norm"
    ]
    roles = {row["node"]: row["role"] for row in bisect(numerics, "nodes", file)["growth"]}
    assert (roles["layer_norm"], roles["sin"], roles["tanh"]) == ("makes error", "amplifies", "")


@pytest.mark.long
def test_the_boundary_of_a_shape(numerics):
    found = bisect(numerics, "shapes", f"{FAULTS}::wide_attention", "--set=tokens=4")
    assert found["smallest"]["head_dim"] == 129
    assert "head_dim passes at 128, fails at 129." in found["explanation"][0]

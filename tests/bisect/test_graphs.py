import json
import re
import subprocess
from pathlib import Path

import numpy as np

from harness.iree.toolchain import find_toolchain
from tests.bisect.test_flags_and_versions import FAULTS, bisect
from tests.conftest import SAMPLES
from tests.scripted import Fault, is_wider_than
from tests.toolchains import build_tree, miscompiling, when

MODEL = [SAMPLES / "models.py", "--set=blocks=2", "--set=wide_block=1"]


def line_at(source):
    file, _, line = source.rpartition(":")
    return Path(file).read_text().splitlines()[int(line) - 1]


def test_the_wrong_operation_is_named_and_not_a_milder_one_before_it(numerics, scripted):
    scripted(Fault("layer_norm", 0.01), Fault(r"attention.*\[1,1,16,256\]", 1.0))
    found = bisect(numerics, "nodes", *MODEL)
    assert found["culprit"]["module"] == "1.attention"
    assert "scaled_dot_product_attention" in found["culprit"]["op"]
    assert "scaled_dot_product_attention" in line_at(found["culprit"]["source"])
    assert found["also_wrong"][0]["module"] == "0.norm1"


def test_the_wrong_dispatch_is_cut_out_with_its_inputs(numerics):
    file = numerics.write("""
        @harness.case
        def c():
            def program(x, w):
                hidden = x @ w
                weights = hidden.softmax(-1)
                return weights @ w
            return program, (torch.randn(8, 8), torch.randn(8, 8))
    """)
    tree = build_tree(Path("build"), compiler=miscompiling("aten.softmax", "aten.log_softmax"))
    found = bisect(numerics, "dispatches", file, "--iree", tree, "--out=cut")
    assert "reduction_8x8" in found["culprit"]["dispatch"]
    assert "softmax" in line_at(found["culprit"]["source"])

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


def test_a_dispatch_that_holds_a_small_weight_compiles_alone(numerics):
    file = numerics.write("""
        @harness.case
        def scaled():
            gain = torch.randn(8)
            return (lambda x: x * gain), (torch.randn(4, 8),)
    """)
    refuses_the_whole = when("*--compile-*", '"$REAL" "$@"; exit') + "\n"
    refuses_the_whole += when("*program.mlir*", "echo error: refused; exit 1")
    tree = build_tree(Path("build"), compiler=refuses_the_whole)
    cell = "--backend=llvm-cpu", "--variant=f16"
    answer = numerics("bisect", "dispatches", file, *cell, "--iree", tree, "--json")
    assert "compiling 1 dispatch" in answer.err
    assert json.loads(answer.out)["groups"] == {}


def test_a_fault_that_needs_two_operations_together(numerics, scripted):
    file = numerics.write("""
        @harness.case
        def c():
            return (lambda x: ((x + 1).sin().cos() * 2).tanh()), (torch.randn(8, 8),)
    """)
    # Only where the cosine takes the sine's result, and nothing else looks at that.
    is_fused = re.compile(r"aten\.sin .*return %\w+ :", re.DOTALL).search
    scripted(Fault("aten.cos", when=lambda program: is_fused(program.text)))
    found = bisect(numerics, "nodes", file)
    assert [node["node"] for node in found["subgraph"]] == ["sin", "cos"]
    assert "vanishes when every result is observed" in found["explanation"][0]


def test_making_error_amplifying_it_and_the_fewest_operations_to_upcast(numerics, scripted):
    scripted(Fault("layer_norm.*f16>", 0.02))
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


def test_the_boundary_of_a_shape(numerics, scripted):
    scripted(Fault("attention", when=lambda program: is_wider_than(10, program)))
    found = bisect(
        numerics, "shapes", f"{FAULTS}::wide_attention", "--set=tokens=2", "--set=head_dim=16"
    )
    assert found["smallest"]["head_dim"] == 11
    assert "head_dim passes at 10, fails at 11." in found["explanation"][0]


def test_a_shape_is_shrunk_through_the_real_tools(numerics):
    file = numerics.write("@harness.case\ndef c(n=3):\n    return torch.cos, (torch.randn(n),)")
    tree = build_tree(
        Path("build"), compiler=miscompiling("aten.cos\\(.*\\[[2-9]\\]\\)", "aten.sin\\1")
    )
    found = bisect(numerics, "shapes", file, "--iree", tree)
    assert found["boundaries"] == {"n": {"fails_at": 2, "below": 1, "there": "passes"}}

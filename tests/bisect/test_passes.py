import json
from pathlib import Path

import pytest

from harness.iree.toolchain import find_toolchain
from tests.toolchains import build_tree, miscompiling

PRODUCT = """func.func @main(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %p = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x4xf32>)
    outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = math.sin %p : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
"""


@pytest.fixture
def bisect(numerics):
    Path("p.mlir").write_text(PRODUCT)

    def answer(*words):
        return json.loads(numerics("bisect", *words, "--backend=cpu", "--json", "--out=ir").out)

    return answer


def test_the_pass_that_changes_the_answer_is_named_with_the_ir_around_it(bisect):
    demote = "--flag=--iree-global-opt-demote-contraction-inputs"
    found = bisect("passes", "p.mlir", f"{demote}-type=bf16", f"{demote}-operations=all")
    assert found["culprit"]["phase"] == "global-optimization"
    assert "demote-contraction-inputs" in found["culprit"]["pass"]
    assert "xbf16>" not in Path(found["before"]).read_text()
    assert "xbf16>" in Path(found["after"]).read_text()


def test_ir_that_is_right_at_flow_leaves_the_code_generator_and_a_dispatch(bisect):
    late = 'case "$*" in *--compile-to*) ;; *) {};; esac'.format(
        miscompiling("math.sin", "math.cos")
    )
    found = bisect("passes", "p.mlir", "--iree", build_tree(Path("build"), compiler=late))
    assert (found["culprit"]["phase"], found["culprit"]["pass"]) == ("codegen", None)
    assert "dispatch" in found["culprit"]["dispatch"]
    assert "flow.dispatch" in Path(found["before"]).read_text()


def test_a_fault_of_the_front_end_is_not_looked_for_in_dispatches_and_flags(numerics):
    file = numerics.write("""
        @harness.case
        def c():
            return (lambda x: x.sin()), (torch.randn(8),)
    """)
    tree = build_tree(Path("build"), compiler=miscompiling("aten.sin", "aten.cos"))
    cell = ["--backend=cpu", "--variant=f32", "--iree", tree, "--flag=--iree-opt-level=O3"]
    version = find_toolchain(None).version
    found = json.loads(numerics("bisect", file, *cell, "--old", version, "--json").out)
    assert found["passes"]["culprit"]["phase"] == "input"
    for kind in ("dispatches", "flags"):
        assert found[kind]["explanation"][0].startswith("Skipped")

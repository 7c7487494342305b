from pathlib import Path

import pytest

from harness.core.cell import Settings
from harness.iree.compiler import compile_text
from harness.iree.kernels import runs_kernel
from harness.iree.toolchain import find_toolchain
from harness.system.cache import Cache

CONSTANT = "%c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : T\n"
COUNT = """%e = tensor.empty() : tensor<4xi32>
%y = linalg.map outs(%e : tensor<4xi32>) (%_: i32) {
  %i = linalg.index 0 : index
  %n = arith.index_cast %i : index to i32
  linalg.yield %n : i32
}"""
PRODUCT = """%m = arith.constant dense<2.0> : tensor<4x4xf32>
%y = linalg.matvec ins(%m, %c : tensor<4x4xf32>, T) outs(%c : T) -> T"""
# Each function's arguments, body and results, and whether it runs a kernel.
FUNCTIONS = {
    "add": ("%x: T", "%y = arith.addf %x, %x : T", "%y : T", True),
    "add_again": ("%x: T", "%y = arith.addf %x, %x : T", "%y : T", True),
    "copies": ("%x: T", "%y = tensor.concat dim(0) %x, %x : (T, T) -> W", "%y : W", True),
    "counts": ("", COUNT, "%y : tensor<4xi32>", True),
    "folded": ("", CONSTANT + PRODUCT, "%y : T", False),
    "ignores": ("%x: T", CONSTANT + "%y = math.exp %c : T", "%y, %c : T, T", False),
    "fills": ("%x: T", "%y = arith.constant dense<0.0> : T", "%y : T", False),
    "hands_back": ("%x: T", CONSTANT, "%x, %c : T, T", False),
}


def compiled(names, cache, *flags):
    text = "".join(
        f"func.func @{name}({arguments}) -> ({results.partition(':')[2]}) "
        f"{{\n{body}\nreturn {results}\n}}\n"
        for name in names
        for arguments, body, results, _ in [FUNCTIONS[name]]
    )
    text = text.replace("T", "tensor<4xf32>").replace("W", "tensor<8xf32>")
    flags = ["--iree-hal-target-backends=vmvx", *flags]
    done = compile_text(text, flags, find_toolchain(None), Cache(cache), Settings())
    assert not done.failure
    return done.module


def test_each_function_of_a_module_is_told_apart(cache, tmp_path):
    module = compiled(FUNCTIONS, cache)
    assert {name: runs_kernel(module, name) for name in FUNCTIONS} == {
        name: function[-1] for name, function in FUNCTIONS.items()
    }
    assert runs_kernel(module, "absent") is None
    for length in (0, 3, 200, 600):
        (tmp_path / "cut.vmfb").write_bytes(module.read_bytes()[:length])
        assert runs_kernel(tmp_path / "cut.vmfb", "add") is None


def test_a_kernel_that_runs_while_the_module_loads_counts(cache):
    assert runs_kernel(compiled(["folded"], cache, "--iree-opt-const-eval=false"), "folded")


@pytest.fixture
def constants(pytester, numerics):
    return numerics.write("""
        @harness.case
        def constants():
            x = torch.randn(8)
            return (lambda: x + x), ()
    """)


def test_a_pass_without_a_kernel_says_so_and_meets_no_requirement(
    constants, numerics, inner_pytest
):
    answer = numerics.run(constants)
    assert (answer.status, answer.result["kernel_ran"]) == (0, False)
    assert "(no kernel)" in answer.out
    assert "(no kernel)" in Path(answer.directory, "index.html").read_text()
    assert "no kernel ran" in numerics("show", answer.directory, "constants").text
    answer = numerics.run(constants, "--require=executed")
    assert answer.status == 1
    assert "Required: executed constants on llvm-cpu: no kernel ran" in answer.text
    options = ["--numerics-backend=llvm-cpu", "--numerics-variant=f16"]
    run = inner_pytest(constants, *options, "--numerics-require=executed")
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["*executed is required, but no kernel ran*"])

import shlex

import pytest

from harness.frontend.catalogue import in_catalogue
from harness.iree.parser import generic_form
from harness.iree.toolchain import find_toolchain
from tests.triage.test_reading import COMPILE, advice_on


def steps(text):
    return [shlex.split(command)[1:] for command in advice_on(text).commands]


def written(text):
    """Returns the MLIR of the log's operation, or else the reason why there is none."""
    programs = []
    advice = advice_on(text, lambda _, mlir: programs.append(mlir) or "op.mlir")
    return programs[0] if programs else advice.notes[0]


def tensor(*shape):
    return f"!torch.vtensor<[{','.join(map(str, shape))}],f32>"


def test_the_named_file_runs_with_the_logs_target_flags_and_tensors():
    advice = advice_on(
        "iree-compile 'my net.mlir' --iree-hip-target=gfx90a --iree-opt-level O2 -o n.vmfb\n"
        "iree-run-module --module=other.vmfb --input=1xf32=5\n"
        "iree-run-module --module=out/n.vmfb --function=step --input=2xf16=@x.npy "
        '--input="2xi32=1 2" --input=3xf32=@raw.bin --expected_output=@y.npy '
        "--parameters=model=w.irpa --executable_plugin=evil.so --output=@overwritten.npy\n"
    )
    assert shlex.split(advice.commands[0])[2:] == [
        *("my net.mlir", "--backend", "rocm:gfx90a", "--flag=--iree-opt-level=O2"),
        *("--function=step", "--input=@x.npy", "--input=2xi32=1 2", "--input=3xf32=@raw.bin"),
        *("--expected=@y.npy", "--parameters=model=w.irpa"),
    ]
    assert advice.notes == [
        "flags of the runtime, so left out: --executable_plugin",
        "not on this machine, so ask for: my net.mlir, x.npy, raw.bin, y.npy, w.irpa",
    ]


def test_inputs_are_all_kept_or_all_dropped():
    advice = advice_on(COMPILE + "iree-run-module --input=@x.pt --input=2xf32=1")
    assert "--input" not in advice.commands[0]
    assert "left out: every --input" in advice.notes[0]


def test_another_kind_of_cpu_is_only_compiled_for():
    triple = "--iree-llvmcpu-target-triple=riscv64-unknown-elf"
    (step,) = steps(f"iree-compile a.mlir {triple}")
    assert step[4:] == [
        f"--flag={triple}",
        "--flag=--iree-llvmcpu-target-cpu=generic",
        "--compile-only",
    ]


@pytest.mark.parametrize(
    ("file", "selector"),
    [
        ("evil.py", None),
        ("evil.py::a.mlir", None),
        ("evil.pt2", None),
        ("$(touch made).mlir", "$(touch made).mlir"),
        ("--launcher=evil.mlir", "./--launcher=evil.mlir"),
        ("\\\\server\\share\\a.mlir", "a.mlir"),
    ],
)
def test_only_data_is_named_as_the_file(file, selector):
    assert steps(f"{file}:1:1: error: no") == [["run", selector]] * bool(selector)


@pytest.mark.parametrize(
    "flag",
    [
        "--iree-parameter-export=out",
        "--iree-opt-splat-parameters=out",
        "--iree-vm-bytecode-source-listing=out",
        "--iree-hal-dump-executable-files-to=out",
        "--iree-flow-dump-dispatch-graph",
        "--iree-llvmcpu-keep-linker-artifacts",
        "--iree-link-bitcode=evil",
        "--iree-load-plugin=evil",
        "--iree-hal-preprocess-executables-with=evil",
        "--iree-hip-bc-dir=evil",
        "--iree-cuda-use-ptxas",
        "--iree-llvmcpu-target-cpu=x;evil",
        "--flagfile=evil",
        "--info-output-file=out",
        "--iree-preprocessing-pass-pipeline=builtin.module(iree-io-export-parameters{path=1})",
        "--iree-preprocessing-pass-pipeline=builtin.module(some-new-pass{to=out})",
        "--iree-preprocessing-pass-pipeline=builtin.module(iree-flow-dump-dispatch-graph-pass)",
    ],
)
def test_a_flag_that_writes_or_loads_is_left_out_and_said_to_be(flag):
    advice = advice_on(f"iree-compile a.mlir '{flag}'")
    assert "--flag" not in advice.commands[0]
    assert advice.flags.notes[0].endswith(f"left out: {flag.partition('=')[0]}")


def test_harmless_text_in_flags_is_kept():
    pipeline = "builtin.module(iree-preprocessing-pad-to-intrinsics{pad-target-type=conv})"
    flags = ["--iree-llvmcpu-target-cpu-features=+avx2,-fma", "--iree-llvmcpu-enable-ukernels=all"]
    flags.append(f"--iree-preprocessing-pass-pipeline={pipeline}")
    assert advice_on(f"iree-compile {shlex.join(flags)}").flags.today == flags


LIST = "!torch.list<int>"
OPERATIONS = {
    "torch.prim.ListConstruct %int2, %int2": (
        "%9 = torch.aten.convolution %1, %2, %3, %4, %5, %6, %false_3, %7, %int1_12 : "
        f"{tensor(1, 2, 8, 8)}, {tensor(4, 2, 3, 3)}, !torch.none, {LIST}, {LIST}, {LIST}, "
        f"!torch.bool, {LIST}, !torch.int -> {tensor(1, 4, 4, 4)} loc(#loc3)"
    ),
    "%7 = torch.constant.int -1": (
        "%7 = torch.constant.int -1\n%8 = torch.prim.ListConstruct %7 : (!torch.int) -> "
        f"{LIST}\n%9 = torch.aten.flip %1, %8 : {tensor(2, 3)}, {LIST} -> {tensor(2, 3)}"
    ),
    "torch.prim.ListConstruct %int1 :": (
        f"%9 = torch.aten.amax %1, %2, %true : {tensor(2, 3)}, {LIST}, !torch.bool "
        f"-> {tensor(2, 1)}"
    ),
    "@main(%a: tensor<4xf32>, %b: tensor<4xf32>)": (
        "This is it: `%c = arith.divf %a, %b : tensor<4xf32>` and no more."
    ),
    "opset_version = 21": (
        f'%9 = torch.operator "onnx.Relu"(%1) : ({tensor(3)}) -> {tensor(3)}\nIt fails.'
    ),
    "[affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>]": """#map = affine_map<(d0) -> (d0)>
        %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]}
            ins(%0 : tensor<?xf32>) outs(%1 : tensor<?xf32>)
            attrs = {lowering_config = #iree_cpu.lowering_config<distribution = [4]>} {
        ^bb0(%in: f32, %out: f32):
          %3 = math.exp %in : f32  // the culprit
          linalg.yield %3 : f32
        } -> tensor<?xf32>
        return %2 : tensor<?xf32>""",
}


def test_an_operation_is_written_as_a_program_that_parses(tmp_path):
    programs = [written(log) for log in OPERATIONS.values()]
    for part, program in zip(OPERATIONS, programs, strict=True):
        assert part in program
    module = "".join(p.replace("@main", f"@f{n}") for n, p in enumerate(programs))
    printed = generic_form(module, tmp_path / "all.mlir", find_toolchain(None), tmp_path)
    assert printed.count('"func.func"') == len(programs)


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (f"%9 = torch.aten.flip %1, %8 : {tensor(2)}, {LIST} -> {tensor(2)}", "the value of %8"),
        ("%1 = linalg.map ins(%0 : tensor<2xf32>) {\n     ^\n", "only its start"),
        ("%1 = linalg.matmul {m = [#map]} ins(%0 : tensor<2xf32>)", "does not define #map"),
        ("%1 = linalg.map ins(%0 : tensor<2xf32>) { func.call @f() }", "more than arithmetic"),
        ('%1 = math.exp %0 {o = #hal.object<"a">} : tensor<2xf32>', "more than arithmetic"),
        ('%1 = math.exp %0 {path = "/a/b"} : tensor<2xf32>', "more than arithmetic"),
    ],
)
def test_an_operation_that_is_not_whole_or_not_plain_is_not_written(log, reason):
    assert reason in written(log).partition("is not written as a program")[2]


def matmul(element):
    types = f"tensor<8x640x{element}>, tensor<640x16x{element}>"
    return f"%2 = linalg.matmul ins(%0, %1 : {types}) -> tensor<8x16x{element}>"


@pytest.mark.parametrize(
    ("log", "function", "variant"),
    [
        (matmul("f32"), "linear", "f32"),
        ("In my f16 attention:\n" + matmul("bf16"), "linear", "bf16"),
        (
            "My fp32 attention fails to compile\niree-compile --iree-preprocessing-pass-pipeline="
            "builtin.module(iree-preprocessing-transpose-convolution-pipeline)",
            "attention",
            "f32",
        ),
        ("error: in main_dispatch_3_batch_matmul_2x8x8x4_f16xf16xf32", "batched_matmul", "f16"),
        (matmul("i8"), None, None),
        (f"After attention:\n%1 = torch.aten.cumsum %0 : {tensor(2)} -> {tensor(2)}", None, None),
        ("error: failed to convert\nThe conversion is not convenient", None, None),
    ],
)
def test_a_case_is_offered_only_with_the_logs_operation_and_type(log, function, variant):
    advice = advice_on(log)
    assert (advice.case and in_catalogue(advice.case)[0].function) == function
    assert {step[-1] for step in steps(log)} == ({variant} if variant else set())
    assert bool(function) == any("are dropped" in note for note in advice.notes)

"""What triage makes of a log: its failure, operation, target and known fault."""

import textwrap

import pytest

from harness.iree.toolchain import find_toolchain
from harness.triage.advice import advise

COMPILE = "$ iree-compile a.mlir --iree-hal-target-device=hip --iree-hip-target=gfx90a -o a.vmfb\n"
RUN = "$ iree-run-module --device=hip --module=a.vmfb --input=4xf16=1\nEXEC @main\n"
MESSAGE = (
    "'memref.cast' op operand type 'memref<?x8xf16, strided<[8, 1], offset: ?>, "
    "#hal.descriptor_type<storage_buffer>>' and result type 'memref<4x8xf16, "
    "#gpu.address_space<workgroup>>' are cast incompatible, and nothing that this pass knows of "
    "can be put between them to make up for it"
)
QUOTED = "\n  %1 = torch.aten.relu %0 : !torch.vtensor<[4],f16> -> !torch.vtensor<[4],f16>\n  ^\n"


def advice_on(text, save=None):
    return advise(text, find_toolchain(None), save)


def kinds(text):
    return [problem.kind for problem in advice_on(text).problems]


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        (
            "Memory access fault by GPU node-4 on address 0x7f.\nAborted (core dumped)",
            "driver fault",
        ),
        (":0:rocdevice.cpp: aborting with error : HSA_STATUS_ERROR_EXCEPTION", "driver fault"),
        ("a.c:3: INTERNAL; CUDA error 'CUDA_ERROR_ILLEGAL_ADDRESS' (700)", "driver fault"),
        ("a.cc:9: INTERNAL; VK_ERROR_DEVICE_LOST; while invoking", "driver fault"),
        ("amdgpu 0000:03:00.0: ring gfx_0.0.0 timeout, signaled seq=5", "driver fault"),
        ("a.c:9: INVALID_ARGUMENT; input0 shape rank mismatch", "runtime error"),
        ("Segmentation fault (core dumped)", "runtime crash"),
        ("result[0]: hal.buffer_view\n4xf16=NAN NAN 1 2", "wrong numbers"),
        ("Max abs error: 0.25", "wrong numbers"),
    ],
)
def test_a_failure_while_running(output, kind):
    assert kinds(COMPILE + RUN + output) == [kind]


def test_a_signal_is_blamed_on_the_tool_that_ran():
    assert kinds(COMPILE + "Segmentation fault") == ["compiler crash"]
    stack = "Stack dump:\n #0 0x01 llvm::sys::Print()\n #3 0x02 mlir::foldIt(mlir::Value)\n"
    (crash,) = advice_on(f"{COMPILE}{stack}Segmentation fault").problems
    assert crash.message == "in mlir::foldIt"


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Half of what comes back is NaN.", "wrong numbers"),
        ("The decoder draws a black picture.", "wrong numbers"),
        ("With this flag the logits are wrong", "wrong numbers"),
        ("I get incorrect results on the GPU", "wrong numbers"),
        ("It doesn't match PyTorch after step 2", "wrong numbers"),
        ("There is no error, but the output is all zeros", "wrong numbers"),
        ("The UNet won't compile any more", "compile failure"),
        ("It hangs for an hour", "hang"),
        ("There are no NaNs, and the results are not wrong.", None),
        ("It ran without any NaN. Max error: 0.0", None),
        ("Finance and maintenance info", None),
        ("%0 = arith.addf %a, %b fastmath<nnan> : f32 // may be NaN", None),
        ("iree-compile b.mlir --iree-keep-nan=true", None),
    ],
)
def test_a_failure_told_in_words(words, kind):
    assert kinds(f"{words}\n{COMPILE}") == [kind] * bool(kind)


def broken_at(width, text):
    lines = text.split("\n")
    return "\n".join(line[n : n + width] for line in lines for n in range(0, len(line), width))


@pytest.mark.parametrize(
    "pasted",
    [
        lambda line: line + QUOTED,
        lambda line: f"{line}\nfailed to translate executables\n",
        lambda line: f"{line}\nwhat should I do?",
        lambda line: textwrap.fill(line, 72, break_on_hyphens=False) + QUOTED,
        lambda line: textwrap.fill(line, 90, subsequent_indent="    ") + "\nAny ideas?",
        lambda line: broken_at(80, line + QUOTED),
        lambda line: broken_at(93, line + QUOTED),
        lambda line: textwrap.indent(line + QUOTED, "2026-01-02T03:04:05.678Z E   "),
        lambda line: line.replace("error:", "\x1b[1;31merror:\x1b[0m"),
    ],
)
def test_the_whole_diagnostic_is_given(pasted):
    (problem,) = advice_on(pasted(f"a.mlir:3:8: error: {MESSAGE}")).problems
    assert problem.message == MESSAGE


def test_a_line_that_is_too_long_shows_where_it_was_cut():
    assert advice_on("error: " + "long " * 5000).problems[0].message.endswith("…")


@pytest.mark.parametrize(
    "operation",
    [
        '%1 = torch.operator "onnx.Pad"(%0) {torch.onnx.value = dense<1> : tensor<3xf32>} '
        ": (!torch.vtensor<[2,4],f16>) -> !torch.vtensor<[2,9],f16>",
        "%1 = linalg.conv_1d {strides = dense<1> : tensor<1xi64>} ins(%0 : tensor<2x4xf16>) "
        "-> tensor<9xf16>",
        'a.mlir:1:1: note: see current operation: %1 = "tosa.pad"(%0) '
        "<{value = dense<0> : tensor<2xi32>}> : (tensor<2x4xf16>) -> tensor<9xf16>",
    ],
)
def test_attributes_and_results_are_no_operands(operation):
    assert advice_on(operation).operation.shapes == ("2x4xf16",)


@pytest.mark.parametrize(
    ("flags", "backend"),
    [
        ("--iree-hip-target=mi300x", "rocm:mi300x"),
        ("-iree-hal-target-backends=rocm --iree-rocm-target gfx1201", "rocm:gfx1201"),
        ("--iree-hal-target-device=cuda --iree-cuda-target=sm_86", "cuda:sm_86"),
        ("--iree-hal-target-backends=vulkan-spirv", "vulkan"),
        ("--iree-vulkan-target-triple=rdna3-unknown-linux", "vulkan:rdna3"),
        ("--iree-llvmcpu-target-cpu=znver4", "llvm-cpu"),
        ("--iree-hal-target-device=local --iree-hal-local-target-device-backends=vmvx", None),
        ("--iree-hal-target-backends=metal-spirv", None),
    ],
)
def test_the_target(flags, backend):
    advice = advice_on(f"It is right on the CPU.\niree-compile a.mlir {flags}")
    assert advice.backend == backend
    assert backend or "has no backend" in advice.flags.notes[-1]


def test_a_known_fault_needs_its_message_backend_release_and_operation():
    error = "a.mlir:2:3: error: 'func.func' op failed to distribute\n"
    types = ": !torch.vtensor<[8,64],f16> -> !torch.vtensor<[8],si64>\n"
    log = f"{error}  %2 = torch.aten.argmax %1 {types}\n%1 = torch.aten.mm %0 {types}"
    (fault,) = advice_on(COMPILE + log).known_faults
    assert fault.name == "matmul_with_argmax"
    assert advice_on(COMPILE + log).commands[-1] == "numerics run matmul_with_argmax"
    others = [
        log,
        COMPILE + error,
        COMPILE + log.replace("argmax", "sum"),
        COMPILE + log.replace("distribute", "tile"),
        COMPILE + log + "IREE compiler version 3.0.0",
        "iree-compile --iree-hal-target-backends=llvm-cpu\n" + log,
    ]
    assert [advice_on(text).known_faults for text in others] == [()] * len(others)


def test_wrong_numbers_in_words_are_a_known_fault_only_by_the_shapes():
    wide = "!torch.vtensor<[1,1,4,256],f16>"
    log = "The outputs are wrong on llvm-cpu.\n"
    log += f"%0 = torch.aten.scaled_dot_product_attention %q : {wide} -> {wide}"
    assert [fault.name for fault in advice_on(log).known_faults] == ["attention_wide_head"]
    assert advice_on(log.replace("256", "64")).known_faults == ()


def test_the_harnesss_own_report_is_read():
    advice = advice_on(
        "Failures\n  mine: compile-error on vulkan in f16\n    it would not\n      compile today\n"
        "    matches the known fault and_operator: and so on\n"
    )
    assert [problem.message for problem in advice.problems] == ["it would not compile today"]
    assert [fault.name for fault in advice.known_faults] == ["and_operator"]

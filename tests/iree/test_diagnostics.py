from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import signature_of
from harness.iree import diagnostics
from harness.iree.runtime import parse_device_dump
from harness.system.processes import Finished


def failure(output, returncode=1):
    return diagnostics.compile_failure(Finished(returncode, output, 1.0, False), 60)


def test_the_first_real_error_is_found_with_its_operation_and_line():
    error = failure(
        "m.py:3:0: error: failed to run translation of source executable for #hal.target<...>\n"
        "my dir/m.py:7:0: error: failed to legalize operation 'torch.aten.fft': %5 = x(%4)\n"
        "my dir/m.py:9:0: note: called from\n"
    )
    assert error.cause == "failed to legalize operation 'torch.aten.fft'"
    assert (error.operation, error.source) == ("torch.aten.fft", "my dir/m.py:7")


def test_an_error_without_a_place_takes_the_next_ones():
    error = failure("<unknown>:0: error: no layout\nm.py:4:0: error: 'func.func' op failed\n")
    assert (error.status, error.cause, error.source) == ("compile-error", "no layout", "m.py:4")


@pytest.mark.parametrize(
    ("name", "lack"),
    [
        ("torch.aten.new", "does not know the operation"),
        ("onnx.Resize", "cannot lower this use of"),
    ],
)
def test_an_operation_that_stays_a_placeholder_is_named(name, lack):
    error = failure(f'm.mlir:4:0: error: illegal: "torch.operator"(%0) <{{name = "{name}"}}>\n')
    assert (error.cause, error.operation) == (f"IREE {lack} {name}", name)


@pytest.mark.parametrize("returncode", [-6, 134])
def test_a_signal_is_a_crash(returncode):
    error = failure("LLVM ERROR: out of registers\nStack dump:\n", returncode)
    assert error.status == "crash"
    assert error.cause == "the compiler crashed (SIGABRT): LLVM ERROR: out of registers"


def test_a_build_without_the_backend_is_unsupported():
    assert (
        failure("a.mlir:0:0: error: target backend 'rocm' not registered").status == "unsupported"
    )


@given(st.text(), st.integers(-15, 255).filter(bool))
def test_any_output_gives_one_short_line(output, returncode):
    cause = failure(output, returncode).cause
    assert 0 < len(cause) <= 300
    assert "\n" not in cause


numbers = st.integers(0, 9999)
names = st.from_regex(r"[a-z][a-z_]{0,8}", fullmatch=True)


@given(st.tuples(numbers, numbers, names, names), st.tuples(numbers, numbers, names, names))
def test_a_signature_ignores_dispatch_numbers_value_names_and_paths(one, other):
    form = "main$async_dispatch_{0}_conv_{1}x8_f16 uses %{2} of {1}x{0}xf16 in /{3}/a.mlir:{0}"
    assert signature_of(form.format(*one)) == signature_of(form.format(*other))


def test_a_signature_keeps_what_tells_faults_apart():
    texts = ["'a.b' op failed for f16", "'a.c' op failed for f16", "'a.b' op failed for f32"]
    assert len(set(map(signature_of, texts))) == 3


def test_a_device_dump_is_read():
    block = (
        "# --device=hip://GPU-{0}\n#   Card {0}\n# ===---===\n\n- gpu-arch-name: gfx9{0}:xnack-\n"
    )
    first, second = parse_device_dump("# Enumerated\n" + block.format(42) + block.format(50))
    assert (first.uri, first.name) == ("hip://GPU-42", "Card 42")
    assert second.properties == {"gpu-arch-name": "gfx950:xnack-"}


def test_the_operation_that_was_not_lowered_is_named_under_the_old_signature(numerics):
    source = """
        @harness.case
        def doubled():
            def program(x):
                y = torch.nn.functional.interpolate(x + 1, scale_factor=2.0, mode="bilinear")
                return y * 2
            return program, (torch.randn(1, 1, 2, 2),)
    """
    Path("zoom.mlir").write_text("""!t = !torch.vtensor<[4],f32>
        !c = !torch.vtensor<[4],complex<f32>>
        func.func @main(%x: !t) -> !t {
          %none = torch.constant.none
          %zero = torch.constant.int 0
          %y = torch.aten.fft_fft %x, %none, %zero, %none : !t, !torch.none, !torch.int, !torch.none -> !c
          %z = torch.aten.real %y : !c -> !t
          return %z : !t
        }""")  # noqa: E501
    given = numerics.run("zoom.mlir", variant=None).result
    assert (given["operation"], given["source"]) == ("torch.aten.fft_fft", "zoom.mlir:6")
    result = numerics.run(numerics.write(source, "café.py")).result
    assert result["operation"] in result["cause"]
    assert (result["operation"], result["source"], result["signature"]) == (
        "torch.aten.upsample_bilinear2d.vec",
        "café.py:5",
        "failed to legalize operation 'torch.constant.float'",
    )


@pytest.mark.parametrize(
    ("flag", "log", "is_refused"),
    [
        ("--a=old", "<unknown>:0: error: unknown custom value for --a='old'", True),
        ("--a=x,old", "Default host backend not registered: old", True),
        ("--a=99", "invalid --a: '99'; expected 1 to 16", True),
        ("--a=b.bc", "t.mlir:2:8: error: failed reading user bitcode file `b.bc`", True),
        ("--a=onnx", "t.mlir:1:1: error: function is missing onnx opset version", False),
        ("--a=main", "t.mlir:0:0: error: no such dispatch\nfunc.func @main() {", False),
        ("--a=old", "WARNING: 'old' is deprecated, and will not stay", False),
        ("--a=2", "<unknown>:0: error: 2 operands do not fit", False),
        ("--a=rocm", "t.mlir:0:0: error: target backend 'rocm' not registered", False),
    ],
)
def test_a_value_is_refused_only_by_a_complaint_that_cites_it(flag, log, is_refused):
    assert bool(diagnostics.refused_value_in(log, [flag])) == is_refused


def test_a_type_is_not_cut_at_its_attribute_and_the_signature_stays():
    message = "expected 'memref<4xf32, #hal.descriptor_type<storage_buffer>>' here"
    error = failure(f"m.mlir:1:1: error: {message}")
    assert (error.cause, error.signature) == (message, "expected 'memref<Nxf32,")

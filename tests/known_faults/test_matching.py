import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.core.bundle import Bundle, Facts, TensorType
from harness.core.errors import UsageError
from harness.core.result import Result
from harness.core.status import Status
from harness.core.stored_results import result_from_json
from harness.known_faults.listing import VARIABLE, known_faults
from harness.known_faults.matching import fits_release, matching
from harness.pytest_plugin.session import failure_text
from tests.known_faults.test_suite import PAGE
from tests.scripted import Fault

WRONG = Result(
    case="mine",
    case_id="mine",
    backend="llvm-cpu",
    family="llvm-cpu",
    variant="f16",
    iree="3.14.0",
    status=Status.MISMATCH,
    signature="error too large in output 1",
    cause_kind="miscompile",
)
REFUSED = replace(WRONG, status=Status.COMPILE_ERROR, cause_kind=None)


def tensor(*shape, element="f16"):
    return f"!torch.vtensor<[{','.join(map(str, shape))}],{element}>"


def attention(head=256, mask="!torch.none", element="f16"):
    q = tensor(1, 2, 40, head, element=element)
    operation = "torch.aten.scaled_dot_product_attention %q, %k, %v, %m"
    return f"%1 = {operation} : {q}, {q}, {q}, {mask} -> {q}\n"


def unary(name, *shape, element="f16", location=""):
    own = tensor(*shape, element=element)
    return f"%2 = torch.aten.{name} %1 : {own} -> {own} {location}\n"


def names(result, program, **changes):
    return [fault.name for fault in matching(replace(result, **changes), program)]


@pytest.mark.parametrize(
    ("changes", "fits"),
    [
        ({}, True),
        ({"iree": "3.11.0rc20260210"}, True),
        ({"iree": "source@abcdef"}, True),
        ({"cause_kind": None}, True),
        ({"iree": "3.10.0"}, False),
        ({"iree": "20240828.999"}, False),
        ({"family": "rocm:gfx942"}, False),
        ({"status": Status.PASS}, False),
        ({"status": Status.INCONCLUSIVE}, False),
        ({"signature": "not finite"}, False),
        ({"cause_kind": "export"}, False),
        ({"cause_kind": "in-place"}, False),
    ],
    ids=str,
)
def test_every_field_must_fit(changes, fits):
    assert names(WRONG, attention(), **changes) == ["attention_wide_head"] * fits


def test_the_shapes_and_types_must_fit():
    assert names(WRONG, attention(129)) == ["attention_wide_head"]
    assert names(WRONG, attention(128)) == names(WRONG, attention("?")) == []
    assert names(WRONG, unary("relu", 2, 256)) == names(WRONG, f"// {attention()}") == []
    on_amd = replace(WRONG, family="rocm:mi300x")
    assert names(on_amd, attention(512, element="f32")) == ["attention_drops_keys"]
    assert names(on_amd, attention(512)) == []
    assert names(on_amd, attention(512, element="f32"), family="rocm:gfx950") == []
    nan = replace(WRONG, signature="not finite")
    assert names(nan, attention(8, tensor(1, 1, 40, 40, element="i1"))) == ["attention_masked_row"]
    assert names(nan, attention(8)) == []


def test_a_fault_that_depends_on_the_values_needs_an_error_of_its_size_and_yields_to_others():
    sine = unary("sin", 4, element="f32")
    assert names(WRONG, sine, max_abs_error=1e-7) == ["sin_of_tiny_negative"]
    assert names(WRONG, sine, max_abs_error=0.1) == []
    summed = replace(WRONG, cause_kind="accumulation", error_ratio=20)
    assert names(summed, attention(64)) == ["attention_rounds_q"]
    assert names(summed, attention(64) + unary("layer_norm", 4, 768)) == ["norm_sums_in_f16"]
    assert names(summed, unary("layer_norm", 4, 768), error_ratio=3000) == []


def test_in_a_whole_model_the_diagnostic_must_point_at_the_operation():
    program = unary("linear", 8, 64, location="loc(#loc2)")
    program += unary("argmax", 8, 64, location="loc(#loc4)")
    program += '#loc1 = loc("/a/model.py":30:0)\n#loc2 = loc("/a/model.py":7:0)\n'
    program += '#loc3 = loc("/a/model.py":9:0)\n#loc4 = loc(callsite(#loc3 at #loc1))\n'
    failed = replace(
        REFUSED, family="rocm:gfx1103", signature="'func.func' op failed to distribute"
    )
    assert names(failed, program, source="a/model.py:9") == ["matmul_with_argmax"]
    assert names(failed, program, source="a/model.py:7") == []
    assert names(failed, program, source="model.mlir:2") == ["matmul_with_argmax"]
    assert names(failed, program, source="model.mlir:1") == []


def test_a_timeout_fits_only_at_a_limit_that_sound_work_keeps_to():
    stopped = replace(REFUSED, status=Status.TIMEOUT, signature="the runtime was still running")
    stopped, program = replace(stopped, family="vulkan"), unary("group_norm", 1, 64, 8, 8)
    assert names(stopped, program, time_limit=240) == ["norm_never_ends"]
    assert names(stopped, program, time_limit=1) == []


def test_the_operation_that_was_not_lowered_must_be_the_faults():
    failed = replace(REFUSED, signature="failed to legalize operation 'torch.vtensor.literal'")
    program = unary("__and__.Tensor", 2, element="i1")
    assert names(failed, program, operation="torch.aten.__and__.Tensor") == ["and_operator"]
    assert names(failed, program, operation="torch.aten.fft_fft") == []


@pytest.mark.parametrize(("index", "fits"), [(-1, True), (1, False)])
def test_an_input_must_hold_the_value(tmp_path, index, fits):
    inputs, types = [np.float32([-5]), np.int64([0, index])], [TensorType((1,), "float32")]
    Bundle.write(tmp_path, unary("index_put", 4), inputs, [], Facts(), None, types, ["output"])
    crashed = replace(REFUSED, status=Status.CRASH, signature="the runtime crashed (SIGSEGV)")
    assert names(crashed, Bundle.open(tmp_path)) == ["index_put_negative"] * fits


@pytest.fixture
def own_list(tmp_path, monkeypatch):
    """Returns a function that puts the manual's example, edited, in the place of the list."""
    (example,) = re.findall(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    source = (
        "import harness, torch\n@harness.case\ndef negated(): return torch.neg, (torch.rand(4),)"
    )
    (tmp_path / "mine.py").write_text(source)

    def install(more="", old="", new="", text=example):
        path = tmp_path / "mes défauts.toml"
        path.write_text(text.replace(old, new) + more, "utf-8-sig", newline="\r\n")
        monkeypatch.setenv(VARIABLE, str(path))

    return install


def test_a_hint_is_shown_and_stored_and_decides_nothing(numerics, scripted, own_list, monkeypatch):
    scripted(Fault("neg"))
    own_list('workaround = "Subtract."\nupstream = "report 7"\n', "not exact", "o")
    hinted = numerics.run("mine.py")
    (hint,) = hinted.result["known_faults"]
    assert hint == {
        "name": "negated_zero",
        "title": "neg loses the sign of zero",
        "workaround": "Subtract.",
        "upstream": "report 7",
    }
    lines = "likely the known fault negated_zero: neg loses the sign of zero workaround: Subtract."
    shown = numerics("show", hinted.directory, "negated").text
    in_pytest = " ".join(failure_text(result_from_json(hinted.result)).split())
    assert all(f"{lines} upstream: report 7" in text for text in (hinted.text, shown, in_pytest))

    Path("none.toml").touch()
    monkeypatch.setenv(VARIABLE, "none.toml")
    plain = numerics.run("mine.py")
    assert (plain.result["known_faults"], plain.status, hinted.status) == ([], 1, 1)
    assert all(plain.result[key] == hinted.result[key] for key in ("status", "signature", "cause"))
    assert "is empty" in numerics("run", "--suite", "faults").err


def test_a_fault_has_its_own_time_limit_unless_one_is_given(
    numerics, scripted, own_list, monkeypatch
):
    own_list("timeout = 7\n")
    kind, limits = type(scripted()), []
    real = kind.compile
    monkeypatch.setattr(kind, "compile", lambda *a: limits.append(a[2]) or real(*a))
    for more in ([], ["--timeout", "9"]):
        scripted()
        numerics.run("negated_zero", *more, variant=None)
    assert limits == [7, 9]


def test_a_fault_that_needs_a_flag_fits_only_with_it(own_list):
    own_list('flags = "--iree-a=true"\n')
    wrong, program = replace(WRONG, signature="not exact"), unary("neg", 4)
    assert names(wrong, program, flags=("--iree-b", "--iree-a")) == ["negated_zero"]
    assert names(wrong, program, flags=("--iree-a=false",)) == []


def test_a_mended_fault_fits_only_its_releases(own_list):
    own_list('first = "<=3.2.0"\nlast = "3.9.0"\n')
    releases = ["3.0.0", "3.9.0", "3.10.0rc20251201", "3.10.0", "3.11.0rc20260210", "source"]
    fitting = [release for release in releases if fits_release(known_faults()[0], release)]
    assert fitting == releases[:3]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("title", "titel", "unknown key `titel`. Did you mean 'title'"),
        ("mismatch", "wrong", "`status[0]`"),
        ("mine.py::negated", "gone.py::negated", "with the file beside it"),
        ("rocm:gfx942", "metal", "unknown backend"),
        ('signature = "not exact"', "", "give its `signature` or `cause_kind`"),
        ('element = "f16"', 'text = "("', "unterminated"),
        ('variant = "f16"', 'first = "soon"', "`first`"),
        ('variant = "f16"', 'export_options = "weights"', "--weights=parameters"),
        ("[negated_zero]", "format = 2\n[negated_zero]", "Upgrade numerics"),
    ],
)
def test_a_damaged_list_is_refused(own_list, old, new, complaint):
    own_list("", old, new)
    with pytest.raises(UsageError, match=re.escape(complaint)):
        known_faults()


def test_a_result_from_before_the_field_has_no_hints():
    stored = json.loads(json.dumps(WRONG.to_json()))
    del stored["known_faults"]
    assert result_from_json(stored).known_faults == ()

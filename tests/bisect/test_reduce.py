import json
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.bisect.reducing import values
from harness.bisect.reducing.mlir_drafts import MlirDraft
from harness.bisect.search import smallest_size
from harness.core.snippet import TIES_FILE, Operand, Snippet, Step
from harness.frontend.worker import size_ties
from tests.scripted import Fault, has_flags, is_wider_than
from tests.toolchains import build_tree, miscompiling

CELL = ["--backend=llvm-cpu", "--variant=f16"]


def reduce(numerics, *words):
    answer = numerics("reduce", *words, "--out=small é", "--json")
    assert answer.status == 0, answer.out + answer.err
    found = json.loads(answer.out)
    assert Path(found["file"]).is_absolute()
    return found, Path(found["file"]).read_text()


def test_a_model_becomes_the_one_wrong_operation_with_its_size_flag_and_release(numerics, scripted):
    def needs(program):
        return is_wider_than(4, program) and has_flags("O2")(program)

    for version in (None, "3.10.0", "3.11.0"):
        scripted(*[Fault("attention", when=needs)] * (version != "3.10.0"), version=version)
    file = numerics.write("""
        @harness.case
        def c():
            weight = torch.randn(8, 8)
            def program(x):
                q = x.tanh() @ weight
                return torch.nn.functional.scaled_dot_product_attention(q, q, q).relu() + x
            return program, (torch.randn(1, 1, 1, 8),)
    """)
    flags = ["--flag=--iree-opt-level=O2", "--flag=--iree-opt-const-eval=false"]
    found, source = reduce(numerics, file, *CELL, *flags, "--old=3.10.0")
    assert (found["operations"], found["since"]) == (1, "3.11.0")
    assert "query = torch.ones([1, 1, 1, 5])" in source
    assert "return aten.scaled_dot_product_attention(query, query, query)" in source
    assert [word for word in found["options"] if "--flag" in word] == flags[:1]
    report = Path("small é/README.md").read_text()
    assert "fails with 5 for axis 3 of query, and passes with 4" in report
    assert "between IREE 3.10.0 and 3.11.0" in report

    Path(file).unlink()
    again = numerics.run(found["file"], *found["options"], backend=None, variant=None)
    assert again.result["status"] == "mismatch"


def test_a_fault_of_the_update_keeps_the_update(numerics, scripted):
    scripted(Fault("aten.sin", diagnostic="refused", when=lambda p: "overwrite" in p.text))
    file = numerics.write("""
        @harness.case
        def c():
            def program(state, x):
                state.copy_(x.sin())
            return program, (torch.ones(1), torch.ones(1))
    """)
    found, source = reduce(numerics, file, *CELL, "--no-bisect")
    assert (found["operations"], found["status"]) == (2, "compile-error")
    assert "aten.sin(" in source
    assert ".copy_(" in source


def test_a_new_value_that_is_only_stored_is_not_returned_too(numerics, scripted):
    def returns_one(program):
        return "overwrite" in program.text and not re.search(r"return %\w+,", program.text)

    scripted(Fault("aten.sin", diagnostic="refused", when=returns_one))
    file = numerics.write("""
        @harness.case
        def c():
            def program(state):
                old = state.sin()
                state.neg_()
                return old
            return program, (torch.ones(1),)
    """)
    found, source = reduce(numerics, file, *CELL, "--no-bisect")
    assert (found["status"], ".copy_(" in source) == ("compile-error", True)


def test_an_mlir_file_is_reduced_through_the_real_tools(numerics):
    tensor = "!torch.vtensor<[4],f32>"
    Path("f.mlir").write_text(f"""func.func @main(%x: {tensor}) -> {tensor} {{
        %w = torch.vtensor.literal(dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>) : {tensor}
        %a = torch.aten.neg %x : {tensor} -> {tensor}
        %b = torch.aten.maximum %a, %w : {tensor}, {tensor} -> {tensor}
        return %b : {tensor}
    }}""")
    tree = build_tree(Path("build"), compiler=miscompiling("aten.maximum", "aten.minimum"))
    found, text = reduce(numerics, "f.mlir", "--backend=llvm-cpu", "--iree", tree, "--no-bisect")
    assert (found["operations"], found["status"]) == (1, "mismatch")
    assert re.findall(r"torch\.(?:aten|vtensor)\.\w+", text) == ["torch.aten.maximum"]
    assert set(re.findall(r"\[\d+\]", text)) == {"[1]"}
    assert Path("small é/repro.sh").is_file()


def test_nothing_is_written_for_a_case_that_passes_or_a_wrong_request(numerics, scripted):
    answer = numerics("reduce", "smoke_slot_write", *CELL, "--out=small", "--json")
    assert (answer.status, json.loads(answer.out)["file"]) == (1, None)
    assert not Path("small").exists()
    assert "name the case" in numerics("reduce").err
    assert "not a release" in numerics("reduce", "smoke_linear", "--old=yesterday").err


@given(st.integers(1, 5000), st.integers(0, 5000))
def test_the_first_size_that_fails_is_found_in_few_probes(first, more):
    tried = set()
    assert smallest_size(first + more, lambda n: tried.add(n) or n >= first) == first
    assert len(tried) <= 26


def test_a_size_is_found_that_must_be_a_multiple_of_a_tile_or_must_not_be():
    assert smallest_size(1280, lambda n: n % 16 == 0) == 16
    assert smallest_size(1178, lambda n: n > 16 and n % 16 != 0) == 17


def test_sizes_are_tied_only_where_the_program_needs_it(tmp_path):
    operands = [Operand(f"t{n}", "x", (6, 6), "torch.float32") for n in range(2)]
    steps = [
        Step("t2", "aten.mm.default", "aten.mm($t0, $t1)"),
        Step("t3", "aten.reshape.default", "aten.reshape($t2, [-1, $n0])", (3,)),
    ]
    snippet = Snippet(tuple(operands), tuple(steps), ("$t3",))
    size_ties.write({"snippet": msgspec.to_builtins(snippet)}, tmp_path)
    ties = json.loads((tmp_path / TIES_FILE).read_text())
    assert ties[:3] == [[["t0", 0]], [["t0", 1], ["t1", 0]], [["t1", 1]]]
    smaller = snippet.scaled([("t1", 1), ("t3", 0)], 1)
    assert (smaller.operands[1].shape, smaller.steps[1].sizes) == ((6, 2), (1,))


@pytest.mark.parametrize(
    "array",
    [
        np.array([[0.1, -np.inf], [np.nan, 65504]], "f2"),
        np.array(1e-30, "f4"),
        np.arange(-50, 50).reshape(4, 25),
        np.arange(200) % 3 == 0,
        np.linspace(-3, 3, 99, dtype="f2"),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_each_draw_has_the_shape_and_type_and_the_last_has_the_values(array):
    for draw in values.draws_for(array):
        text, constant = values.source_of(draw, array, f"torch.{array.dtype}", "DATA")
        scope = {"torch": torch}
        exec(f"import base64\n{constant or ''}\nx = {text}", scope)
        assert (scope["x"].shape, scope["x"].numpy().dtype) == (array.shape, array.dtype)
    np.testing.assert_array_equal(scope["x"].numpy(), array)


def test_a_size_of_an_mlir_file_changes_with_its_constants_but_not_in_names_or_strings():
    text = '%int16 = int 16 "16" %16 1.6e16 f16 tensor<16x32x18xf16> !torch.vtensor<[?,16],f16>'
    draft = MlirDraft(text, ["op"], None, None)
    texts = [each.files()["reduced.mlir"].decode() for each in draft.resized(16, 2)]
    assert texts[0] == (
        '%size0 = int 2 "16" %16 1.6e16 f16 tensor<2x32x18xf16> !torch.vtensor<[?,2],f16>'
    )
    shapes = dict.fromkeys(re.search("<(.*?)xf16", each)[1] for each in texts)
    assert list(shapes) == ["2x32x18", "2x4x18", "2x32x4"]


@given(st.text('%intc_ x<>[],."?tensor0126\n', max_size=60))
def test_any_text_is_the_same_at_the_same_sizes(text):
    text = re.sub(r"(?<!\d)0+(?=\d)", "", text)
    draft = replace(MlirDraft(text, ["op"], None, None), sizes={16: 16})
    assert draft.files() == {"reduced.mlir": text.encode()}

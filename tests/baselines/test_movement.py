"""`compare` tells the same code, new code and new bits apart, and a run names idle flags."""

from pathlib import Path

import pytest

from tests.history.synthetic import COMPILED, WRONG, Nights, cell, output, several
from tests.scripted import Fault, has_flags

SPEC = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @nothing(%root: !transform.any_op {transform.readonly})
      -> !transform.any_op attributes {iree_codegen.tuning_spec_entrypoint} {
    transform.yield %root : !transform.any_op
  }
}"""


def had(code, bits, **fields):
    return cell(**{"code_hash": code, "output_hash": bits} | fields)


def compare(numerics, before, after, *options):
    nights = Nights(Path("h"))
    runs = nights.add(*before), nights.add(*after)
    return [numerics("compare", *runs, *options, *exact) for exact in ([], ["--exact"])]


@pytest.mark.parametrize("form", [[], ["--markdown"]])
@pytest.mark.parametrize(
    ("before", "after", "said", "exact"),
    [
        ([had("a", "x")], [had("a", "x")], "1 with the same code and the same bits", 0),
        ([had("a", "x")], [had("b", "x")], "1 new code with the same bits, 0 unchanged", 0),
        (
            [had("a", "x", rms_error=0.00012341)],
            [had("b", "y", rms_error=0.00012344)],
            "RMS error 0.00012341 → 0.00012344",
            1,
        ),
        ([had("a", "x")], [had("a", "y")], "runtime differs or is not deterministic", 1),
        ([had("a", "x")], [had("a", "y", bundle_hash="new")], "inputs or reference differ", 1),
        ([had("a", "x")], [had("a", "y", driver="new")], "its driver or the runtime flags", 1),
        ([had("a", "x", **WRONG)], [had("b", "y", **WRONG)], "1 new bits, 0 unchanged", 1),
        (
            [had("a", "x"), had("a", "y", seed=1)],
            [had("a", "z", seed=1), had("a", "x")],
            "1 new bits",
            1,
        ),
        ([had("a", "x"), had("a", "y", seed=1)], [had("a", "y", seed=1)], "1 unchanged", 0),
        ([had("a", "x")], [had("a", "y", seed=1)], "1 bits not compared", 1),
        ([had("a", None, **COMPILED)], [had("b", None, **COMPILED)], "1 new code, 0 unchanged", 1),
        ([had("a", None, **COMPILED)], [had("a", None, **COMPILED)], "no outputs to compare", 1),
        (
            [had("a", "x"), had("a", "x", case="b")],
            [had("a", "x"), had("a", None, case="b", **COMPILED)],
            "1 stopped executing",
            1,
        ),
        ([had("a", "x")], [had("a", "x", flags=["--f"])], "identical in 1 of 1 cell: --f", 0),
        (
            [several(output("big", 1, 1.0), output("small", 1), output_hash="x")],
            [several(output("big", 1, 1.0), output("small", 1.1), output_hash="y")],
            "RMS error of small 0.0001 → 0.00011",
            1,
        ),
    ],
)
def test_what_moved(numerics, before, after, said, exact, form):
    plain, strict = compare(numerics, before, after, *form)
    assert said in plain.text
    assert (plain.status, strict.status, "Not exact" in strict.text) == (0, exact, bool(exact))


@pytest.mark.parametrize("code", [None, "a"])
def test_a_run_that_recorded_no_code_is_not_said_to_have_the_same(numerics, code):
    _, answer = compare(numerics, [had(None, "x")], [had(code, "x", flags=["--f"])])
    assert (answer.status, "did not record its code" in answer.text) == (0, True)
    assert "same code" not in answer.text
    assert "identical" not in answer.text


def test_each_flag_names_only_the_flag_that_never_matters(numerics, scripted):
    pair = ["--iree-opt-level=O3", "--iree-opt-const-eval=false"]
    scripted(Fault("conv", error=1e-9, when=has_flags(*pair)))
    flags = [f"--flag={flag}" for flag in [*pair, "--iree-opt-strip-assertions"]]
    answer = numerics.run("smoke_conv1x1", *flags, "--each-flag", "--compile-only")
    assert "is identical without --iree-opt-strip-assertions 8 cells" in answer.text


def test_a_tuning_spec_that_changes_nothing_is_named(numerics):
    Path("spec.mlir").write_text(SPEC)
    flag = "--iree-codegen-tuning-spec-path=spec.mlir"
    answer = numerics.run("smoke_batched_matmul", f"--flag={flag}", "--compile-only")
    assert answer.result["idle_flags"] == [flag]
    assert f"the code is identical without {flag}" in answer.text

"""The verdict on real programs, with the real compiler."""

import shlex
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import SAMPLES
from tests.toolchains import build_tree, when

SOUND, FAULTS = SAMPLES / "sound.py", SAMPLES / "faults.py"


def outcomes(answer):
    return {(r["case"], r["variant"]): (r["status"], r["cause"]) for r in answer.results}


def test_sound_programs_pass(numerics):
    answer = numerics.run(SOUND, variant="f16,f32")
    assert {k: v for k, v in outcomes(answer).items() if v[0] != "pass"} == {}
    assert len(answer.results) > 40


def test_the_other_variants_on_both_executing_backends(numerics, vulkan_device):
    answer = numerics.run(
        f"{SOUND}::updates_a_cache", backend="llvm-cpu,vulkan", variant="bf16,f32-accum,as-is"
    )
    assert [result["status"] for result in answer.results] == ["pass"] * 6


@pytest.mark.parametrize(
    ("request_words", "status", "kind"),
    [
        ("wide_attention", "mismatch", "miscompile"),
        ("wide_attention --iree 3.10.0", "pass", None),
        ("wide_attention --set head_dim=128", "pass", None),
        ("layer_norm", "mismatch", "accumulation"),
        ("layer_norm --flag=--iree-llvmcpu-reassociate-fp-reductions=true", "pass", None),
        ("layer_norm --set std=10", "mismatch", "overflow"),
        ("group_norm --set std=300", "mismatch", "overflow"),
        ("group_norm --set size=128 --set mean=2", "mismatch", "overflow"),
        ("peaked_attention", "mismatch", "accumulation"),
        ("fully_masked_row", "mismatch", "region"),
        ("negative_index", "crash", None),
        ("rank_2_mask", "compile-error", None),
        ("same_padding_even_kernel", "compile-error", None),
        ("padded_with_a_value", "compile-error", None),
        ("unflatten_to_one", "compile-error", None),
        ("rms_norm_of_small_values", "mismatch", "miscompile"),
        ("to_uint8 --flag=--iree-llvmcpu-target-cpu=x86-64-v2", "mismatch", "miscompile"),
        ("long_linear", "pass", None),
        ("long_linear --iree 3.10.0", "mismatch", "accumulation"),
    ],
)
def test_irees_known_faults(numerics, request_words, status, kind):
    name, *options = shlex.split(request_words)
    answer = numerics.run(f"{FAULTS}::{name}", *options)
    result = answer.result
    assert (result["status"], result["cause_kind"]) == (status, kind), result["cause"]
    assert answer.status == (status != "pass")


def test_a_backend_with_the_same_error_speaks_where_f32_does_not_compile(numerics, vulkan_device):
    tree = build_tree(
        Path("build"), compiler=when("*program.mlir*vulkan*", 'grep -q f32 "$1" && exit 1')
    )
    _, result = numerics.run(
        f"{FAULTS}::layer_norm", "--iree", tree, backend="llvm-cpu,vulkan"
    ).results
    if vulkan_device.executed_on == "software":
        assert result["cause_kind"] == "accumulation"
        assert "in f32-accum on llvm-cpu: pass" in result["evidence"]
    assert "in f32-accum: pass" not in result["evidence"]


def test_a_program_that_overflows_in_pytorch_is_inconclusive(numerics):
    file = numerics.write("""
        @harness.case
        def squares():
            return (lambda x: (x * x).sqrt()), (torch.randn(64) * 300,)
    """)
    answer = numerics.run(file, variant=None)
    narrow, wide = answer.results
    assert (answer.status, narrow["status"], wide["status"]) == (1, "inconclusive", "pass")
    assert "does not fit f16" in narrow["cause"]
    assert "mul at my_cases.py:4" in narrow["cause"]


def test_show_gives_a_cells_evidence(numerics):
    run = numerics.run(f"{FAULTS}::fully_masked_row").directory
    answer = numerics("show", run, "fully_masked_row[llvm-cpu-f16]", "--picture", "map.svg")
    assert "NaN or infinity 64 " in answer.text
    assert "[0,0,5," in answer.out
    assert [line.split()[0] for line in answer.out.splitlines() if "│NNNN" in line] == ["5"]
    boxes = ET.parse("map.svg").getroot()
    assert sum(box.get("fill") == "#000000" for box in boxes) == 64 + 1  # the row, and the legend
    assert "fully_masked_row" in numerics("show", run).out
    assert "Did you mean 'fully_masked_row'?" in numerics("show", run, "fully_masked").err


def test_two_tensor_files(numerics):
    wanted = np.random.default_rng(0).standard_normal((16, 74))
    np.save("wanted.npy", np.asfortranarray(wanted.astype(">f8")))
    np.save("right.npy", wanted.astype(np.float16))
    wanted[:, 64:] = 0
    np.savez("wrong.npz", wanted.astype(np.float16))
    np.save("turned.npy", wanted.T)
    Path("cut.npy").write_bytes(Path("right.npy").read_bytes()[:-9])
    assert numerics("compare", "right.npy", "wanted.npy").status == 0
    answer = numerics("compare", "wrong.npz", "wanted.npy")
    assert answer.status == 1
    assert "unwritten output" in answer.text
    assert "axis 1 at 64-73 of 74" in answer.text
    assert "wrong shape: 74x16" in numerics("compare", "turned.npy", "wanted.npy").text
    assert "not a whole .npy" in numerics("compare", "cut.npy", "wanted.npy").err


def test_a_second_fault_does_not_hide_an_overflow(numerics):
    file = numerics.write("""
        import torch.nn.functional as F

        @harness.case
        def two_faults():
            def program(x):
                y = F.layer_norm(x, (256,))
                return F.scaled_dot_product_attention(*y.unsqueeze(1).chunk(3))
            return program, (torch.randn(3, 16, 256) * 50 + 400,)
    """)
    narrow, wide = numerics.run(file, variant="f16,f32-upcast").results
    assert (narrow["cause_kind"], wide["cause_kind"]) == ("overflow", "miscompile")
    assert "a sum inside layer_norm" in narrow["cause"]
    assert "a second fault" in narrow["cause"]

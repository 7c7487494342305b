"""`numerics compare` on tensor files: pairing, formats, masks and memory."""

import tracemalloc
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from harness.importers import mapped_files, stand_in
from harness.verdict import slabs

X = np.random.default_rng(1).standard_normal((24, 40)).astype(np.float32)


def save(file, names, factors=(1, 2, 3)):
    tensors = {name: X * factor for name, factor in zip(names.split(), factors, strict=False)}
    if file.endswith(".npz"):
        np.savez(file, **tensors)
    else:
        save_file(tensors, file)
    return file


@pytest.mark.parametrize(
    ("first", "second", "factors", "status", "words"),
    [
        ("k v Q", "v k q", (1, 2, 3), 1, "2 by name; 1 by name, in another letter case (Q with q)"),
        ("k v Q", "v k q", (2, 1, 3), 0, "2 by name; 1 by name, in another letter case (Q with q)"),
        ("K V", "v k", (1, 2), 1, "(V with v, K with k)"),
        ("k K", "K k", (2, 1), 0, "2 by name."),
        ("k v out", "v k y", (1, 2, 3), 1, "1 as the only ones left (out with y)"),
        ("k v out", "y k v", (3, 1, 2), 0, "1 as the only ones left (out with y)"),
        ("arr_0 arr_1", "v k", (1, 2), 0, "2 in order (arr_0 with v, arr_1 with k)"),
        ("out_0 out_1", "ref_2 ref_1", (2, 1), 0, "(out_0 with ref_1, out_1 with ref_2)"),
        ("logits cache", "y past", (1, 2), 0, "2 in order (logits with y, cache with past)"),
        ("x k v", "x key value", (1, 2, 3), 0, "1 by name; 2 in order"),
        ("k_out v_out", "k_ref v_ref", (1, 2), 0, "2 in order"),
        ("k v", "value key", (1, 2), 2, "'k', 'v' of a.npz, and 'value', 'key' of b.npz"),
        ("k_out v_out", "v_ref k_ref", (1, 2), 2, "neither names nor order"),
        ("x a b", "c d x", (2, 3, 1), 2, "'a', 'b' of a.npz, and 'c', 'd' of b.npz"),
        ("k v", "k v q", (1, 2, 3), 2, "no partner for 'q' of b.npz"),
        ("k v q", "k v", (1, 2), 2, "no partner for 'q' of a.npz"),
    ],
)
def test_pairing(numerics, first, second, factors, status, words):
    answer = numerics("compare", save("a.npz", first), save("b.npz", second, factors))
    assert answer.status == status
    assert words in answer.text + answer.err


@pytest.mark.parametrize("other", ["b.npz", "b.safetensors"])
def test_safetensors_are_paired_by_name_and_never_in_order(numerics, other):
    file = save("a.safetensors", "k v")
    assert numerics("compare", file, file).status == 0
    assert numerics("compare", file, save(other, "v k", (2, 1))).status == 0
    assert numerics("compare", other, file).status == 0
    assert numerics("compare", file, save(other, "v k")).status == 1
    assert numerics("compare", file, save(other, "x y")).status == 2


def test_a_name_that_an_archive_holds_twice_is_refused(numerics):
    np.save("x.npy", X)
    with zipfile.ZipFile("twice.npz", "w") as archive:
        archive.write("x.npy")
        archive.write("x.npy", "x")
    assert "two tensors named 'x'" in numerics("compare", "twice.npz", "x.npy").err


def test_a_safetensors_header_whose_length_reads_as_a_zip(numerics):
    header = b'{"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    length = b"PK".ljust(8, b"\0")
    Path("x.safetensors").write_bytes(length + header.ljust(0x4B50) + b"\7")
    assert numerics("compare", "x.safetensors", "1xui8=7").status == 0


def in_every_format(stem, array, element):
    np.save(f"{stem}.npy", np.asfortranarray(array))
    np.savez(f"{stem}.npz", array)
    np.savez_compressed(f"{stem}_packed.npz", y=np.asfortranarray(array))
    save_file({"z": array}, f"{stem}.safetensors")
    array.tofile(f"{stem}.bin")
    files = [f"{stem}{suffix}" for suffix in (".npy", ".npz", "_packed.npz", ".safetensors")]
    return [*files, f"24x40x{element}=@{stem}.bin"]


@pytest.mark.parametrize(("dtype", "element"), [(ml_dtypes.bfloat16, "bf16"), (bool, "i1")])
def test_every_format_on_either_side_in_slabs(numerics, monkeypatch, dtype, element):
    monkeypatch.setattr(slabs, "SLAB_ELEMENTS", 400)
    monkeypatch.setattr(mapped_files, "_RESIDENT_BYTES", 200)
    right = (X > 0).astype(dtype)
    wrong = right.copy()
    wrong[17, 3] = not right[17, 3]
    files = in_every_format("right", right, element)
    for number, other in enumerate(in_every_format("wrong", wrong, element)):
        assert numerics("compare", files[number], files[number - 1]).status == 0
        answer = numerics("compare", other, files[number - 2])
        assert (answer.status, "the one element tensor[17,3]" in answer.text) == (1, True)


@pytest.mark.parametrize("slab", [2**19, 200])
@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
class TestMasks:
    @pytest.fixture(autouse=True)
    def scores(self, numerics, monkeypatch, slab, mask):
        monkeypatch.setattr(slabs, "SLAB_ELEMENTS", slab)
        scores = np.where(np.tri(*X.shape, dtype=bool), X, np.float32(mask))
        np.save("right.npy", scores)
        scores[15, 3] += 0.01
        np.save("wrong.npy", scores)

    def test_identical_files_pass(self, numerics):
        assert numerics("compare", "right.npy", "right.npy").status == 0

    def test_a_small_error_beside_the_mask_is_found(self, numerics):
        answer = numerics("compare", "wrong.npy", "right.npy")
        assert "right.npy: mismatch" in answer.text
        assert "the one element tensor[15,3]" in answer.text


def test_a_large_tensor_is_never_in_memory_whole(numerics, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_ELEMENTS", 2**13)
    np.save("zeros.npy", np.zeros((2**19, 1)))
    np.save("ones.npy", np.ones((2**19, 1)))
    numerics("compare", "f32=0", "f32=1")  # imports the command
    tracemalloc.start()
    try:
        assert "a constant" in numerics("compare", "ones.npy", "zeros.npy").text
        assert tracemalloc.get_traced_memory()[1] < Path("ones.npy").stat().st_size
    finally:
        tracemalloc.stop()


def test_running_out_of_memory_gives_a_message(numerics, monkeypatch):
    monkeypatch.setattr(stand_in, "expectation", lambda *_: np.empty(2**60, np.uint8))
    answer = numerics("compare", "2xf32=1", "2xf32=1")
    assert (answer.status, "out of memory" in answer.err) == (2, True)

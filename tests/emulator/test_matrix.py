"""Matrix instructions. Whole matrices are dealt to the lanes as AMD's manuals lay them out."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.assembly import CDNA, CDNA4, RDNA, RDNA4, chips_with
from tests.emulator.machine import EXEC, Waves
from tests.emulator.test_fp8 import dtype_of

TYPES = {"f32": "f4", "f16": "f2", "bf16": ml_dtypes.bfloat16, "i32": "i4", "i8": "i1", "iu8": "i1"}
D, A, B, C = 0, 16, 24, 0  # first registers
INDEX = 32


def shape_of(source, chip=CDNA):
    """The type of the result, the size, the depth, and the types of A and B."""
    result, size, depth, names = re.search(r"_(\w\d\d)_(\d+)x\d+x(\d+)_(\w+)", source).groups()
    if names == "f8f6f4":
        names = "_".join("bf8" if f"{field}:1" in source else "fp8" for field in ("cbsz", "blgp"))
    types = [np.dtype(TYPES.get(name) or dtype_of(chip, name)) for name in names.split("_")]
    return np.dtype(TYPES[result]), int(size), int(depth), types[0], types[-1]


def span(first, count):
    return f"v[{first}:{first + count - 1}]" if count > 1 else f"v{first}"


def mfma(name, modifier=""):
    _, size, depth, element, _ = shape_of(name)
    each, sums = size * depth * element.itemsize // 256, span(D, size * size // 64)
    if "smfmac" in name:
        return f"{name} {sums}, {span(A, each // 2)}, {span(B, each)}, v{INDEX} abid:1"
    return f"{name} {sums}, {span(A, each)}, {span(B, each)}, {sums} {modifier}"


def wmma(name, modifier="", chip=RDNA):
    result, _, _, element, _ = shape_of(name)
    each = (4 if chip == RDNA else 2) * element.itemsize
    sums = span(D, 8 if chip == RDNA else 2 * result.itemsize)
    return f"{name} {sums}, {span(A, each)}, {span(B, each)}, {sums} {modifier}"


HALVES = [f"f32_{{}}_{element}" for element in ("f16", "bf16")]
BYTES = [f"f32_{{}}_{a}_{b}" for a in ("fp8", "bf8") for b in ("fp8", "bf8")]
SHAPES = ("16x16x16", "32x32x8", "16x16x32", "32x32x16")
DENSE = [name.format(shape) for name in HALVES for shape in SHAPES]
DENSE += [name.format(shape) for name in BYTES for shape in SHAPES[2:]]
DENSE += ["i32_16x16x64_i8", "i32_32x32x32_i8"]
DENSE += ["f32_16x16x4_f32", "f32_32x32x2_f32", "i32_16x16x32_i8", "i32_32x32x16_i8"]
DENSE = [mfma(f"v_mfma_{name}") for name in DENSE]
DENSE += [
    mfma("v_mfma_f32_16x16x128_f8f6f4", "cbsz:1"),
    mfma("v_mfma_f32_32x32x64_f8f6f4", "blgp:1"),
]
SPARSE = [name.format(shape) for name in HALVES for shape in SHAPES[2:]]
SPARSE += [name.format(shape) for name in BYTES for shape in ("16x16x64", "32x32x32")]
SPARSE = [mfma(f"v_smfmac_{name}") for name in [*SPARSE, "i32_16x16x64_i8", "i32_32x32x32_i8"]]
WMMA = [
    wmma("v_wmma_f32_16x16x16_f16"),
    wmma("v_wmma_f32_16x16x16_bf16"),
    wmma("v_wmma_f16_16x16x16_f16"),
    wmma("v_wmma_f16_16x16x16_f16", "op_sel:[0,0,1]"),
    wmma("v_wmma_i32_16x16x16_iu8", "neg_lo:[1,1,0]"),
    wmma("v_wmma_i32_16x16x16_iu8", "neg_lo:[0,1,0]"),
]
WMMA4 = [name.format("16x16x16") for name in [*HALVES, *BYTES, "f16_{}_f16"]]
WMMA4 = [wmma(f"v_wmma_{name}", chip=RDNA4) for name in WMMA4]
WMMA4 += [wmma("v_wmma_i32_16x16x16_iu8", f"neg_lo:[{n},1,0]", RDNA4) for n in (0, 1)]
SOURCES = [*DENSE, *SPARSE, *WMMA, *WMMA4]


def matrices(source, rng, chip=CDNA):
    """Small whole numbers, whose sums are exact in any order."""
    result, size, depth, of_a, of_b = shape_of(source, chip)
    a, b = rng.integers(-9, 10, (2, size, depth))
    return a.astype(of_a), b.astype(of_b).T, rng.integers(-99, 100, (size, size)).astype(result)


def put(waves, first, by_lane):
    words = np.ascontiguousarray(by_lane).view("u4")
    waves.v[0, first : first + words.shape[1]] = words.T


def runs_of_k(rows):
    """Each group of lanes holds one run of k, with a row to a lane."""
    return np.concatenate(np.split(rows, 64 // len(rows), axis=1))


def mfma_sums(matrix):
    """A lane holds one column, and the groups of lanes take four rows each in turn."""
    size = len(matrix)
    return matrix.reshape(-1, 64 // size, 4, size).transpose(1, 3, 0, 2).reshape(64, -1)


def product(a, b, c):
    return (a.astype("f8") @ b.astype("f8") + c).astype(c.dtype)


def check_mfma(source, waves, a, b, c):
    put(waves, B, runs_of_k(b.T))
    put(waves, C, mfma_sums(c))
    waves.s[:, EXEC] = 0
    expected = mfma_sums(product(a, b, c))
    actual = waves.after(source).v[0, : expected.shape[1]].T.view(c.dtype)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("source", DENSE)
def test_mfma(source, rng):
    for chip in {chips_with(source)[0], CDNA4}:
        waves, (a, b, c) = Waves(chip, rng), matrices(source, rng, chip)
        put(waves, A, runs_of_k(a))
        check_mfma(source, waves, a, b, c)


@pytest.mark.parametrize("source", SPARSE)
def test_sparse_mfma(source, rng):
    waves, (a, b, c) = Waves(CDNA, rng), matrices(source, rng)
    fours = a.reshape(len(a), -1, 4)
    order = rng.random(fours.shape).argsort(axis=2)
    np.put_along_axis(fours, order[..., 2:], 0, axis=2)
    kept = np.sort(order[..., :2], axis=2)
    put(waves, A, runs_of_k(np.take_along_axis(fours, kept, axis=2).reshape(len(a), -1)))
    choices = runs_of_k(kept.reshape(len(a), -1))
    count = choices.shape[1]
    waves.v[0, INDEX] = choices @ 4 ** np.arange(count, 2 * count)  # the second set, for abid:1
    check_mfma(source, waves, a, b, c)


@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("source", WMMA)
def test_wmma(source, lanes, rng):
    waves, (a, b, c) = Waves(RDNA, rng, lanes=lanes), matrices(source, rng)
    a = a.view("u1") if "neg_lo:[0" in source else a
    groups = lanes // 16

    def dealt(matrix):
        """A lane holds one column, and the groups of lanes take one row each in turn."""
        rows = matrix.reshape(-1, groups, 16).transpose(1, 2, 0).reshape(lanes, -1)
        if matrix.itemsize == 4:
            return rows
        return rows.view("u2").astype("u4") << 16 * ("op_sel" in source)

    put(waves, A, np.tile(a, (groups, 1)))
    put(waves, B, np.tile(b.T, (groups, 1)))
    put(waves, C, dealt(c))
    expected = dealt(product(a, b, c))
    actual = waves.after(source).v[0, : 16 // groups].T.view(expected.dtype)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("source", WMMA4)
def test_wmma_of_rdna4(source, rng):
    waves, (a, b, c) = Waves(RDNA4, rng), matrices(source, rng, RDNA4)
    a = a.view("u1") if "neg_lo:[0" in source else a

    def dealt(rows, run):
        """A lane holds one row, and the two groups of lanes take `run` items each in turn."""
        return rows.reshape(16, -1, 2, run).transpose(2, 0, 1, 3).reshape(32, 8)

    put(waves, A, dealt(a, 8 // a.itemsize))
    put(waves, B, dealt(b.T, 8 // b.itemsize))
    put(waves, C, dealt(c.T, 8))
    actual = waves.after(source).v[0, : 2 * c.itemsize].T.copy().view(c.dtype)
    np.testing.assert_array_equal(actual, dealt(product(a, b, c).T, 8))


def test_a_constant_addend_and_accumulator_registers(rng):
    source = "v_mfma_f32_16x16x4_f32 a[0:3], v16, v24, 2.0; v_accvgpr_read_b32 v0, a3"
    waves, (a, b, c) = Waves(CDNA, rng), matrices(source, rng)
    put(waves, A, runs_of_k(a))
    put(waves, B, runs_of_k(b.T))
    expected = mfma_sums(product(a, b, np.full_like(c, 2)))[:, 3]
    np.testing.assert_array_equal(waves.after(source).v[0, 0].view("f4"), expected)

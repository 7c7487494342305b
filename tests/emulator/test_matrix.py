"""Matrix instructions. Whole matrices are dealt to the lanes as AMD's manuals lay them out."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.emulator.assembly import CDNA, RDNA
from tests.emulator.machine import EXEC, Waves

TYPES = {"f32": "f4", "f16": "f2", "bf16": ml_dtypes.bfloat16, "i32": "i4", "i8": "i1", "iu8": "i1"}
D, A, B, C = 0, 16, 24, 0  # first registers
INDEX = 32


def shape_of(source):
    result, size, depth, element = re.search(r"_(\w\d\d)_(\d+)x\d+x(\d+)_(\w+)", source).groups()
    return np.dtype(TYPES[result]), int(size), int(depth), np.dtype(TYPES[element])


def span(first, count):
    return f"v[{first}:{first + count - 1}]" if count > 1 else f"v{first}"


def mfma(name):
    _, size, depth, element = shape_of(name)
    each, sums = size * depth * element.itemsize // 256, span(D, size * size // 64)
    if "smfmac" in name:
        return f"{name} {sums}, {span(A, each // 2)}, {span(B, each)}, v{INDEX} abid:1"
    return f"{name} {sums}, {span(A, each)}, {span(B, each)}, {sums}"


def wmma(name, modifier=""):
    each = 4 * shape_of(name)[3].itemsize
    return f"{name} {span(D, 8)}, {span(A, each)}, {span(B, each)}, {span(C, 8)} {modifier}"


HALVES = [f"f32_{{}}_{element}" for element in ("f16", "bf16")]
DENSE = [name.format(shape) for name in HALVES for shape in ("16x16x16", "32x32x8")]
DENSE += ["f32_16x16x4_f32", "f32_32x32x2_f32", "i32_16x16x32_i8", "i32_32x32x16_i8"]
DENSE = [mfma(f"v_mfma_{name}") for name in DENSE]
SPARSE = [name.format(shape) for name in HALVES for shape in ("16x16x32", "32x32x16")]
SPARSE = [mfma(f"v_smfmac_{name}") for name in [*SPARSE, "i32_16x16x64_i8", "i32_32x32x32_i8"]]
WMMA = [
    wmma("v_wmma_f32_16x16x16_f16"),
    wmma("v_wmma_f32_16x16x16_bf16"),
    wmma("v_wmma_f16_16x16x16_f16"),
    wmma("v_wmma_f16_16x16x16_f16", "op_sel:[0,0,1]"),
    wmma("v_wmma_i32_16x16x16_iu8", "neg_lo:[1,1,0]"),
    wmma("v_wmma_i32_16x16x16_iu8", "neg_lo:[0,1,0]"),
]
SOURCES = [*DENSE, *SPARSE, *WMMA]


def matrices(source, rng):
    """Small whole numbers, whose sums are exact in any order."""
    result, size, depth, element = shape_of(source)
    a, b = rng.integers(-9, 10, (2, size, depth)).astype(element)
    return a, b.T, rng.integers(-99, 100, (size, size)).astype(result)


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
    waves, (a, b, c) = Waves(CDNA, rng), matrices(source, rng)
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


def test_a_constant_addend_and_accumulator_registers(rng):
    source = "v_mfma_f32_16x16x4_f32 a[0:3], v16, v24, 2.0; v_accvgpr_read_b32 v0, a3"
    waves, (a, b, c) = Waves(CDNA, rng), matrices(source, rng)
    put(waves, A, runs_of_k(a))
    put(waves, B, runs_of_k(b.T))
    expected = mfma_sums(product(a, b, np.full_like(c, 2)))[:, 3]
    np.testing.assert_array_equal(waves.after(source).v[0, 0].view("f4"), expected)

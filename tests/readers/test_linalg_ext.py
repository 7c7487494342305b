"""The reader of `iree_linalg_ext` and of packing, against values worked out by hand or PyTorch."""

import pytest
import torch
import torch.nn.functional as F

from harness.frontend.worker.readers.errors import Undefined
from tests.readers.test_linalg import evaluated, one_context  # noqa: F401


def floats(*values):
    return torch.tensor(values, dtype=torch.float32)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


@pytest.mark.parametrize("score", ["iree_linalg_ext.yield %s", "%t = math.tanh %s : f32"])
def test_attention_with_a_mask_and_transposed_values(score):
    torch.manual_seed(0)
    q, k, v = torch.randn(2, 3, 4), torch.randn(2, 5, 4), torch.randn(2, 6, 5)
    mask = torch.ones(2, 3, 5).tril().bool()
    axes = "b, m, k", "b, s, k", "b, n, s", "", "b, m, s", "b, m, n"
    maps = ", ".join(f"affine_map<(b, m, k, s, n) -> ({own})>" for own in axes)
    region = score if "yield" in score else f"{score}\n iree_linalg_ext.yield %t"
    body = f"""%half = arith.constant 0.5 : f32
        %r = iree_linalg_ext.attention <indexing_maps = [{maps}]>
            ins(%a, %b, %c, %half, %d : $a, $b, $c, f32, $d) outs(%e : $e)
            {{ ^bb0(%s: f32): {region} : f32 }} -> $e
        return %r"""
    (found,) = evaluated(body, "$e", q, k, v, mask, torch.ones(2, 3, 6))
    scores = q @ k.mT / 2
    scores = scores if "yield" in score else scores.tanh()
    torch.testing.assert_close(found, scores.masked_fill(~mask, -torch.inf).softmax(-1) @ v.mT)


def scattered(combine, indices, unique="false"):
    body = f"""%r = iree_linalg_ext.scatter dimension_map = [0] unique_indices({unique})
            ins(%a, %b : $a, $b) outs(%c : $c)
            {{ ^bb0(%new: f32, %old: f32):
               %v = {combine} %old, %new : f32
               iree_linalg_ext.yield %v : f32 }} -> $c
        return %r"""
    rows = floats([1, 2], [3, 4], [5, 6])
    return evaluated(body, "$c", rows, integers(*indices), torch.full((3, 2), 10.0))[0].tolist()


def test_a_scatter_combines_each_write_with_what_is_there():
    assert scattered("arith.addf", [2, 0, 2]) == [[13, 14], [10, 10], [16, 18]]
    assert scattered("arith.subf", [2, 0, 2]) == [[7, 6], [10, 10], [4, 2]]


@pytest.mark.parametrize(("indices", "unique"), [([0, 1, 3], "false"), ([0, 1, 1], "true")])
def test_a_scatter_out_of_bounds_or_against_its_promise_is_undefined(indices, unique):
    with pytest.raises(Undefined):
        scattered("arith.addf", indices, unique)


def test_a_gather_whose_indices_are_in_another_order_than_the_axes():
    body = """%r = iree_linalg_ext.gather dimension_map = [1, 0]
            ins(%a, %b : $a, $b) outs(%c : $c) -> $c
        return %r"""
    source = torch.arange(12.0).reshape(2, 3, 2)
    (found,) = evaluated(body, "$c", source, integers([2, 0], [0, 1]), torch.zeros(2, 2))
    assert found.tolist() == [[4, 5], [6, 7]]


@pytest.mark.parametrize(
    ("combine", "inclusive", "wanted"),
    [
        ("arith.addf", "true", [2, 5, 9]),
        ("arith.addf", "false", [10, 12, 15]),
        ("arith.mulf", "true", [2, 6, 24]),
    ],
)
def test_a_scan(combine, inclusive, wanted):
    body = f"""%r:2 = iree_linalg_ext.scan dimension(0) inclusive({inclusive})
            ins(%a : $a) outs(%b, %c : $b, $c)
            {{ ^bb0(%x: f32, %y: f32):
               %v = {combine} %x, %y : f32
               iree_linalg_ext.yield %v : f32 }} -> $b, $c
        return %r#0"""
    (found,) = evaluated(body, "$b", floats(2, 3, 4), torch.zeros(3), torch.tensor(10.0))
    assert found.tolist() == wanted


def test_a_topk_in_which_the_outputs_first_values_compete():
    body = """%r:2 = iree_linalg_ext.topk dimension(0) ins(%a : $a) outs(%b, %c : $b, $c)
            { ^bb0(%x: f32, %y: f32):
              %more = arith.cmpf ogt, %x, %y : f32
              iree_linalg_ext.yield %more : i1 } -> $b, $c
        return %r#0, %r#1"""
    held = floats(6, -9, -9), integers(77, 0, 0)
    scores, places = evaluated(body, "$b, $c", floats(1, 7, 3, 5), *held)
    assert (scores.tolist(), places.tolist()) == ([7, 6, 5], [1, 77, 3])


def test_packing_pads_tiles_and_reorders_and_unpacking_undoes_it():
    tiles = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2]"
    body = f"""%fill = arith.constant -1.0 : f32
        %p = linalg.pack %a padding_value(%fill : f32) {tiles} into %b : $a -> $b
        %u = linalg.unpack %p {tiles} into %c : $b -> $c
        return %p, %u"""
    x = torch.arange(35.0).reshape(5, 7)
    packed, back = evaluated(body, "$b, $c", x, torch.zeros(2, 3, 4, 2), torch.zeros(5, 7))
    padded = F.pad(x, (0, 1, 0, 1), value=-1)
    assert packed.equal(padded.reshape(3, 2, 2, 4).permute(2, 0, 3, 1))
    assert back.equal(x)

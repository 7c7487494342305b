"""The reader of lowered MLIR, in this process, against plain Python and PyTorch."""

import itertools
import math
import operator
import re
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from iree.compiler import ir

from harness.frontend.worker.lockstep import Lockstep
from harness.frontend.worker.outputs import expected_of
from harness.frontend.worker.readers.dialects import HANDLERS
from harness.frontend.worker.readers.errors import Undefined, Unreadable
from harness.frontend.worker.readers.interpreter import Interpreter
from harness.frontend.worker.readers.linalg import reductions
from harness.frontend.worker.readers.linalg.affine import Index
from harness.verdict.judge import judge

NAMES = {torch.float64: "f64", torch.float32: "f32", torch.bool: "i1"}
CONTEXT = ir.Context()


@pytest.fixture(autouse=True, scope="module")
def one_context():
    """Making a context takes longer than all else that these tests do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ir, "Context", lambda: CONTEXT)
        yield


def element_of(tensor):
    return NAMES.get(tensor.dtype, f"i{8 * tensor.element_size()}")


def type_of(tensor):
    return f"tensor<{''.join(f'{size}x' for size in tensor.shape)}{element_of(tensor)}>"


def evaluated(body, results, *inputs):
    """The inputs are %a, %b and so on. In the text, $a is the type of %a."""
    names = dict(zip("abcdef", map(type_of, inputs), strict=False))
    arguments = ", ".join(f"%{name}: {own}" for name, own in names.items())
    text = f"func.func @main({arguments}) -> ({results}) {{\n{body} : {results}\n}}"
    for name, own in names.items():
        text = text.replace(f"${name}", own)
    with Lockstep(0, {}):
        return Interpreter(text, "file.mlir", HANDLERS).call("main", inputs)


def generic(loops, maps, region, inputs, outputs):
    """The region's arguments are %x0, %x1 and so on. A loop in capitals is reduced."""
    every, names = [*inputs, *outputs], "abcdef"
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    indexing = ", ".join(f"affine_map<({', '.join(loops)}) -> ({own})>" for own in maps)
    ins, outs = names[: len(inputs)], names[len(inputs) : len(every)]

    def listed(mark, chosen):
        return ", ".join(mark + name for name in chosen)

    arguments = ", ".join(f"%x{n}: {element_of(each)}" for n, each in enumerate(every))
    body = f"""%r:{len(outs)} = linalg.generic
        {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}
        ins({listed("%", ins)} : {listed("$", ins)}) outs({listed("%", outs)} : {listed("$", outs)})
        {{ ^bb0({arguments}): {region} : {", ".join(map(element_of, outputs))} }}
        -> ({listed("$", outs)})
        return {listed("%r#", map(str, range(len(outs))))}"""
    return evaluated(body, listed("$", outs), *every)


def drawn(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def as_signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ON_SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "xori": operator.xor,
    "maxsi": max,
    "minsi": min,
    "divsi": toward_zero,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "remsi": lambda a, b: a - b * toward_zero(a, b),
    "shli": operator.lshift,
    "shrsi": operator.rshift,
}
ON_UNSIGNED = {
    "maxui": max,
    "minui": min,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "shrui": operator.rshift,
}


@pytest.mark.parametrize("bits", [4, 8, 32, 64])
def test_integers_wrap_and_take_their_sign_from_the_operation(bits):
    top = 2 ** (bits - 1)
    edges = [-top, -top + 1, -3, -1, 1, 2, 3, top - 1]
    for name, function in (ON_SIGNED | ON_UNSIGNED).items():
        pairs = list(itertools.product([0, *edges], [0, 1, bits - 1] if "sh" in name else edges))
        own = f"tensor<{len(pairs)}xi{bits}>"
        body = f"%r = arith.{name} %a, %b : $a\nreturn %r"
        if bits < 64:
            body = f"""%x = arith.trunci %a : $a to {own}\n%y = arith.trunci %b : $a to {own}
                %z = arith.{name} %x, %y : {own}\n%r = arith.extsi %z : {own} to $a\nreturn %r"""
        (result,) = evaluated(body, "$a", *torch.tensor(pairs).T)
        seen = [(a % 2**bits, b % 2**bits) for a, b in pairs] if name in ON_UNSIGNED else pairs
        assert result.tolist() == [as_signed(function(*pair), bits) for pair in seen], name


def test_every_comparison_of_floats_and_integers():
    orders = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    floats = list(itertools.product([-1.0, 2.0, math.nan], repeat=2))
    integers = list(itertools.product([-1, 2, 3], repeat=2))

    def compared(operation, pairs):
        body = f"%r = arith.{operation}, %a, %b : $a\nreturn %r"
        return evaluated(body, "tensor<9xi1>", *torch.tensor(pairs).T)[0].tolist()

    for name, order in orders.items():
        has_nan = [math.isnan(a + b) for a, b in floats]
        plain = [(order(*pair), nan) for pair, nan in zip(floats, has_nan, strict=True)]
        assert compared(f"cmpf o{name}", floats) == [holds and not nan for holds, nan in plain]
        assert compared(f"cmpf u{name}", floats) == [holds or nan for holds, nan in plain]
        if name not in ("eq", "ne"):
            assert compared(f"cmpi s{name}", integers) == [order(*pair) for pair in integers]
            as_unsigned = [order(a % 2**64, b % 2**64) for a, b in integers]
            assert compared(f"cmpi u{name}", integers) == as_unsigned


EXPRESSIONS = st.recursive(
    st.sampled_from(["d0", "d1"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-"), inner),
        st.builds("({} {} {})".format, inner, st.sampled_from("+*"), st.integers(-4, 4)),
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["floordiv", "ceildiv", "mod"]),
            st.integers(1, 5),
        ),
    ),
    max_leaves=5,
)


@settings(max_examples=40)
@given(EXPRESSIONS, st.integers(-9, 9), st.integers(-9, 9))
def test_an_affine_expression_has_the_value_that_mlir_folds_it_to(text, x, y):
    def printed(expression):
        attribute = ir.Attribute.parse(f"affine_map<(d0, d1) -> ({expression})>", CONTEXT)
        return str(attribute.value.results[0])

    folded = printed(text.replace("d0", f"({x})").replace("d1", f"({y})"))
    assert Index(printed(text)).at([x, y]) == int(folded)


MULTIPLY_ADD = "%p = arith.mulf %x0, %x1 : f64\n%s = arith.addf %p, %x2 : f64\nlinalg.yield %s"


def test_windows_of_any_layout_are_a_convolution():
    x, w, start = drawn(2, 3, 9, 11), drawn(3, 2, 2, 4, 3), drawn(2, 4, 4, 8)
    maps = ["g, C, y * 2 + H, x + W * 3", "H, W, g, f, C", "g, f, y, x"]
    (result,) = generic("gfyxCHW", maps, MULTIPLY_ADD, [x, w], [start])
    filters = w.permute(2, 3, 4, 0, 1).flatten(0, 1)
    wanted = F.conv2d(x.flatten(0, 1), filters, None, (2, 1), 0, (1, 3), 2)
    torch.testing.assert_close(result, start + wanted.reshape(start.shape))


@pytest.mark.parametrize("piece", [1, 2**22])
def test_loops_give_the_same_whole_or_in_pieces(monkeypatch, piece):
    monkeypatch.setattr(reductions, "PIECE", piece)
    x, y, start = drawn(5, 7), drawn(7, 3), drawn(5, 3)
    maps = ["i, K", "6 - K, j", "i, j"]
    (product,) = generic("ijK", maps, MULTIPLY_ADD, [x, y], [start])
    torch.testing.assert_close(product, start + x @ y.flip(0))
    tropical = "%p = arith.addf %x0, %x1 : f64\n%s = arith.minimumf %x2, %p : f64\nlinalg.yield %s"
    (least,) = generic("iJK", ["i, K", "K, J", "i, 0"], tropical, [x, y], [start[:, :1]])
    assert least[:, 0].equal(torch.minimum((x[:, :, None] + y).amin((1, 2)), start[:, 0]))


def test_a_region_that_depends_on_the_order_is_run_in_order():
    digits = torch.tensor([[1, 2, 3, 4], [9, 0, 7, 5]])
    horner = """%ten = arith.constant 10 : i64\n%p = arith.muli %x1, %ten : i64
        %s = arith.addi %p, %x0 : i64\nlinalg.yield %s"""
    (result,) = generic("iK", ["i, K", "i"], horner, [digits], [torch.tensor([0, 8])])
    assert result.tolist() == [1234, 89075]


@pytest.mark.parametrize(
    ("predicate", "wanted"), [("sgt", 1), ("sge", 3), ("slt", 2), ("ugt", 2), ("ult", 0)]
)
def test_an_argmax_keeps_its_own_rule_for_ties_and_signs(predicate, wanted):
    region = f"""%k = linalg.index 0 : index\n%n = arith.index_cast %k : index to i64
        %wins = arith.cmpi {predicate}, %x0, %x1 : i64
        %best = arith.select %wins, %x0, %x1 : i64\n%at = arith.select %wins, %n, %x2 : i64
        linalg.yield %best, %at"""
    scores, starts = torch.tensor([1, 7, -2, 7, 1]), [torch.tensor(3), torch.tensor(-1)]
    best, place = generic("K", ["K", "", ""], region, [scores], starts)
    assert (best, place) == (scores[wanted], wanted)


def test_a_sort_follows_its_comparator():
    def sorted_by(comparator):
        body = f"""%r:2 = iree_linalg_ext.sort dimension(0) ins(%a, %b : $a, $a)
            outs(%a, %b : $a, $a) {{ ^bb0(%p: i64, %q: i64, %u: i64, %v: i64): {comparator}
            iree_linalg_ext.yield %first : i1 }} -> $a, $a\nreturn %r#0, %r#1"""
        results = evaluated(body, "$a, $a", *torch.tensor(pairs).T)
        return list(zip(*(each.tolist() for each in results), strict=True))

    pairs = [(2, 1), (-5, 1), (2, 4), (7, 4), (-5, 0)]
    two_keys = """%same = arith.cmpi eq, %u, %v : i64\n%less = arith.cmpi slt, %p, %q : i64
        %more = arith.cmpi sgt, %u, %v : i64\n%first = arith.select %same, %less, %more : i1"""
    assert sorted_by(two_keys) == sorted(pairs, key=lambda pair: (-pair[1], pair[0]))
    by_sum = """%s = arith.addi %p, %u : i64\n%t = arith.addi %q, %v : i64
        %first = arith.cmpi slt, %s, %t : i64"""
    assert sorted_by(by_sum) == sorted(pairs, key=sum)


def test_slices_may_go_backward():
    body = """%s = tensor.extract_slice %a[4, 1] [3, 1] [-2, 1] : $a to tensor<3xf64>
        %r = tensor.insert_slice %s into %a[0, 2] [1, 3] [1, -1] : tensor<3xf64> into $a
        return %r"""
    x = drawn(5, 3)
    assert evaluated(body, "$a", x)[0].equal(torch.cat([x[None, ::2, 1], x[1:]]))


def test_a_branch_guards_what_is_undefined_at_other_points():
    region = """%zero = arith.constant 0 : i64\n%can = arith.cmpi ne, %x1, %zero : i64
        %q = scf.if %can -> i64 { %d = arith.divsi %x0, %x1 : i64\nscf.yield %d : i64 }
        else { scf.yield %x0 : i64 }\nlinalg.yield %q"""
    a, b = torch.tensor([7, 8, 9]), torch.tensor([2, 0, -3])
    assert generic("i", "iii", region, [a, b], [a])[0].tolist() == [3, 8, -3]
    with pytest.raises(Undefined, match=r"arith\.divsi at line \d+: it divides by zero"):
        generic("i", "iii", region.replace("cmpi ne", "cmpi sge"), [a, b], [a])


@pytest.mark.parametrize(
    ("body", "error", "reason"),
    [
        (
            """%e = tensor.empty() : $a
            %r = linalg.matmul ins(%a, %a : $a, $a) outs(%e : $a) -> $a""",
            Undefined,
            "linalg.matmul at line 3: it uses elements of a tensor.empty",
        ),
        (
            """%e = tensor.empty() : $a
            %s = tensor.extract_slice %a[0, 0] [1, 2] [1, 1] : $a to tensor<2xf64>
            %r = tensor.insert_slice %s into %e[0, 0] [1, 2] [1, 1] : tensor<2xf64> into $a""",
            Undefined,
            "nothing has written",
        ),
        (
            """%n = arith.constant 2 : index\n%v = tensor.extract %a[%n, %n] : $a
            %r = tensor.splat %v : $a""",
            Undefined,
            "out of bounds",
        ),
        (
            """%no = arith.constant false\ncf.assert %no, "sizes differ"
            %r = arith.negf %a : $a""",
            Undefined,
            "it fails: sizes differ",
        ),
        (
            """%e = math.exp %a : $a\n%i = arith.bitcast %e : $a to tensor<2x2xi64>
            %r = arith.sitofp %i : tensor<2x2xi64> to $a""",
            Unreadable,
            "the bits of a rounded value",
        ),
    ],
)
def test_what_has_no_right_answer_gets_no_reference(body, error, reason):
    with pytest.raises(error, match=reason):
        evaluated(f"{body}\nreturn %r", "$a", drawn(2, 2))


@pytest.mark.parametrize(("accumulator", "status"), [("f16", "pass"), ("f32", "mismatch")])
@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["any signs", "stalling"])
def test_only_a_file_that_asks_for_a_sum_in_f16_may_have_its_error(draw, accumulator, status):
    own = f"tensor<8x8x{accumulator}>"
    text = f"""func.func @main(%a: tensor<8x4096xf16>, %b: tensor<4096x8xf16>) -> tensor<8x8xf16> {{
        %zero = arith.constant dense<0.0> : {own}
        %p = linalg.matmul ins(%a, %b : tensor<8x4096xf16>, tensor<4096x8xf16>)
            outs(%zero : {own}) -> {own}
        {"%q = arith.truncf %p : tensor<8x8xf32> to tensor<8x8xf16>" * (accumulator == "f32")}
        return {"%q" if accumulator == "f32" else "%p"} : tensor<8x8xf16>\n}}"""
    a, b = draw(2, 8, 4096, generator=torch.Generator().manual_seed(0)).half()
    with Lockstep(4, {}) as lockstep:
        (output,) = Interpreter(text, "file.mlir", HANDLERS).call("main", [a, b.T])
    facts, expected = lockstep.survey.facts, expected_of(lockstep, output, "output", None)
    expected = replace(expected, trials=facts.trials, allowance=facts.allowance, fused=facts.fused)

    in_sequence = (a[:, None] * b).numpy().cumsum(-1)[..., -1]
    verdict = judge([(in_sequence, expected)])
    assert verdict.status == status
    if status == "pass":
        cost = r"at file.mlir:3 asks for a sum of 4,096 terms in f16, which costs [\d,]+×"
        assert re.search(cost, verdict.allowance)
        assert judge([(in_sequence[::-1] / 2, expected)]).status == "mismatch"

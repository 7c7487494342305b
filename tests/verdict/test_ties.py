"""A near tie allows the indices that tie and what follows from them, and nothing in between."""

import pytest
import torch
import torch.nn.functional as F

from tests.verdict.programs import judge_of

TABLE = torch.linspace(-3, 3, 500 * 4).reshape(500, 4).half()
AFTERWARDS = {
    "nothing": lambda i: i,
    "offset": lambda i: i + 1,
    "beams": lambda i: (i // 9, i % 9),
    "narrowed": lambda i: (i * 2).to(torch.int32),
    "as a float": lambda i: i.half() / 2,
    "embedded": lambda i: F.embedding(i, TABLE),
    "embedded and scaled": lambda i: F.embedding(i, TABLE) * 1.5,
    "one-hot": lambda i: F.one_hot(i, 500),
    "joined": lambda i: torch.stack([i, i + 3]).flatten() - 1,
}


def at_near_ties(scores, choose):
    """The best index, but `choose` of the best two wherever rounding cannot tell them apart."""
    best = scores.topk(2)
    near = best.values[:, 0] == best.values[:, 1]
    assert near.any()
    return torch.where(near, choose(best.indices), best.indices[:, 0])


@pytest.mark.parametrize("form", AFTERWARDS)
def test_either_of_two_near_scores_may_win_and_no_other(form):
    torch.manual_seed(0)
    then = AFTERWARDS[form]
    inputs = torch.randn(512, 32), torch.randn(32, 500)
    verdict_on = judge_of(lambda x, w: then((x @ w).argmax(-1)), *inputs)

    def status(choose):
        return verdict_on(lambda x, w: then(at_near_ties(x @ w, choose))).status

    assert (status(lambda two: two[:, 0]), status(lambda two: two[:, 1])) == ("pass", "pass")
    assert status(lambda two: two.sum(-1) // 2) == "mismatch"


@pytest.mark.parametrize("form", ["nothing", "offset"])
@pytest.mark.parametrize(
    "rank", [lambda x: x.sort(-1).indices, lambda x: x.topk(8, largest=False).indices]
)
def test_equal_scores_come_in_any_order_but_each_only_once(rank, form):
    torch.manual_seed(0)
    then = AFTERWARDS[form]
    verdict_on = judge_of(lambda x: then(rank(x.relu())), torch.randn(4, 64))

    def with_first(places):
        def rival(x):
            indices = rank(x.relu())
            return then(torch.cat([indices[:, places], indices[:, len(places) :]], -1))

        return verdict_on(rival)

    assert with_first([2, 0, 1]).status == "pass"
    assert (with_first([0, 1, 0]).status, with_first([0, 1, 0]).check) == ("mismatch", "repeats")


def test_what_cannot_be_followed_after_a_tie_never_passes_unseen():
    torch.manual_seed(0)
    inputs = torch.randn(512, 32), torch.randn(32, 500)
    verdict_on = judge_of(lambda x, w: (x @ w).argmax(-1).view(-1, 2).sum(-1), *inputs)

    def between(x, w):
        return at_near_ties(x @ w, lambda two: two.sum(-1) // 2).view(-1, 2).sum(-1)

    assert verdict_on(between).status != "pass"

"""Programs that mask their scores or rank them. Each one's number fixes its form."""

import random

import torch

import harness

MASKS = (-100.0, -1e3, -1e4, -3e4)
# What a program does with an index. Each works on tensors and on arrays.
AFTERWARDS = (lambda i: i, lambda i: i + 1, lambda i: i // 7, lambda i: i % 13, lambda i: 5 - 3 * i)


@harness.case
def masked_scores(number=0):
    rng = random.Random(number)
    rows, columns = rng.choice([(1, 4096), (49, 49), (8, 200), (64, 64), (4, 12)])
    keep = rng.choice([torch.rand(rows, columns) < 0.5, torch.ones(rows, columns).tril(6) > 0])
    keep[:, 0] = True
    mask = torch.where(keep, 0.0, rng.choice(MASKS))
    program = rng.choice(
        [
            lambda q, k, x, mask: x * 0.7 + mask,
            lambda q, k, x, mask: q @ k * 0.25 + mask,
            lambda q, k, x, mask: torch.addmm(mask, q, k),
            lambda q, k, x, mask: torch.where(mask < 0, mask, (q @ k).tanh()),
            lambda q, k, x, mask: (x + mask).float().log_softmax(-1).to(x.dtype),
        ]
    )
    return program, (torch.randn(rows, 16), torch.randn(16, columns), torch.randn(keep.shape), mask)


def afterwards(number):
    return AFTERWARDS[number % len(AFTERWARDS)]


@harness.case
def ranked_scores(number=0):
    rng = random.Random(number)
    columns, places = rng.choice([(1000, 1), (200, 1), (200, 4), (48, 48)])

    def program(x, w):
        scores = x @ w
        if places == 1:
            best = scores.argmax(-1, keepdim=True)
        elif places < columns:
            best = scores.topk(places).indices
        else:
            best = scores.sort(descending=True).indices
        return scores, afterwards(number)(best)

    return program, (torch.randn(128, 32), torch.randn(32, columns))

import time

import torch

import harness


@harness.case(tags=["small"])
def right(n=4):
    return torch.matmul, (torch.randn(n, 8), torch.randn(8, n))


@harness.case
def wrong():
    return (lambda x: (x + 1, x.cos())), (torch.randn(8),)


@harness.case
def not_finite():
    return (lambda x: x.sqrt() if torch.compiler.is_exporting() else x.abs()), (torch.randn(8),)


@harness.case
def overflows():
    return torch.exp, (torch.full([2], 20.0),)


@harness.case
def unknown_operation():
    return (lambda x: torch.special.zeta(x, x)), (torch.ones(2) + 1,)


@harness.case
def returns_one_value():
    return torch.ones(2)


@harness.case
def out_of_memory():
    raise MemoryError


@harness.case
def hangs():
    time.sleep(600)

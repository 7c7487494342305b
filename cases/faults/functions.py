"""Reduced cases of the faults in functions.toml."""

import torch
import torch.nn.functional as F

import harness


@harness.case
def power():
    return torch.pow, (torch.tensor([-2.0, -3.0]), torch.tensor([3.0, 2.0]))


@harness.case
def logcumsumexp():
    return (lambda x: x.logcumsumexp(0)), (torch.tensor([100.0, 101.0]),)


@harness.case
def logsigmoid():
    return F.logsigmoid, (torch.tensor([-200.0, -100.0]),)


@harness.case
def asinh():
    return torch.asinh, (torch.tensor([-1e4]),)


@harness.case
def sinh():
    return torch.sinh, (torch.tensor([1e-7, 1e-6, 1e-5]),)


@harness.case
def atan2():
    return torch.atan2, (torch.zeros(1), torch.zeros(1))


@harness.case
def kl_div():
    inputs = torch.tensor([-1.0, -0.5]), torch.tensor([0.0, 1.0])
    return (lambda x, target: F.kl_div(x, target, reduction="none")), inputs


@harness.case
def log10():
    return torch.log10, (torch.tensor([2.0]),)


@harness.case
def fmin():
    return torch.fmin, (torch.randn(2), torch.randn(2, 1))

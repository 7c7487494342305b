"""Reduced cases of the faults in updates.toml."""

import torch

import harness


@harness.case
def old_value():
    def program(cache, rows):
        before = cache.clone()
        cache.add_(rows)
        return before

    return program, tuple(torch.randn(2, 4))


@harness.case
def counter():
    return torch.Tensor.add_, tuple(torch.randint(9, (2, 2)))


@harness.case
def negative_index():
    inputs = torch.randn(4, 8), torch.tensor([2, -1]), torch.randn(2, 8)
    return (lambda x, index, rows: x.index_put((index,), rows)), inputs


@harness.case
def paged_write():
    def program(cache, page, rows):
        return cache.select(1, 1).index_put((page,), rows)

    cache = harness.dynamic(torch.randn(3, 2, 100), 0)
    return program, (cache, torch.tensor([2, 0]), torch.randn(2, 100))


@harness.case
def many_rows(heads=32, rows=100, width=100):
    def program(cache, position, new):
        cache[:, :, position] = new

    cache, new = torch.randn(1, heads, rows + 1, width), torch.randn(1, heads, rows, width)
    return program, (cache, torch.arange(rows), new)


@harness.case
def last_axis():
    def program(x, index, rows):
        return x.scatter_reduce(-1, index, rows, "sum")

    return program, (torch.ones(1, 1), torch.tensor([[0]]), torch.ones(1, 1))


@harness.case
def empty_mask():
    inputs = torch.ones(2, 2), torch.tensor([False, False]), torch.ones(2)
    return (lambda x, mask, row: x.index_put((mask,), row, accumulate=True)), inputs


@harness.case
def last_column():
    return (lambda x, new: x.select_scatter(new, 1, -1)), (torch.randn(4, 6), torch.randn(4))

"""Scatters and gathers: KV caches and embedding tables."""

import torch
import torch.nn.functional as F
from inputs import Case, activations
from torch import Tensor

import harness


def _places(count: int, size: int, indices: str) -> Tensor:
    """`indices` is unique, edges (the first and last place among them) or duplicate."""
    places = torch.randperm(size)[:count]
    if indices == "edges":
        inner = torch.randperm(size - 2)[: max(count - 2, 0)] + 1
        return torch.cat([torch.tensor([size - 1, 0]), inner])[:count]
    return {"unique": places, "duplicate": places[torch.arange(count) // 2]}[indices]


@harness.case
def paged_cache_write(
    pages: int, layers: int, layer: int, heads: int, page_size: int, head_dim: int, flat: bool
) -> Case:
    """One token's keys go into one layer of a cache whose page count is dynamic.

    With `flat`, the same rows are written through a two-dimensional view of the whole cache.
    """

    def program(cache: Tensor, where: Tensor, rows: Tensor) -> None:
        page, head, offset = where[:, 0], where[:, 1], where[:, 2]
        if flat:
            slot = ((page * layers + layer) * 2 * heads + head) * page_size + offset
            cache.view(-1, head_dim)[slot] = rows
        else:
            cache[:, layer, 0][page, head, offset] = rows

    cache = harness.dynamic(activations(pages, layers, 2, heads, page_size, head_dim), 0)
    page, offset = (torch.randint(size, (1,)).expand(heads) for size in (pages, page_size))
    where = torch.stack([page, torch.arange(heads), offset], dim=1).int()
    return program, (cache, where, activations(heads, head_dim))


@harness.case
def slot_cache_write(
    slots: int,
    tokens: int,
    heads: int,
    head_dim: int,
    indices: str = "unique",
    dynamic: bool = True,
) -> Case:
    """Tokens go to any slots of a flat cache, as in vLLM."""

    def program(cache: Tensor, slot: Tensor, rows: Tensor) -> None:
        cache[slot] = rows

    cache = activations(slots, heads, head_dim)
    return program, (
        harness.dynamic(cache, 0) if dynamic else cache,
        _places(tokens, slots, indices),
        activations(tokens, heads, head_dim),
    )


@harness.case
def static_cache_write(
    length: int, tokens: int, heads: int, head_dim: int, indices: str = "unique"
) -> Case:
    """Keys and values go to positions of two fixed caches, as in Hugging Face's StaticCache."""

    def program(keys: Tensor, values: Tensor, position: Tensor, k: Tensor, v: Tensor) -> None:
        keys[:, :, position] = k
        values[:, :, position] = v

    caches = (activations(1, heads, length, head_dim) for _ in range(2))
    new = (activations(1, heads, tokens, head_dim) for _ in range(2))
    return program, (*caches, _places(tokens, length, indices), *new)


@harness.case
def cache_append(length: int, heads: int, head_dim: int) -> Case:
    """One more token on a cache of dynamic length, as in Hugging Face's DynamicCache."""

    def program(cache: Tensor, new: Tensor) -> Tensor:
        return torch.cat([cache, new], dim=2)

    cache = harness.dynamic(activations(1, heads, length, head_dim), 2)
    return program, (cache, activations(1, heads, 1, head_dim))


@harness.case
def paged_cache_read(
    pages: int, used: int, heads: int, page_size: int, head_dim: int, indices: str = "unique"
) -> Case:
    """A sequence's keys and values, gathered through its page table."""

    def program(cache: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = cache[table].permute(1, 2, 0, 3, 4).flatten(2, 3)
        return keys, values

    cache = harness.dynamic(activations(pages, 2, heads, page_size, head_dim), 0)
    return program, (cache, _places(used, pages, indices))


@harness.case
def decode_step(slots: int, heads: int, head_dim: int, std: float = 1.0) -> Case:
    """Writes a key into a cache of dynamic size, and returns the query's scores against it."""

    def program(cache: Tensor, slot: Tensor, key: Tensor, query: Tensor) -> Tensor:
        cache[slot] = key
        return query @ cache.permute(1, 2, 0)

    cache = harness.dynamic(activations(slots, heads, head_dim, std=std), 0)
    key, query = activations(1, heads, head_dim, std=std), activations(heads, 1, head_dim, std=std)
    return program, (cache, torch.randint(slots, (1,)), key, query)


@harness.case
def embedding(vocabulary: int, features: int, tokens: int, indices: str = "unique") -> Case:
    def program(ids: Tensor, table: Tensor) -> Tensor:
        return F.embedding(ids, table)

    table = activations(vocabulary, features, std=0.02)
    return program, (_places(tokens, vocabulary, indices)[None], table)


@harness.case
def pick_token(batch: int, tokens: int, features: int) -> Case:
    """Each sequence's hidden state at one position."""

    def program(hidden: Tensor, position: Tensor) -> Tensor:
        return hidden.gather(1, position[:, None, None].expand(-1, 1, features))

    return program, (activations(batch, tokens, features), torch.randint(tokens, (batch,)))


@harness.case
def unpatchify(side: int, patch: int, channels: int) -> Case:
    def program(x: Tensor) -> Tensor:
        grid = x.reshape(1, side, side, patch, patch, channels).permute(0, 5, 1, 3, 2, 4)
        return grid.reshape(1, channels, side * patch, side * patch)

    return program, (activations(1, side * side, patch * patch * channels),)

"""Shadow values for the tensors of the eager program.

A lane is one extra evaluation of the program, with its own copy of each tensor. Lane 0 is the
float64 reference. The others are trials: float32 evaluations with random rounding errors injected,
whose distance from the reference is the spread. Lanes are kept per storage, not per tensor, so
views and in-place updates need no special handling.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from harness.frontend.worker.dtypes import QUANTISED

REFERENCE = 0
# Bits of an element's tag. Higher bits hold its group of acceptable values (see choices.py).
COMPUTED = 1
DUPLICATED = 2
AFTER_TIE = 4  # it depends on which of several nearly equal scores won
OPEN_SIDE = 8  # it depends on which side of a step a quantised value took
GROUP_SHIFT = 4
_BYTES = (torch.uint8, torch.int8)


@dataclass
class _Store:
    dtype: torch.dtype
    lanes: list[Tensor]
    tags: Tensor


def lane_type(dtype: torch.dtype, lane: int) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128 if lane == REFERENCE else dtype
    if not dtype.is_floating_point:
        return dtype
    return torch.float64 if lane == REFERENCE or dtype == torch.float64 else torch.float32


class Lanes:
    def __init__(self, trials: int) -> None:
        self.count = 1 + trials
        self._stores = WeakIdKeyDictionary()

    def is_pristine(self, tensor: Tensor) -> bool:
        """Returns True for an input or weight that was never written to: its lanes are equal."""
        return self._store(tensor) is None

    def get(self, tensor: Tensor, lane: int) -> Tensor:
        if store := self._store(tensor):
            values = _window(store.lanes[lane], tensor)
            if store.dtype == tensor.dtype:
                return values
            return values.to(store.dtype).view(tensor.dtype).to(lane_type(tensor.dtype, lane))
        return tensor.to(lane_type(tensor.dtype, lane))

    def tags(self, tensor: Tensor) -> Tensor:
        if store := self._store(tensor):
            tags = _window(store.tags, tensor)
            if store.dtype == tensor.dtype:
                return tags
            # A group has the other type's values.
            return torch.where(tags >> GROUP_SHIFT > 0, COMPUTED | tags & OPEN_SIDE, tags)
        is_bit_cast = tensor.untyped_storage() in self._stores
        return torch.tensor(COMPUTED * is_bit_cast, dtype=torch.int32).expand(tensor.shape)

    def spread(self, tensor: Tensor) -> Tensor:
        """Returns the trials' distance from the reference: its RMS, or the most if in steps."""
        total = torch.zeros(tensor.shape, dtype=torch.float64)
        if self.is_pristine(tensor):
            return total
        reference = self.get(tensor, REFERENCE).double()
        for lane in range(1, self.count):
            error = (self.get(tensor, lane).double() - reference).nan_to_num_(0.0, 0.0, 0.0)
            if tensor.is_floating_point() and tensor.dtype not in QUANTISED:
                total.addcmul_(error, error, value=1 / (self.count - 1))
            else:
                torch.maximum(total, error.square_(), out=total)
        return total.sqrt_()

    def assign(self, tensor: Tensor, values: list[Tensor], tags: Tensor) -> None:
        storage = tensor.untyped_storage()
        whole = torch.empty(0, dtype=tensor.dtype).set_(storage)
        if tensor.is_contiguous() and tensor.numel() == whole.numel():
            lanes = [
                value.to(lane_type(tensor.dtype, lane)).reshape(-1).contiguous()
                for lane, value in enumerate(values)
            ]
            flat_tags = tags.expand(tensor.shape).reshape(-1).clone()
            self._stores[storage] = _Store(tensor.dtype, lanes, flat_tags)
            return
        store = self._store(tensor)
        if store is None or store.tags.numel() != whole.numel():
            lanes = [whole.to(lane_type(tensor.dtype, n), copy=True) for n in range(self.count)]
            store = _Store(tensor.dtype, lanes, torch.zeros(whole.shape, dtype=torch.int32))
            self._stores[storage] = store
        elif store.dtype != tensor.dtype:
            lanes = [self.get(whole, lane) for lane in range(self.count)]
            store = self._stores[storage] = _Store(tensor.dtype, lanes, self.tags(whole))
        for flat, value in zip([*store.lanes, store.tags], [*values, tags], strict=True):
            _window(flat, tensor).copy_(value)

    def _store(self, tensor: Tensor) -> _Store | None:
        store: _Store | None = self._stores.get(tensor.untyped_storage())
        fits = store and (store.dtype == tensor.dtype or _are_codes(store.dtype, tensor.dtype))
        return store if fits else None


def _are_codes(*dtypes: torch.dtype) -> bool:
    """An fp8 tensor is often moved as bytes. Each lane has its own codes, so it can be too."""
    return not {*dtypes}.isdisjoint(QUANTISED) and not {*dtypes}.isdisjoint(_BYTES)


def _window(flat: Tensor, like: Tensor) -> Tensor:
    offset = flat.storage_offset() + like.storage_offset()
    return flat.as_strided(like.shape, like.stride(), offset)

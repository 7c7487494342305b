import ml_dtypes
import numpy as np
import pytest
import safetensors

from harness.core.number_types import BY_MLIR, NUMBER_TYPES


@pytest.mark.parametrize("each", NUMBER_TYPES, ids=lambda each: each.name)
def test_the_table_agrees_with_the_libraries(each):
    assert (each.dtype.name, each.dtype.itemsize) == (each.name, each.bytes)
    assert each.in_numpy == (each.dtype.type.__module__ == "numpy")
    assert BY_MLIR[each.mlir] is each
    if each.eps:
        info = ml_dtypes.finfo(each.dtype)
        known = info.min, info.max, info.eps, info.smallest_normal
        assert (each.lowest, each.largest, each.eps, each.smallest_normal) == tuple(
            map(float, known)
        )
    elif each.name != "bool":
        assert (each.lowest, each.largest) == (np.iinfo(each.dtype).min, np.iinfo(each.dtype).max)
    if each.torch:
        import torch  # not at collection, where every worker would pay for it
        from safetensors.torch import save

        ((_, saved),) = safetensors.deserialize(
            save({"x": torch.ones(1, dtype=getattr(torch, each.torch))})
        )
        assert (saved["dtype"], bytes(saved["data"])) == (
            each.safetensors,
            np.ones(1, each.dtype).tobytes(),
        )

"""Reads what PyTorch has saved."""

import pickle
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten_with_path

from harness.values.errors import CellError
from harness.values.status import Status


def tensors_in(path: Path) -> dict[str, Tensor]:
    """A failure's cause is the end of a sentence about the file."""
    try:
        with path.open("rb") as file:
            loaded = torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises anything
        has_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        problem = "holds objects that only running its code could load"
        cause = problem if has_code else "is not a whole file that torch.save wrote"
        raise CellError(Status.CASE_ERROR, f"{cause}. Save plain tensors") from error
    found = {
        ".".join(str(getattr(k, "key", getattr(k, "idx", k))) for k in keys) or "0": leaf
        for keys, leaf in tree_flatten_with_path(loaded)[0]
        if isinstance(leaf, Tensor)
    }
    if not found:
        raise CellError(Status.CASE_ERROR, "holds no tensor. Save plain tensors")
    return {name: tensor.detach().to_dense() for name, tensor in found.items()}

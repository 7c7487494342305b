"""Writes harvested pieces as a case file, and saves the tensors that cannot be randomised."""

import collections
import json
import math
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, fx

from harness.core.errors import CellError
from harness.core.graph import HARVEST_CASES, HARVEST_FAMILIES, HARVEST_FORMAT, HARVEST_TENSORS
from harness.core.status import Status
from harness.frontend.worker.dtypes import NARROW, is_cast_by_variants
from harness.frontend.worker.harvest import Piece

_HEAD = f'''"""Written by `numerics harvest`. Edit it freely."""

from pathlib import Path

import torch
from safetensors import safe_open

import harness

aten = torch.ops.aten


def saved(name):
    with safe_open(Path(__file__).with_name("{HARVEST_TENSORS}"), "pt") as file:
        return file.get_tensor(name)


def like(shape, mean, std):
    return torch.randn(shape) * std + mean
'''
# Values below this indicate a mask, which random values cannot replace.
_MASK = -1e4


def write(pieces: list[Piece], directory: Path, *, activations: bool) -> None:
    if not pieces:
        cause = "the program has no convolution, matmul, attention, scatter or norm to harvest"
        raise CellError(Status.UNSUPPORTED, cause)
    tensors: dict[str, Tensor] = {}
    seen: collections.Counter[str] = collections.Counter()
    texts = [_HEAD]
    for piece in pieces:
        largest = [v.shape for v in piece.operands.values() if isinstance(v, Tensor)][:2]
        name = "_".join([piece.name, *("x".join(map(str, shape)) for shape in largest if shape)])
        seen[name] += 1
        name += f"_{seen[name]}" * (seen[name] > 1)
        texts.append(_case(piece, name, tensors, activations=activations))
    (directory / HARVEST_CASES).write_text("\n\n".join(texts), "utf-8")
    (directory / HARVEST_FAMILIES).write_text(json.dumps([piece.family for piece in pieces]))
    save_file(tensors, directory / HARVEST_TENSORS, {"numerics_format": str(HARVEST_FORMAT)})


def _case(piece: Piece, name: str, tensors: dict[str, Tensor], *, activations: bool) -> str:
    given = {node: value for node, value in piece.operands.items() if isinstance(value, Tensor)}
    names = {node: f"{'w' if node in piece.weights else 'x'}{i}" for i, node in enumerate(given)}
    others = len(piece.places) - 1
    about = piece.places[0] + f", and {others} more like it" * bool(others)
    lines = [f"@harness.case(tags=[{piece.family!r}])", f"def {name}():", f"    {about!r}"]
    for node, value in given.items():
        if not activations and _can_be_random(value):
            std, mean = torch.std_mean(value.float())
            source = f"like({tuple(value.shape)}, mean={mean:.3g}, std={std:.3g})"
        else:
            tensors[f"{name}.{names[node]}"] = value.detach().contiguous().clone()
            source = f'saved("{name}.{names[node]}")'
        lines.append(f"    {names[node]} = {source}")

    inputs = [names[node] for node in given if node not in piece.weights]
    lines += ["", f"    def program({', '.join(inputs)}):"]
    floating = [node for node, value in given.items() if is_cast_by_variants(value)]
    # A narrow type in the graph comes from the variant, and a wide one from the model itself.
    own_type = f"{names[floating[0]]}.dtype" if floating else "torch.float16"
    values = (node.meta.get("val") for node in piece.nodes[0].graph.nodes)
    is_mixed = any(getattr(value, "dtype", None) in NARROW for value in values)
    for node in floating:
        names[node] += ".float()" * (is_mixed and node.meta["val"].dtype == torch.float32)
    for index, node in enumerate(piece.nodes):
        names[node] = f"y{index}"
        target = "return" if node is piece.nodes[-1] else f"{names[node]} ="
        lines.append(f"        {target} {_call(node, names, piece.operands, own_type)}")
    listed = ", ".join(inputs) + "," * (len(inputs) == 1)
    return "\n".join([*lines, "", f"    return program, ({listed})", ""])


def _can_be_random(value: Tensor) -> bool:
    """Returns whether random values will do: not for indices, codes, masks or variances."""
    if not is_cast_by_variants(value) or value.numel() < 2 or value.min() <= _MASK:
        return False
    std, mean = torch.std_mean(value.float())
    return bool(std.isfinite()) and not (value.dim() == 1 and value.min() > 0 and mean < 6 * std)


def _call(node: fx.Node, names: dict[fx.Node, str], known: dict[fx.Node, Any], own: str) -> str:
    def text(value: Any) -> str:
        if isinstance(value, fx.Node):
            return names[value] if value in names else text(known[value])
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, torch.dtype) and value in NARROW:
            return own
        if isinstance(value, torch.device):
            return "torch.device('cpu')"
        has_no_literal = isinstance(value, float) and not math.isfinite(value)
        return f"float('{value}')" if has_no_literal else repr(value)

    words = [*map(text, node.args), *(f"{key}={text(v)}" for key, v in node.kwargs.items())]
    return f"{str(node.target).removesuffix('.default')}({', '.join(words)})"

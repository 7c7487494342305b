"""Writes samples of PyTorch's own operator tests as the source of cases, one for each operator."""

import contextlib
import itertools
import json
import keyword
import operator
import random
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from harness.core.snippet import SAMPLES_FILE, case_source, literal

_MOST_SAMPLES, _MOST_ELEMENTS = 48, 2000
_EXACT_TYPES = (torch.int64, torch.int32, torch.uint8, torch.int8, torch.bool)
_SHARE_OF_EXACT_TYPES = 0.25
# Their results are undefined, or defined only up to a sign or an order.
_HAS_NO_ONE_ANSWER = re.compile(
    r"empty|resize|^linalg\.(?!.*norm|cross|vecdot)|svd|qr|^lu|cholesky"
)


def write(job: dict[str, Any], directory: Path) -> None:
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db  # takes seconds

    usable = [op for op in op_db if not _HAS_NO_ONE_ANSWER.search(op.name)]
    random.Random(job["seed"]).shuffle(usable)
    rng, start = random.Random(f"{job['seed']} {job['start']}"), job["start"]
    chosen = (usable[place % len(usable)] for place in range(start, start + job["count"]))
    cases = [case for op in chosen if (case := _case_of(op, rng))]
    (directory / SAMPLES_FILE).write_text(json.dumps(cases), "utf-8")


def _case_of(op: Any, rng: random.Random) -> tuple[str, str] | None:
    supported = op.supported_dtypes("cpu")
    exact = [dtype for dtype in _EXACT_TYPES if dtype in supported]
    is_exact = exact and (rng.random() < _SHARE_OF_EXACT_TYPES or torch.float32 not in supported)
    name = "op_" + re.sub(r"\W+", "_", op.name.removeprefix("nn.functional.")).strip("_")
    torch.manual_seed(rng.getrandbits(32))
    samples = []
    with contextlib.suppress(Exception):  # some need a library or a type that is not here
        dtype = rng.choice(exact) if is_exact else torch.float32
        # The method `sample_inputs` would give every hunt the same values.
        drawn = op.sample_inputs_func(op, "cpu", dtype, False)
        samples = list(itertools.islice(drawn, _MOST_SAMPLES))
    for sample in rng.sample(samples, len(samples))[:4]:
        for callee in _spellings_of(op.name):
            with contextlib.suppress(Exception):  # it is not that function, or has no source
                return name, _source(name, callee, op, sample)
    return None


def _spellings_of(name: str) -> Iterator[str]:
    for home in ("", "Tensor.", "ops.aten."):
        with contextlib.suppress(AttributeError):
            if callable(operator.attrgetter(home + name)(torch)):
                yield f"torch.{home}{name}".replace("torch.nn.functional.", "F.")


def _source(name: str, callee: str, op: Any, sample: Any) -> str:
    """Raises unless the source gives the operator's shapes, and draws no random numbers."""
    inputs: dict[str, str] = {}

    def text(value: Any) -> str:
        if isinstance(value, Tensor):
            inputs[variable := f"x{len(inputs)}"] = _tensor_source(value)
            return variable
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, tuple):
            return f"({''.join(f'{text(each)}, ' for each in value)})"
        return repr(value) if isinstance(value, str) else literal(value)

    words = [text(each) for each in (sample.input, *sample.args)]
    words += [f"{k}={text(v)}" for k, v in sample.kwargs.items() if not keyword.iskeyword(k)]
    source = case_source(name, inputs, [f"return {callee}({', '.join(words)})"])

    scope: dict[str, Any] = {"torch": torch, "F": torch.nn.functional}
    exec(source.removeprefix("@harness.case"), scope)
    program, given = scope[name]()
    state = torch.get_rng_state()
    results = tree_leaves(program(*given))
    if not (inputs and torch.equal(state, torch.get_rng_state()) and all(map(_is_plain, results))):
        raise ValueError
    own = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
    if not any(r.numel() for r in results) or [r.shape for r in results] != [r.shape for r in own]:
        raise ValueError
    return source


def _is_plain(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    return is_dense and not value.is_complex() and value.dtype != torch.float64


def _tensor_source(tensor: Tensor) -> str:
    if not _is_plain(tensor) or tensor.numel() > _MOST_ELEMENTS:
        raise ValueError
    values = tensor.flatten().tolist()
    if tensor.is_floating_point():
        values = [float(f"{value:.5g}") for value in values]
    typed = f", dtype={tensor.dtype}" * (tensor.dtype != torch.float32)
    return f"torch.tensor({literal(values)}{typed}).reshape({list(tensor.shape)})"

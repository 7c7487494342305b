"""The worker's job for `bisect passes`: computes what a bundle's program, at any phase, gives."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload

from harness.core.bundle import Bundle, Facts
from harness.core.errors import CellError
from harness.core.expected import Expected
from harness.core.status import Status
from harness.frontend.worker import inner_errors, operations, rounding
from harness.frontend.worker.accumulation import terms_in_sequence
from harness.frontend.worker.dtypes import NARROW, to_numpy
from harness.frontend.worker.lockstep import YardstickMode
from harness.frontend.worker.readers.errors import Undefined
from harness.frontend.worker.readers.program import case_of
from harness.frontend.worker.user_code import as_cell_error


class _AsWritten(YardstickMode):
    """Rounds each operation to its type, and gives a narrow sum the error of adding in sequence.

    That error is drawn at its usual size, since really adding in sequence could take hours.
    """

    def __init__(self) -> None:
        super().__init__()
        self.narrow_sum: tuple[int, str | None] = 0, None  # the longest one's terms, and in words
        self._noise = rounding.Noise()

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        terms = terms_in_sequence()
        if terms < 2 or not isinstance(result, Tensor) or result.dtype not in NARROW:
            return result
        arguments = operations.named_arguments(func, args, kwargs or {})
        if not (errors := inner_errors.sum_errors(func, arguments, result)):
            return result
        self.narrow_sum = max(self.narrow_sum, (terms, inner_errors.narrow_sum(result.dtype)))
        wide = {k: v.float() if _is_narrow(v) else v for k, v in arguments.items()}
        wide |= {name: self._noise.perturbed(wide[name], error) for name, error in errors.items()}
        wide |= {"dtype": torch.float32} if wide.get("dtype") else {}
        noisy = self._noise.perturbed(operations.call(func, wide), max(errors.values()))
        return noisy.to(result.dtype)


def _is_narrow(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in NARROW


def write_outputs(job: dict[str, Any], directory: Path) -> None:
    """Writes the outputs as a bundle's yardstick. Undefined behaviour is a `run-error`."""
    bundle, mode = Bundle.open(Path(job["bundle"])), _AsWritten()
    try:
        with as_cell_error(Status.UNSUPPORTED), torch.no_grad():
            case = case_of(bundle, "the IR", Path(job["lowered"]))
            with mode:
                outputs = case.function(*case.inputs)
    except Undefined as error:
        raise CellError(Status.RUN_ERROR, error.cause) from error
    arrays = [Expected(str(n), np.zeros(0), to_numpy(each)) for n, each in enumerate(outputs)]
    Bundle.write(directory, "", [], arrays, Facts(allowance=mode.narrow_sum[1]), None)

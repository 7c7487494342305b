"""The operations that can be read. To add a dialect, list its module's `HANDLERS` here."""

from harness.frontend.worker.readers import linalg, structure, torch_dialect
from harness.frontend.worker.readers.interpreter import Handler
from harness.frontend.worker.readers.onnx import dialect as onnx
from harness.frontend.worker.readers.stablehlo import dialect as stablehlo

HANDLERS: dict[str, Handler] = {
    **onnx.HANDLERS,
    **stablehlo.HANDLERS,
    **structure.HANDLERS,
    **linalg.HANDLERS,
    **torch_dialect.HANDLERS,
}

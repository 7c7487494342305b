"""The operations that can be read. To add a dialect, list its module's `HANDLERS` here."""

from harness.frontend.worker.readers import linalg, structure, torch_dialect
from harness.frontend.worker.readers.interpreter import Handler

HANDLERS: dict[str, Handler] = {
    **structure.HANDLERS,
    **linalg.HANDLERS,
    **torch_dialect.HANDLERS,
}

"""Pickles an in-memory program, so that the PyTorch worker can load it as a case."""

import sys
import threading
from pathlib import Path
from typing import Any

import cloudpickle

from harness.core.errors import UsageError

PICKLE_FILE = "case.pickle"
_registering = threading.Lock()


def pickled_case(program: Any, inputs: Any, defined_at: tuple[str, int], directory: Path) -> Path:
    # The PyTorch worker may be unable to import a test module, or would import it unpatched.
    module = sys.modules.get(getattr(program, "__module__", None) or "")
    file = getattr(module, "__file__", None)
    with _registering:
        registered = cloudpickle.list_registry_pickle_by_value()
        by_value = module and file and "-packages" not in file and module.__name__ not in registered
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            data: bytes = cloudpickle.dumps(((program, inputs), defined_at))
        except Exception as error:  # pickling raises whatever an object's own hooks raise
            raise UsageError(
                f"the program cannot be sent to a child process ({error}). Build it inside a "
                "function marked with @harness.case instead."
            ) from None
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(module)
    (directory / PICKLE_FILE).write_bytes(data)
    return directory / PICKLE_FILE

"""Keeps the traceback of an internal error in a file, so that its message can be one line."""

import os
import sys
import tempfile
import traceback


def kept(log: str | BaseException) -> str:
    """Writes the log, and returns the words that say where it is."""
    text = log if isinstance(log, str) else "".join(traceback.format_exception(log))
    try:
        descriptor, name = tempfile.mkstemp(".log", "numerics-error-")
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        print(text, file=sys.stderr)
        return "its traceback is on standard error"
    return f"its traceback is in {name}"

"""The optional packages that reading ONNX and StableHLO needs, and PyTorch's operator tests."""

import importlib.util

PACKAGES = {"onnx": ("onnx", "onnxruntime"), "stablehlo": ("jaxlib",), "hunt": ("expecttest",)}


def why_missing(extra: str) -> str | None:
    """Returns which package of the extra is missing, and the command that installs it."""
    for package in PACKAGES[extra]:
        if importlib.util.find_spec(package) is None:
            return f"{package} is not installed; run pip install 'numerics-harness[{extra}]'"
    return None

"""Evaluates ONNX, as a model or as the ONNX dialect, with `onnx.reference` for kernels."""

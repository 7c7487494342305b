"""Imports cases from files: MLIR, tensors, and iree-test-suites."""

"""Cases that come as files, with no PyTorch program: MLIR, tensors, and IREE's test suites."""

"""The PyTorch frontend: declares and finds cases, and builds their bundles."""

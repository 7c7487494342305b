"""Cells as tests. pytest's hooks are in `numerics_harness`, and `-p` of this name loads them."""

pytest_plugins = ["numerics_harness.pytest_plugin"]

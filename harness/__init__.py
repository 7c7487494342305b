"""Compile PyTorch programs with IREE and find out whether the numbers are right."""

from harness.programs.declare import case, dynamic

__all__ = ["case", "dynamic"]

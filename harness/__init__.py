"""Compile PyTorch programs with IREE and find out whether the numbers are right."""

from harness.programs.declare import case, dynamic, per_step
from harness.testing.assertion import assert_matches

__all__ = ["assert_matches", "case", "dynamic", "per_step"]

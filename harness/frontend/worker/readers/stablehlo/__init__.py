"""Evaluates StableHLO, with its reference interpreter from jaxlib for kernels."""

"""Decides whether an output is correct, using only numpy arrays."""

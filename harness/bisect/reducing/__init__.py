"""Reduces a failing cell to the smallest file that fails in the same way."""

"""Evaluates one cell, from case to result."""

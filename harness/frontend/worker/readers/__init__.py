"""Reads MLIR back into a PyTorch program, so that a file has a reference that IREE did not compute.

interpreter.py walks the functions, and dialects.py lists the modules that give operations meaning.
"""

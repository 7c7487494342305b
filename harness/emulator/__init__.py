"""Executes the code of AMD GPUs on a CPU. Imports nothing from the rest of the harness."""

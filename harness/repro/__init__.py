"""Reproducers, which show a fault with IREE's own tools and need nothing of the harness."""

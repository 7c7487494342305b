"""Writes reproducers, which show a fault with IREE's own tools and without the harness."""

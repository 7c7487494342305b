"""Bisections that find what broke a cell. Each tracks one fault and probes through a Prober."""

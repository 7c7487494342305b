"""Searches for what broke a cell. Each holds on to one fault, and probes through one path."""

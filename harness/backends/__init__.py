"""Backends: device discovery and compiler target flags for each kind of hardware."""

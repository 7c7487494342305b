"""Reads a directory of runs as time series, and detects what changed and when."""

"""Runs of many cells: planning, scheduling, diagnosis, shards, clusters and results on disk."""

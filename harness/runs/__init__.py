"""Many cells: planning, scheduling, results on disk and baselines."""

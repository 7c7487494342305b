"""A directory of runs: its series, what changed in them, and since when."""

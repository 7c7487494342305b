"""Searches generated programs for faults, and reduces one of each kind."""

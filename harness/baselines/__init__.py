"""The baseline file, comparing results against it, and updating it."""

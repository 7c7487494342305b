"""Whether an output is right, from numpy arrays alone."""

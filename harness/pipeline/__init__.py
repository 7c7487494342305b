"""One cell, from case to result."""

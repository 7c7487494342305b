"""Reads what people paste about a failure. The text is parsed, and never executed."""

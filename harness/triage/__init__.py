"""Analyses pasted bug reports and logs. The text is parsed, never executed."""

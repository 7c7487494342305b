"""A history, or one run, as static web pages."""

"""Renders a history, or a single run, as static web pages."""

"""Formats results for people: tables, findings and a cell's evidence."""

"""Results as people read them: tables, findings and a cell's evidence."""

"""What people ask of results."""

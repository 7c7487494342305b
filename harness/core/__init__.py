"""Small immutable values that every layer shares."""

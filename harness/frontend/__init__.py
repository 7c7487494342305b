"""Cases: declaring them, finding them, and turning them into bundles."""

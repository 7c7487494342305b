"""Where a bundle is compiled for and executed."""

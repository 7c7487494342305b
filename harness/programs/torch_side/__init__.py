"""The only code that imports torch. It runs in the builder process."""

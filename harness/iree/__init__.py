"""IREE's tools: toolchains, flags, compiling, executing and diagnostics."""

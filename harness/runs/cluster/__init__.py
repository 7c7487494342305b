"""Runs cells on a Dask cluster. `client` runs in the `numerics` process, `tasks` on workers."""

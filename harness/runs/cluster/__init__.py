"""The same cells on a Dask cluster. `client` runs with the command, and `tasks` on workers."""

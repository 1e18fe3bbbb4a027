"""Where work runs: threads or a Dask cluster, their memory, and progress."""

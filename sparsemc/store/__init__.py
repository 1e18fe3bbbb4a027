"""Everything that is written to disk, in Zarr."""

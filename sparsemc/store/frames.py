"""Saving a Dask DataFrame as Parquet parts. Its own `to_parquet` reaches S3 only through s3fs."""

from pathlib import Path
from typing import Any

from sparsemc.store.files import replacing
from sparsemc.store.locations import Location


def saving_frame(frame: Any, folder: Location) -> Any:
    """Return a Dask collection that, once computed, has written each partition where it was."""
    named = frame.rename(columns=str)
    return named.map_partitions(_write_part, folder, bool(frame.index.name), meta=("lines", "int64"))


def _write_part(part: Any, folder: Location, with_index: bool, partition_info: Any = None) -> int:
    if isinstance(folder, Path):
        # A worker that cannot see the folder must fail, and not make one that nobody reads.
        folder.stat()
    with replacing(folder / f"part.{partition_info['number']}.parquet") as staged:
        part.to_parquet(staged, index=with_index)
    return len(part)

"""Saving a Dask DataFrame as Parquet parts. Its own `to_parquet` reaches S3 only through s3fs."""

from typing import Any

from sparsemc.store.files import check_visible, replacing
from sparsemc.store.locations import Location


def saving_frame(frame: Any, folder: Location) -> Any:
    """Return a Dask collection that, once computed, has written each partition where it was."""
    named = frame.rename(columns=str)
    return named.map_partitions(_write_part, folder, meta=("lines", "int64"))


def _write_part(part: Any, folder: Location, partition_info: Any = None) -> int:
    check_visible(folder)
    with replacing(folder / f"part.{partition_info['number']}.parquet") as staged:
        part.to_parquet(staged, index=any(part.index.names))
    return len(part)

"""ORC files. Arrow decodes them, but for timestamps that its nanoseconds cannot hold, such as the year 9999."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, BinaryIO

import pyarrow as pa

from sparsemc.ingestion.tables import SAMPLE_LINES, Columns, Table, piece_lines, typed_table
from sparsemc.store.locations import Location

# In microseconds from 1970. Nanoseconds in an int64 reach from 1677 to 2262.
_ARROW_REACH = 2**63 // 1000


def _microseconds(seconds: int, nanoseconds: int, zone: object) -> int:
    return seconds * 1_000_000 + nanoseconds // 1000


def orc_table(source: str, file: BinaryIO, path: Location) -> Table | None:
    from pyarrow import dataset

    fragment = dataset.OrcFileFormat().make_fragment(pa.PythonFile(file, "r"))
    schema = fragment.physical_schema

    def read(positions: Sequence[int], step: int) -> Iterator[Columns]:
        names = [schema.names[k] for k in positions]
        # Opened again, since Arrow reads ahead on another thread.
        with path.open("rb") as again:
            timestamps = (name for name in names if pa.types.is_timestamp(schema.field(name).type))
            far = {
                name: reader for name in timestamps if (reader := _far_timestamps(again, name)) is not None
            }
            others = [name for name in names if name not in far]
            for batch in fragment.to_batches(
                columns=others, batch_size=step, batch_readahead=0, use_threads=False
            ):
                yield [
                    pa.array([cell for (cell,) in far[name].read(len(batch))], pa.timestamp("us"))
                    if name in far
                    else batch.column(name)
                    for name in names
                ]

    def pieces(positions: Sequence[int]) -> Iterator[Columns]:
        return read(positions, piece_lines((schema.types[k] for k in positions), positions))

    if not (lines := fragment.count_rows()):
        return None
    return typed_table(source, schema.names, lines, lambda k: next(read([k], SAMPLE_LINES))[0], pieces)


def _far_timestamps(file: BinaryIO, name: str) -> Any:
    """Return pyorc's reader of a column, which is ten times slower, if the file's statistics show a need for it."""
    import pyorc

    kinds = pyorc.TypeKind.TIMESTAMP, pyorc.TypeKind.TIMESTAMP_INSTANT
    converters: Any = dict.fromkeys(kinds, SimpleNamespace(from_orc=_microseconds, to_orc=None))
    reader = pyorc.Reader(file, column_names=[name], converters=converters)
    statistics = reader[reader.schema.fields[name].column_id].statistics
    return (
        reader if any(abs(statistics.get(end, 0)) >= _ARROW_REACH for end in ("minimum", "maximum")) else None
    )

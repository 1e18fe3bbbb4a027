"""Reading a table of the rows' or the columns' features."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.batch import Faults, flags, shown
from sparsemc.ingestion.cleaning import checked_ids, trimmed, undecodable
from sparsemc.ingestion.formats.wide_text import TextTable
from sparsemc.ingestion.infer.header import outline
from sparsemc.ingestion.infer.names import is_index_name, parsed
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import as_known, positions_in_any_spelling, respelled
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.wide import TOTALS, note_repeats
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.strings import StringTable
from sparsemc.options import Options, option
from sparsemc.store.files import ScratchFolder, replacing
from sparsemc.store.mapping import mapped_file
from sparsemc.store.tables import joined_items, write_parquet

log = logging.getLogger(__name__)

Side: TypeAlias = Literal["row", "col"]
NOUNS = {"row": "row", "col": "column"}


@dataclass(frozen=True, kw_only=True)
class FeatureFiles(Options):
    heading = "Reading input"

    row_features: Any = option(
        None,
        "A table with a line for each row: its id, and numbers, categories, lists such as a|b, or short text.",
    )
    col_features: Any = option(None, "Likewise for the columns. An id with no entries is then listed too.")

    def sources(self, reading: Reading) -> "tuple[FeatureSource | None, FeatureSource | None]":
        """Find the files now, so that a job can refuse before it works."""
        as_table = Reading(wide=True, header=True, encoding=reading.encoding)

        def source(given: Any, side: Side) -> FeatureSource | None:
            return None if given is None else FeatureSource(Inputs(given, as_table, has_parts=True), side)

        return source(self.row_features, "row"), source(self.col_features, "col")


@dataclass(frozen=True)
class FeatureSource:
    inputs: Inputs
    side: Side

    def read(self, known: Ids, banned: Array | None = None) -> FeatureTable:
        """`known` are the log's ids on this side. Those whose keys are `banned` are left out."""
        scratch = ScratchFolder(current_runtime().scratch)
        with replacing(path := scratch.path / "features.parquet") as staged, staged.open("wb") as file:
            write_parquet(self._parts(known), file)
        table = FeatureTable(mapped_file(path), scratch)
        table = table.without(banned) if banned is not None and len(banned) else table
        self._check_match(table.ids, known)
        return table

    def _parts(self, known: Ids) -> Iterator[pa.Table]:
        names, seen = list[str](), StringTable()
        for number in range(len(self.inputs.sources)):
            with self._table(number, known) as table:
                if table is None:
                    continue
                names = names or self._chosen_names(table, known)
                if missing := [name for name in names if name not in table.names]:
                    raise InputError(
                        f"{table.source} lacks the column {shown(missing[0])}, which the first part has."
                    )
                for columns, faults in table.parts([list(table.names).index(name) for name in names]):
                    texts = [
                        _as_text(cells, name, table.source, faults)
                        for cells, name in zip(columns, names, strict=True)
                    ]
                    yield self._checked(table.source, columns[0], texts, faults, known, seen).rename_columns(
                        names
                    )
        if not seen.count:
            raise InputError(f"{self.inputs.names} has no lines of features.")

    @contextlib.contextmanager
    def _table(self, number: int, known: Ids) -> Iterator[Table | None]:
        with self.inputs.contents(number) as (found, _):
            if not isinstance(found, Table | None):
                raise InputError(
                    f"{self.inputs.names} must be a table, with ids in one column and features in others."
                )
            if not (isinstance(found, TextTable) and _lacks_header(found, known)):
                yield found
                return
        with self.inputs.read_as(header=False).contents(number) as (found, _):
            yield found

    def _chosen_names(self, table: Table, known: Ids) -> list[str]:
        """Return the ids' name, and then the features'."""
        names = list(table.names)
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{table.source} has two columns named {shown(twice[0])}. Rename one.")
        named = [
            k for k, name in enumerate(names) if parsed(name).role == self.side or parsed(name).word == "id"
        ]
        first = next((k for k, name in enumerate(names) if not is_index_name(name)), 0)
        candidates = [*sorted(named, key=lambda k: parsed(names[k]).preference), first, 0]
        samples = (pa.array(table.sample[k], pa.large_string()) for k in candidates)
        matches = [
            np.count_nonzero(positions_in_any_spelling(one.unique(), known.positions) >= 0) for one in samples
        ]
        best = next(k for k, count in zip(candidates, matches, strict=True) if 2 * count >= max(matches))
        best = best if max(matches) else min(candidates[: len(named) + 1])
        features = [name for k, name in enumerate(names) if k != best and not is_index_name(name)]
        if not features:
            raise InputError(f"{table.source} has only ids. Add columns of features, or check its separator.")
        listed = ", ".join(map(shown, features[:10])) + ", ..." * (len(features) > 10)
        log.info(
            "%s: the %s ids are %s, and the features %s.",
            table.source,
            NOUNS[self.side],
            shown(names[best]),
            listed,
        )
        return [names[best], *features]

    def _checked(
        self,
        source: str,
        id_cells: pa.Array,
        texts: Sequence[pa.Array],
        faults: Faults,
        known: Ids,
        seen: StringTable,
    ) -> pa.Table:
        kept = np.flatnonzero(np.any([flags(cells.is_valid()) for cells in texts], axis=0))
        faults = faults.of_lines(kept)
        ids = checked_ids(id_cells.take(kept), source, NOUNS[self.side], faults)
        faults.stop_at_first()
        ids = ids.cast(pa.large_string())
        if known.type != "string":
            ids = pc.if_else(pc.ends_with(ids, ".0"), respelled(ids), ids)
        ids = as_known(ids, known.positions)
        is_total = flags(pc.is_in(pc.ascii_lower(ids), TOTALS)) & (known.positions(ids) < 0)
        faults.note(is_total, lambda k: "a line of totals is no id's. Remove it.")
        note_repeats(
            ids, seen, faults, f"the {NOUNS[self.side]} id {{}} comes twice. Keep one line for each id."
        )
        faults.stop_at_first()
        columns = [ids, *(cells.take(kept) for cells in texts[1:])]
        return pa.Table.from_arrays(columns, list(map(str, range(len(columns)))))

    def _check_match(self, ids: Ids, known: Ids) -> None:
        """A table may cover a few of the log's ids, or be a catalogue of which the log has a few, but not both."""
        is_matched = known.positions(ids.text) >= 0
        matched, noun = int(is_matched.sum()), NOUNS[self.side]
        if 2 * matched < min(len(ids), len(known)):
            raise InputError(
                f"{self.inputs.names}: only {matched:,} of its {len(ids):,} ids are among the log's {len(known):,} "
                f"{noun}s. It has ids like {shown(ids.text[int(np.argmin(is_matched))])}, and the log like "
                f"{shown(known.text[0])}. Give it the same ids, or check that it is not for the other side."
            )
        counts = f"{matched:,}", f"{len(known):,}", noun, f"{len(ids) - matched:,}"
        log.info("%s of the log's %s %ss have features, and %s more have no entries.", *counts)


def _lacks_header(table: TextTable, known: Ids) -> bool:
    first = table.names[0]
    is_like_ids = outline(first) != first and outline(first) in map(outline, table.sample[0])
    return is_like_ids or known.positions(pa.array([first]))[0] >= 0


def _as_text(cells: pa.Array, name: str, source: str, faults: Faults) -> pa.Array:
    try:
        is_list = isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
        text = joined_items(cells) if is_list else cells.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(
            f"{source}: {shown(name)} is of type {cells.type}, which is no feature. Drop it."
        ) from None
    if (is_garbled := undecodable(text)).any():
        faults.note(
            is_garbled,
            lambda k: f"{shown(text[k])} is not UTF-8. Name the file's --encoding, such as cp1252.",
        )
        faults.of_lines(np.flatnonzero(is_garbled)).stop_at_first()
    text = pc.utf8_trim_whitespace(trimmed(text))
    return pc.if_else(pc.equal(text, ""), None, text)

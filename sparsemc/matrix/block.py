"""A CSR block of rows, and how it is stored."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import DamagedError
from sparsemc.execution.cache import Cache
from sparsemc.kernels.entries import count_kept
from sparsemc.matrix.pieces import Home
from sparsemc.store.arrays import read_array, write_group
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import BlockRecord, Snapshot
from sparsemc.store.spills import Spill


@dataclass(frozen=True)
class Block:
    """Columns ascend within a row. `beside` holds further arrays with a number for each entry."""

    indptr: Array
    indices: Array
    data: Array
    beside: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def empty(rows: int) -> "Block":
        return Block(np.zeros(rows + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))

    @staticmethod
    def of_keys(
        keys: Array, rows: int, data: Array | None = None, beside: Mapping[str, Array] | None = None
    ) -> "Block":
        """Return the block whose `cell_keys` are these."""
        indptr = np.append(0, np.cumsum(np.bincount(keys >> 32, minlength=rows)))
        return Block(
            indptr, keys.astype(np.uint32), np.empty(0, np.float32) if data is None else data, beside or {}
        )

    @staticmethod
    def stacked(blocks: Sequence["Block"]) -> "Block":
        """Return the rows of one block after another. One without entries need have nothing beside them."""
        filled = [block for block in blocks if len(block.indices)] or blocks[:1]
        return Block(
            np.concatenate([[0], *(block.degrees for block in blocks)]).cumsum(),
            np.concatenate([block.indices for block in filled]),
            np.concatenate([block.data for block in filled]),
            {name: np.concatenate([block.beside[name] for block in filled]) for name in filled[0].beside},
        )

    @property
    def times(self) -> Array:
        """Each entry's time, or NaN."""
        return self.beside["time"] if "time" in self.beside else np.full(len(self.indices), np.nan)

    @property
    def csr(self) -> tuple[Array, Array, Array]:
        return self.indptr, self.indices, self.data

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def degrees(self) -> Array:
        return np.diff(self.indptr)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.csr, *self.beside.values()))

    def per_entry(self, of_rows: Array) -> Array:
        return np.repeat(of_rows, self.degrees, axis=0)

    def row_sums(self, of_entries: Array) -> Array:
        return np.bincount(self.per_entry(np.arange(self.rows)), of_entries, self.rows)

    def with_data(self, data: Array) -> "Block":
        return Block(self.indptr, self.indices, data, self.beside)

    def without_values(self) -> "Block":
        return Block(self.indptr, self.indices, np.empty(0, np.float32))

    def row_maxima(self, of_entries: Array) -> Array:
        """NaN is passed over, and is the result for a row with nothing else."""
        maxima, filled = np.full(self.rows, np.nan), self.degrees > 0
        maxima[filled] = np.fmax.reduceat(of_entries, self.indptr[:-1][filled])
        return maxima

    def places(self, keys: Array) -> Array:
        """Return each entry's place in its row, from 0, if that were sorted by these keys."""
        return self.places_in(np.lexsort((keys, self.per_entry(np.arange(self.rows)))))

    def places_in(self, order: Array) -> Array:
        """The same for an order that keeps each entry in its row."""
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order)) - self.per_entry(self.indptr[:-1])
        return places

    def cell_keys(self) -> Array:
        """Return row << 32 | column for each entry."""
        return np.asarray(self.per_entry(np.arange(self.rows)) << 32 | self.indices)

    def with_cells(self, keys: Array) -> "Block":
        """Return the pattern with these `cell_keys` too."""
        return Block.of_keys(np.sort(np.append(self.cell_keys(), keys)), self.rows) if len(keys) else self

    def take(self, rows: Array) -> "Block":
        if len(rows) == 1 or (len(rows) and np.all(np.diff(rows) == 1)):
            ends = self.indptr[rows[0] : rows[-1] + 2]
            return self._at(ends - ends[0], slice(ends[0], ends[-1]))
        degrees = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, np.cumsum(degrees))
        return self._at(indptr, np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], degrees))

    def where(self, keep: Array) -> "Block":
        indptr = count_kept(self.indptr, keep)
        # A mask is copied run by run, which is slow unless nearly all is kept.
        return self._at(indptr, keep if indptr[-1] > 0.97 * len(keep) else np.flatnonzero(keep))

    def _at(self, indptr: Array, entries: Array | slice) -> "Block":
        beside = {name: array[entries] for name, array in self.beside.items()}
        return Block(
            indptr, self.indices[entries], self.data[entries] if len(self.data) else self.data, beside
        )


def write_block(path: Location, block: Block, cols: int) -> None:
    """Write a block as anndata writes a `csr_matrix`."""
    arrays = {"indptr": block.indptr, "indices": block.indices.view(np.int32), "data": block.data}
    encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [block.rows, cols]}
    write_group(path, {**arrays, **block.beside}, encoding)


@dataclass(frozen=True)
class StoredBlock:
    path: Location
    rows: int
    cols: int
    entries: int
    family: str = ""
    index: int = 0
    beside: tuple[str, ...] = ()

    @staticmethod
    def whole(root: Location, record: BlockRecord, snapshot: Snapshot) -> "StoredBlock":
        """Return a store's block with all that is beside its values."""
        beside = ("time",) * record.has_time + ("count",) * (snapshot.repeat_rule == "mean")
        return StoredBlock(
            root / "blocks" / record.name, record.rows, snapshot.shape[1], record.entries, beside=beside
        )

    def load(self, cache: Cache, evict: bool = True) -> Block:
        return cache.fetch(self.family, self.index, self.read, evict=evict)

    def load_pattern(self, cache: Cache) -> Block:
        if _is_worth_keeping(cache, self.family, self.index, self.entries + self.rows):
            return self.load(cache, evict=False)
        return self.read(values=False)

    def read(self, *, values: bool = True) -> Block:
        indptr = read_array(self.path / "indptr", self.rows + 1)
        indices = read_array(self.path / "indices", self.entries)
        data = read_array(self.path / "data", self.entries) if values else np.empty(0, np.float32)
        beside = {name: read_array(self.path / name, self.entries) for name in self.beside if values}
        # The kernels check no bounds.
        if not (
            (indptr.dtype.name, indices.dtype.name) == ("int64", "int32")
            and (indptr[0], indptr[-1]) == (0, self.entries)
            and np.all(indptr[1:] >= indptr[:-1])
            and indices.view(np.uint32).max(initial=0) < self.cols
        ):
            raise DamagedError(
                f"The block {self.path} is not a valid CSR matrix. Restore it, or build it again."
            )
        return Block(indptr, indices.view(np.uint32), data, beside)


@dataclass(frozen=True)
class SpilledBlock:
    """A block in scratch, where speed matters more than size."""

    csr: tuple[Spill, ...]
    beside: Mapping[str, Spill]
    family: str
    name: str

    @staticmethod
    def write(home: Home, name: str, block: Block) -> "SpilledBlock":
        csr = tuple(Spill.write(home.folder / f"{name}-{k}", array) for k, array in enumerate(block.csr))
        beside = {
            key: Spill.write(home.folder / f"{name}-{key}", array) for key, array in block.beside.items()
        }
        return SpilledBlock(csr, beside, home.family, name)

    def load(self, cache: Cache, evict: bool = True) -> Block:
        return cache.fetch(self.family, self.name, self._read, evict=evict)

    def load_pattern(self, cache: Cache) -> Block:
        indptr, indices, _ = self.csr
        if _is_worth_keeping(cache, self.family, self.name, indices.shape[0] + indptr.shape[0]):
            return self.load(cache, evict=False)
        return Block(indptr.read(), indices.read(), np.empty(0, np.float32))

    def _read(self) -> Block:
        indptr, indices, data = (spill.read() for spill in self.csr)
        return Block(indptr, indices, data, {key: spill.read() for key, spill in self.beside.items()})


def _is_worth_keeping(cache: Cache, family: str, index: Hashable, length: int) -> bool:
    """With a pattern, the values are read too if there is room to keep them, since a later pass will want them."""
    return bool(cache.peek(family, index) or cache.has_room(8 * length))

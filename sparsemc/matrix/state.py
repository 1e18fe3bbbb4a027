"""Row-side state: an array cut like the blocks, in memory when it fits and in Zarr when not."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.execution.cache import LOCAL_CACHE, Cache, Lease
from sparsemc.execution.memory import Holding
from sparsemc.execution.runtime import current_runtime
from sparsemc.kernels.panels import aligned_zeros, realigned
from sparsemc.matrix.passes import Applied, Blockwise, Held, Output, Piece, combined, run_pass
from sparsemc.store.arrays import read_array, write_array
from sparsemc.store.files import ScratchFolder
from sparsemc.store.locations import Location


@dataclass(frozen=True)
class StoredArray:
    path: Location
    length: int
    family: str
    index: int

    def load(self, cache: Cache, evict: bool = True) -> Array:
        # State is cheaper to read again than the blocks that it would evict.
        return cache.fetch(self.family, self.index, self.read, evict=False)

    def read(self) -> Array:
        return realigned(read_array(self.path, self.length))


class RowState(Blockwise):
    """An array with a row for each row of the matrix. `numpy.asarray` gathers it, `blocks` streams it."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        bounds: Array,
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
        owners: object,
    ) -> None:
        super().__init__(pieces, owners, np.diff(bounds))
        self.bounds, self.shape, self.dtype = bounds, (int(bounds[-1]), *row_shape), np.dtype(dtype)

    @staticmethod
    def from_array(array: Array, bounds: Array) -> "RowState":
        new = NewRowState(bounds, array.shape[1:], array.dtype)
        parts = (array[start:stop] for start, stop in itertools.pairwise(bounds))
        new.receive([sink.keep(part, Cache()) for sink, part in zip(new.sinks, parts, strict=True)])
        return new.state

    @staticmethod
    def zeros(bounds: Array, width: int, dtype: DTypeLike = np.float32) -> "RowState":
        return RowState([], bounds[:1], (width,), dtype, None).extended(bounds)

    def mapped(self, change: Callable[..., Array], width: int, *arguments: Any) -> "RowState":
        """Return `change(block, *arguments)` of each block, with arguments as in a pass."""
        changed = NewRowState(self.bounds, (width,), self.dtype)
        run_pass(_fill, changed, change, self, *arguments)
        return changed.state

    def viewed(self, change: Callable[..., Array], width: int, *arguments: Any) -> "RowState":
        """Like `mapped`, but worked out each time that a block is used, and never kept."""
        recipes = combined(change, self, *arguments)
        return RowState(recipes.pieces, self.bounds, (width,), self.dtype, recipes)

    def blocks(self) -> Iterator[Array]:
        return (piece.load(LOCAL_CACHE) for piece in self.pieces)

    def extended(self, bounds: Array) -> "RowState":
        """Return this state with zeros in the further blocks of `bounds`."""
        added = np.diff(bounds[len(self.pieces) :])
        zeros = [_Blank((int(rows), *self.shape[1:]), self.dtype) for rows in added]
        return RowState([*self.pieces, *zeros], bounds, self.shape[1:], self.dtype, self)

    def recut(self, bounds: Array) -> "RowState":
        """Return the same rows in other blocks. Any further rows are zeros."""
        pieces = []
        for start, stop in itertools.pairwise(bounds.tolist()):
            old = range(
                np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds[:-1], stop)
            )
            blank = _Blank((stop - start, *self.shape[1:]), self.dtype)
            skipped = start - int(self.bounds[old.start])
            pieces.append(
                Applied(functools.partial(_pasted, skipped), [blank, *(self.pieces[k] for k in old)])
            )
        return RowState(pieces, bounds, self.shape[1:], self.dtype, self)

    def to_dask(self) -> Any:
        """Return a Dask array whose chunks the workers read themselves."""
        from sparsemc.execution.cluster import stacked_array

        loaders = [functools.partial(_load_alone, piece) for piece in self.pieces]
        return stacked_array(loaders, np.diff(self.bounds).tolist(), self.shape[1:], self.dtype, self)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        gathered = np.empty(self.shape, dtype or self.dtype)
        for start, block in zip(self.bounds, self.blocks(), strict=False):
            gathered[start : start + len(block)] = block
        return gathered

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __repr__(self) -> str:
        return f"RowState(shape={self.shape}, dtype={self.dtype}, blocks={len(self.pieces)})"


def _pasted(skipped: int, blank: Array, *blocks: Array) -> Array:
    at = 0
    for block in blocks:
        rows = block[skipped : skipped + len(blank) - at]
        blank[at : at + len(rows)] = rows
        at, skipped = at + len(rows), 0
    return blank


def _load_alone(piece: Piece) -> Any:
    return piece.load(Cache())


def _fill(out: Array, change: Callable[..., Array], *arguments: Any) -> None:
    out[:] = change(*arguments)


@dataclass(frozen=True)
class _Blank:
    """A block of zeros. Filled in, it is kept at `home`, or else in memory."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    home: StoredArray | None = None

    def blank(self) -> Array:
        return aligned_zeros(self.shape, self.dtype)

    def load(self, cache: Cache, evict: bool = True) -> Array:
        return self.blank()

    def keep(self, filled: Array, cache: Cache) -> Piece:
        if self.home is None:
            return Held(filled)
        write_array(self.home.path, filled, compress=False)
        cache.fetch(self.home.family, self.home.index, lambda: filled, evict=False)
        return self.home


class NewRowState(Output):
    """A new generation of state, which a pass fills in. Afterwards it is `state`."""

    state: RowState

    def __init__(self, bounds: Array, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._bounds, self._row_shape, self._dtype = bounds, row_shape, np.dtype(dtype)
        lengths = np.diff(bounds).tolist()
        homes: Sequence[StoredArray | None] = [None] * len(lengths)
        size, runtime = int(bounds[-1]) * math.prod(row_shape) * self._dtype.itemsize, current_runtime()
        fits = size <= runtime.executor.state_limit()
        self._owners: object = Holding(size) if fits else None
        if not fits:
            folder, lease = self._owners = ScratchFolder(runtime.scratch), Lease()
            homes = [
                StoredArray(folder.path / str(k), rows, lease.family, k) for k, rows in enumerate(lengths)
            ]
        self.sinks = [
            _Blank((rows, *row_shape), self._dtype, home) for rows, home in zip(lengths, homes, strict=True)
        ]

    def receive(self, pieces: Sequence[Piece]) -> None:
        self.state = RowState(pieces, self._bounds, self._row_shape, self._dtype, self._owners)

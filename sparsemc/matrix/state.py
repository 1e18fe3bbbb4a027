"""State: an array with a row for each row or column of the matrix. It is in memory if it fits, or else in scratch."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array, aligned_zeros
from sparsemc.execution.cache import LOCAL_CACHE, Cache, Lease
from sparsemc.execution.memory import table_room
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.passes import Blockwise, Output, combined, run_pass
from sparsemc.matrix.pieces import Applied, Cached, Held, Home, Later, Loader, Piece, SpilledArray, room_for

# Enough slices to share out, each long enough to be worth a visit, and short enough to be no burden.
_SLICES, _SHORTEST_SLICE, _LONGEST_SLICE = 16, 1 << 11, 1 << 14


def slice_length(cols: int) -> int:
    """It is a power of two."""
    return min(max(1 << (cols // _SLICES).bit_length(), _SHORTEST_SLICE), _LONGEST_SLICE)


def slice_bounds(cols: int) -> Array:
    return np.array([*range(0, max(cols, 1), slice_length(cols)), cols])


class RowState(Blockwise):
    """An array with a row for each row of the matrix, cut like its blocks.

    `numpy.asarray` gathers it, and `blocks` streams it. `whole` is the array that its pieces are parts of, if any.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        bounds: Array,
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
        owners: object,
        whole: Array | None = None,
    ) -> None:
        super().__init__(pieces, owners, bounds[1:] - bounds[:-1])
        self.bounds, self.shape, self.dtype = bounds, (int(bounds[-1]), *row_shape), np.dtype(dtype)
        self.whole = whole

    @classmethod
    def from_array(cls, array: Array, bounds: Array) -> Self:
        parts = [array[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]
        home, owners = room_for(array.nbytes)
        pieces = [home.write(str(k), part) if home else Held(part) for k, part in enumerate(parts)]
        return cls(pieces, bounds, array.shape[1:], array.dtype, owners, None if home else array)

    @classmethod
    def zeros(cls, bounds: Array, width: int, dtype: DTypeLike = np.float32) -> Self:
        return cls([], bounds[:1], (width,), dtype, None).extended(bounds)

    def new(self, *row_shape: int, dtype: DTypeLike | None = None) -> "NewState[Self]":
        """Return blank state that is cut like this, for a pass to fill in."""
        return NewState(type(self), self.bounds, row_shape, dtype or self.dtype)

    def mapped(
        self, change: Callable[..., Array], width: int, *arguments: Any, dtype: DTypeLike | None = None
    ) -> Self:
        """Return `change(block, *arguments)` of each block, with arguments as in a pass."""
        changed = self.new(width, dtype=dtype)
        run_pass(_fill, changed, change, self, *arguments)
        return changed.state

    def viewed(
        self, change: Callable[..., Array], width: int, *arguments: Any, dtype: DTypeLike | None = None
    ) -> Self:
        """Like `mapped`, but worked out each time that a block is used, and never kept."""
        dtype = np.dtype(dtype or self.dtype)
        recipes = combined(functools.partial(_changed, change, dtype), self, *arguments)
        return type(self)(recipes.pieces, self.bounds, (width,), dtype, recipes)

    def copied(self) -> Self:
        """Return a copy that rests on nothing that this does."""
        copy = self.new(*self.shape[1:])
        run_pass(_fill, copy, np.asarray, self)
        return copy.state

    def cached(self) -> Self:
        """Return this with its blocks kept, where there is room, once they are worked out."""
        if self.whole is not None:
            return self
        lease = Lease()
        pieces = [Cached(piece, lease.family, k) for k, piece in enumerate(self.pieces)]
        return self._with(pieces, self.bounds, (self, lease))

    def first(self, width: int) -> Self:
        """Return the first `width` numbers of each row."""
        return self if width == self.shape[1] else self.viewed(_first, width, width)

    def column(self, number: int) -> Array:
        """Gather one number of each row."""
        return np.asarray(self.mapped(np.take, 1, [number], 1))[:, 0]

    def scaled(self, factors: Array) -> Self:
        """Return this with each row multiplied by its factor, in the wider of their precisions."""
        own = self.from_array(factors[:, None], self.bounds)
        return self.viewed(np.multiply, self.shape[1], own, dtype=np.result_type(self.dtype, factors))

    def astype(self, dtype: DTypeLike) -> Self:
        return self if self.dtype == dtype else self.viewed(np.asarray, self.shape[1], dtype=dtype)

    def blocks(self) -> Iterator[Array]:
        return (piece.load(LOCAL_CACHE) for piece in self.pieces)

    def of_blocks(self, blocks: Sequence[int]) -> Self:
        return self._with(self.only(blocks).pieces, np.cumsum([0, *np.diff(self.bounds)[list(blocks)]]), self)

    def extended(self, bounds: Array) -> Self:
        """Return this state with zeros in the further blocks of `bounds`."""
        zeros = [self._blank(int(rows)) for rows in np.diff(bounds[len(self.pieces) :])]
        return self._with([*self.pieces, *zeros], bounds, self)

    def recut(self, bounds: Array) -> Self:
        """Return the same rows in other blocks. Any further rows are zeros."""
        pieces: list[Piece] = []
        for start, stop in itertools.pairwise(bounds.tolist()):
            first = int(np.searchsorted(self.bounds, start, "right")) - 1
            old = self.pieces[first : np.searchsorted(self.bounds[:-1], stop)]
            if self.bounds[first : first + 2].tolist() == [start, stop]:
                pieces.append(self.pieces[first])
            else:
                paste = functools.partial(_pasted, start - int(self.bounds[first]))
                pieces.append(Applied(paste, [self._blank(stop - start), *old]))
        return self._with(pieces, bounds, self)

    def to_dask(self) -> Any:
        """Return a Dask array whose chunks the workers read themselves."""
        from sparsemc.execution.cluster import stacked_array

        loaders = [functools.partial(_load_alone, piece) for piece in self.pieces]
        return stacked_array(loaders, np.diff(self.bounds).tolist(), self.shape[1:], self.dtype, self)

    def _with(self, pieces: Sequence[Piece], bounds: Array, owners: object) -> Self:
        return type(self)(pieces, bounds, self.shape[1:], self.dtype, owners)

    def _blank(self, rows: int) -> Piece:
        return Applied(functools.partial(aligned_zeros, (rows, *self.shape[1:]), self.dtype), [])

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
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, blocks={len(self.pieces)})"


class ColumnState(RowState):
    """An array with a row for each column of the matrix. How it is cut into slices depends on its length alone."""

    @staticmethod
    def of(array: Array) -> "ColumnState":
        return ColumnState.from_array(array, slice_bounds(len(array)))

    @staticmethod
    def blank(cols: int, width: int, dtype: DTypeLike = np.float32) -> "ColumnState":
        return ColumnState.zeros(slice_bounds(cols), width, dtype)

    def resized(self, cols: int) -> "ColumnState":
        """Return the first `cols` rows. Any further ones are zeros."""
        return self.recut(slice_bounds(cols))

    def followed_by(self, row: Array) -> "ColumnState":
        pieces = [*self.pieces, Held(row[None].astype(self.dtype))]
        return self._with(pieces, np.append(self.bounds, len(self) + 1), self).resized(len(self) + 1)

    def taken(self, positions: Array) -> "ColumnState":
        """Return the rows at these positions. A position past the end gives zeros."""
        bounds, pieces = slice_bounds(len(positions)), []
        for own in np.split(positions, bounds[1:-1]):
            sources = np.unique(own[own < len(self)] // slice_length(len(self))).tolist()
            pick = functools.partial(_picked, own, self.bounds[sources])
            pieces.append(Applied(pick, [self._blank(len(own)), *(self.pieces[k] for k in sources)]))
        return self._with(pieces, bounds, self)

    def slices(self) -> Blockwise:
        """Give every visit the means to look rows up."""
        loader = Blockwise([Later(self.pieces)], self)
        return combined(Slices, loader, slice_length(len(self)), self.shape[1:], self.dtype)


@dataclass(frozen=True)
class Slices:
    """Column state, of which only the slices that are asked for are loaded."""

    loader: Loader
    length: int
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def at(self, positions: Array) -> Array:
        rows = np.empty((len(positions), *self.row_shape), self.dtype)
        slices, within = np.divmod(positions, self.length)
        for k in np.flatnonzero(np.bincount(slices)).tolist():
            inside = np.flatnonzero(slices == k)
            rows[inside] = self.loader[k].take(within[inside], axis=0)
        return rows


def _first(block: Array, width: int) -> Array:
    return block[:, :width]


def _changed(change: Callable[..., Array], dtype: np.dtype[Any], *arguments: Any) -> Array:
    return np.asarray(change(*arguments), dtype)


def _pasted(skipped: int, blank: Array, *blocks: Array) -> Array:
    at = 0
    for block in blocks:
        rows = block[skipped : skipped + len(blank) - at]
        blank[at : at + len(rows)] = rows
        at, skipped = at + len(rows), 0
    return blank


def _picked(positions: Array, starts: Array, blank: Array, *blocks: Array) -> Array:
    for start, block in zip(starts, blocks, strict=True):
        inside = (positions >= start) & (positions < start + len(block))
        blank[inside] = block[positions[inside] - start]
    return blank


def _load_alone(piece: Piece) -> Any:
    return piece.load(Cache())


def _fill(out: Array, change: Callable[..., Array], *arguments: Any) -> None:
    out[:] = change(*arguments)


State = TypeVar("State", bound=RowState)


class NewState(Output, Generic[State]):
    """A new generation of state, which a pass fills in, from zeros. Afterwards it is `state`.

    In a pass over several stripes, a visit finds what the earlier ones left in its block. What several workers have
    left there is put together by `merge`.
    """

    state: State

    def __init__(
        self,
        kind: type[State],
        bounds: Array,
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
        merge: Callable[[Array, Array], Array] = np.add,
    ) -> None:
        self._kind, self._bounds, self._row_shape, self._dtype = kind, bounds, row_shape, np.dtype(dtype)
        self._merge, self.blocks = merge, len(bounds) - 1
        runtime, shape = current_runtime(), (int(bounds[-1]), *row_shape)
        size = math.prod(shape) * self._dtype.itemsize
        self._waits_in_memory = size <= table_room(runtime.executor.worker_memory()) // 2
        self._home, self._owners = room_for(size)
        is_here = not (self._home or runtime.executor.is_remote)
        self._whole = aligned_zeros(shape, self._dtype) if is_here else None

    def filling(self, visits: range) -> Callable[[], "_Filling"]:
        layout = self._bounds.tolist(), self._row_shape, self._dtype
        return functools.partial(
            _Filling, *layout, visits.stop, self._whole, self._home, self._waits_in_memory
        )

    def receive(self, pieces: Sequence[dict[int, Piece]]) -> None:
        merged = []
        for k in range(self.blocks):
            parts = [filled[k] for filled in pieces if k in filled]
            merged.append(parts[0] if len(parts) == 1 else _Merged(self._merge, parts))
        self.state = self._kind(merged, self._bounds, self._row_shape, self._dtype, self._owners, self._whole)


@dataclass(frozen=True)
class _Merged:
    merge: Callable[[Array, Array], Array]
    parts: Sequence[Piece]

    def load(self, cache: Cache, evict: bool = True) -> Array:
        return functools.reduce(self.merge, (part.load(cache, evict) for part in self.parts))


@dataclass
class _Filling:
    """The blocks are parts of `whole`, or are kept at `home`, or else are in memory."""

    bounds: list[int]
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    visits_end: int
    whole: Array | None
    home: Home | None
    waits_in_memory: bool
    filled: dict[int, Any] = field(default_factory=dict)

    def take(self, visit: int) -> Array:
        k = visit % (len(self.bounds) - 1)
        start, stop = self.bounds[k : k + 2]
        if isinstance(earlier := self.filled.get(k), Held):
            return earlier.item  # type: ignore[no-any-return]
        if earlier is not None:
            return earlier.spill.read()  # type: ignore[no-any-return]
        return (
            aligned_zeros((stop - start, *self.row_shape), self.dtype)
            if self.whole is None
            else self.whole[start:stop]
        )

    def give_back(self, visit: int, filled: Array, cache: Cache) -> None:
        blocks = len(self.bounds) - 1
        k, is_last = visit % blocks, visit + blocks >= self.visits_end
        if self.home is None or (self.waits_in_memory and not is_last):
            self.filled[k] = Held(filled)
            return
        earlier = self.filled.get(k)
        # A name of its own, since a worker that was given up for lost may still be writing.
        name = earlier.spill.path.name if isinstance(earlier, SpilledArray) else uuid.uuid4().hex[:16]
        self.filled[k] = self.home.write(name, filled)
        if is_last:
            cache.fetch(self.home.family, name, lambda: filled, evict=False)

    def pieces(self) -> dict[int, Piece]:
        return self.filled

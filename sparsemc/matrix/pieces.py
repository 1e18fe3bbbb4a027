"""Pieces: what one visit of a pass is given, in a form that can be sent to a worker and loaded there."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import Cache, Lease
from sparsemc.execution.memory import Holding
from sparsemc.execution.runtime import current_runtime
from sparsemc.kernels.panels import realigned
from sparsemc.store.arrays import read_array
from sparsemc.store.files import ScratchFolder
from sparsemc.store.locations import Location
from sparsemc.store.spills import Spill


class Piece(Protocol):
    """Without `evict`, what it loads is cached only in spare room."""

    def load(self, cache: Cache, evict: bool = True) -> Any: ...


@dataclass(frozen=True)
class Held:
    """A piece that is in memory already."""

    item: Any

    def load(self, cache: Cache, evict: bool = True) -> Any:
        return realigned(self.item)


@dataclass(frozen=True)
class Applied:
    """A piece that is a function of others."""

    function: Callable[..., Any]
    parts: Sequence[Piece]

    def load(self, cache: Cache, evict: bool = True) -> Any:
        return self.function(*[part.load(cache, evict) for part in self.parts])


@dataclass(frozen=True)
class Cached:
    """A piece that is worked out once, if there is room to keep it."""

    recipe: Piece
    family: str
    index: int

    def load(self, cache: Cache, evict: bool = True) -> Any:
        # What it is made from is kept only in spare room.
        return cache.fetch(self.family, self.index, lambda: self.recipe.load(cache, False), evict=evict)


@dataclass(frozen=True)
class StoredArray:
    """A Zarr array of `length` rows, or a `part` of them."""

    path: Location
    length: int
    family: str
    index: Hashable
    part: tuple[int | None, int | None] = (None, None)

    def load(self, cache: Cache, evict: bool = True) -> Array:
        return cache.fetch(self.family, self.index, self.read, evict=False)

    def read(self) -> Array:
        return realigned(read_array(self.path, self.length, slice(*self.part)))


@dataclass(frozen=True)
class SpilledArray:
    spill: Spill
    family: str

    def load(self, cache: Cache, evict: bool = True) -> Array:
        # State is cheaper to read again than the blocks that it would evict.
        return cache.fetch(self.family, self.spill.path.name, self.spill.read, evict=False)


@dataclass(frozen=True)
class Later:
    """A piece that loads as a `Loader` of other pieces."""

    pieces: Sequence[Piece]

    def load(self, cache: Cache, evict: bool = True) -> "Loader":
        return Loader(self.pieces, cache)


@dataclass(frozen=True)
class Loader:
    """Pieces that a visit loads one at a time, as it needs them."""

    pieces: Sequence[Piece]
    cache: Cache

    def __getitem__(self, index: int) -> Any:
        return self.pieces[index].load(self.cache)


@dataclass(frozen=True)
class Home:
    """Where spilled pieces go: a folder, and a family in the cache."""

    folder: Location
    family: str

    def write(self, name: str, array: Array) -> SpilledArray:
        return SpilledArray(Spill.write(self.folder / name, array), self.family)


def new_home() -> tuple[Home, object]:
    """Return a home in scratch, and its owners. It lasts as long as they do."""
    folder, lease = ScratchFolder(current_runtime().scratch), Lease()
    return Home(folder.path, lease.family), (folder, lease)


def room_for(size: int) -> tuple[Home | None, object]:
    """The same, but with no home if so many bytes may stay in memory. They then count against it."""
    fits = size <= max(current_runtime().executor.state_limit(), 0)
    return (None, Holding(size)) if fits else new_home()


def whole_piece(item: Any) -> tuple[Piece, object]:
    """Return a piece for what all visits share, and what must be kept alive with it.

    On a cluster, a large array is written to scratch once, and tasks carry its name.
    """
    runtime = current_runtime()
    is_array = isinstance(item, np.ndarray) and item.ndim and item.size
    if not (is_array and runtime.executor.is_remote and item.nbytes > runtime.executor.state_limit()):
        return Held(item), None
    home, owners = new_home()
    # Unlike state, it is needed for every block, so it may evict others.
    return Cached(Applied(Spill.read, [Held(home.write("array", item).spill)]), home.family, 0), owners

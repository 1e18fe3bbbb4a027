"""What a worker keeps in memory between passes."""

import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


@dataclass
class _Family:
    items: dict[Hashable, Any] = field(default_factory=dict)
    nbytes: int = 0


class Cache:
    """Blocks by family (one view, or one generation of state) and index, within a budget.

    A family evicts others but never itself. Passes are cyclic, so evicting the least recently
    used block would never hit once the data outgrow the budget.
    """

    def __init__(self) -> None:
        self.budget = 0
        self._families: OrderedDict[str, _Family] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return sum(family.nbytes for family in list(self._families.values()))

    def fetch(self, family: str, index: Hashable, make: Callable[[], Item], *, evict: bool = True) -> Item:
        """Return an item, making it if need be. Without `evict`, it is kept only in spare room."""
        with self._lock:
            new = family not in self._families
            own = self._families.setdefault(family, _Family())
            if evict or new:
                self._families.move_to_end(family, last=evict)
            if index in own.items:
                return cast(Item, own.items[index])
        item = make()
        with self._lock:
            if evict:
                self._shrink_to(self.budget - item.nbytes, spare=own)
            if self.nbytes + item.nbytes <= self.budget and index not in own.items:
                own.items[index] = item
                own.nbytes += item.nbytes
        return item

    def peek(self, family: str, index: Hashable) -> Any:
        """Return an item if it is there."""
        own = self._families.get(family)
        return own.items.get(index) if own else None

    def has_room(self, nbytes: int) -> bool:
        return self.nbytes + nbytes <= self.budget

    def prepare(self, budget: int, live: Collection[str]) -> None:
        """Before a pass, forget the families that nobody holds and keep to the budget."""
        with self._lock:
            for family in list(self._families):
                if family not in live:
                    self.forget(family)
            self.budget = budget
            self._shrink_to(budget)

    def forget(self, family: str) -> None:
        # No lock: the garbage collector may call this while the lock is held.
        self._families.pop(family, None)

    def _shrink_to(self, size: int, spare: _Family | None = None) -> None:
        excess = self.nbytes - size
        for family in list(self._families.values()):
            while excess > 0 and family.items and family is not spare:
                freed = family.items.popitem()[1].nbytes
                family.nbytes -= freed
                excess -= freed


LOCAL_CACHE = Cache()
_leases: set[str] = set()


class Lease:
    """A new family's name. Its items may stay cached, here and on workers, while this object lives."""

    def __init__(self) -> None:
        self.family = uuid.uuid4().hex
        _leases.add(self.family)
        weakref.finalize(self, _end, self.family)


def _end(family: str) -> None:
    _leases.discard(family)
    LOCAL_CACHE.forget(family)


def live_families() -> frozenset[str]:
    return frozenset(_leases)

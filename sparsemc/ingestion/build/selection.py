"""Which lines of a log go into blocks, and what each adds to its cell."""

from dataclasses import dataclass, field

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.segments import read_segment
from sparsemc.ingestion.events import Weights
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment


@dataclass(frozen=True)
class Selection:
    """Lines from before `since` are left out, and so are those outside the `rows` that a mask marks."""

    weights: Weights = field(default_factory=dict)
    since: float | None = None
    rows: Array | None = None

    def kept(self, root: Location, segment: Segment) -> tuple[Array, Array | slice]:
        """Return the kept lines' rows, and which lines those are. A line of unknown time stays."""
        rows = read_segment(root, segment, "row").view(np.uint32)
        masks = [] if self.rows is None else [self.rows[rows]]
        if self.since is not None and segment.has_time:
            masks.append(~(read_segment(root, segment, "time") < self.since))
        which = np.logical_and.reduce(masks) if masks else slice(None)
        return rows[which], which

    def values(self, root: Location, segment: Segment) -> Array:
        """Return what each line adds, or an empty array if each adds 1."""
        values = read_segment(root, segment, "value")
        if not segment.event_types:
            return values
        weights = np.array([self.weights[event] for event in segment.event_types])
        return np.asarray(weights[read_segment(root, segment, "event")] * (values if len(values) else 1))

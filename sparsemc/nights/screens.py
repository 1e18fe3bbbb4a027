"""The columns that a run may list, which hold wherever its model is loaded."""

from dataclasses import dataclass

from sparsemc.arrays import Array
from sparsemc.matrix.trees import read_tree
from sparsemc.store.locations import Location


@dataclass(frozen=True)
class Screens:
    """The keys of the columns that a run denies, and of the only ones that it allows, if it was given any."""

    denied: Array
    allowed: Array | None = None

    @staticmethod
    def of_run(run: Location) -> "Screens":
        stored = read_tree(run / "denied")
        return Screens(stored["cols"], stored.get("allowed"))


def denied_beside(model: Location) -> Array | None:
    """Return the keys of the columns that a run denies, if this is a run's model."""
    is_of_run = model.parent.parent.name == "runs" and (model.parent / "denied").is_dir()
    return Screens.of_run(model.parent).denied if is_of_run else None

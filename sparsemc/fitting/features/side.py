"""The rows, or the columns, with their features: those with entries teach, and those without are new."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.features.design import Design, taken
from sparsemc.fitting.features.regression import learn, teachers
from sparsemc.matrix.state import State

# An id with this many entries counts half as much as one with very many.
_TELLING_DEGREE = 5
# Thin ids' factors are shrunken, which hides effects from the evidence. So a group that helps has at most this ridge.
_LARGEST_RIDGE = 15.0


@dataclass(frozen=True)
class Side(Generic[State]):
    design: Design[State]
    degrees: Array

    @property
    def is_new(self) -> Array:
        return np.asarray(self.design.has_line & (self.degrees == 0))

    def predicted(self, state: State, may_teach: Array | bool = True, is_shrunken: bool = True) -> State:
        """Return what the features say of the state, for all ids."""
        positions = teachers(self.design, (self.degrees > 0) & may_teach, state.shape[1])
        degrees, targets = self.degrees[positions], taken(state, positions)
        if is_shrunken:
            learned = learn(
                self.design, positions, targets, degrees / (degrees + _TELLING_DEGREE), _LARGEST_RIDGE
            )
        else:
            learned = learn(self.design, positions, targets, np.ones(len(positions)))
        return self.design.times(learned.coefficients)

    def filled(self, state: State, new: State | None = None) -> State:
        """Return the state with the new ids' rows taken from `new`, which is by default its own prediction."""
        return chosen(self.is_new, self.predicted(state) if new is None else new, state)


def chosen(marks: Array, marked: State, others: State) -> State:
    return others.mapped(_chosen, others.shape[1], marked, others.from_array(marks[:, None], others.bounds))


def _chosen(others: Array, marked: Array, marks: Array) -> Array:
    return np.where(marks, marked, others)

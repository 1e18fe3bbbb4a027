"""The estimators. Each is a frozen set of options; one left as None is chosen on held-out entries."""

from sparsemc.methods.auto import Auto
from sparsemc.methods.debiased import Debiased
from sparsemc.methods.method import Method
from sparsemc.methods.projection import Projection

__all__ = ["METHODS", "Auto", "Debiased", "Method", "Projection"]

METHODS: dict[str, type[Method]] = {method.name: method for method in (Auto, Debiased, Projection)}

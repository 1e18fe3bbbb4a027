"""The estimators. Each is a frozen set of options; one left as None is chosen on held-out entries."""

from sparsemc.methods.als import ALS
from sparsemc.methods.auto import Auto
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.debiased import Debiased
from sparsemc.methods.implicit_als import ImplicitALS
from sparsemc.methods.method import Method
from sparsemc.methods.projection import Projection
from sparsemc.methods.ranking import Ranking

__all__ = ["ALS", "METHODS", "Auto", "Bayes", "Debiased", "ImplicitALS", "Method", "Projection", "Ranking"]

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Auto, Bayes, Ranking, Debiased, Projection, ALS, ImplicitALS)
}

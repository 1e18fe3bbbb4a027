"""The estimators. Each is a frozen set of options; one left as None is chosen on held-out entries."""

from sparsemc.methods.als import ALS
from sparsemc.methods.auto import Auto
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.burer_monteiro import BurerMonteiro
from sparsemc.methods.debiased import Debiased
from sparsemc.methods.dynamic import Dynamic
from sparsemc.methods.hard_impute import HardImpute
from sparsemc.methods.implicit_als import ImplicitALS
from sparsemc.methods.max_norm import MaxNorm, MaxNormProjection
from sparsemc.methods.method import Method
from sparsemc.methods.nuclear import Nuclear
from sparsemc.methods.onebit import OneBit
from sparsemc.methods.projection import Projection
from sparsemc.methods.ranking import Ranking

__all__ = [
    "ALS",
    "METHODS",
    "Auto",
    "Bayes",
    "BurerMonteiro",
    "Debiased",
    "Dynamic",
    "HardImpute",
    "ImplicitALS",
    "MaxNorm",
    "MaxNormProjection",
    "Method",
    "Nuclear",
    "OneBit",
    "Projection",
    "Ranking",
]

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Auto,
        Bayes,
        Ranking,
        Debiased,
        Projection,
        ALS,
        ImplicitALS,
        Nuclear,
        HardImpute,
        BurerMonteiro,
        MaxNormProjection,
        MaxNorm,
        OneBit,
        Dynamic,
    )
}

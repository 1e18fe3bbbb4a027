"""The estimators. Each is a frozen set of options; one left as None is chosen on held-out entries."""

from dataclasses import dataclass
from typing import Any

from sparsemc.advice import flag_of
from sparsemc.errors import InputError
from sparsemc.fitting.method import Tunable
from sparsemc.methods.als import ALS
from sparsemc.methods.auto import Auto
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.burer_monteiro import BurerMonteiro
from sparsemc.methods.copula import Copula
from sparsemc.methods.debiased import Debiased
from sparsemc.methods.dynamic import Dynamic
from sparsemc.methods.hard_impute import HardImpute
from sparsemc.methods.implicit_als import ImplicitALS
from sparsemc.methods.max_norm import MaxNorm, MaxNormProjection
from sparsemc.methods.nuclear import Nuclear
from sparsemc.methods.onebit import OneBit
from sparsemc.methods.projection import Projection
from sparsemc.methods.ranking import Ranking
from sparsemc.options import Options, declared, option

METHODS: dict[str, type[Tunable]] = {
    method.name: method
    for method in (
        Auto,
        Bayes,
        Copula,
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


@dataclass(frozen=True, kw_only=True)
class MethodChoice(Options):
    heading = "Fitting"

    method: Any = option(None, f"One of {', '.join(METHODS)}. By default auto.")


def asked_method(method: Tunable | str | None, keywords: dict[str, Any]) -> Tunable:
    """Return a method, or the one of this name, with its options among the keywords."""
    if not isinstance(method, Tunable):
        if str(method or "auto") not in METHODS:
            raise InputError(f"--method must be one of {', '.join(METHODS)}, not {method!r}.")
        method = METHODS[method or "auto"]()
    given = {name: value for name, value in keywords.items() if value is not None}
    own = declared(type(method))
    for name in given.keys() - own.keys():
        if takers := [f"`--method {other}`" for other, kind in METHODS.items() if name in declared(kind)]:
            raise InputError(
                f"The method {method.name} has no {flag_of(name)}. It belongs to {' or '.join(takers)}."
            )
    return method.with_options(given)

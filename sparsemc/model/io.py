"""Storing a model as parts, each under a tag and a version. The keys here are the format, and no Python name is."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from sparsemc.errors import DamagedError, InputError
from sparsemc.execution.memory import reserved, reserving, usable
from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.build.history import HistoryRule
from sparsemc.matrix.trees import Group, read_tree, write_tree
from sparsemc.model import format_1
from sparsemc.model.blend import Blend, Links, Repeats
from sparsemc.model.copula import Copula, Marginals
from sparsemc.model.drift import Drift, Trend
from sparsemc.model.estimate import Estimate, Folding, Reach
from sparsemc.model.factored import Factored
from sparsemc.model.fitted import FittedModel
from sparsemc.model.scaling import Scaling
from sparsemc.model.value_map import ValueMap
from sparsemc.solvers.losses import Decay, Link, LossRule
from sparsemc.solvers.regressions import Weighing
from sparsemc.solvers.row_rules import LinearRule, Prior, RidgeRule
from sparsemc.store.formats import MODEL
from sparsemc.store.locations import Location
from sparsemc.store.versions import current_version, new_version


@dataclass(frozen=True)
class Part:
    """`keys` are in the order of the class's fields, which may so be renamed. To change them, add a version."""

    tag: str
    version: int
    kind: type
    keys: str

    def fields(self) -> dict[str, str]:
        return dict(
            zip(self.keys.split(), (field.name for field in dataclasses.fields(self.kind)), strict=True)
        )


PARTS = (
    Part(
        "model",
        1,
        FittedModel,
        "row_ids col_ids kind seen row_degrees col_degrees baseline estimate method options metrics ranking "
        "repeat_rule event_weights recent_degrees denied history_rule excludes_self allowed row_features "
        "col_features carried_rows carried_cols added",
    ),
    Part(
        "estimate",
        1,
        Estimate,
        "rank values folding ranks own_fallback limits variance reach link directions metrics blend correction "
        "drift latest",
    ),
    Part("blend", 1, Blend, "transform vectors factor_gains links link_gains impersonal repeats prior_gains"),
    Part("links", 1, Links, "cols weights starts"),
    Part("repeats", 1, Repeats, "rates half_lives now gains"),
    Part("history-rule", 1, HistoryRule, "has_times has_occasions seen_types"),
    Part("factors", 1, Factored, "left right offset cold_start"),
    Part("reach", 1, Reach, "closeness least"),
    Part("folding", 1, Folding, "scaling transform linear ridge by_loss rotation value_map copula"),
    Part("value-map", 1, ValueMap, "power unit shift low high gain"),
    Part("copula", 1, Copula, "marginals scales sizes weights shares means covariances centre axes widen"),
    Part("marginals", 1, Marginals, "values latent limits"),
    Part("drift", 1, Drift, "now trend lines scales slope_ridge gains noise_knots noise_factors doubt_gains"),
    Part("trend", 1, Trend, "knots levels variances"),
    Part("scaling", 1, Scaling, "table"),
    Part("linear-rule", 1, LinearRule, "vectors mass base shift shrinkage"),
    Part("ridge-rule", 1, RidgeRule, "rank biased columns terms weighing posterior_variance noise prior"),
    Part("weighing", 1, Weighing, "col_weights confidence"),
    Part("prior", 1, Prior, "col_vectors usual_log_degree coefficients least_degree"),
    Part("loss-rule", 1, LossRule, "columns offset ridge bias_ridge link decay"),
    Part("link", 1, Link, "name noise threshold"),
    Part("decay", 1, Decay, "period kappa now"),
)


def write_model(root: Location, model: FittedModel) -> None:
    """Write it whole, or not at all."""
    with stage("Saving the model"), new_version(root, MODEL.tag) as version:
        write_tree(version, _tagged(model))


def read_model(root: Location) -> FittedModel:
    format_version = MODEL.read_root(root)["version"]
    # Most of the memory is left for the column side, and for the work that follows.
    with reserving(max(usable(current_runtime().memory) * 7 // 8, reserved())):
        tree = read_tree(current_version(root))
    model: FittedModel = _untagged(format_1.migrated(tree) if format_version == 1 else tree, root)
    return model


def _tagged(value: Any) -> Any:
    if not dataclasses.is_dataclass(value):
        return value
    part = next(part for part in reversed(PARTS) if isinstance(value, part.kind))
    members = {key: _tagged(getattr(value, field)) for key, field in part.fields().items()}
    return Group(members, part=part.tag, version=part.version)


def _untagged(value: Any, root: Location) -> Any:
    if not isinstance(value, Group):
        return value
    part = next(
        (part for part in PARTS if (part.tag, part.version) == (value["part"], value["version"])), None
    )
    if part is None:
        raise InputError(
            f"{root} has a part {value['part']} of version {value['version']}. Upgrade sparsemc."
        )
    if missing := part.fields().keys() - value.keys():
        raise DamagedError(f"{root} lacks its {part.tag}'s {min(missing)}. Restore it, or fit it again.")
    return part.kind(**{field: _untagged(value[key], root) for key, field in part.fields().items()})

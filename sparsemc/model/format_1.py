"""The migration of format 1, whose groups have no tags. Nothing else knows of that format."""

from typing import Any

from sparsemc.matrix.state import ColumnState
from sparsemc.matrix.trees import Group

# A group's tag follows from its key.
_TAGS = {
    **dict.fromkeys(("baseline", "estimate", "ranking"), "estimate"),
    **dict.fromkeys(("values", "variance", "closeness"), "factors"),
    "linear": "linear-rule",
    "ridge": "ridge-rule",
    "by_loss": "loss-rule",
    **{key: key for key in ("reach", "folding", "scaling", "weighing", "prior", "link", "decay")},
}
_RENAMED = {
    "rowless": "cold_start",
    "turn": "rotation",
    "doubt": "posterior_variance",
    "figures": "metrics",
}
# Arrays that were read whole, and are now state.
_SLICED = {
    "factors": ["right"],
    "estimate": ["directions"],
    "linear-rule": ["vectors"],
    "ridge-rule": ["columns", "posterior_variance"],
    "prior": ["col_vectors"],
    "weighing": ["col_weights"],
}
# What a group may lack, and what that meant.
_OPTIONAL: dict[str, dict[str, Any]] = {
    "model": {
        "repeat_rule": None,
        "event_weights": {},
        "recent_degrees": None,
        "denied": None,
        "history_rule": None,
        "excludes_self": False,
        "added": (0, 0),
        **dict.fromkeys(("allowed", "row_features", "col_features", "carried_rows", "carried_cols")),
    },
    "estimate": {
        "metrics": {},
        **dict.fromkeys(("link", "directions", "blend", "correction", "drift", "latest")),
    },
    "folding": dict.fromkeys(("by_loss", "rotation", "value_map", "copula")),
    "prior": {"least_degree": 0},
}


def migrated(model: Group) -> Group:
    stop = "converged" if model["metrics"]["converged"] else "max_iter"
    return _tagged(Group(model, metrics=model["metrics"] | {"stop": stop}), "model")


def _tagged(group: Group, tag: str) -> Group:
    members: dict[str, Any] = {
        _RENAMED.get(key, key): _tagged(value, _TAGS[key]) if isinstance(value, Group) else value
        for key, value in group.items()
    }
    for key in _SLICED.get(tag, ()):
        if members.get(key) is not None:
            members[key] = ColumnState.of(members[key])
    return Group(_OPTIONAL.get(tag, {}) | members, part=tag, version=1)

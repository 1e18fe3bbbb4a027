"""Which columns may be listed: by their ids and by their features."""

import difflib
import logging
import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.batch import flags
from sparsemc.ingestion.infer.features import Feature
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.block import Block
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import as_id_array
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.kept import per_model
from sparsemc.serving.listing import Shaping

log = logging.getLogger(__name__)

# If under this share of the columns is allowed, scoring just those is quicker than a scan that passes the rest over.
_FEW = 1 / 32
_CONDITION = re.compile(r"(?s)\s*(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Caps:
    """Each column's groups, which are numbered after the columns, and the `most` of each that a list may have."""

    groups: Block
    most: Array


@dataclass(frozen=True)
class Allowed:
    """`marks` are by column, or empty for all. `few` are the same as positions, if they are few."""

    marks: Array
    few: Array | None = None
    caps: Caps | None = None


EVERYTHING = Allowed(np.empty(0, bool))


@per_model
def offered_columns(model: FittedModel) -> Array:
    """Return the positions of the columns that the model knows, and does not deny."""
    offered = model.known_cols.copy()
    if model.denied is not None and len(model.denied):
        offered &= ~np.isin(model.col_ids.keys, model.denied)
    if model.allowed is not None:
        offered &= np.isin(model.col_ids.keys, model.allowed)
    return np.flatnonzero(offered)


def allowed_columns(
    model: FittedModel, allow: Any, deny: Any, where: tuple[str, ...], max_per: tuple[str, ...]
) -> Allowed:
    by_features: Allowed = _by_features(model, where, max_per)
    if allow is None and deny is None:
        return by_features
    marks = np.full(model.shape[1], allow is None)
    if allow is not None:
        marks[_positions(model, allow, "allow")] = True
    if deny is not None:
        marks[_positions(model, deny, "deny")] = False
    return _marked(marks & by_features.marks if where else marks, by_features.caps)


def _positions(model: FittedModel, ids: Any, name: str) -> Array:
    positions = positions_in_any_spelling(
        as_id_array(ids, f"The ids to {name}").drop_null(), model.col_ids.positions
    )
    if unknown := np.count_nonzero(positions < 0):
        counts = f"{unknown:,}", f"{len(positions):,}"
        log.warning("%s of the %s ids to %s are not columns of the model.", *counts, name)
    return np.asarray(positions[positions >= 0])


def _marked(marks: Array, caps: Caps | None) -> Allowed:
    is_few = np.count_nonzero(marks) < _FEW * len(marks)
    return Allowed(marks, np.flatnonzero(marks).astype(np.uint32) if is_few else None, caps)


@per_model
def _by_features(model: FittedModel, where: tuple[str, ...], max_per: tuple[str, ...]) -> Allowed:
    caps = _caps(model, max_per) if max_per else None
    if not where:
        return Allowed(EVERYTHING.marks, None, caps)
    return _marked(np.logical_and.reduce([_meeting(model, condition) for condition in where]), caps)


@per_model
def feature_of(model: FittedModel, name: str) -> Feature:
    """Return a feature with a cell for each of the model's columns."""
    table = model.col_features
    own_name = _own_name(table, name)
    assert table is not None
    cells = table.cells(own_name)
    lines = table.ids.positions(model.col_ids.text)
    return Feature(cells.take(pa.array(lines, mask=lines < 0)))


def check_features_named(table: FeatureTable | None, asked: Shaping) -> None:
    """Refuse, before a fit, what its lists would."""
    names = [_condition(text)[0] for text in asked.where] + [_cap(text)[0] for text in asked.max_per]
    for name in (*shown_names(table, asked.show), *names):
        _own_name(table, name)


def shown_names(table: FeatureTable | None, show: tuple[str, ...]) -> list[str]:
    """Commas set names apart, unless they are in one."""
    known = table.names if table else []
    return [one.strip() for given in show for one in ([given] if given in known else given.split(","))]


def _condition(text: str) -> tuple[str, ...]:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(f"--where must be like genres=Horror or price<20, and not {text!r}.")
    return match.groups()


def _cap(text: str) -> tuple[str, int]:
    name, _, count = map(str.strip, text.rpartition("="))
    if not (name and count.isdecimal() and int(count)):
        raise InputError(f"--max-per must be like brand=2, with 1 or more, and not {text!r}.")
    return name, int(count)


def _own_name(table: FeatureTable | None, name: str) -> str:
    if table is None:
        raise InputError(
            f"The model has no features of its columns, and so no {name!r}. Fit it with --col-features."
        )
    matching = [own for own in table.names if own == name] or [
        own for own in table.names if own.casefold() == name.casefold()
    ]
    if not matching:
        raise InputError(f"The columns have no feature {name!r}. They have {', '.join(table.names[:20])}.")
    return matching[0]


def _meeting(model: FittedModel, condition: str) -> Array:
    name, sign, wanted = _condition(condition)
    feature: Feature = feature_of(model, name)
    if sign in _COMPARISONS:
        bar = Feature(pa.array([wanted], pa.large_string())).numbers
        if feature.numbers is None or bar is None:
            word = wanted if bar is None else feature.first_word
            raise InputError(f"--where {condition} compares numbers, and {word!r} is none.")
        return np.asarray(_COMPARISONS[sign](feature.numbers, bar[0]))
    values = [wanted] if _having(feature, wanted).any() else list(map(str.strip, wanted.split("|")))
    marks = [_having(feature, value) for value in values]
    for value in (value for value, own in zip(values, marks, strict=True) if not own.any()):
        nearest = difflib.get_close_matches(value, feature.items[0][:10_000].to_pylist(), 1)
        message = f"No column has {value!r} as its {name}." + (
            f" The nearest is {nearest[0]!r}." if nearest else ""
        )
        if sign != "!=":
            raise InputError(message)
        # That none is out of stock is no mistake.
        log.warning("%s", message)
    return np.asarray(np.any(marks, axis=0) != (sign == "!="))


def _having(feature: Feature, value: str) -> Array:
    """Text is the same in any case, and a number in any spelling."""
    values = pa.array([value], pa.large_string())
    if feature.numbers is not None:
        number = Feature(values).numbers
        return np.asarray(feature.numbers == (np.nan if number is None else number[0]))
    values, (names, items) = pc.utf8_lower(values), feature.items
    has_item = items.row_sums(flags(pc.is_in(pc.utf8_lower(names), values))[items.indices]) > 0
    return np.asarray(has_item | flags(pc.is_in(pc.utf8_lower(feature.cells.fill_null("")), values)))


def _caps(model: FittedModel, max_per: tuple[str, ...]) -> Caps:
    cols, keys, most = model.shape[1], [], list[int]()
    for name, count in map(_cap, max_per):
        names, items = Feature(pc.utf8_lower(feature_of(model, name).cells)).items
        keys.append(items.cell_keys() + cols + len(most))
        most += [min(count, cols)] * len(names)
    return Caps(Block.of_keys(np.sort(np.concatenate(keys)), cols), np.array(most, np.int32))

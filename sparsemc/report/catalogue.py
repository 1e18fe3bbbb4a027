"""What a sample of the lists shows of the catalogue."""

import dataclasses

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import spread_rows
from sparsemc.matrix.matrix import evenly_spaced
from sparsemc.model.fitted import FittedModel
from sparsemc.report.examples import Titles, examples
from sparsemc.serving.listing import Listing
from sparsemc.serving.recommending import recommendations
from sparsemc.summaries import Summary

_SAMPLED_ROWS, _SAMPLED_TOP, _MOST_LISTED = 5000, 100, 10
_SAMPLED_ID_BYTES, _SAMPLED_BLOCKS = 10_000_000, 12
_TIERS = {"Most popular 1%": 0.01, "Next 9%": 0.1, "Next 40%": 0.5, "Least popular half": 1.0}


def describe_lists(model: FittedModel, listing: Listing) -> Summary:
    """Only these parts of a summary name rows, and columns in lists."""
    lists, titles = sampled_lists(model, model, listing), Titles(model, listing.show)
    rows = max(len(lists["row"].unique()), 1)
    counts = np.bincount(model.col_ids.positions(lists["col"].combine_chunks()), minlength=model.shape[1])
    most = np.argsort(-counts, kind="stable")[: min(_MOST_LISTED, np.count_nonzero(counts))]
    return Summary(
        examples=examples(model, listing, titles),
        most_listed=[
            Summary(titles.named(col), share=count / rows)
            for col, count in zip(model.col_ids.take(most).to_pylist(), counts[most].tolist(), strict=True)
        ],
        catalogue=Summary(
            rows=rows,
            cols=int(model.known_cols.sum()),
            listed=int(np.count_nonzero(counts)),
            tiers=_tiers(model, counts),
        ),
    )


def sampled_lists(model: FittedModel, rows_of: FittedModel, listing: Listing) -> pa.Table:
    """Return a model's lists for some of the rows of it, or of an earlier one."""
    top = min(listing.top, _SAMPLED_TOP)
    most = _SAMPLED_ID_BYTES // (top * (model.row_ids.longest + model.col_ids.longest))
    is_filled = np.asarray(rows_of.row_degrees) > 0
    rows = spread_rows(_in_few_blocks(is_filled, rows_of.seen.bounds), min(most, _SAMPLED_ROWS))
    plain = dataclasses.replace(listing, top=top, show=(), explain=0)
    return pa.concat_tables(recommendations(model, rows_of.row_ids.text.take(rows), plain))


def _in_few_blocks(marks: Array, bounds: Array) -> Array:
    """Keep the marks of some evenly spaced blocks, since each block that has one must be read."""
    having = np.flatnonzero(np.logical_or.reduceat(marks, bounds[:-1]))
    is_read = np.isin(
        np.arange(len(bounds) - 1), having[evenly_spaced(min(_SAMPLED_BLOCKS, len(having)), len(having))]
    )
    return np.asarray(marks & np.repeat(is_read, np.diff(bounds)))


def _tiers(model: FittedModel, counts: Array) -> list[Summary]:
    degrees = model.col_degrees
    by_popularity = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]
    ends = np.ceil(np.array(list(_TIERS.values())) * len(by_popularity)).astype(int)
    tiers = dict(zip(_TIERS, np.split(by_popularity, ends[:-1]), strict=True))
    tiers["New, by their features"] = np.flatnonzero(model.known_cols & (degrees == 0))
    return [
        Summary(
            tier=name,
            cols=len(cols),
            listed=float(np.mean(counts[cols] > 0)),
            entries=float(degrees[cols].sum() / degrees.sum()),
            places=float(counts[cols].sum() / max(counts.sum(), 1)),
        )
        for name, cols in tiers.items()
        if len(cols)
    ]

"""The gate's second step: is the candidate as good as the current model and the baseline, but for noise?"""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import judged_lists, spread_rows
from sparsemc.evaluation.splits import FEWEST_TO_VALIDATE, time_split
from sparsemc.execution.progress import stage
from sparsemc.ingestion.build.lines import is_among
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.times import sampled_times, with_any_times
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import FittedModel
from sparsemc.nights.ledger import Run
from sparsemc.nights.samples import Sample
from sparsemc.serving.predictor import Predictor, predictors_of
from sparsemc.serving.sides import popularities, popularity_scorers, scorers

_SHARE, _MOST_HELD_OUT = 0.01, 200_000
# A row or column with fewer entries needs them all.
_FEWEST_DEGREE = 5
_FEWEST_TO_JUDGE, _JUDGED_ROWS = 30, 10_000
_STANDARD_ERRORS, _VALUE_MARGIN, _LIST_MARGIN = 3, 0.02, 0.05


@dataclass(frozen=True)
class HoldOut:
    """Cells drawn by a hash of their ids. The share never rises, so no model has been fitted on one that is held."""

    train: Matrix
    held: Matrix
    share: float

    @staticmethod
    def of(data: Matrix, earlier_share: float) -> "HoldOut":
        share = min(_SHARE, _MOST_HELD_OUT / data.entries, earlier_share)
        well_sampled = data.view.by_row(data.degrees[0] >= _FEWEST_DEGREE), data.degrees[1] >= _FEWEST_DEGREE
        draws = cell_draws(data, 0, "nightly")
        train, held = (data.where(_held, draws, share, *well_sampled, side) for side in (False, True))
        return HoldOut(train, held, share)

    def sample(self) -> Sample:
        found = run_pass(
            _entries, self.held.view, self.held.view.by_row(np.arange(self.held.shape[0], dtype=np.int32))
        )
        return Sample.joined(found)

    @functools.cached_property
    def latest(self) -> Matrix:
        """The held-out entries by which to judge a model that follows time. An event's repeat is no new find."""
        times = sampled_times(self.held)
        if not (len(times) and np.ptp(times)):
            return self.held
        earlier, later = time_split(self.held, 0.1)
        return later if later.kind == "values" else later.where(_is_new, earlier.view)


def _is_new(later: Block, earlier: Block) -> Array:
    return ~is_among(later, earlier)


def _held(block: Block, draws: CellDraws, share: float, rows: Array, cols: Array, side: bool) -> Array:
    held = draws.of(block) < share
    at = np.flatnonzero(held)
    held[at] = rows[np.searchsorted(block.indptr, at, "right") - 1] & cols[block.indices[at]]
    return np.asarray(held == side)


def _entries(block: Block, rows: Array) -> Sample:
    return Sample(block.per_entry(rows), block.indices.view(np.int32), block.data.astype(np.float64))


def follows_time(options: dict[str, object]) -> bool:
    return options.get("half_life", "inf") != "inf" or bool(options.get("kappa"))


def objections(
    candidate: FittedModel, current: FittedModel | None, split: HoldOut, last: Run | None
) -> list[str]:
    """Both models are in the data's shape. The candidate has seen only the training entries."""
    with stage("Comparing the candidate"):
        reasons = _comparisons(candidate, current, split)
    entries = split.train.entries + split.held.entries
    if last and split.held.entries < FEWEST_TO_VALIDATE and 100 * entries < last.figures["entries"]:
        reasons.append(
            f"Only {entries:,} of {last.figures['entries']:,} entries are left, too few to judge a model on. Check "
            "--window, which is in seconds unless it has a unit, as in 90d."
        )
    return reasons


def _comparisons(candidate: FittedModel, current: FittedModel | None, split: HoldOut) -> list[str]:
    # A published model has seen the held-out entries, and its drift and lists would give them away.
    rivals = (
        {"the current model": dataclasses.replace(current, seen=current.history_of(split.train))}
        if current
        else {}
    )
    reasons, known = [], current or candidate

    def shared(options: dict[str, object]) -> Matrix:
        held = split.latest if follows_time(options) else split.held
        return held.where(_well_known, known.row_degrees, known.col_degrees)

    if not candidate.estimate.ranks:
        predictors = {
            name: predictors_of(m, split.held.view.bounds)
            for name, m in rivals.items()
            if not m.estimate.ranks and m.estimate.link == candidate.estimate.link
        }
        predictors["the biases alone"] = predictors_of(candidate, split.held.view.bounds, of_baseline=True)
        scaling, held = candidate.baseline.folding.scaling, shared(candidate.options)
        table = scaling.table if scaling else None
        own, *others = (
            np.concatenate(run_pass(_squared_errors, with_any_times(held), predictor, table))
            for predictor in (predictors_of(candidate, held.view.bounds), *predictors.values())
        )
        for name, other in zip(predictors, others, strict=True):
            # The floor is for data so exact that the errors are those of stopping.
            if _is_clearly_above(own - other, _VALUE_MARGIN * other + 0.002 * others[-1]):
                rise = math.sqrt(own.mean() / max(other.mean(), 1e-300)) - 1
                reasons.append(
                    f"On {len(own):,} held-out entries, its RMSE is {rise:.1%} above that of {name}."
                )
    if candidate.estimate.ranks or candidate.ranking:
        held = shared(candidate.options.get("ranking", candidate.options)).liked
        bounds = held.view.bounds
        offered = np.flatnonzero(np.minimum(known.col_degrees, candidate.col_degrees))
        sources = {name: scorers(rival, bounds, offered) for name, rival in rivals.items()}
        for name, counts in popularities(candidate.col_degrees, candidate.recent_degrees).items():
            sources[name] = popularity_scorers(candidate.seen, counts, offered)
        rows = spread_rows(held.degrees[0] > 0, _JUDGED_ROWS)
        own = judged_lists(scorers(candidate, bounds, offered), held.view, rows).ndcg
        for name, source in sources.items():
            other = judged_lists(source, held.view, rows).ndcg
            if _is_clearly_above(other - own, _LIST_MARGIN * other):
                reasons.append(
                    f"For {len(own):,} rows, its nDCG is {own.mean():.3f}, and that of {name} is {other.mean():.3f}."
                )
    return reasons


def _well_known(block: Block, row_degrees: Array, col_degrees: Array) -> Array:
    return np.asarray(np.minimum(block.per_entry(row_degrees), col_degrees[block.indices]) >= _FEWEST_DEGREE)


def _squared_errors(block: Block, predictor: Predictor, table: Array) -> Array:
    if predictor.link:
        chances = predictor.predict(Cells.of(block))["probability"]
        return np.asarray((chances - (predictor.link.signed(block).data > 0)) ** 2)
    low, high, _, scale = table[block.indices].T
    errors = (predictor.predict(Cells.of(block))["value"] - block.data.clip(low, high)) / scale
    return np.asarray(errors.clip(-1e50, 1e50) ** 2)


def _is_clearly_above(differences: Array, margins: Array) -> bool:
    if len(differences) < _FEWEST_TO_JUDGE:
        return False
    noise = _STANDARD_ERRORS * differences.std(ddof=1) / math.sqrt(len(differences))
    return bool(differences.mean() > noise + margins.mean())

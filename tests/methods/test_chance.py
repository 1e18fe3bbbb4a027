import numpy as np
import pytest
import scipy.stats

from sparsemc.fitting.chance import clearly_beats, first_unbeaten, in_folds
from sparsemc.fitting.search import descend


@pytest.mark.parametrize("seed", range(20))
def test_a_clear_win_is_a_paired_t_above_one(seed):
    random = np.random.default_rng(seed)
    shared = 10 + 3 * random.standard_normal(50)
    losses, other = shared + random.standard_normal(50), shared + 0.2 + random.standard_normal(50)
    assert clearly_beats(losses, other) == (scipy.stats.ttest_rel(other, losses).statistic > 1)


def test_a_sure_gain_may_be_too_small_to_be_worth_having():
    losses = np.ones(20)
    assert clearly_beats(0.999 * losses, losses)
    assert not clearly_beats(0.999 * losses, losses, worth=0.002)


def test_the_first_that_is_as_good_but_for_chance_is_chosen():
    wobble = np.resize([0.5, -0.5], 20)
    trials = [(2 + wobble, "poor"), (1 + wobble, "plain"), (0.95 - wobble, "lucky")]
    assert first_unbeaten(trials)[1] == "plain"


def test_folds_keep_the_mean():
    losses = np.random.default_rng(0).random(1013)
    assert in_folds(losses).mean() == pytest.approx(losses.mean())


@pytest.mark.parametrize("start", [1, 6])
def test_a_costly_option_is_raised_only_while_it_pays(start):
    def losses(rank, penalty):
        return np.full(20, max(4 - rank, 1) - 1e-5 * rank + abs(penalty - 2))

    axes, begin = {"rank": range(1, 8), "penalty": range(5)}, {"rank": start, "penalty": 0}
    assert descend(losses, axes, begin, lambda *_: None, costly=["rank"])[1] == {"rank": 3, "penalty": 2}
    assert descend(losses, axes, begin, lambda *_: None)[1] == {"rank": 7, "penalty": 2}

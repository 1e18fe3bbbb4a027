"""Redraw Summary 1 and 2 of Foucart, Needell, Plan and Wootters (2017)."""

import argparse
from pathlib import Path

from measuring import header, in_fresh_process, row  # isort: skip

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

import sparsemc as smc
from sparsemc.evaluation.planted import Planted
from sparsemc.pattern.weights import best_weights

RANKS = (1, 3, 5, 10, 15, 20)
NOISE_RATIOS = (0, 1, 2, 3, 4)
SKEWS = {"uniform": (0, 0), "skewed": (0.4, 0.9)}


def random_pattern(name, size, seed):
    row_skew, col_skew = SKEWS[name]
    planted = Planted(
        rows=size, cols=size, entries=int(0.021 * size**2), row_skew=row_skew, col_skew=col_skew, seed=seed
    )
    log = pa.concat_tables(planted.tables())
    return csr_array(
        (np.ones(len(log), np.int8), (log["row"].to_numpy(), log["col"].to_numpy())), (size, size)
    )


def busiest_part(path, size):
    """Return the pattern of the listeners with the most songs, and the songs with the most listeners."""
    data = smc.ingest(path, value=False)
    rows, cols = (np.argsort(-degrees, kind="stable")[:size] for degrees in data.degrees)
    return data.to_scipy()[rows][:, cols]


def norm(left, right):
    return np.sqrt(max(np.sum((left.T @ left) * (right.T @ right)), 0))


def trial(pattern, w, rank, noise_ratio, seed):
    """Return the relative error, plain and weighted by W, of the vanilla and the de-biased estimate."""
    random = np.random.default_rng([seed, rank])
    left, right = (random.standard_normal((length, rank)) for length in pattern.shape)
    rows, cols = pattern.tocoo().coords
    values, noise = (
        sum(left[rows, k] * right[cols, k] for k in range(rank)),
        random.standard_normal(len(rows)),
    )
    values += noise * noise_ratio * np.linalg.norm(values) / np.linalg.norm(noise)
    data = smc.ingest(csr_array((values, pattern.indices, pattern.indptr), pattern.shape))
    del rows, cols, values, noise
    errors = []
    for method in (smc.methods.Projection(), smc.methods.Debiased(literal=True, weights=w)):
        found = smc.fit(data, method, rank=rank, tol=1e-4).estimate.values
        difference = np.hstack([found.left[:, :rank], -left]), np.hstack([found.right[:-1, :rank], right])
        for p, q in ((1, 1), (w.rows[:, None], w.cols[:, None])):
            errors.append(norm(p * difference[0], q * difference[1]) / norm(p * left, q * right))
    return np.reshape(errors, (-1, 2))


def one_trial(size):
    pattern = random_pattern("skewed", size, 0)
    return trial(pattern, best_weights(smc.ingest(pattern)), max(RANKS), 0, 0)


def draw(title, by_rank, by_noise, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for weighted, name in enumerate(("(a) Relative error", "(b) Relative error weighted by W")):
        for method, label in enumerate(("vanilla", "de-biased")):
            errors = by_rank[:, :, method, weighted]
            panels[weighted].errorbar(
                RANKS, errors.mean(axis=0), errors.std(axis=0), marker="os"[method], label=label
            )
        panels[weighted].set(title=f"{name}, no noise", xlabel="rank", xticks=(1, 5, 10, 15, 20))
        panels[weighted].legend()
    panels[2].errorbar(NOISE_RATIOS, by_noise.mean(axis=0), by_noise.std(axis=0), marker="s", color="C1")
    panels[2].set(title="(c) De-biased weighted error, rank 3", xlabel="noise-to-signal ratio")
    for panel in panels:
        panel.set_ylim(bottom=0)
        panel.grid(alpha=0.3)
    figure.suptitle(title)
    figure.savefig(path, dpi=90)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--out", type=Path, default=Path("docs/figures"))
    options.add_argument("--trials", type=int, default=20)
    options.add_argument("--size", type=int, default=10_000)
    options.add_argument("--taste-profile", type=Path, help="train_triplets.txt, for the second pattern")
    options = options.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(f"One trial at rank {max(RANKS)} peaks at {in_fresh_process(one_trial, options.size)[1]:.0f} MB.")
    own = options.taste_profile
    for name in ("uniform", "taste-profile" if own else "skewed"):
        fixed = busiest_part(own, options.size) if name == "taste-profile" else None
        by_rank, by_noise = [], []
        for seed in range(options.trials):
            pattern = random_pattern(name, options.size, seed) if fixed is None else fixed
            w = best_weights(smc.ingest(pattern))
            by_rank.append([trial(pattern, w, rank, 0, seed) for rank in RANKS])
            by_noise.append([trial(pattern, w, 3, ratio, seed)[1, 1] for ratio in NOISE_RATIOS])
        shape = "{:,} × {:,}".format(*pattern.shape)
        title = f"{shape}, {pattern.nnz / np.prod(pattern.shape):.1%} sampled, {name}"
        title += f": mean ± s.d. of {options.trials} trials"
        draw(title, np.array(by_rank), np.array(by_noise), options.out / f"debiasing-{name}.png")
        header(f"Rank, {name}", "Vanilla", "Vanilla, weighted", "De-biased", "De-biased, weighted")
        for rank, mean, spread in zip(RANKS, np.mean(by_rank, axis=0), np.std(by_rank, axis=0), strict=True):
            row(rank, *(f"{m:.3f} ± {s:.3f}" for m, s in zip(mean.ravel(), spread.ravel(), strict=True)))


if __name__ == "__main__":
    main()

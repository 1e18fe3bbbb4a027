"""Draw the experiments of Remark 2 and of Davenport's overview, and print their figures."""

import argparse
from pathlib import Path

from measuring import header, row  # isort: skip

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sparsemc as smc


def error(model, truth):
    rows, cols = np.indices(truth.shape)
    found = model.predict(rows.ravel(), cols.ravel()).reshape(truth.shape)
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def full_rows(axes, trials):
    """500 × 500 at rank 1, 5% sampled, with noise 1.5, and with three rows observed in full or not."""
    fits = {
        "projection": ("projection", {}),
        "projection\n--trim": ("projection", {"trim": True}),
        "debiased\n--literal": ("debiased", {"literal": True}),
        "maxnorm-\nprojection": ("maxnorm-projection", {"centred": False, "max_iter": 75}),
        "maxnorm": ("maxnorm", {"centred": False, "max_iter": 75}),
    }
    errors = np.zeros((2, len(fits)))
    for seed in range(trials):
        random = np.random.default_rng(seed)
        truth, mask = np.outer(*random.standard_normal((2, 500))), random.random((500, 500)) < 0.05
        noisy = truth + 1.5 * random.standard_normal(truth.shape)
        for case, full in enumerate((0, 3)):
            data = smc.ingest(np.where(mask | (np.arange(500) < full)[:, None], noisy, np.nan))
            errors[case] += [
                error(smc.fit(data, name, rank=1, **options), truth) for name, options in fits.values()
            ]
    header("Full rows", *(name.replace("-\n", "-").replace("\n", " ") for name in fits))
    for case, label in enumerate(("No full rows", "Three full rows")):
        row(label, *(f"{found:.2f}" for found in errors[case] / trials))
        axes.bar_label(
            axes.bar(np.arange(len(fits)) + 0.4 * case - 0.2, errors[case] / trials, 0.4, label=label),
            fmt="%.2f",
        )
    axes.set_xticks(range(len(fits)), fits)
    axes.set(ylabel="Relative error at rank 1", ymargin=0.1)
    axes.legend()


def phase(axes, trials):
    """16 × 16. A recovery is exact if its relative error is under 1e-3."""
    side, ranks, counts = 16, np.arange(1, 6), np.arange(40, 256, 20)
    exact = np.zeros((len(ranks), len(counts)))
    for k, rank in enumerate(ranks):
        for j, count in enumerate(counts):
            for seed in range(trials * (count >= rank * (2 * side - rank))):
                left, right = np.random.default_rng([seed, rank]).standard_normal((2, side, rank))
                truth, ensemble = left @ right.T, smc.GaussianEnsemble(count, (side, side), seed)
                values = ensemble.measure(truth)
                found = smc.recover(ensemble, values, penalty=1e-5 * np.linalg.norm(values), max_iter=800)
                exact[k, j] += np.linalg.norm(found.matrix - truth) < 1e-3 * np.linalg.norm(truth)
    header("Rank", "Always exact from", "3r(d1 + d2 − r) + 1")
    for rank, wins in zip(ranks, exact, strict=True):
        failed = counts[wins < trials].max(initial=0)
        row(rank, min(counts[counts > failed], default="-"), 3 * rank * (2 * side - rank) + 1)
    plt.colorbar(
        axes.pcolormesh(counts, ranks, exact / trials, cmap="Blues"), label="Share recovered exactly"
    )
    fine = np.linspace(0.5, 5.5, 50)
    axes.plot(3 * fine * (2 * side - fine) + 1, fine, "r", label="3r(d₁ + d₂ − r) + 1")
    axes.plot(fine * (2 * side - fine), fine, "k--", label="Degrees of freedom")
    axes.set(xlabel="Measurements", ylabel="Rank", xlim=(30, 250), yticks=ranks)
    axes.legend(loc="upper left")


def signs(axes, trials):
    """500 × 500 at rank 1 with a largest entry of 1, 15% sampled. Both bounds are the true ones."""
    noises, errors = 10.0 ** np.arange(-2.5, 0.51, 0.5), []
    for noise in noises:
        random = np.random.default_rng(0)
        truth = np.outer(*random.uniform(-1, 1, (2, 500)))
        observed = np.where(
            random.random(truth.shape) < 0.15,
            np.sign(truth + noise * random.standard_normal(truth.shape)),
            np.nan,
        )
        model = smc.fit(
            observed,
            "onebit",
            link="probit",
            noise=noise,
            alpha=1,
            radius=np.linalg.norm(truth),
            max_iter=300,
        )
        errors.append(error(model, truth))
    header("Noise", *(f"{noise:.3g}" for noise in noises))
    row("Relative error", *(f"{found:.2f}" for found in errors))
    axes.semilogx(noises, errors, "o-")
    axes.set(xlabel="Noise σ", ylabel="Relative error", ylim=(0, None))


def drift(axes, trials):
    """200 × 100 at rank 3, over 8 periods that each sample 15%, with noise 0.7."""
    steps, names = (
        (0.03, 0.1, 0.2, 0.4),
        {"κ learned": None, "κ = 0: all alike": 0, "κ = ∞: the latest alone": np.inf},
    )
    errors = np.zeros((len(steps), len(names)))
    for k, step in enumerate(steps):
        for seed in range(trials):
            random, lines = np.random.default_rng(seed), []
            left, right = random.standard_normal((200, 3)), random.standard_normal((100, 3))
            for period in range(8):
                right = right + step * random.standard_normal(right.shape)
                truth = left @ right.T
                i, j = np.nonzero(random.random(truth.shape) < 0.15)
                value = truth[i, j] + 0.7 * random.standard_normal(len(i))
                lines.append(pd.DataFrame({"row": i, "col": j, "value": value, "time": period}))
            data, alpha = smc.ingest(pd.concat(lines)), np.abs(truth).max()
            errors[k] += [
                error(smc.fit(data, "dynamic", rank=3, alpha=alpha, kappa=kappa), truth)
                for kappa in names.values()
            ]
    header("Drift", *names)
    for step, found in zip(steps, errors / trials, strict=True):
        row(step, *(f"{one:.3f}" for one in found))
    axes.plot(steps, errors / trials, "o-", label=list(names))
    axes.set(xlabel="Drift σ₁ a period", ylabel="Relative error in the latest period", ylim=(0, None))
    axes.legend()


def main():
    experiments = {draw.__name__.replace("_", "-"): draw for draw in (full_rows, phase, signs, drift)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", nargs="+", choices=experiments, default=list(experiments))
    options.add_argument("--trials", type=int, default=3)
    options.add_argument("--out", type=Path, default=Path("docs/figures"))
    options = options.parse_args()
    for name in options.only:
        figure, axes = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
        experiments[name](axes, options.trials)
        figure.savefig(options.out / f"{name}.png", dpi=90)


if __name__ == "__main__":
    main()

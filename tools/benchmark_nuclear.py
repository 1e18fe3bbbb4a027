"""Time `nuclear` against R's softImpute, each until it is within 0.1% of the optimum."""

import subprocess
import tempfile
from pathlib import Path

from measuring import header, parser, planted_store, row, timed  # isort: skip

import numpy as np

import sparsemc as smc

RANK, NOISE, WITHIN = 10, 0.5, 1e-3


def in_r(rscript, data, penalty, rank, kind, target, patience):
    """Return the seconds that it spent in its fits, and its last objective."""
    entries = data.to_scipy().tocoo()
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([entries.row + 1, entries.col + 1, entries.data], dtype=float).tofile(file)
        arguments = [
            Path(__file__).with_name("soft_impute.R"),
            file.name,
            entries.nnz,
            penalty,
            rank,
            kind,
            target,
            patience,
        ]
        printed = subprocess.run(
            [rscript, *map(str, arguments)], check=True, capture_output=True, text=True
        ).stdout
    return map(float, printed.split()[-2:])


def main():
    options = parser(__doc__, entries=10_000_000)
    options.add_argument("--rscript", default="Rscript", help="one that has the package softImpute")
    options.add_argument("--patience", type=float, default=30, help="stop R at this many times our time")
    options = options.parse_args()
    shape = {"rows": options.entries // 100, "cols": 10_000, "entries": options.entries}
    data = smc.open(planted_store(options.data, **shape, rank=RANK, noise=NOISE))
    # About the largest singular value of the noise, as theory advises.
    penalty = NOISE * sum(np.sqrt(degrees.max()) for degrees in data.degrees)
    best = smc.fit(data, "nuclear", penalty=penalty)
    target = best.metrics["objective"] * (1 + WITHIN)
    ours, model = timed(lambda: smc.fit(data, "nuclear", penalty=penalty, tol=1e-4))
    header("Fit", "Time", "Above the optimum", "Ratio")
    results = {
        f"nuclear, {model.iterations} iterations, rank {model.rank}": (ours, model.metrics["objective"])
    }
    results["softImpute"] = in_r(
        options.rscript, data, penalty, best.rank + 2, "als", target, options.patience * ours
    )
    for name, (seconds, objective) in results.items():
        row(
            name,
            f"{seconds:.1f} s",
            f"{objective / best.metrics['objective'] - 1:.3%}",
            f"{seconds / ours:.1f}×",
        )


if __name__ == "__main__":
    main()

"""Time sweeps of `als` and `bayes` against cmfrec's and implicit's conjugate-gradient ALS, and top-10 lists."""

from measuring import header, in_turns, parser, planted_store, row, timed  # isort: skip

import dataclasses
from functools import partial

import numpy as np
from cmfrec import CMF
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import sparsemc as smc
from sparsemc.execution.resources import allowed_cores, serial_blas
from sparsemc.fitting.method import Settings
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.state import ColumnState
from sparsemc.methods import ALS, Bayes

RANK, THREADS = 32, allowed_cores()
PENALTY = 12.0


def third_sweep(data, method):
    solver = method.setup(data, Settings()).solver
    return partial(solver.step, solver.step(solver.step(solver.start())))


def cmfrec_fit(entries, sweeps):
    plain = {"user_bias": False, "item_bias": False, "center": False, "precompute_for_predictions": False}
    solver = {
        "use_cg": True,
        "max_cg_steps": 3,
        "finalize_chol": False,
        "use_float": True,
        "nthreads": THREADS,
    }
    return CMF(k=RANK, lambda_=PENALTY, niter=sweeps, **plain, **solver).fit(entries)


def implicit_fit(pattern, sweeps):
    model = AlternatingLeastSquares(RANK, iterations=sweeps, num_threads=THREADS, random_state=0)
    model.fit(pattern, show_progress=False)
    return model


def compare_sweeps(data, entries, pattern, repeats):
    """Return the peers' seconds a sweep and ours, both without setting up."""
    methods = ALS(rank=RANK, penalty=PENALTY), Bayes(rank=RANK - 2, widen=1), Bayes(rank=RANK, widen=1)
    peers = partial(cmfrec_fit, entries), partial(implicit_fit, pattern)
    with serial_blas():
        works = [partial(fit, sweeps) for fit in peers for sweeps in (1, 4)]
        times = in_turns(works + [third_sweep(data, method) for method in methods], repeats)
    return [(times[1] - times[0]) / 3, (times[3] - times[2]) / 3], times[4:]


def race(train, test, entries):
    """Return cmfrec's best RMSE in up to 12 sweeps, and each side's whole time to come within 0.5% of it."""
    held, peer = test.to_scipy().tocoo(), []
    for sweeps in (6, 12):
        seconds, model = timed(lambda sweeps=sweeps: cmfrec_fit(entries, sweeps))
        peer.append(
            (
                np.sqrt(np.mean((np.sum(model.A_[held.row] * model.B_[held.col], axis=1) - held.data) ** 2)),
                seconds,
            )
        )
    best = min(peer)[0]
    cells = [f"{best:.3f}", f"{min(seconds for rmse, seconds in peer if rmse <= 1.005 * best):.1f} s"]
    for method in (ALS(rank=RANK, penalty=PENALTY), Bayes(rank=RANK - 2, widen=1)):
        for sweeps in (1, 2, 4, 8, 16):
            fresh = train.through(train.view)
            seconds, model = timed(lambda m=method, n=sweeps, data=fresh: smc.fit(data, m, max_iter=n, tol=0))
            if (
                reached := np.sqrt(np.mean((model.predict(*ids(test, held)) - held.data) ** 2))
                <= 1.005 * best
            ):
                break
        cells.append(f"{seconds:.1f} s" if reached else "not reached")
    return cells


def ids(data, entries):
    return data.row_ids.take(entries.row), data.col_ids.take(entries.col)


def compare_lists(data, pattern, repeats):
    """Both sides get the same factors: trained ones, and random ones of equal norm, which allow no pruning."""
    model, peer = smc.fit(data, ALS(rank=RANK, penalty=PENALTY), max_iter=4), implicit_fit(pattern[:100], 0)
    header("Factors", "sparsemc", "implicit", "Ratio", "Lists that agree")
    for name in ("trained", "random"):
        values = model.estimate.values
        if name == "random":
            right = unit_rows(np.random.default_rng(0).standard_normal(values.right.shape))
            values = dataclasses.replace(values, right=ColumnState.of(right))
            model = dataclasses.replace(model, estimate=dataclasses.replace(model.estimate, values=values))
        peer.user_factors, peer.item_factors = np.asarray(values.left), values.right[:-1].astype(np.float32)
        ours, lists = timed(model.recommend, repeats)
        theirs, (cols, _) = timed(lambda: peer.recommend(np.arange(data.shape[0]), pattern, N=10))
        agree = np.mean(data.col_ids.positions(lists["col"].combine_chunks()) == cols.ravel())
        row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×", f"{agree:.2%}")


def main():
    options = parser(__doc__, entries=11_000_000)
    options.add_argument("--sweeps-only", action="store_true")
    options = options.parse_args()
    threadpool_limits(1, "blas")
    lines, races = [], []
    for cols in (384_000, 27_000):
        shape = {"rows": options.entries // 100, "cols": cols, "entries": options.entries}
        data, test = smc.split(planted_store(options.data, **shape, rank=10, noise=0.5), 0.02)
        entries = data.to_scipy().astype(np.float32).tocoo()
        pattern = csr_matrix((np.ones(entries.nnz, np.float32), entries.coords), entries.shape)
        peers, ours = compare_sweeps(data, entries, pattern, options.repeats)
        lines.append(
            [
                f"{cols:,}",
                *(f"{s:.2f} s" for s in peers),
                *(f"{s:.2f} s ({min(peers) / s:.1f}×)" for s in ours),
            ]
        )
        races += [] if options.sweeps_only else [[f"{cols:,}", *race(data, test, entries)]]
    header("Columns", "cmfrec", "implicit", "als", "bayes, rank 30", "bayes, rank 32")
    for line in lines:
        row(*line)
    if not options.sweeps_only:
        header("Columns", "cmfrec's RMSE", "cmfrec", "als", "bayes")
        for line in races:
            row(*line)
        compare_lists(data, pattern, options.repeats)


if __name__ == "__main__":
    main()

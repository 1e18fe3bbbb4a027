"""Time sparsemc's SVD against SciPy's ARPACK and PROPACK, on skewed planted matrices."""

from measuring import header, in_turns, parser, planted_store, row, timed  # isort: skip

from functools import partial

import numpy as np
from scipy.sparse.linalg import svds

import sparsemc as smc

TOL = 1e-4
SMALL_SHAPES = ((6000, 2000), (3000, 20_000), (30_000, 10_000))


def worst_residual(matrix, s, v):
    v = v.astype(np.float64)
    return (np.linalg.norm(matrix.T @ (matrix @ v) - v * s**2, axis=0) / s**2).max()


def quicker_peer(matrix, operand, rank):
    """Return ARPACK or PROPACK, at the loosest tolerance that meets TOL. `svds` squares it for ARPACK."""
    accurate = []
    for solver in ("arpack", "propack"):
        for tol in (1e-2, 1e-4, 0):
            solve = partial(svds, operand, rank, tol=tol, solver=solver, rng=0)
            try:
                seconds, (_, s, vt) = timed(solve)
            except np.linalg.LinAlgError:
                continue
            if worst_residual(matrix, s, vt.T) <= TOL:
                accurate.append((seconds, solve))
                break
    return min(accurate, key=lambda pair: pair[0])[1]


def compare(name, store, repeats):
    data = smc.open(store)
    matrix = data.to_scipy()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    narrow = matrix.astype(np.float32)
    for rank in (10, 32):
        top = smc.svd(data, rank, tol=TOL)
        solves = [
            partial(smc.svd, data, rank, tol=TOL),
            lambda rank=rank: smc.svd(smc.open(store), rank, tol=TOL),
            *(quicker_peer(matrix, operand, rank) for operand in (matrix, narrow)),
        ]
        ours, cold, *peers = in_turns(solves, repeats)
        cells = [f"{ours:.3f} s", top.passes, f"{worst_residual(matrix, top.s, top.v):.0e}", f"{cold:.3f} s"]
        row(name, rank, *cells, *(f"{peer:.3f} s ({peer / ours:.1f}×)" for peer in peers))


def main():
    options = parser(__doc__, entries=50_000_000).parse_args()
    shape = {
        "rows": options.entries // 100,
        "cols": 20_000,
        "entries": options.entries,
        "rank": 10,
        "noise": 0.5,
    }
    header("Matrix", "Rank", "sparsemc", "Passes", "Residual", "From disk", "SciPy", "SciPy in float32")
    for rows, cols in SMALL_SHAPES:
        small = planted_store(options.data, rows=rows, cols=cols, entries=300_000, rank=10, noise=0.5)
        compare(f"300,000 entries, {rows:,} × {cols:,}", small, 3 * options.repeats)
    compare("centred", planted_store(options.data, **shape), options.repeats)
    compare("1 to 5", planted_store(options.data, **shape, levels=5), options.repeats)


if __name__ == "__main__":
    main()

"""Time sparsemc's SVD against SciPy's ARPACK and PROPACK, on skewed planted matrices."""

from measuring import header, parser, planted_store, row, timed  # isort: skip

import numpy as np
from scipy.sparse.linalg import svds

import sparsemc as smc

TOL = 1e-4


def worst_residual(matrix, s, v):
    v = v.astype(np.float64)
    return (np.linalg.norm(matrix.T @ (matrix @ v) - v * s**2, axis=0) / s**2).max()


def peer_seconds(matrix, operand, rank, solver):
    """Return the time at the loosest tolerance that meets TOL. `svds` squares it for ARPACK."""
    for tol in (1e-2, 1e-4, 0):
        try:
            seconds, (_, s, vt) = timed(lambda tol=tol: svds(operand, rank, tol=tol, solver=solver, rng=0))
        except np.linalg.LinAlgError:
            continue
        if worst_residual(matrix, s, vt.T) <= TOL:
            return seconds
    return np.inf


def compare(name, store, repeats):
    data = smc.open(store)
    matrix = data.to_scipy()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    narrow = matrix.astype(np.float32)
    smc.svd(data, 1)
    for rank in (10, 32):
        ours, top = timed(lambda rank=rank: smc.svd(data, rank, tol=TOL), repeats)
        cold, _ = timed(lambda rank=rank: smc.svd(smc.open(store), rank, tol=TOL))
        cells = [f"{ours:.2f} s", top.passes, f"{worst_residual(matrix, top.s, top.v):.0e}", f"{cold:.2f} s"]
        for operand in (matrix, narrow):
            peers = [peer_seconds(matrix, operand, rank, solver) for solver in ("arpack", "propack")]
            cells += ["{:.1f} s / {:.1f} s".format(*peers), f"{min(peers) / ours:.1f}×"]
        row(name, rank, *cells)


def main():
    options = parser(__doc__, entries=50_000_000).parse_args()
    shape = {
        "rows": options.entries // 100,
        "cols": 20_000,
        "entries": options.entries,
        "rank": 10,
        "noise": 0.5,
    }
    peers = ("ARPACK / PROPACK", "Ratio", "The same in float32", "Ratio")
    header("Values", "Rank", "sparsemc", "Passes", "Residual", "From disk", *peers)
    compare("centred", planted_store(options.data, **shape), options.repeats)
    compare("1 to 5", planted_store(options.data, **shape, levels=5), options.repeats)


if __name__ == "__main__":
    main()

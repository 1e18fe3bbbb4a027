"""What a user would run in place of sparsemc: `python job_peers.py JOB INPUT OUTPUT [HELD_OUT]`.

Each job imports only what it needs, since it is timed as a whole process.
"""

import os
import sys


def _matrix(path, value=None, **reading):
    import numpy as np
    import pandas as pd
    from scipy.sparse import csr_matrix

    log = pd.read_csv(path, engine="pyarrow", **reading)
    (rows, users), (cols, items) = pd.factorize(log["user"]), pd.factorize(log["item"])
    values = log[value].to_numpy(np.float32) if value else np.ones(len(log), np.float32)
    return csr_matrix((values, (rows, cols))), users, items


def ingest(path, _out):
    _matrix(path, "rating")


def ingest_in_arrow(path, _out):
    _matrix(path, "rating", dtype_backend="pyarrow")


def implicit_lists(path, out):
    # implicit asks for this, and is several times slower without it.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np
    import pandas as pd
    from implicit.als import AlternatingLeastSquares

    matrix, users, items = _matrix(path)
    model = AlternatingLeastSquares()
    model.fit(matrix, show_progress=False)
    best, _ = model.recommend(np.arange(len(users)), matrix, N=10)
    ranks = np.tile(np.arange(1, 11), len(users))
    pd.DataFrame({"row": users.repeat(10), "rank": ranks, "col": items[best.ravel()]}).to_parquet(out)


def cmfrec_ratings(path, out, held_out):
    import pandas as pd
    from cmfrec import CMF

    log, held = pd.read_csv(path, engine="pyarrow"), pd.read_parquet(held_out)
    model = CMF(verbose=False).fit(log.set_axis(["UserId", "ItemId", "Rating"], axis=1))
    held.assign(value=model.predict(held["user"], held["item"])).to_parquet(out)


def iterative_imputer(path, out):
    import pandas as pd
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    IterativeImputer().set_output(transform="pandas").fit_transform(pd.read_csv(path)).to_csv(out)


def imports(*_paths):
    import numba  # noqa: F401
    import numpy  # noqa: F401
    import pyarrow  # noqa: F401
    import scipy  # noqa: F401


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

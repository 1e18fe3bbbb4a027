"""Time one request and a batch beside `implicit` at 64 factors, on generated logs with many columns."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import header, parser, row, timed  # isort: skip

import numpy as np
import pandas as pd
import scipy.sparse as sp
from benchmark_lists_scale import CHUNK_ROWS, chunk
from threadpoolctl import threadpool_limits

import sparsemc as smc

REQUESTS, GIVEN, PEERS_ROWS, SHELVES = 500, 5, 2000, 100


def log_of(entries, cols):
    """Every column has an entry, and so can be listed."""
    random = np.random.default_rng(0)
    parts = [chunk(random, first, cols).to_pandas() for first in range(0, entries // 50, CHUNK_ROWS)]
    log = pd.concat(parts, ignore_index=True)
    missing = np.setdiff1d(np.arange(cols), log.item)
    return pd.concat([log, log.sample(len(missing), random_state=0).assign(item=missing)], ignore_index=True)


def shelves_of(cols):
    return np.random.default_rng(2).integers(SHELVES, size=cols)


def latencies(calls, arguments):
    """Return each call's median and 99th percentile in seconds. They take turns, a hundred requests at a time."""
    times = [[] for _ in calls]
    for call in calls:
        for argument in arguments[:100]:
            call(argument)
    for start in range(0, len(arguments), 100):
        for call, own in zip(calls, times, strict=True):
            own += [timed(lambda: call(argument))[0] for argument in arguments[start : start + 100]]  # noqa: B023
            time.sleep(0.15)  # for the peer's threads to stop spinning
    return [np.quantile(own, [0.5, 0.99]) for own in times]


def compare(name, ours, theirs, arguments):
    own, peer = latencies([ours, theirs], arguments)
    cells = ("{:.2f} / {:.2f} ms".format(*1e3 * one) for one in (own, peer))
    row(name, *cells, f"{peer[0] / own[0]:.1f}×")


def measure(log, model, cols):
    from implicit.cpu.als import AlternatingLeastSquares

    pattern = sp.csr_matrix((np.ones(len(log), np.float32), (log.user, log.item)))
    # Its time to list does not depend on how well it is fitted.
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(64, iterations=1, random_state=0)
        peer.fit(pattern, show_progress=False)
    random, shelf = np.random.default_rng(1), np.flatnonzero(shelves_of(cols) == 0)
    users = random.choice(pattern.shape[0], REQUESTS).tolist()
    visits = [ids for user in users if len(ids := pattern[user].indices[:GIVEN].tolist()) == GIVEN]

    def for_visitor(ids):
        history = sp.csr_matrix((np.ones(GIVEN, np.float32), ids, [0, GIVEN]), (1, cols))
        return peer.recommend(0, history, recalculate_user=True)

    compare("A known row", model.recommend, lambda user: peer.recommend(user, pattern[user]), users)
    compare("A visitor", lambda ids: model.recommend(given=ids), for_visitor, visits)
    on_shelf = lambda user: peer.recommend(user, pattern[user], items=shelf)  # noqa: E731
    compare(
        "A known row, `where` leaves 1%", lambda user: model.recommend(user, where="shelf=0"), on_shelf, users
    )
    compare(
        "A known row, `allow` leaves 1%", lambda user: model.recommend(user, allow=shelf), on_shelf, users
    )
    some = np.arange(PEERS_ROWS)
    theirs = timed(lambda: peer.recommend(some, pattern[some]))[0] / PEERS_ROWS
    batches = ("Every row", None, 0), ("With 3 reasons", np.arange(5 * PEERS_ROWS), 3)
    for name, rows, reasons in batches:
        seconds, lists = timed(lambda: model.recommend(rows, explain=reasons))  # noqa: B023
        ours = seconds / (len(lists) / 10)
        row(name, f"{1e6 * ours:.0f} µs a row", f"{1e6 * theirs:.0f} µs a row", f"{theirs / ours:.1f}×")
    with ThreadPoolExecutor(8) as pool:
        rate = 5 * REQUESTS / timed(lambda: list(pool.map(model.recommend, 5 * users)))[0]
    row("Requests from 8 threads", f"{rate:,.0f} a second", "", "")


def main():
    options = parser(__doc__, entries=10_000_000)
    options.add_argument("--cols", type=int, nargs="+", default=[100_000, 1_000_000])
    options = options.parse_args()
    logging.disable(logging.WARNING)
    for cols in options.cols:
        log, path = log_of(options.entries, cols), options.data / f"serving-{options.entries}-{cols}"
        if not path.exists():
            shelves = pd.DataFrame({"item": np.arange(cols), "shelf": shelves_of(cols)})
            smc.fit(log, col_features=shelves).save(path)
        loading, model = timed(lambda: smc.load(path))  # noqa: B023
        first, _ = timed(lambda: model.recommend(0))  # noqa: B023
        print(f"\n{model}: loaded in {loading:.1f} s, and the first request took {first:.1f} s.\n")
        header("Median / 99th percentile", "sparsemc", "`implicit`", "Ratio")
        measure(log, model, cols)


if __name__ == "__main__":
    main()

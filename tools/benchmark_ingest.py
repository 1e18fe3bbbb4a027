"""Time and weigh the ingest of a CSV with text ids, against pandas and SciPy."""

import tempfile

from measuring import header, in_fresh_process, parser, row, timed


def write_log(path, entries):
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from sparsemc.evaluation.planted import Planted
    from sparsemc.store.tables import write_csv

    log = pa.concat_tables(Planted(rows=entries // 40, cols=100_000, entries=entries, levels=5).tables())
    log = log.take(np.random.default_rng(0).permutation(len(log)))
    user, item = (
        pc.binary_join_element_wise(f"{name}_", log[side].cast("string"), "")
        for name, side in (("user", "row"), ("item", "col"))
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        table = pa.table({"user": user, "item": item, "rating": log["value"]})
        write_csv((table.slice(start, 1 << 20) for start in range(0, len(table), 1 << 20)), file)


def with_sparsemc(path):
    from sparsemc import ingest

    with tempfile.TemporaryDirectory(dir=path.parent) as store:
        return timed(lambda: ingest(path, store).summary()["entries"])


def with_pandas(path, engine):
    import pandas as pd
    from scipy.sparse import csr_array

    def work():
        frame = pd.read_csv(path, dtype={"user": str, "item": str}, engine=engine)
        positions = tuple(pd.factorize(frame[side])[0] for side in ("user", "item"))
        return csr_array((frame["rating"].to_numpy(float), positions)).nnz

    return timed(work)


def main():
    options = parser(__doc__, entries=20_000_000).parse_args()
    path = options.data / f"text-ids-{options.entries}.csv"
    if not path.exists():
        in_fresh_process(write_log, path, options.entries)
    header("Reader", "Entries", "Time", "Peak memory", "Time ratio", "Memory ratio")
    ours = None
    for name, *work in (
        ("sparsemc", with_sparsemc, path),
        ("pandas", with_pandas, path, "c"),
        ("pandas, PyArrow engine", with_pandas, path, "pyarrow"),
    ):
        (seconds, entries), peak = min(in_fresh_process(*work) for _ in range(options.repeats))
        ours = ours or (seconds, peak)
        row(
            name,
            f"{entries:,}",
            f"{seconds:.1f} s",
            f"{peak:,.0f} MB",
            f"{seconds / ours[0]:.1f}×",
            f"{peak / ours[1]:.1f}×",
        )


if __name__ == "__main__":
    main()

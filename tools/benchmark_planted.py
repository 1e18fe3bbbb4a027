"""Check the default fit's answer at scale: its error against the truth, beside a fit that is told the true rank."""

import shutil
from dataclasses import dataclass

import numpy as np
from measuring import header, in_fresh_process, parser, row, timed

CHUNK = 5_000_000
JUDGED_CELLS = 4_000_000


@dataclass(frozen=True)
class Case:
    """Factors are standard normal. The other numbers are σ: of the noise, and of lognormal weights and scales."""

    rank: int
    noise: float
    row_entries: int
    col_entries: int
    row_skew: float
    col_skew: float
    factor_spread: float = 0.0
    noise_spread: float = 0.0

    def factors(self, entries):
        random = np.random.default_rng(0)
        lengths = entries // self.row_entries, entries // self.col_entries
        return [
            random.standard_normal((length, self.rank), np.float32)
            * random.lognormal(0, self.factor_spread, (length, 1)).astype(np.float32)
            for length in lengths
        ]

    def write(self, path, entries):
        import pyarrow as pa
        import pyarrow.parquet as pq

        left, right = self.factors(entries)
        random = np.random.default_rng(1)
        row_weights = random.lognormal(0, self.row_skew, len(left))
        col_weights = random.lognormal(0, self.col_skew, len(right))
        col_noise = self.noise * random.lognormal(0, self.noise_spread, len(right))
        schema = pa.schema({"row": pa.int64(), "col": pa.int64(), "value": pa.float32()})
        with pq.ParquetWriter(path, schema) as writer:
            for start in range(0, entries, CHUNK):
                count = min(CHUNK, entries - start)
                i = random.choice(len(left), count, p=row_weights / row_weights.sum())
                j = random.choice(len(right), count, p=col_weights / col_weights.sum())
                values = np.einsum("ek,ek->e", left[i], right[j]) + col_noise[j] * random.standard_normal(
                    count
                )
                writer.write_table(pa.table([i, j, values.astype(np.float32)], schema=schema))


CASES = {
    "rank 2": Case(rank=2, noise=0.3, row_entries=100, col_entries=2000, row_skew=0, col_skew=1.2),
    "rank 8, noisy": Case(rank=8, noise=2.0, row_entries=150, col_entries=1000, row_skew=0.8, col_skew=0.6),
    "rank 20, clean": Case(rank=20, noise=0.1, row_entries=250, col_entries=5000, row_skew=0.3, col_skew=1.5),
    "rank 4, uneven sizes and noise": Case(
        rank=4,
        noise=0.5,
        row_entries=100,
        col_entries=4000,
        row_skew=0.5,
        col_skew=1.0,
        factor_spread=0.4,
        noise_spread=0.6,
    ),
}


def ingest(log, store):
    import sparsemc as smc

    with smc.runtime(memory="1GB"):
        smc.ingest(log, store)


def fit(store, path, rank):
    import sparsemc as smc

    with smc.runtime(memory="1GB"):
        seconds, model = timed(lambda: smc.fit(store, "bayes", rank=rank))
        model.save(path, overwrite=True)
    return seconds


def error(case, entries, path):
    """Return the RMS error on cells drawn evenly from the rows and columns that have entries."""
    import sparsemc as smc

    model = smc.load(path)
    left, right = case.factors(entries)
    random = np.random.default_rng(2)
    i = random.choice(np.asarray(model.row_ids), JUDGED_CELLS)
    j = random.choice(np.asarray(model.col_ids), JUDGED_CELLS)
    misses = model.predict(i, j) - np.einsum("ek,ek->e", left[i], right[j])
    return float(np.sqrt(np.mean(misses**2)))


def main():
    options = parser(__doc__, entries=10_000_000)
    options.add_argument(
        "--cases", nargs="*", type=int, default=range(len(CASES)), help="their numbers, from 0"
    )
    options = options.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    header("Case", "Error", "Told the rank", "Ratio", "Time", "Peak memory")
    for number in options.cases:
        name, case = list(CASES.items())[number]
        store = options.data / f"planted-{number}-{options.entries}.zarr"
        model = store.with_suffix(".model")
        if not store.exists():
            in_fresh_process(case.write, store.with_suffix(".parquet"), options.entries)
            in_fresh_process(ingest, store.with_suffix(".parquet"), store)
            store.with_suffix(".parquet").unlink()
        in_fresh_process(fit, store, model, case.rank)
        told = in_fresh_process(error, case, options.entries, model)[0]
        seconds, peak = in_fresh_process(fit, store, model, None)
        found = in_fresh_process(error, case, options.entries, model)[0]
        shutil.rmtree(model)
        row(name, f"{found:.4f}", f"{told:.4f}", f"{found / told:.2f}", f"{seconds:.0f} s", f"{peak:.0f} MB")


if __name__ == "__main__":
    main()

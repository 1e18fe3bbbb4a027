"""Time `als` on two Dask workers against Spark's ALS on the same cores, data, rank and sweeps."""

import tempfile
from pathlib import Path

from measuring import header, parser, planted_store, row, timed  # isort: skip

from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

import sparsemc as smc
from sparsemc.api.split import write_split

RANK, SWEEPS = 32, 10


def with_dask(train, test, penalty, repeats, sweeps):
    """Each side's time runs from the Parquet file to the factors, with its cluster up and warm."""
    method = smc.methods.ALS(rank=RANK, penalty=penalty, per_entry=True)
    with smc.runtime(workers=2, threads=1):
        smc.fit(test, method, max_iter=1)
        seconds, model = timed(lambda: smc.fit(train, method, max_iter=sweeps, tol=0), repeats)
        return seconds, smc.evaluate(model, test).rmse


def with_spark(train, test, penalty, repeats):
    builder = SparkSession.builder.master("local[2]")
    settings = {
        "driver.memory": "8g",
        "driver.bindAddress": "127.0.0.1",
        "driver.host": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
    }
    for name, value in settings.items():
        builder = builder.config(f"spark.{name}", value)
    with builder.getOrCreate() as spark:
        columns = {"userCol": "row", "itemCol": "col", "ratingCol": "value", "coldStartStrategy": "drop"}
        als = ALS(rank=RANK, regParam=penalty, maxIter=1, numUserBlocks=2, numItemBlocks=2, **columns)
        als.fit(spark.read.parquet(str(test)))
        seconds, model = timed(lambda: als.setMaxIter(SWEEPS).fit(spark.read.parquet(str(train))), repeats)
        return seconds, RegressionEvaluator(labelCol="value").evaluate(
            model.transform(spark.read.parquet(str(test)))
        )


def main():
    options = parser(__doc__, entries=11_000_000)
    options.add_argument("--penalty", type=float, default=0.05)
    options = options.parse_args()
    store = planted_store(
        options.data, rows=options.entries // 100, cols=27_000, entries=options.entries, rank=10, noise=0.5
    )
    with tempfile.TemporaryDirectory(dir=options.data) as folder:
        files = Path(folder) / "train.parquet", Path(folder) / "test.parquet"
        write_split(store, train=files[0], test=files[1], share=0.02)
        header("Fit", "Time", "RMSE", "Ratio")
        job = *files, options.penalty, options.repeats
        ours = with_dask(*job, SWEEPS)
        fits = {"als on Dask": ours, "The same, half the sweeps": with_dask(*job, SWEEPS // 2)}
        for name, (seconds, rmse) in (fits | {"Spark": with_spark(*job)}).items():
            row(name, f"{seconds:.1f} s", f"{rmse:.4f}", f"{seconds / ours[0]:.1f}×")


if __name__ == "__main__":
    main()

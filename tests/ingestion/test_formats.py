"""Each format gives the clean file's cells."""

import bz2
import datetime
import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

import sparsemc as smc
from sparsemc.ingestion.batch import Faults
from sparsemc.ingestion.times import TimeReader
from tests.samples import REPOSITORY, SHARED, cells

LOG = pd.DataFrame(
    {"user": ["007", "b,c", "é"], "item": ["x", "y", "x"], "rating": [1.5, 0, 3], "date": ["2024-03-05"] * 3}
)
CELLS, TEXT = {("007", "x"): 1.5, ("b,c", "y"): 0, ("é", "x"): 3}, LOG.to_csv(index=False).encode()


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        [sheet.append(row) for row in rows]
    return written(book.save)


def ipc(new_writer):
    def write(file):
        with new_writer(file, pa.table(LOG).schema) as writer:
            writer.write_table(pa.table(LOG))

    return written(write)


ROWS = [["Ratings, March"], [], list(LOG), *([*row[:3], datetime.datetime(2024, 3, 5)] for row in LOG.values)]
FILES = {
    "json": LOG.to_json(orient="records", lines=True).encode(),
    "json, reordered": b"\xef\xbb\xbf"
    + "\r\n\r\n".join(
        json.dumps(dict(reversed(r.items())) | {"tags": [1]}) for r in LOG.to_dict("records")
    ).encode(),
    "json in utf-16": LOG.to_json(orient="records", lines=True).encode("utf-16"),
    "xlsx": workbook(log=ROWS),
    "arrow": ipc(pa.ipc.new_file),
    "arrow stream": gzip.compress(ipc(pa.ipc.new_stream)),
    "npz of vectors": written(
        lambda file: np.savez(file, **{name: np.array(list(LOG[name])) for name in LOG})
    ),
    "parquet": LOG.to_parquet(),
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "zstandard": pa.compress(TEXT, "zstd", asbytes=True),
    "spreadsheet days": LOG.assign(date=45356).to_csv().encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_format_is_known_by_its_content(name, tmp_path):
    (tmp_path / "file").write_bytes(FILES[name])
    data = smc.ingest(tmp_path / "file")
    assert cells(data) == CELLS
    assert set(next(data.timed.blocks())[1].times) == {pd.Timestamp("2024-03-05").timestamp()}


@pytest.mark.parametrize(
    "name", ["xlsx", "arrow", "arrow stream", "npz of vectors", "parquet", "gzip", "bzip2", "zstandard"]
)
def test_a_truncated_archive_is_always_an_error(name, tmp_path):
    (tmp_path / "file").write_bytes(FILES[name][:-5])
    with pytest.raises(smc.InputError, match="cut short"):
        smc.ingest(tmp_path / "file", on_bad_lines="skip", bad_lines=tmp_path)


@pytest.mark.parametrize("name", ["gzip", "parquet", "json"])
def test_standard_input(name, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert "Standard input: row = user" in cli("ingest", "-", "--store", "store").err
    assert cells(smc.open("store")) == CELLS


def test_a_folder_as_spark_leaves_it(tmp_path):
    for name, content in {
        "part-0.parquet": LOG[:2].to_parquet(),
        "part-1.csv": LOG[2:].to_csv().encode(),
        "part-2.csv": b"",
        "_SUCCESS": b"",
        ".part-0.crc": b"\0\1",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert cells(smc.ingest(tmp_path)) == CELLS


def test_polars_frames():
    frame = pl.from_pandas(LOG).with_columns(pl.col("item").cast(pl.Categorical))
    assert cells(smc.ingest(frame)) == cells(smc.ingest(frame.lazy())) == CELLS


def test_json_keeps_huge_ids(tmp_path):
    (tmp_path / "f").write_text('{"user": 18446744073709551615, "item": 1}\n{"user": "u", "item": 1}')
    assert smc.ingest(tmp_path / "f").row_ids.to_list() == ["18446744073709551615", "u"]


def test_npz_keeps_a_matrix_with_its_shape(tmp_path):
    matrix = scipy.sparse.random_array((9, 7), density=0.2, rng=0)
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    assert np.array_equal(smc.ingest(tmp_path / "m.npz").to_scipy().toarray(), matrix.toarray())


@pytest.mark.parametrize("path", sorted(SHARED.glob("suitesparse/*.mtx")), ids=lambda path: path.name)
def test_matrix_market_files_read_as_in_scipy(path):
    expected = scipy.io.mmread(path)
    if np.iscomplexobj(expected) or not np.isfinite(expected.data).all():
        with pytest.raises(smc.InputError, match=r"complex values|line \d+: the value .* is not a finite"):
            smc.ingest(path)
    else:
        data = smc.ingest(path)
        assert (data.entries, data.row_ids.to_list()[0]) == (expected.nnz, 1)
        assert np.array_equal(data.to_scipy().toarray(), expected.toarray())


@pytest.mark.parametrize(("symmetry", "mirror"), [("general", 2), ("symmetric", 1), ("skew-symmetric", -1)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_every_layout_of_matrix_market(tmp_path, symmetry, mirror, form):
    matrix = np.random.default_rng(0).integers(1, 999, (5, 5)).astype(float)
    scipy.io.mmwrite(tmp_path / "m.mtx", form(matrix := matrix + mirror * matrix.T), symmetry=symmetry)
    assert np.array_equal(smc.ingest(tmp_path / "m.mtx").to_scipy().toarray(), matrix)


MARKET = b"%%MatrixMarket matrix coordinate real general\n% note\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MARKET + b"2 2 2\n1 1 5\n", "cut short"),
        (MARKET + b"2 2 1\n1 1 5\n2 2 1\n", "line 5: there are more"),
        (MARKET + b"2 2 1\n0 1 5\n", "line 4: the cell is outside"),
        (MARKET + b"2000000000 2000000000 1\n1 1 5\n", "needs .* GB of memory"),
        (b'{"user": 1, "item": 2}\n{"user": 1, "it', "line 2: it is not a whole JSON object"),
        (b'[{"user": 1, "item": 2}]', "JSON array"),
        (b'{"user": "' + b"x" * 9_000_000, "over 8 MiB"),
        (b"a,b\n" + b"x" * 5000 + b",y\n", "over 4,096 bytes"),
        (workbook(one=ROWS, two=ROWS), "'one', 'two'. Choose one with `sheet`"),
        (workbook(log=[*ROWS, ["u", "i", "oops"]]), "line 7: the value 'oops'"),
        (written(lambda file: np.save(file, np.array([{}]))), "no plain arrays"),
        (written(lambda file: zipfile.ZipFile(file, "w").writestr("a.csv", "")), "zip archive"),
        (
            written(
                lambda file: np.savez(file, format="csr", shape=[1, 1], data=[1], indices=[9], indptr=[0, 1])
            ),
            "damaged",
        ),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_bad_files_are_explained(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(smc.InputError, match=message):
        smc.ingest(tmp_path / "file")


def test_skipped_lines_are_counted_and_saved(cli, tmp_path):
    bad = ['"=1,2",x,oops', "a", "b,x,1,2,3", ",x,1", "c,x,inf"]
    (tmp_path / "log.csv").write_text("\n".join(["user,item,rating", "a,x,1", *bad, *["d,y,2"] * 9]))
    assert "log.csv, line 3" in cli("ingest", "log.csv", "--store", "store").err
    ran = cli("ingest", "log.csv", "--store", "store", "--on-bad-lines", "skip", "--json")
    assert (ran.json["skipped"], "Skipped 5 bad lines" in ran.err) == (5, True)
    assert cells(smc.open("store")) == {("a", "x"): 1, ("d", "y"): 2}
    saved = pd.read_csv(next(tmp_path.glob("store.bad-lines/*")))
    assert (saved.text.tolist(), saved.place[4]) == (bad, "log.csv, line 7")


@pytest.mark.parametrize(
    "content", [b"user,item,date\na,x,01/02/2024\n", b"caf\xe9,x,1\nb,x,1\n", b"a;x;1,234\n"]
)
def test_doubt_about_a_whole_file_is_never_skipped(tmp_path, content):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(smc.InputError, match=r"`time_format=|`encoding`|`decimal="):
        smc.ingest(tmp_path / "log.csv", on_bad_lines="skip", bad_lines=tmp_path)


def test_mutated_files_give_data_or_a_clear_error():
    fuzzing = subprocess.run(
        [sys.executable, REPOSITORY / "tools/fuzz.py", "--cases", "600"], capture_output=True, text=True
    )
    assert fuzzing.returncode == 0, fuzzing.stdout + fuzzing.stderr


def test_a_matrix_has_no_columns_to_swap():
    with pytest.raises(smc.InputError, match="transpose"):
        smc.ingest(np.eye(2), row=2, col=1)


@pytest.mark.parametrize("partition", [["item"], ["date"], ["user", "date"], ["rating"]])
def test_partitions_are_columns(tmp_path, partition):
    LOG.to_parquet(tmp_path / "log", partition_cols=partition)
    assert cells(smc.ingest(tmp_path / "log")) == CELLS
    assert smc.ingest(f"{tmp_path}/log/*").timed


def test_a_pattern_passes_over_excels_lock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_bytes(TEXT)
    (tmp_path / "~$log.csv").write_bytes(b"\0")
    assert cells(smc.ingest("*.csv")) == CELLS
    with pytest.raises(smc.InputError):
        smc.ingest("~$log.csv")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["user,item\na,x", "item,user\ny,b", "z,c"], "different orders"),
        (["user,item,plays\na,x,1", "user,item,rating\nb,y,2"], "Pass `kind`"),
    ],
)
def test_files_that_disagree_are_refused(tmp_path, texts, cause):
    for k, text in enumerate(texts):
        (tmp_path / f"{k}.csv").write_text(text)
    with pytest.raises(smc.InputError, match=cause):
        smc.ingest(tmp_path)


def test_dates_that_read_both_ways_leave_the_order_to_later_ones():
    reader, faults = TimeReader(None, of_dates=True), Faults(str)
    first, later = (
        reader.read(pa.array([day], pa.large_string()), faults) for day in ("01/01/2024", "13/01/2024")
    )
    faults.stop_at_first()
    assert later - first == 12 * 86400


def test_whole_ids_saved_as_decimals_are_refused(tmp_path):
    log = pd.DataFrame({"row": range(6), "col": 1, "value": 2.5})
    log.astype(float).to_csv(file := tmp_path / "later.csv", index=False)
    model = smc.fit(smc.ingest(log, tmp_path / "store"), "als", rank=1)
    for use, target in (
        (smc.evaluate, model),
        (smc.predict, model),
        (lambda store, file: smc.ingest(file, store), tmp_path / "store"),
    ):
        with pytest.raises(smc.InputError, match=r"line 2: the row id '0\.0' is known only as '0'"):
            use(target, file)

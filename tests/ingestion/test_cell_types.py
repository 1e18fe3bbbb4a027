"""Ids, values and times in the types and spellings that other programs write."""

import datetime
import decimal
import io
import struct
import uuid

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import xlsxwriter
from pyarrow import orc

import sparsemc as smc
from tests.samples import cells

PAIRS = {"user": ["a", "b"], "item": ["x", "y"]}
CELLS = {("a", "x"): 1, ("b", "y"): 1}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "log"

    return write


def test_whole_decimals_are_integers(tmp_path):
    users = pa.array(map(decimal.Decimal, (0, 1)), pa.decimal128(38, 9))
    smc.ingest(pa.table(PAIRS | {"user": [0, 1]}), tmp_path / "store")
    assert cells(smc.ingest(pa.table(PAIRS | {"user": users}), tmp_path / "store")) == {
        (0, "x"): 2,
        (1, "y"): 2,
    }
    huge = pa.array(map(decimal.Decimal, (10**25, 1)), pa.decimal128(38, 9))
    assert smc.ingest(pa.table(PAIRS | {"user": huge})).row_ids.to_list() == [str(10**25), "1"]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()], ids=str)
def test_sixteen_bytes_are_a_uuid(tmp_path, kind):
    users = [uuid.UUID(int=7), uuid.UUID(int=2**127 + 5)]
    pq.write_table(
        pa.table(PAIRS | {"user": pa.array([user.bytes for user in users], kind)}), tmp_path / "log"
    )
    data = smc.ingest(tmp_path / "log")
    assert data.row_ids.to_list() == list(map(str, users))
    assert smc.fit(data).predict_table(users, ["x", "y"])["basis"].to_pylist() == ["model"] * 2


@pytest.mark.parametrize("lines", ["a,x\n\\N,y", "1,x\nNULL,y", "1.0,x\nNaN,y", "1,x\n#REF!,y"])
def test_a_word_for_nothing_is_no_id(file, lines):
    with pytest.raises(smc.InputError, match="line 3: the row id is missing"):
        smc.ingest(file(f"user,item\n{lines}\n"))


def test_among_text_ids_na_is_one(file):
    assert cells(smc.ingest(file("user,item\nNA,x\nZA,x\n"))) == {("NA", "x"): 1, ("ZA", "x"): 1}


def test_unseen_spaces_are_no_part_of_an_id(file):
    assert cells(smc.ingest(file("user,item\na\u00a0,x\n\u200bb \u00a0,y\n"))) == CELLS


@pytest.mark.parametrize("order", [(".0", ""), ("", ".0")])
def test_ids_are_not_split_between_two_spellings(tmp_path, order):
    for number, ending in enumerate(order):
        (tmp_path / f"{number}.csv").write_text("".join(f"{k}{ending},x\n" for k in range(9)))
    with pytest.raises(smc.InputError, match=r"1\.csv, line 1: the row id .* is known only as"):
        smc.ingest(tmp_path)


@pytest.mark.parametrize(("stored", "listed"), [("", ".0"), (".0", "")])
def test_a_list_of_ids_matches_in_either_spelling(file, tmp_path, stored, listed):
    model = smc.fit(file("user,item\n" + "".join(f"u{k},{k % 6}{stored}\n" for k in range(30))))
    (tmp_path / "deny").write_text("".join(f"{k}{listed}\n" for k in range(5)))
    assert set(smc.recommend(model, deny=tmp_path / "deny")["col"].to_pylist()) == {f"5{stored}"}
    assert model.predict_table("u1", f"2{listed}")["basis"].to_pylist() == ["model"]


@pytest.mark.parametrize("program", ["openpyxl", "xlsxwriter"])
def test_formulas_that_were_never_calculated_are_refused(tmp_path, program):
    rows = [["user", "item", "rating"], ["a", "x", "=1+1"]]
    if program == "openpyxl":
        book = openpyxl.Workbook()
        [book.active.append(row) for row in rows]
        book.save(tmp_path / "log.xlsx")
    else:
        with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
            sheet = book.add_worksheet()
            [sheet.write_row(k, 0, row) for k, row in enumerate(rows)]
    with pytest.raises(smc.InputError, match=r"cell C2.*never calculated"):
        smc.ingest(tmp_path / "log.xlsx", na_values="")


def test_a_calculated_formula_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "x"])
        sheet.write_formula(0, 2, "=1+1", value=2)
    assert cells(smc.ingest(tmp_path / "log.xlsx")) == {("a", "x"): 2}


def test_an_int96_time_in_the_year_9999_is_the_latest(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1)]
    log = pa.table({"user": ["a", "a"], "item": ["x", "x"], "rating": [5, 1], "time": times})
    pq.write_table(log, tmp_path / "log", use_deprecated_int96_timestamps=True, store_schema=False)
    assert cells(smc.ingest(tmp_path / "log")) == {("a", "x"): 5}


@pytest.mark.parametrize("field", ["real", "unsigned-integer"])
def test_matrix_market_repeats_add_up_as_in_scipy(file, field):
    path = file(f"%%MatrixMarket matrix coordinate {field} general\n2 2 3\n1 1 1\n2 1 4\n1 1 2\n")
    assert np.array_equal(
        smc.ingest(path).to_scipy().toarray(), scipy.io.mmread(io.BytesIO(path.read_bytes())).toarray()
    )


def test_sparks_escaped_quotes_are_read_or_named(file):
    assert cells(smc.ingest(file('user,item\na,"the \\"best\\", \\\\ or not"\n'))) == {
        ("a", 'the "best", \\ or not'): 1
    }
    for rest in ("", 'b,"x,y"\n', 'b,""\nc,z\n'):
        with pytest.raises(smc.InputError, match=r"line 2.*`escape=True`"):
            smc.ingest(file('user,item\na,"12\\""\n' + rest), on_bad_lines="skip")
    assert cells(smc.ingest(file('user,item\na,"12\\""\n'), escape=True)) == {("a", '12"'): 1}
    assert cells(smc.ingest(file('user,item\na,"C:\\"\nb,y\n'))) == {("a", "C:\\"): 1, ("b", "y"): 1}


def test_a_header_may_end_in_a_separator(file):
    assert cells(smc.ingest(file("user,item,value,\na,x,1,7\nb,y,1,\n"))) == CELLS
    with pytest.raises(smc.InputError, match="line 2: 5 fields"):
        smc.ingest(file("user,item,value,\na,x,1,7,\nb,y,1,\n"))


UNUSED = {
    "infinity": pa.array([2**63 - 1, 0], pa.timestamp("us")),
    "infinite day": pa.array([2**31 - 1, 0], pa.date32()),
    "zoned 9999": pa.array([253402300799_000000, 0], pa.timestamp("us", "Asia/Tokyo")),
    "lists": pa.array([[1], []]),
    "bytes": pa.array([b"\xff", b""]),
}


@pytest.mark.parametrize("kind", UNUSED)
def test_an_unused_column_does_no_harm(tmp_path, kind):
    table = pa.table(PAIRS | {"valid": UNUSED[kind]})
    pq.write_table(table, tmp_path / "log")
    assert cells(smc.ingest(table)) == cells(smc.ingest(tmp_path / "log")) == CELLS


def test_an_unused_column_of_128_bit_integers_does_no_harm(tmp_path):
    frame = pl.DataFrame(PAIRS).with_columns(trace_id=pl.Series([2**100, 1], dtype=pl.Int128))
    frame.write_parquet(tmp_path / "log")
    assert (
        cells(smc.ingest(frame))
        == cells(smc.ingest(frame.lazy()))
        == cells(smc.ingest(tmp_path / "log"))
        == CELLS
    )


@pytest.mark.parametrize("compression", ["uncompressed", "zlib", "snappy", "zstd"])
def test_orc_is_read(tmp_path, compression):
    log = pd.DataFrame({"user": np.arange(20_000) % 99, "item": [f"item {k}" for k in range(20_000)]})
    log = log.assign(rating=np.arange(20_000) / 8, time=pd.Timestamp("2024-03-05"))
    orc.write_table(pa.table(log), tmp_path / "log", compression=compression, stripe_size=50_000)
    assert cells(smc.ingest(tmp_path / "log")) == cells(smc.ingest(log))


def test_pzstd_is_read_and_text_may_begin_with_orc(file):
    frames = [pa.compress(text, "zstd", asbytes=True) for text in (b"ORCID,item\na,x\n", b"b,y\n")]
    assert (
        cells(
            smc.ingest(
                file(b"".join(struct.pack("<III", 0x184D2A50, 4, len(f)) + f for f in frames)), header=True
            )
        )
        == CELLS
    )


def test_avro_is_named(file):
    with pytest.raises(smc.InputError, match="is an Avro file"):
        smc.ingest(file(b"Obj\x01\x04\x14avro.codec\x08null\x00"))


def test_a_timestamp_is_one_id_in_any_unit_and_zone(tmp_path):
    moment = pa.array([datetime.datetime(2024, 1, 1, 5)], pa.timestamp("s"))
    for zone in ("", "UTC"), ("UTC", "Europe/Oslo"):
        for k, unit in enumerate(("ns", "us", "ms", "s")):
            hours = moment.cast(pa.timestamp(unit, zone[0] and zone[k % 2]))
            data = smc.ingest(pa.table({"user": ["a"], "item": hours}), tmp_path / f"in {zone[0]}")
        assert cells(data) == {("a", "2024-01-01 05:00:00.000000000" + "Z" * bool(zone[0])): 4}


def test_a_timestamp_finds_the_id_that_microseconds_once_gave():
    moments = pd.date_range("2024-01-01", periods=6, freq="h")
    log = pd.DataFrame({"user": "a", "item": moments.strftime("%Y-%m-%d %H:%M:%S.%f"), "rating": range(6)})
    model = smc.fit(log, "als", rank=1, penalty=0.1)
    assert np.array_equal(model.predict("a", pa.array(moments)), model.predict("a", log.item))


@pytest.mark.parametrize("width", [8, 12, 32])
@pytest.mark.parametrize("is_fixed", [True, False])
def test_raw_bytes_are_ids_in_hex(width, is_fixed):
    keys = [bytes([k, 255] * (width // 2)) for k in range(2)]
    table = pa.table(PAIRS | {"user": pa.array(keys, pa.binary(width if is_fixed else -1))})
    assert smc.ingest(table).row_ids.to_list() == [key.hex() for key in keys]


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S,%f%z", "%Y%m%d%H%M%S%f", "%d.%m.%Y %I.%M.%S.%f %p"],
)
def test_a_time_format_may_have_fractions_of_a_second(file, spelling):
    moment = datetime.datetime(2024, 1, 5, 15, 0, 1, 250_000, datetime.UTC)
    data = smc.ingest(file(f"user;item;time\na;x;{moment:{spelling}}\n"), time_format=spelling)
    assert next(data.timed.blocks())[1].times.tolist() == [moment.timestamp()]


def test_an_orc_time_in_the_year_9999_is_the_latest(tmp_path):
    times = pa.array(
        [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1), None], pa.timestamp("us")
    )
    lines = {"user": ["a", "a", "b"], "item": ["x"] * 3, "rating": [5, 1, 2], "time": times}
    orc.write_table(pa.concat_tables([pa.table(lines)] * 9000), tmp_path / "log")
    data = smc.ingest(tmp_path / "log", kind="values")
    assert (cells(data), bool(data.timed)) == ({("a", "x"): 5, ("b", "x"): 2}, True)


def test_a_grouped_dask_frame_has_its_ids_in_its_index():
    import dask.dataframe

    log = dask.dataframe.from_pandas(pd.concat([pd.DataFrame(PAIRS)] * 2).assign(plays=0.5), 2)
    assert cells(smc.ingest(log.groupby(["user", "item"]).sum())) == CELLS
    with pytest.raises(smc.InputError, match="Cannot read a Series"):
        smc.ingest(log.plays)

"""Delta and Iceberg tables, written by their own libraries."""

import datetime
import json
import struct
import sys
import zlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.typedef import Record

import sparsemc as smc
from tests.samples import cells


def day(number, users=("a b", "bot", "c%")):
    pairs = [(user, f"i{k}") for user in users for k in range(number, number + 3)]
    log = pd.DataFrame(pairs, columns=["user", "item"]).assign(plays=1, date=datetime.date(2024, 1, number))
    return pa.Table.from_pandas(log)


def totals(table):
    return table.to_pandas().groupby(["user", "item"]).plays.sum().to_dict()


class Delta:
    def __init__(self, folder, **options):
        self.path, self._options = folder / "events", options

    def append(self, rows):
        write_deltalake(self.path, rows, mode="append", **self._options)

    def delete(self, where):
        DeltaTable(self.path).delete(where)

    def compact(self):
        DeltaTable(self.path).optimize.compact()

    def rows(self):
        return pa.table(DeltaTable(self.path).scan())


class Iceberg:
    def __init__(self, folder):
        catalogue = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=f"file://{folder}")
        catalogue.create_namespace("shop")
        self.table = catalogue.create_table("shop.events", day(1).schema)
        self.path = folder / "shop" / "events"
        self.append, self.delete = self.table.append, self.table.delete

    def compact(self):
        self.table.overwrite(self.rows())

    def rows(self):
        return self.table.scan().to_arrow()


TABLES = {
    "delta": Delta,
    "delta, partitioned": lambda folder: Delta(folder, partition_by=["user"]),
    "delta, mapped": lambda folder: Delta(
        folder, partition_by=["date"], configuration={"delta.columnMapping.mode": "name"}
    ),
    "iceberg": Iceberg,
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_is_read_in_its_current_version(tmp_path, form):
    table = TABLES[form](tmp_path)
    for number in (1, 2):
        table.append(day(number))
    table.delete("user = 'bot'")
    data = smc.ingest(table.path)
    assert cells(data) == totals(pa.concat_tables(day(number, ("a b", "c%")) for number in (1, 2)))
    assert data.timed


@pytest.mark.parametrize("form", ["delta", "delta, partitioned", "iceberg"])
def test_a_home_follows_its_table(site, form):
    table = TABLES[form](site.logs)
    steps = [
        (lambda: table.append(day(1)), True),
        (lambda: table.append(day(1)), True),
        (lambda: table.append(day(2)), True),
        (table.compact, False),
        (lambda: table.delete("user = 'bot'"), True),
        (lambda: table.append(day(3, ["new"])), True),
        (lambda: table.delete("user = 'new'"), True),
        (lambda: None, False),
    ]
    for change, is_news in steps:
        change()
        assert (site.night().published, site.cells()) == (is_news, totals(table.rows()))
    assert "bot" not in set(site.top().row)


def test_a_home_follows_a_restore(site):
    table = Delta(site.logs)
    table.append(day(1))
    for change in (
        lambda: None,
        lambda: table.delete("user = 'bot'"),
        lambda: DeltaTable(table.path).restore(0),
    ):
        change()
        site.night()
        assert site.cells() == totals(table.rows())


def mark_deleted(path, rows):
    """Commit a deletion vector, as the Delta protocol lays one out. `deltalake` reads them and writes none."""
    commit = map(json.loads, (path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in commit if "add" in action)
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    vector = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    (path / "vector.bin").write_bytes(
        b"\1" + struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    )
    marks = {"storageType": "p", "pathOrInlineDv": (path / "vector.bin").as_uri(), "offset": 1}
    marks |= {"sizeInBytes": len(vector), "cardinality": len(rows)}
    actions = (
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": marks}},
    )
    (path / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_rows_that_a_deletion_vector_marks_are_gone(site):
    table = Delta(site.logs, configuration={"delta.enableDeletionVectors": "true"})
    table.append(day(1))
    site.night()
    mark_deleted(table.path, [3, 4, 5])
    site.night()
    assert (
        site.cells() == cells(smc.ingest(table.path)) == totals(table.rows()) == totals(day(1, ("a b", "c%")))
    )


def test_rows_that_an_iceberg_delete_file_marks_are_gone(tmp_path, monkeypatch):
    """`pyiceberg` plans such files and writes none, so one is added to its plan."""
    table = Iceberg(tmp_path)
    table.append(day(1))
    (task,) = table.table.scan().plan_files()
    marks = {"file_path": [task.file.file_path] * 3 + ["another"], "pos": [3, 4, 5, 0]}
    pq.write_table(pa.table(marks), tmp_path / "deletes.parquet")
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=str(tmp_path / "deletes.parquet"),
        file_format=FileFormat.PARQUET,
        partition=Record(),
    )
    monkeypatch.setattr(DataScan, "plan_files", lambda scan: [FileScanTask(task.file, {deletes})])
    assert cells(smc.ingest(table.path)) == totals(day(1, ("a b", "c%")))


def test_iceberg_by_its_data_folder_or_metadata_and_with_renamed_columns(tmp_path):
    table = Iceberg(tmp_path)
    table.append(day(1))
    first = table.table.metadata_location.removeprefix("file://")
    table.compact()
    with table.table.update_schema() as update:
        update.rename_column("user", "customer").add_column("note", table.table.schema().find_type("item"))
    table.append(day(2).rename_columns({"user": "customer"}))
    assert cells(smc.ingest(table.path / "data")) == totals(pa.concat_tables([day(1), day(2)]))
    assert cells(smc.ingest(first)) == totals(day(1))


@pytest.mark.parametrize("inside", ["user=bot", "*/*.parquet", "*"])
def test_a_piece_of_a_table_is_refused(tmp_path, inside):
    table = TABLES["delta, partitioned"](tmp_path)
    table.append(day(1))
    with pytest.raises(smc.InputError, match="inside the Delta table"):
        smc.ingest(table.path / inside)


@pytest.mark.parametrize(("form", "module"), [("delta", "deltalake"), ("iceberg", "pyiceberg.table")])
def test_without_its_library_a_table_is_refused(tmp_path, monkeypatch, form, module):
    table = TABLES[form](tmp_path)
    table.append(day(1))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(smc.InputError, match=rf"pip install 'sparsemc\[{module.partition('.')[0]}\]'"):
        smc.ingest(tmp_path)


@pytest.mark.parametrize(
    ("mark", "message"), [(".hoodie", "is a Hudi table"), ("_delta_log", "Cannot read the Delta")]
)
def test_other_tables_are_refused(tmp_path, mark, message):
    (tmp_path / mark).mkdir()
    pq.write_table(day(1), tmp_path / "part.parquet")
    with pytest.raises(smc.InputError, match=message):
        smc.ingest(tmp_path)


def test_a_home_follows_its_table_again_after_a_rollback(site):
    table = Delta(site.logs)
    for users in (["a"], ["b"], ["c"]):
        table.append(day(1, users))
    site.night()
    before = site.cells()
    for change in (lambda: table.delete("user = 'c'"), lambda: table.append(day(2)) or table.compact()):
        change()
        site.night()
        smc.rollback(site.home, to=1)
        assert site.cells() == before
    table.append(day(3))
    table.compact()
    site.night()
    assert site.cells() == totals(table.rows())

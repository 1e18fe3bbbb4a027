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


def mark_deleted(path, rows, partition=""):
    """Commit a deletion vector, as the Delta protocol lays one out. `deltalake` reads them and writes none."""
    commit = map(json.loads, (path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in commit if "add" in action and partition in action["add"]["path"])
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


def edit_first_commit(path, edit):
    commit = path / "_delta_log" / f"{0:020}.json"
    commit.write_text(edit(commit.read_text()))


def test_a_deletion_vector_marks_its_own_file_among_those_of_one_name(tmp_path):
    table = Delta(tmp_path, partition_by=["date"], configuration={"delta.enableDeletionVectors": "true"})
    table.append(pa.concat_tables([day(1), day(2)]))
    for file in list(table.path.glob("*/*.parquet")):
        edit_first_commit(table.path, lambda text, file=file: text.replace(file.name, "part-0.parquet"))
        file.rename(file.with_name("part-0.parquet"))
    for partition in ("01-01", "01-02"):
        mark_deleted(table.path, [0, 1, 2], partition)
        assert cells(smc.ingest(table.path)) == totals(table.rows())
        assert len(table.rows()) == 15


def test_delta_finds_columns_by_id_where_it_maps_them_so(tmp_path):
    table = Delta(tmp_path, configuration={"delta.columnMapping.mode": "name"})
    table.append(day(1))
    (file,) = table.path.rglob("part*.parquet")
    stored = pq.read_schema(file).names[0]
    edit_first_commit(
        table.path, lambda text: text.replace('mode":"name', 'mode":"id').replace(stored, "col-elsewhere")
    )
    assert cells(smc.ingest(table.path)) == totals(day(1))


def ratings(*lines):
    return pa.Table.from_pandas(
        pd.DataFrame(lines, columns=["user", "item", "rating", "time"][: len(lines[0])])
    )


@pytest.mark.parametrize("when", [(), (1_700_006_400,)], ids=["no times", "one date"])
def test_a_tables_order_never_says_which_value_is_the_latest(site, when):
    table = Delta(site.logs)
    table.append(ratings(("ann", "x", 1.0, *when), ("bob", "x", 3.0, *when), ("bob", "x", 3.0, *when)))
    assert site.night().published
    table.append(ratings(("ann", "x", 5.0, *when)))
    for job in (site.night, lambda: smc.ingest(table.path)):
        with pytest.raises(smc.InputError, match=r"'ann', 'x'.*`time`.*duplicates='mean'"):
            job()
    assert cells(smc.ingest(table.path, duplicates="mean")) == {("ann", "x"): 3, ("bob", "x"): 3}


def test_a_tables_latest_value_is_the_same_in_any_order(tmp_path):
    lines = [("a", "x", 1.0, 86400 * 20000), ("a", "x", 4.0, 86400 * 20000), ("a", "x", 2.0, 86400 * 20001)]
    lines += [("b", "x", 2.0, 1_700_000_001), ("b", "x", 3.0, 1_700_000_001), ("b", "x", 5.0, 1_700_000_000)]
    for k, order in enumerate((lines, lines[::-1])):
        (table := Delta(tmp_path / str(k))).append(ratings(*order))
        assert cells(smc.ingest(table.path)) == {("a", "x"): 2, ("b", "x"): 3}


@pytest.mark.parametrize("appends", [1, 5])
def test_an_iceberg_table_that_was_created_again_is_a_stop(tmp_path, appends):
    old = Iceberg(tmp_path)
    for number in (1, 2, 3):
        old.append(day(number))
    new = Iceberg(tmp_path)
    for _ in range(appends):
        new.append(day(9))
    with pytest.raises(smc.InputError, match="dropped and created again"):
        smc.ingest(new.path)
    assert cells(smc.ingest(new.table.metadata_location.removeprefix("file://"))) == totals(new.rows())


def test_iceberg_files_from_hive_have_their_partitions_and_earlier_names(tmp_path):
    iceberg = Iceberg(tmp_path)
    with iceberg.table.update_spec() as spec:
        spec.add_identity("date")
    mapping = {"schema.name-mapping.default": iceberg.table.schema().name_mapping.model_dump_json()}
    with (
        iceberg.table.transaction() as change,
        change.set_properties(mapping).update_snapshot().fast_append() as append,
    ):
        for number in (1, 2):
            pq.write_table(day(number).drop_columns("date"), path := tmp_path / f"{number}.parquet")
            file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=f"file://{path}",
                file_format=FileFormat.PARQUET,
                partition=Record(19722 + number),
                record_count=9,
                file_size_in_bytes=path.stat().st_size,
            )
            file.spec_id = iceberg.table.spec().spec_id
            append.append_data_file(file)
    with iceberg.table.update_schema() as update:
        update.rename_column("user", "customer")
    assert [cells(side) for side in smc.split(iceberg.path, at="2024-01-02")] == [
        totals(day(1)),
        totals(day(2)),
    ]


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
    assert site.cells() == totals(pa.concat_tables([day(1, ["a", "b"]), day(3)]))
    (aside,) = smc.history(site.home).set_aside
    site.night(accept=aside.file)
    assert site.cells() == totals(table.rows())


def test_a_store_takes_a_tables_new_files_until_it_rewrites_any(tmp_path):
    table = Delta(tmp_path)
    for number in (1, 1, 2):
        table.append(day(number))
        assert cells(smc.ingest(table.path, tmp_path / "store")) == totals(table.rows())
    table.compact()
    with pytest.raises(smc.InputError, match="a store only grows"):
        smc.ingest(table.path, tmp_path / "store")

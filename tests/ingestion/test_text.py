import bz2
import gzip
import logging

import pytest

import sparsemc as smc
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from tests.samples import cells

CLEAN = "user,item,rating\nann,007,4.5\nbob,7,0\nann,zoë,-2\n"
CELLS = {("ann", "007"): 4.5, ("bob", "7"): 0, ("ann", "zoë"): -2}
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "log.csv"

    return write


SAVED_AS = {
    "clean": CLEAN,
    "no header": BODY,
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "double colons": BODY.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": BODY.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": "ann 007 4,5\nbob 7 0,0\nann zoë -2,0\n",
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "CRLF and a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "BOM, no header": "\ufeff" + BODY,
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:29].encode()) + gzip.compress(CLEAN[29:].encode()),
    "bzip2 of UTF-16": bz2.compress(CLEAN.encode("utf-16")),
    "all quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "other order and case": "RATING,MovieID,User_ID\n4.5,007,ann\n0,7,bob\n-2,zoë,ann\n",
    "unknown names": "who,what,how much\n" + BODY,
    "a title": "Ratings, exported today\n\n" + CLEAN,
    "a spreadsheet's title": "Ratings,,\n,,\n" + CLEAN + ",,\n",
    "a title over unknown names": "Ratings\nwho,what,how much\n" + BODY,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by hand, twice, over\n" + CLEAN.replace("bob", "#note\n# a,b,1\nbob"),
    "a commented header": "# item,user,rating\n007,ann,4.5\n7,bob,0\nzoë,ann,-2\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "extra columns": 'id,user,note,item,rating\n1,ann,x,007,4.5\n2,bob,,7,0\n3,ann,"a,b",zoë,-2\n',
    "pandas' index": ",who,what,y\n0,ann,007,4.5\n1,bob,7,0\n2,ann,zoë,-2\n",
    "pandas' own names": ",0,1,2\n0,ann,007,4.5\n1,bob,7,0\n2,ann,zoë,-2\n",
    "R's row numbers": '"who" "what" "y"\n"1" "ann" "007" 4.5\n"2" "bob" "7" 0\n"3" "ann" "zoë" -2\n',
    "joined files": CLEAN.replace("bob", "\ufeffuser,item,rating\nbob"),
    "time before value": "ann,007,1700000000,4.5\nbob,7,1700000001,0\nann,zoë,1700000002,-2\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(file, way):
    assert cells(smc.ingest(file(SAVED_AS[way]))) == CELLS


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", "~"), {"sep": "~"}),
        ("a,b,c\n4.5,007,ann\n0,7,bob\n-2,zoë,ann\n", {"row": "C", "col": 2, "value": "1"}),
        ("1,2,3\n" + BODY, {"header": True}),
        (CLEAN + "cy,7,NA\ncy,8,\ncy,9,-99.0\n", {"na_values": ["NA", "", "-99"]}),
    ],
)
def test_options_settle_what_the_file_does_not(file, content, options):
    assert cells(smc.ingest(file(content), **options)) == CELLS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,x\nb,y\na,x\n", {("a", "x"): 2, ("b", "y"): 1}),
        ("foo,bar\n1,2\n3,4\n", {("1", "2"): 1, ("3", "4"): 1}),
        ("1,2,1700000000\n3,4,1700000001\n", {("1", "2"): 1, ("3", "4"): 1}),
        ("user 1,item 2\nuser 3,item 4\n", {("user 1", "item 2"): 1, ("user 3", "item 4"): 1}),
        ("u1,a|b,5\nu2,c|d,3\n", {("u1", "a|b"): 5, ("u2", "c|d"): 3}),
        ("#tag,x,1\n#other,y,2\n", {("#tag", "x"): 1, ("#other", "y"): 2}),
        ("a;x;1\u00a0234,5\nb;x;2 000\n", {("a", "x"): 1234.5, ("b", "x"): 2000}),
        ("user,item,rating\nNA,null,1\n", {("NA", "null"): 1}),
        ('a,"x, ""y""",1\n', {("a", 'x, "y"'): 1}),
        ('a,x,"1,234.5"\nb,x,"2,000"\n', {("a", "x"): 1234.5, ("b", "x"): 2000}),
    ],
)
def test_layouts_that_invite_a_misreading(file, content, expected):
    assert cells(smc.ingest(file(content))) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "cy,7,nan\n", "line 5: the value 'nan' is not a finite"),
        (CLEAN + "cy,7,inf\n", "line 5: the value 'inf'"),
        (CLEAN + "cy,7,1e300\n", "line 5: the value '1e300' is beyond"),
        (CLEAN + "\n\ncy,7,\n", "line 7: the value is empty"),
        (CLEAN + "cy,7\n", "line 5: 2 of 3 fields"),
        (CLEAN + "cy,7,1,5\n", "line 5: 4 fields where 3"),
        (CLEAN + ",7,1\n", "line 5: the row id is empty"),
        (CLEAN + 'cy,"7,1\n', "line 5: a quote is opened"),
        (CLEAN + "cy,7,x\ncy,,1\n", "line 5: the value 'x'"),
        ("u1,i1,five\nu2,i2,4\nu3,i3,4\n", "line 1: the value 'five'"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: 2 of 3 fields"),
        ("0,1,2\n" + BODY, "Pass `header=True` or `header=False`"),
        ("a;x;1,234\nb;x;2,500\n", "line 1: .* `decimal="),
        ("a,x,good\nb,x,poor\n", "column 3 does not hold numbers"),
        (CLEAN.encode("cp1252"), "line 4: .* not UTF-8.*`encoding`"),
        (CLEAN.encode("utf-16-le"), "line 1: a zero byte"),
        (gzip.compress(CLEAN.encode())[:-6], "damaged or cut short"),
        ("", "no entries"),
        ("user,item,rating\n", "no entries"),
        ("a\nb\n", "needs a column of row ids and one of column ids"),
        ("a,x,1,01/02/2024\n", "line 1: .* day or the month first"),
        (
            "a,x,1,2024-01-02\nb,x,1,soon\nc,x,1,2024-01-02\n".replace("a,", "user,item,rating,date\na,"),
            "line 3: cannot read",
        ),
    ],
    ids=lambda case: str(case)[-30:],
)
def test_bad_input_names_the_file_and_the_cause(file, content, message):
    with pytest.raises(smc.InputError, match=f"log.csv.*{message}"):
        smc.ingest(file(content))


@pytest.mark.parametrize(
    "spelling",
    [
        "1706713200",
        "1706713200000",
        "1706713200.0",
        "2024-01-31 15:00:00",
        "2024-01-31T15:00:00.000Z",
        "2024-01-31T16:30:00+01:30",
        "2024-01-31 15:00:00 UTC",
        "2024/01/31 15:00",
        "31.01.2024 15:00",
        "31/01/2024 15:00",
        "1/31/24 3:00 PM",
        "20240131150000",
        "Wed Jan 31 16:00:00 +0100 2024",
        '"Jan 31, 2024 15:00"',
        '"Wed, 31 Jan 2024 10:00:00 -0500"',
    ],
)
def test_times(file, spelling):
    (batch,) = Inputs(file(f"a,x,1,{spelling}\nb,x,1,\n"), Reading()).batches()
    assert batch.time.tolist() == pytest.approx([1706713200, float("nan")], abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("chunk", [7, 1000, 1 << 20])
def test_a_late_change_of_type_reads_the_same_at_any_chunk_size(file, monkeypatch, chunk):
    monkeypatch.setattr("sparsemc.ingestion.fields.CHUNK_BYTES", chunk)
    monkeypatch.setattr("sparsemc.ingestion.formats.text._HEAD_BYTES", 64)
    found = cells(smc.ingest(file("".join(f"{k},{k % 7},3\n" for k in range(300)) + "u-3,y,2.5\n")))
    assert found == {(str(k), str(k % 7)): 3 for k in range(300)} | {("u-3", "y"): 2.5}


def test_the_choice_of_columns_and_the_drops_are_told(file, caplog):
    with caplog.at_level(logging.INFO):
        smc.ingest(file(CLEAN + "cy,7,NA\n"), na_values="NA")
    assert "row = user, col = item, value = rating, no time" in caplog.text
    assert "dropped 1 lines" in caplog.text


def test_later_parts_of_a_split_file_follow_its_header(tmp_path):
    (tmp_path / "part-2").write_text("item,user,rating\nx,a,1\n")
    (tmp_path / "part-10").write_text("x,a,2\ny,b,3\n")
    (tmp_path / "_SUCCESS").write_text("")
    assert cells(smc.ingest(tmp_path)) == {("a", "x"): 2, ("b", "y"): 3}


def test_a_first_line_with_a_number_is_a_title_only_if_it_is_unlike_the_ids(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Sales,2026\nuser,item\nu1,5\nu22,6\n")
    assert cells(smc.ingest(path)) == {("u1", "5"): 1, ("u22", "6"): 1}
    path.write_text("alice,7\nuser,item\nbob,5\ncarol,6\n")
    with pytest.raises(smc.InputError, match=r"line 2: .* the line above it may be data"):
        smc.ingest(path)

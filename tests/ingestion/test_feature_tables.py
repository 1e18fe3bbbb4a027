import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparsemc as smc
from sparsemc.ingestion.features import FeatureFiles
from sparsemc.ingestion.infer.features import Feature
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.ids import Ids

KNOWN = Ids(pa.array(["1", "2", "3"], pa.large_string()), "int64")
FILMS = pd.DataFrame(
    {"movieId": [1, 2, 3, 4], "title": ["Up, up", "Él", None, "Heat"], "genres": ["a|b", "b|c", "a|c", "c|d"]}
)


def read(given, known=KNOWN, **reading):
    table = FeatureFiles(col_features=given).sources(Reading(**reading))[1].read(known)
    return table.ids.to_list(), {name: table.cells(name).to_pylist() for name in table.names}


def in_parts(path):
    path.mkdir()
    FILMS[:2].to_parquet(path / "part-0.parquet")
    FILMS[2:].iloc[:, ::-1].to_parquet(path / "part-1.parquet", index=False)


WRITERS = {
    "csv": lambda path: FILMS.to_csv(path, index=False),
    "with an index": lambda path: FILMS.to_csv(path),
    "from Excel": lambda path: FILMS.to_csv(
        path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "with blank lines": lambda path: path.write_text(
        FILMS.to_csv(index=False).replace("\n2", "\n\n,,\n2") + "\n"
    ),
    "ids last": lambda path: FILMS[["title", "genres", "movieId"]].to_csv(path, index=False),
    "ids as floats": lambda path: FILMS.astype({"movieId": float}).to_csv(path, index=False),
    "lists": lambda path: FILMS.assign(genres=FILMS.genres.str.split("|")).to_parquet(path),
    "indexed parquet": lambda path: FILMS.set_index("movieId").to_parquet(path),
    "json": lambda path: FILMS.assign(genres=FILMS.genres.str.split("|")).to_json(
        path, orient="records", lines=True
    ),
    "parts": in_parts,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_is_the_same_however_it_is_saved(name, tmp_path):
    WRITERS[name](tmp_path / "films")
    assert read(tmp_path / "films") == read(FILMS)
    assert read(FILMS) == (
        list("1234"),
        {"title": ["Up, up", "Él", None, "Heat"], "genres": list(FILMS.genres)},
    )


def test_a_table_without_a_header_has_numbered_features(tmp_path):
    (tmp_path / "movies.dat").write_text("1::Toy Story (1995)::a|b\n2::Heat (1995)::b\n")
    assert read(tmp_path / "movies.dat") == (
        ["1", "2"],
        {"2": ["Toy Story (1995)", "Heat (1995)"], "3": ["a|b", "b"]},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"id,title\n1,a\n2,b\n1,c\n", "line 4: the column id '1' comes twice"),
        (b"id,title\nm1,a\nm2,b\n3,c\n", "only 1 of its 3 ids"),
        (b"id,title\n1,a\n,b\n", "line 3: the column id is empty"),
        (b"id,title\n1,a\n2,b,c\n3,d\n", "line 3: 3 fields"),
        (b"id,title\n1,a\n2,caf\xe9\n", "line 3: .* not UTF-8"),
        (b"id,price\n1,2\n2,3\nTotal,5\n", "line 4: a line of totals"),
        (b"id,a,a\n1,b,c\n", "two columns named"),
        (b"id\n1\n2\n", "only ids"),
        (b"id,title\n", "no lines"),
        (b"", "no lines"),
    ],
)
def test_a_bad_table_is_a_clear_stop(text, message, tmp_path):
    (tmp_path / "films.csv").write_bytes(text)
    with pytest.raises(smc.InputError, match=message):
        read(tmp_path / "films.csv")


@pytest.mark.parametrize(
    ("cells", "numbers", "items"),
    [
        (["1,5", "NA", "2"], [1.5, np.nan, 2], ["1,5", "NA", "2"]),
        (["007", "12"], None, ["007", "12"]),
        (["a, b", "b", "a,c", "c, b"], None, ["a", "b", "c"]),
        (["Matrix, The", "Up", "Good, Bad"], None, ["Matrix, The", "Up", "Good, Bad"]),
        (["['a', 'b']", "[]", None], None, ["a", "b"]),
    ],
)
def test_what_a_column_holds(cells, numbers, items):
    feature = Feature(pa.array(cells, pa.large_string()))
    np.testing.assert_equal(feature.numbers, numbers)
    assert feature.items[0].to_pylist() == items


@pytest.mark.parametrize("first_remark", [0, 9000])
def test_columns_without_names_after_the_last_named_one_are_passed_over(tmp_path, first_remark):
    lines = [f"{k},a" + f",,{k}" * (k >= first_remark) for k in range(9003)]
    (tmp_path / "f.csv").write_text("\n".join(["item,kind,,", *lines]))
    assert read(tmp_path / "f.csv")[1] == {"kind": ["a"] * 9003}

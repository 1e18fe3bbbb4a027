import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsemc.errors import InputError
from sparsemc.ingestion import fields

cell = st.text('ab,"\n\r é:', min_size=1, max_size=12)


def split(text, separator):
    stream = fields.split_stream("file", b"", io.BytesIO(text), fields.Dialect(separator))
    return [line for records in stream for line in records.cells(100)]


@given(
    st.lists(st.lists(cell, min_size=1, max_size=4), max_size=12),
    st.integers(1, 40),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_quoted_text_reads_as_the_csv_module_wrote_it_at_any_chunk_size(lines, chunk, newline):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator=newline).writerows(lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "CHUNK_BYTES", chunk)
        assert split(text.getvalue().encode(), ",") == lines


@pytest.mark.parametrize(
    ("text", "separator", "expected"),
    [
        (b"a::b:c::1\n", "::", [["a", "b:c", "1"]]),
        (b"  a \t b   1  \n\n", " ", [["a", "b", "1"]]),
        (b'12" single,b\nc,d', ",", [['12" single', "b"], ["c", "d"]]),
        (b" a , b \n,\n", ",", [["a", "b"]]),
    ],
)
def test_separators(text, separator, expected):
    assert [[cell for cell in line if cell] for line in split(text, separator)] == expected


def test_an_open_quote_names_its_line():
    with pytest.raises(InputError, match="line 3: a quote is opened"):
        split(b'a,"b\nb"\n"c,d\ne,f\n', ",")

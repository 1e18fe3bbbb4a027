"""Keeping ids out of the text that a home stores: its files' paths, and why a file could not be read."""

import itertools
import re
from collections.abc import Collection
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.infer.names import parsed
from sparsemc.matrix.ids import id_keys

_GAP = "…"
# An id in a path is a run of words, such as the five of a UUID.
_WORD, _MOST_WORDS = re.compile(r"[^\W_]+|[^\w\s/]"), 24
# As `repr` writes text. An apostrophe follows a letter.
_QUOTED = re.compile(r"""(?<!\w)(['"])(\\.|(?!\1).)*\1""")


def without_id_partitions(path: str, id_names: Collection[str]) -> str:
    """Leave out the values of folders like `user_id=7`, whose names are among these or are those of ids."""

    def redacted(folder: re.Match[str]) -> str:
        name = unquote(folder[1])
        return f"{folder[1]}={_GAP}" if name in id_names or parsed(name).is_id else folder[0]

    return re.sub(r"([^/=]+)=[^/]*(?=/)", redacted, path)


def without_ids(text: str, keys: Array) -> str:
    """Leave out each run of words that spells an id with one of these keys.

    A number under 1,000 is in too many paths and messages to be taken for an id, unless it follows `=`.
    """
    words = [match.span() for match in _WORD.finditer(text)] if len(keys) else []
    spans = [
        (start, stop)
        for k, (start, _) in enumerate(words)
        for _, stop in words[k : k + _MOST_WORDS]
        if not (stop - start < 4 and text[start:stop].isdecimal()) or text[start - 1] == "="
    ]
    spelled = pa.array([unquote(text[start:stop]) for start, stop in spans], pa.large_string())
    is_id = np.zeros(len(text), bool)
    for start, stop in itertools.compress(spans, np.isin(id_keys(spelled), keys)):
        is_id[start:stop] = True
    runs = itertools.groupby(range(len(text)), is_id.__getitem__)
    return "".join(_GAP if is_gap else "".join(text[k] for k in run) for is_gap, run in runs)


def without_quotes(error: str) -> str:
    """Return an error's first line, without the cells of the file that it quotes."""
    return _QUOTED.sub(_GAP, error.partition("\n")[0].removesuffix(" Its first lines are:"))

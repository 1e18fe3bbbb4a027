"""Reading values from text, with either decimal mark."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Faults, flags, shown
from sparsemc.matrix.strings import text_buffers

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = {".": r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$", ",": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"}
# Thousands may also be set off by a space or an apostrophe.
_GAP = "[ \u00a0\u202f'’]"
_SPACED = rf"^[+-]?[1-9]\d{{0,2}}({_GAP}\d{{3}})+([.,]\d*)?$"
_TRUTHS = pa.array(["true", "True", "TRUE", "false", "False", "FALSE"], pa.large_string())
_OTHER = {".": ",", ",": "."}


def plain_numbers(text: pa.Array) -> Array:
    """Return the numbers that `text` spells plainly, and NaN for all else."""
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _with_mark(text: pa.Array, mark: str) -> Array:
    """Read `text` with this decimal mark. The other mark may only set off thousands."""
    other = _OTHER[mark]
    text = pc.if_else(
        pc.match_substring_regex(text, _SPACED), pc.replace_substring_regex(text, _GAP, ""), text
    )
    allowed = pc.or_(
        pc.invert(pc.match_substring(text, other)), pc.match_substring_regex(text, _GROUPED[mark])
    )
    bare = pc.replace_substring(pc.replace_substring(text, other, ""), mark, ".")
    return plain_numbers(pc.if_else(allowed, pc.replace_substring(bare, "−", "-"), None))


class NumberReader:
    """Reads one file's values. The first that can be read in only one way settles the decimal mark.

    It `has_inferred` once it has taken a mark for thousands because of other lines.
    """

    def __init__(self, mark: str | None) -> None:
        self._mark, self._is_told = mark, mark is not None
        self.has_inferred = False

    @property
    def mark(self) -> str:
        return self._mark or "."

    def read(self, text: pa.Array, faults: Faults) -> Array:
        """Return the numbers, with NaN for text that is none."""
        offsets, spelling = text_buffers(text)
        # Both words end in a letter, which few batches hold at all.
        if spelling[offsets[0] : offsets[-1]].max(initial=0) >= ord("E"):
            text = pc.coalesce(
                pa.array(["1"] * 3 + ["0"] * 3, text.type).take(pc.index_in(text, _TRUTHS)), text
            )
        if self._mark != ",":
            numbers = plain_numbers(text)
            if not np.isnan(numbers).any():
                if self._mark is None and np.any(numbers != np.floor(numbers)):
                    self._mark = "."
                return numbers
        if self._mark is not None:
            self._note_thousands(text)
            return _with_mark(text, self._mark)
        point, comma = _with_mark(text, "."), _with_mark(text, ",")
        telling = np.flatnonzero(np.isnan(point) != np.isnan(comma))
        if len(telling):
            self._mark = "," if np.isnan(point[telling[0]]) else "."
            self._note_thousands(text)
            return comma if self._mark == "," else point
        faults.note(
            flags(pc.match_substring(text, ",")) & ~np.isnan(point),
            lambda k: (
                f"the comma in {shown(text[k])} may mark decimals or thousands. "
                "Say which with `--decimal ,` or `--decimal .`"
            ),
            of_file=True,
        )
        return point

    def _note_thousands(self, text: pa.Array) -> None:
        self.has_inferred |= not self._is_told and pc.match_substring(text, _OTHER[self.mark]).true_count > 0

"""Kernels that split delimited text into fields.

Arrow's CSV reader has no separator longer than a byte, no runs of spaces, and no line numbers.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.words import read_word, write_word

# The columns of a record, and the values of its MARK: how the line starts.
FIRST_FIELD, FIELDS, FILLED, LINE, MARK = range(5)
PLAIN, HASH, REMARK = range(3)
# Text must be followed by this many line feeds: loops stop at them, and copy whole words.
PADDING = 16

_TAB, _LF, _CR, _SPACE, _QUOTE, _HASH, _PERCENT, _BACKSLASH = b'\t\n\r "#%\\'


@inlined
def _separator_at(text: Array, at: int, separator: Array) -> bool:
    if len(separator) == 0:
        return bool(text[at] == _SPACE or text[at] == _TAB)
    matched = 0
    while matched < len(separator) and text[at + matched] == separator[matched]:
        matched += 1
    return matched == len(separator)


@inlined
def _escapes(text: Array, at: int) -> bool:
    return bool(text[at] == _BACKSLASH and (text[at + 1] == _QUOTE or text[at + 1] == _BACKSLASH))


@inlined
def _quoted_end(text: Array, size: int, start: int, escape: bool) -> tuple[int, int]:
    """Return the position after the closing quote, or `size + 1`, and the line breaks inside."""
    at, breaks = start + 1, 0
    while at < size:
        if text[at] == _QUOTE:
            if text[at + 1] != _QUOTE:
                return at + 1, breaks
            at += 1
        elif escape and _escapes(text, at):
            at += 1
        elif text[at] == _LF or (text[at] == _CR and text[at + 1] != _LF):
            breaks += 1
        at += 1
    return size + 1, breaks


@compiled
def split_fields(
    text: Array,
    size: int,
    final: bool,
    separator: Array,
    escape: bool,
    keep_blank: bool,
    line: int,
    records: Array,
    spans: Array,
) -> tuple[int, int, int]:
    """Find the whole records in `text[:size]`. An empty separator means runs of spaces.

    A span is a field's (start, stop) without the spaces around it; a quoted one has its stop negated.
    FILLED counts up to the last field that is not empty, and a record with none is left out,
    unless `keep_blank` and it has separators.
    Return the number of records, the bytes used, and the next line's number.
    """
    stops, blank = np.empty(256, np.uint8), np.empty(256, np.uint8)
    for byte in range(256):  # quicker to compile than np.zeros
        stops[byte], blank[byte] = (byte == _LF) | (byte == _CR), (byte == _SPACE) | (byte == _TAB)
    if len(separator):
        stops[separator[0]], blank[separator[0]] = True, False
    else:
        stops[_SPACE] = stops[_TAB] = True
    found = field = used = 0
    while used < size:
        at, first, filled, breaks, mark = used, field, 0, 0, PLAIN
        if text[at] == _HASH or text[at] == _PERCENT:
            mark = REMARK if text[at + 1] == _SPACE or text[at + 1] == _LF or text[at + 1] == _CR else HASH
        while True:
            while blank[text[np.uintp(at)]]:
                at += 1
            start, quoted = at, False
            if text[np.uintp(at)] == _QUOTE and mark != REMARK:
                stop, inside = _quoted_end(text, size, start, escape)
                if stop > size:
                    return found, used, line
                at = stop
                while len(separator) and blank[text[at]]:
                    at += 1
                # With more text after the closing quote, the quotes are part of the field.
                quoted = text[at] == _LF or text[at] == _CR or _separator_at(text, at, separator)
                if quoted:
                    breaks += inside
                    start, stop = start + 1, stop - 1
                else:
                    at = start
            if not quoted:
                while True:
                    while not stops[text[np.uintp(at)]]:
                        at += 1
                    if len(separator) < 2 or text[at] != separator[0] or _separator_at(text, at, separator):
                        break
                    at += 1
                stop = at
                while stop > start and blank[text[np.uintp(stop - 1)]]:
                    stop -= 1
            spans[np.uintp(field), 0], spans[np.uintp(field), 1] = start, -stop if quoted else stop
            field += 1
            if stop > start:
                filled = field - first
            if text[np.uintp(at)] == _LF or text[np.uintp(at)] == _CR:
                break
            at += max(len(separator), 1)
        if at + 1 >= size and not final:
            break
        if filled or (keep_blank and len(separator) and field - first > 1):
            records[found, FIRST_FIELD], records[found, FIELDS] = first, field - first
            records[found, FILLED], records[found, LINE], records[found, MARK] = filled, line, mark
            found += 1
        used = at + 2 if text[at] == _CR and text[at + 1] == _LF else at + 1
        line += breaks + 1
    return found, min(used, size), line


@compiled
def gather_field(
    text: Array, spans: Array, records: Array, position: int, escape: bool
) -> tuple[Array, Array]:
    """Return one field of each record as Arrow's offsets and bytes. A missing field is empty."""
    size = 0
    for k in range(len(records)):
        if position < records[k, FIELDS]:
            field = np.uintp(records[k, FIRST_FIELD] + position)
            size += abs(spans[field, 1]) - spans[field, 0]
    offsets, out = np.empty(len(records) + 1, np.int64), np.empty(size + 8, np.uint8)
    end = offsets[0] = 0
    for k in range(len(records)):
        if position < records[k, FIELDS]:
            field = np.uintp(records[k, FIRST_FIELD] + position)
            at, stop = np.int64(spans[field, 0]), np.int64(spans[field, 1])
            if stop >= 0:
                for step in range(0, stop - at, 8):
                    write_word(out, end + step, read_word(text, at + step))
                end += int(stop - at)
            while at < -stop:
                if text[at] == _QUOTE or (escape and _escapes(text, int(at))):
                    at += 1
                out[end] = text[at]
                end += 1
                at += 1
        offsets[k + 1] = end
    return offsets, out

"""What comes in a zip archive, or whole: Excel workbooks, and NumPy's and SciPy's arrays."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import scipy

from sparsemc.errors import InputError
from sparsemc.execution.memory import require
from sparsemc.execution.runtime import current_runtime

# What a byte, once unpacked, may take in memory.
_EXPANSION = 4


def is_workbook(source: str, file: BinaryIO) -> bool:
    """Say whether a zip archive is a workbook, or else arrays. Refuse any other, and one that is too large."""
    members = zipfile.ZipFile(file).infolist()
    file.seek(0)
    if not (workbook := any(member.filename == "xl/workbook.xml" for member in members)) and not all(
        member.filename.endswith(".npy") for member in members
    ):
        raise InputError(f"{source} is a zip archive. Unpack it.")
    # A sheet's rows are streamed.
    loaded = sum(member.file_size for member in members if not member.filename.startswith("xl/worksheets/"))
    require(_EXPANSION * loaded, current_runtime().memory, f"Loading {source}", ", or save it as Parquet")
    return workbook


def load_arrays(source: str, file: BinaryIO) -> Any:
    """Return a SciPy matrix, one array with NaN for blanks, or a table of named vectors."""
    try:
        if isinstance(found := np.load(file, allow_pickle=False), np.ndarray):
            return found
        if "format" not in found:
            if len(found) == 1:
                return found[found.files[0]]
            vectors = [name for name in found if found[name].ndim == 1 and name != "shape"]
            return pa.table({name: found[name] for name in vectors})
        file.seek(0)
        matrix = scipy.sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except Exception as error:  # each layer has its own, and none promises which
        raise InputError(
            f"Cannot read {source}: it is damaged, or holds no plain arrays ({error})."
        ) from None
    return matrix


class SheetText:
    """A workbook's one sheet of data as a stream of CSV, so that it is read like the CSV it could be saved as."""

    def __init__(self, source: str, file: BinaryIO, sheet: str | None) -> None:
        self._rows, self._width = _rows(source, file, sheet), 0

    def read(self, size: int, /) -> bytes:
        writer = csv.writer(text := io.StringIO())
        for cells in self._rows:
            # A sheet leaves out the blank cells that end a row.
            self._width = max(self._width, len(cells))
            row = *cells, *[None] * (self._width - len(cells)) * bool(cells)
            writer.writerow(
                int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
                for cell in row
            )
            if text.tell() >= size:
                break
        return text.getvalue().encode()


def _rows(source: str, file: BinaryIO, name: str | None) -> Iterator[tuple[Any, ...]]:
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        filled = {
            s.title: s for s in sheets if any(any(cell is not None for cell in row) for row in s.values)
        }
        shown = [title for title, sheet in filled.items() if sheet.sheet_state == "visible"]
        if name not in filled and (name is not None or len(shown) > 1):
            raise InputError(
                f"{source} has the sheets {', '.join(map(repr, filled))}. Choose one with --sheet."
            )
        for title in shown if name is None else [name]:
            _check_calculated(source, file, filled[title])
            yield from filled[title].values
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its parsers' own errors through
        raise InputError(f"Cannot read {source}: it is damaged or cut short ({error}).") from None


def _has_formulas(archive: zipfile.ZipFile) -> bool:
    """Far quicker than parsing the sheets."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as sheet:
                text = b""
                while more := sheet.read(1 << 20):
                    text = text[-3:] + more
                    if re.search(rb"[<:]f[ >]", text):
                        return True
    return False


def _check_calculated(source: str, file: BinaryIO, sheet: Any) -> None:
    """A program that writes a formula leaves a blank or a 0 as its result, for Excel to work out on loading."""
    import openpyxl

    archive = zipfile.ZipFile(file)
    if not _has_formulas(archive):
        return
    asks_for_it = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        formulas = openpyxl.load_workbook(file, read_only=True)[sheet.title]
    formulas.reset_dimensions()
    for written, results in zip(formulas.rows, sheet.rows, strict=True):
        for cell, result in zip(written, results, strict=True):
            is_blank = result.value is None and result.data_type == "n"
            if cell.data_type == "f" and (is_blank or (asks_for_it and not result.value)):
                raise InputError(
                    f"{source}, cell {cell.coordinate}: its formula was never calculated. Open the workbook in a "
                    "spreadsheet program, and save it."
                )

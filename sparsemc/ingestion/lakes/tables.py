"""The data files of a Delta or Iceberg table's current version. Its folder also holds those of earlier ones."""

import contextlib
from collections.abc import Iterator, Sequence

from sparsemc.errors import InputError, SparsemcError
from sparsemc.ingestion.lakes.delta import added_files, delta_files
from sparsemc.ingestion.lakes.iceberg import iceberg_files, iceberg_versions
from sparsemc.ingestion.slices import FileSlice
from sparsemc.store.locations import Location, locate


def table_format(folder: Location, inside: list[Location]) -> str | None:
    """Return the format of the table that a folder with these members is, if it is one."""
    names = {member.name for member in inside}
    if "_delta_log" in names:
        return "Delta"
    if ".hoodie" in names:
        return "Hudi"
    return "Iceberg" if "metadata" in names and iceberg_versions(folder) else None


def table_files(path: Location, form: str) -> list[FileSlice]:
    """Return the files in the order in which they were added. Iceberg's `path` may be a file of metadata."""
    if form == "Hudi":
        raise InputError(
            f"{path} is a Hudi table, whose folder also holds replaced rows. Export its current version as Parquet."
        )
    with _explained(path, form):
        return delta_files(path) if form == "Delta" else iceberg_files(path)


def appended(files: Sequence[FileSlice]) -> set[Location]:
    """Return the paths of those files of one table that are known to have come in commits that removed nothing."""
    found = {file.path for file in files if file.member and file.member.is_appended}
    # Delta's library does not say, so its log is read back as far as the oldest of them.
    left = {file.path for file in files if file.member and file.member.is_appended is None}
    for path, is_append in added_files(locate(files[0].member.table)) if left and files[0].member else ():
        if path in left and is_append:
            found.add(path)
        if not (left := left - {path}):
            break
    return found


@contextlib.contextmanager
def _explained(path: Location, form: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        extra = "deltalake" if form == "Delta" else "pyiceberg"
        raise InputError(
            f"{path} is a table in the {form} format, whose folder also holds removed rows. To read its "
            f"current version, run: pip install 'sparsemc[{extra}]'"
        ) from None
    except SparsemcError:
        raise
    except Exception as error:  # each layer of these libraries has its own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read the {form} table {path}: {reason}.") from None

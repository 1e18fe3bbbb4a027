"""Leaving out of an ingest the files that its store already has."""

import dataclasses
import logging
from collections import defaultdict

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.digests import Content, Mark, member_digest, scan
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.passes import each, run_pass

log = logging.getLogger(__name__)


def without_known_files(inputs: Inputs, known: dict[str, int]) -> tuple[Inputs, dict[str, int]]:
    """Return the inputs that are still to be read, and what the store will know once they are.

    `known` has a key for each file's content, with its length in bytes. Of a text that has grown, only the new
    lines are read. Pipes and frames cannot be known.
    """
    files = {k: source for k, source in enumerate(inputs.sources) if inputs.is_file(k)}
    contents = _scanned({k: file for k, file in files.items() if not file.member}, known, inputs.reading)
    keys = {k: f"{file.member.table_id} {member_digest(file)}" for k, file in files.items() if file.member}
    _check_tables_only_grew(files, keys, known)
    sources, found, skipped = {}, dict.fromkeys(keys.values(), 0), []
    for k, source in enumerate(inputs.sources):
        if isinstance(content := contents.get(k), Content):
            keys[k] = _key(source, content, content.end, inputs.reading)
            found[keys[k]] = content.end.at
        if keys.get(k) in known:
            skipped.append(source.name)
        else:
            sources[k] = (
                _new_lines(source, content, known, inputs.reading) if isinstance(content, Content) else source
            )
    if skipped:
        others = f" and {len(skipped) - 1:,} more of the files" * (len(skipped) > 1)
        log.warning("The store already has %s%s, so that adds nothing.", skipped[0], others)
    return inputs.with_sources(sources), known | found


def _scanned(
    files: dict[int, FileSlice], known: dict[str, int], reading: Reading
) -> dict[int, Content | InputError]:
    """Hash each file. One that opens as a known file does, and is not that file, is also hashed up to its length."""
    lengths = defaultdict[str, set[int]](set)
    for key, length in known.items():
        lengths[key.partition("-")[0]].add(length)

    def scanned(numbers: list[int], places: set[int]) -> dict[int, Content | InputError]:
        # A worker may have another working directory.
        absolute = [dataclasses.replace(files[k], path=files[k].path.absolute()) for k in numbers]
        contents = run_pass(scan, each(absolute), reading.encoding, places) if numbers else []
        return dict(zip(numbers, contents, strict=True))

    with stage("Looking for what is new"):
        contents, alike = scanned(list(files), set()), defaultdict[str, list[int]](list)
        for k, one in contents.items():
            if not (isinstance(one, Content) and one.is_text and one.opening in lengths):
                continue
            if _key(files[k], one, one.end, reading) not in known:
                alike[one.opening].append(k)
        for opening, numbers in alike.items():
            contents |= scanned(numbers, lengths[opening])
    return contents


def _key(file: FileSlice, content: Content, mark: Mark, reading: Reading) -> str:
    """Return the key of a file's content up to a mark. It begins with the opening, by which known files are looked up.

    The same bytes are other entries in another partition, or if another sheet is read from them.
    """
    return f"{content.opening}-{fingerprint(mark.digest, file.partition, reading.sheet, lasting=True)}"


def _new_lines(file: FileSlice, content: Content, known: dict[str, int], reading: Reading) -> FileSlice:
    # Any file may begin with a mere header.
    marks = [
        mark for mark in content.marks if mark.breaks > 1 and _key(file, content, mark, reading) in known
    ]
    if not (content.is_text and marks):
        return file
    if not (marks[-1].ends_line or marks[-1].break_follows):
        raise InputError(
            f"{file.name}, line {marks[-1].breaks + 1}: the store has the start of this line, which was unfinished "
            "when it was read. Begin a new store, or give files that are still being written to `sparsemc nightly`."
        )
    log.warning("The store already has the first %s lines of %s.", f"{marks[-1].breaks:,}", file.name)
    return dataclasses.replace(file, start=marks[-1].at, stop=content.end.at, first_line=marks[-1].breaks + 1)


def _check_tables_only_grew(files: dict[int, FileSlice], keys: dict[int, str], known: dict[str, int]) -> None:
    tables = {file.member.table_id: file.member.table for file in files.values() if file.member}
    for removed in known.keys() - keys.values():
        if table := tables.get(removed.partition(" ")[0]):
            raise InputError(
                f"{table} has rewritten or removed rows that the store has, and a store only grows. Begin a new "
                "store, or have `sparsemc nightly` follow the table."
            )

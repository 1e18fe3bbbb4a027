"""A job's temporary data, which outlast a crash so that the same job can go on."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsemc.api.inputs import as_matrix, only_store
from sparsemc.errors import DamagedError, InputError, SparsemcError
from sparsemc.execution.runtime import current_runtime, using_scratch
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.ingest import ingest_inputs
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.matrix import Matrix
from sparsemc.store.files import TEMPORARY_PREFIX, ScratchFolder, making_folder, members, remove
from sparsemc.store.locations import Location, Remote, locate
from sparsemc.store.locks import Lock
from sparsemc.store.snapshots import manifests

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    folder: Location

    @property
    def checkpoints(self) -> Location:
        return self.folder / "checkpoints"

    def begin_writing(self) -> None:
        (self.folder / "writing").write_bytes(b"")

    def matrix(self, data: Any, options: dict[str, Any]) -> Matrix:
        """Return the data as a matrix. Files are ingested here, unless an interrupted run did that."""
        if (stored := only_store(data)) is not None:
            return as_matrix(stored, options)
        inputs = data if isinstance(data, Inputs) else Inputs(data, Reading.among(options))
        store = self.folder / "stores" / fingerprint(inputs.fingerprint, Storing.among(options))
        for other in members(store.parent):
            if other != store:
                remove(other)
        if manifests(store):
            log.info("The interrupted run had read the input, so that is not done again.")
            return matrix.open(store)
        return ingest_inputs(inputs, store, Storing.among(options))


def _folder(output: Location, beside: Location) -> Location:
    chosen = current_runtime().scratch
    if chosen is None and isinstance(beside, Remote) and not current_runtime().executor.is_remote:
        # Spilling to S3 would be slow, and only a cluster needs it.
        chosen = Path.home() / ".cache"
    return locate(chosen or beside).absolute() / f"{TEMPORARY_PREFIX}job-{fingerprint(str(output.resolve()))}"


def was_writing(output: Location, beside: Location) -> bool:
    """Say whether a job was interrupted as it wrote this output, which a rerun may then replace."""
    return (_folder(output, beside) / "writing").is_file()


@contextlib.contextmanager
def workspace(output: Location, beside: Location) -> Iterator[Workspace]:
    """Work in the folder `beside`, unless the user chose a place. It is kept only if a rerun could use it."""
    folder = _folder(output, beside)
    with making_folder(folder):
        try:
            with Lock(folder, exclusive=True, wait=False) as lock:
                if not lock.taken:
                    raise SparsemcError(
                        f"Another sparsemc is writing {output}. Wait for it, or choose another path."
                    )
                with _working_in(folder):
                    yield Workspace(folder)
        finally:
            # Only now, as its lock was inside. An earlier run may have made it.
            if isinstance(folder, Path):
                with contextlib.suppress(OSError):
                    folder.rmdir()


@contextlib.contextmanager
def _working_in(folder: Location) -> Iterator[None]:
    remove(folder / "scratch")
    scratch = ScratchFolder(folder / "scratch")
    try:
        with using_scratch(scratch.path):
            yield
    except (InputError, DamagedError):
        _empty(folder)
        raise
    finally:
        remove(folder / "scratch")
    _empty(folder)


def _empty(folder: Location) -> None:
    for member in members(folder):
        remove(member)

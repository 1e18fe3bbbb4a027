"""A job's temporary data."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from sparsemc.execution.runtime import current_runtime, using_scratch
from sparsemc.store.files import ScratchFolder, making_folder


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Keep temporary data in the output's folder, which has room for it, unless the user chose a place."""
    parent = current_runtime().scratch or folder.absolute()
    with making_folder(parent):
        scratch = ScratchFolder(parent)
        try:
            with using_scratch(scratch.path):
                yield
        finally:
            scratch.remove()

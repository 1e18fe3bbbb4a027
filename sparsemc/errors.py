"""The failures that sparsemc can explain, each with its exit status."""

import errno

from sparsemc.advice import worded


class SparsemcError(Exception):
    """A failure whose message says what to do about it."""

    exit_status = 1

    def __str__(self) -> str:
        return worded(super().__str__())


class InputError(SparsemcError, ValueError):
    """Bad input or usage."""

    exit_status = 2


class RefusedError(SparsemcError):
    """The nightly gate refused a night. `result` is what `nightly` would have returned."""

    exit_status = 3

    def __init__(self, message: str, result: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


class DamagedError(SparsemcError):
    """A store or model is no longer as it was written."""

    exit_status = 4

    def __init__(self, message: str, filename: object = None) -> None:
        super().__init__(message)
        self.filename = filename


def is_machine_fault(error: Exception) -> bool:
    """Say whether storage failed or filled up. That is no fault of a file, and a job can resume after it."""
    return isinstance(error, OSError) and error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT)

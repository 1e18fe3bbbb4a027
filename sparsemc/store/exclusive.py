"""Creating a file that only one of several racing writers can create, and learning whether it was this one."""

import errno
import time
from pathlib import Path

from sparsemc.errors import SparsemcError
from sparsemc.store.files import flush, flush_tree, remove, temporary_name
from sparsemc.store.locations import Location, Remote

# In seconds, before each try. S3 answers 409 while another write of the key is under way, which may yet fail.
_PAUSES = (0, 0.2, 1, 4)


def write_if_absent(path: Location, content: bytes) -> None:
    """Write the first file of a new folder, whole, or raise FileExistsError. Of racing writers, one wins.

    A write may take effect though its answer is an error, so after an error the file itself decides.
    """
    # Asked first, because a file that was there before is another's even if it says the same.
    if path.is_file():
        raise _taken(path)
    for pause in _PAUSES if isinstance(path, Remote) else _PAUSES[:1]:
        time.sleep(pause)
        try:
            return _create(path, content)
        except OSError as error:
            failure = error.strerror
        except SparsemcError as error:  # the credentials ran out, perhaps between two tries
            failure = str(error)
        found = _read_back(path)
        if found == content:
            return None
        if found is not None:
            raise _taken(path)
    raise OSError(errno.EIO, f"It could not be created. {failure}", str(path))


def _taken(path: Location) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "It exists already", str(path))


def _create(path: Location, content: bytes) -> None:
    if isinstance(path, Remote):
        path.write_bytes(content, if_absent=True)
    else:
        _create_on_disk(path, content)


def _create_on_disk(path: Path, content: bytes) -> None:
    """A folder cannot be renamed onto one that holds anything. Unlike a hard link, that works on FAT and SMB too."""
    staged = path.parent.with_name(temporary_name())
    try:
        staged.mkdir()
        (staged / path.name).write_bytes(content)
        flush_tree(staged)
        staged.replace(path.parent)
    finally:
        remove(staged)
    flush(path.parent.parent)


def _read_back(path: Location) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except (OSError, SparsemcError):
        raise SparsemcError(
            f"The storage failed as {path} was written, and could not say whether it was. If that file exists "
            "and no other job wrote it, the data were added, and must not be added again. Otherwise run the "
            "same command again."
        ) from None

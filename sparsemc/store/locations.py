"""Where data are: a path on a disk, or a key on S3-compatible storage that behaves like one."""

import errno
import io
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, TypeAlias

import obstore
from obstore.store import S3Store

from sparsemc.errors import InputError
from sparsemc.store.s3_requests import Answer, request

log = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Remote:
    """The part of `Path` that sparsemc uses. A folder is a prefix with something under it.

    Hadoop and others mark a folder with an empty object of the same name, which is no file.
    """

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> "Remote":
        return Remote(self.bucket, f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "Remote":
        return Remote(self.bucket, self.key.rpartition("/")[0])

    def absolute(self) -> "Remote":
        return self

    def resolve(self) -> "Remote":
        return self

    def mkdir(self, *, parents: bool = False, exist_ok: bool = False) -> None:
        """A prefix needs no making."""

    def stat(self) -> os.stat_result:
        found = self._head()
        # The tag stands in for an inode, as the time is only to the second.
        tag = zlib.crc32(str(found["e_tag"]).encode())
        return os.stat_result((0, tag, 0, 0, 0, 0, found["size"], 0, found["last_modified"].timestamp(), 0))

    def is_file(self) -> bool:
        try:
            return bool(self.key) and (self.stat().st_size > 0 or not self.is_dir())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        # An empty folder lists its own marker, `key/`.
        found = self._listing()
        return bool(found["common_prefixes"] or found["objects"])

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["Remote"]:
        found = self._listing()
        folders = set(found["common_prefixes"])
        for member in found["objects"]:
            if member["size"] and member["path"] in folders:
                both = Remote(self.bucket, member["path"])
                log.warning("%s is both a file and a folder, and is taken as the file. Rename one.", both)
        keys = (folders | {member["path"] for member in found["objects"]}) - {self.key}
        return (Remote(self.bucket, key) for key in sorted(keys))

    def objects(self) -> list[Any]:
        """Return what is known of each object under this prefix."""
        return self._request(lambda store: list(obstore.list(store, self.key).collect()))

    def read_bytes(self, options: Any = None) -> bytes:
        return self._request(lambda store: bytes(obstore.get(store, self.key, options=options).bytes()))

    def write_bytes(self, content: bytes | Path, *, if_absent: bool = False) -> None:
        mode: Any = "create" if if_absent else "overwrite"
        self._request(lambda store: obstore.put(store, self.key, content, mode=mode))

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_Reader(self, self._head()), 1 << 20)

    def delete(self) -> None:
        keys = [self.key, *(member["path"] for member in self.objects())]
        self._request(lambda store: obstore.delete(store, keys))

    def _head(self) -> Any:
        return self._request(lambda store: obstore.head(store, self.key))

    def _listing(self) -> Any:
        return self._request(lambda store: obstore.list_with_delimiter(store, self.key or None))

    def _request(self, send: Callable[[S3Store], Answer]) -> Answer:
        return request(self.bucket, self, send)


class _Reader(io.RawIOBase):
    """Reads one version of an object: if it is replaced meanwhile, reading fails."""

    def __init__(self, remote: Remote, facts: Any) -> None:
        self._remote = remote
        self._facts = facts
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._facts["size"])[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self._facts["size"] - self._at), 0)
        if length:
            options = {"range": (self._at, self._at + length), "if_match": self._facts["e_tag"]}
            try:
                buffer[:length] = self._remote.read_bytes(options)
            except FileExistsError:
                raise OSError(errno.EIO, "It changed while it was being read", str(self._remote)) from None
        self._at += length
        return length


Location: TypeAlias = Path | Remote
Address: TypeAlias = str | os.PathLike[str] | Remote


def read_into(path: Location, buffer: memoryview) -> tuple[int, bytes]:
    """Fill a buffer from the start of a file. Return how many bytes that took, and the rest of the file."""
    with io.BytesIO(path.read_bytes()) if isinstance(path, Remote) else path.open("rb") as file:
        return file.readinto(buffer), file.read()


def write_parts(path: Location, *parts: Any) -> None:
    """Write buffers one after another. On a disk, they are not copied to be joined."""
    if isinstance(path, Remote):
        path.write_bytes(b"".join(parts))
        return
    with path.open("wb") as file:
        file.writelines(parts)


def locate(address: Address) -> Location:
    if isinstance(address, Remote):
        return address
    # A Path has lost one of a URL's two slashes.
    if not (match := re.fullmatch(r"([a-z][a-z0-9]+):/{1,2}([^/]*)/?(.*)", os.fspath(address))):
        return Path(os.path.expanduser(address))  # noqa: PTH111  Path's own raises on Excel's ~$name
    if "@" in match[2] or ("?" in match[3] and "=" in match[3]):
        raise InputError("A URL must hold no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if match[1] not in ("s3", "s3a"):
        raise InputError(f"Only paths and s3:// URLs can be used, not {match[1]}://.")
    # As in a path, and so as on the command line, `//` and `/./` are one slash.
    names = [name for name in match[3].split("/") if name not in ("", ".")]
    if not re.fullmatch(r"[\w.-]+", match[2], re.ASCII):
        raise InputError(f"{address} names no bucket. Write it like s3://bucket/key.")
    if ".." in names or re.search(r"[\x00-\x1f\x7f]", match[3]):
        raise InputError(f"{str(address)!r} has .. or a control character in its key. Write the key in full.")
    return Remote(match[2], "/".join(names))

"""Where data are: a path on a disk, or a key on S3-compatible storage that behaves like one."""

import contextlib
import functools
import importlib.util
import io
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, TypeAlias

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from sparsemc.errors import InputError

_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")


def bucket_store(bucket: str) -> S3Store:
    return _connected(
        bucket, tuple(sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_")))
    )


@functools.cache
def _connected(bucket: str, settings: tuple[tuple[str, str], ...]) -> S3Store:
    """Credentials are found by each process for itself, and are never part of a location."""
    named, provider = dict(settings), None
    if named.keys().isdisjoint(_CREDENTIALS) and importlib.util.find_spec("boto3"):
        from obstore.auth.boto3 import Boto3CredentialProvider

        try:
            provider = Boto3CredentialProvider()
        except ValueError:
            raise InputError("No AWS credentials were found. Set AWS_ACCESS_KEY_ID or AWS_PROFILE.") from None
    plain = any(value.startswith("http://") for name, value in settings if "ENDPOINT" in name)
    retries: Any = {"max_retries": 6, "retry_timeout": timedelta(minutes=2)}
    client: Any = {"allow_http": plain, "timeout": timedelta(minutes=5)}
    return S3Store(bucket, credential_provider=provider, client_options=client, retry_config=retries)


@contextlib.contextmanager
def reaching(place: object) -> Iterator[None]:
    """Raise an object store's failures as OSError. Its own messages may quote a signed request, so they go."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileNotFoundError(2, error.strerror or "No such object", error.filename or str(place)) from None
    except (AlreadyExistsError, PreconditionError):
        raise FileExistsError(17, "It exists already", str(place)) from None
    except BaseError as error:
        found = re.search(
            r"<Code>(\w+)|status code: (\d+[\w ]+)|(error sending request|No space left)", str(error)
        )
        reason = next(filter(None, found.groups())) if found else type(error).__name__
        raise OSError(
            5, f"The storage failed ({reason}). Check its address, bucket and credentials", str(place)
        ) from None


@dataclass(frozen=True, order=True)
class Remote:
    """The part of `Path` that sparsemc uses. A folder is a prefix with something under it."""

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
        with reaching(self):
            found = obstore.head(bucket_store(self.bucket), self.key)
        # The tag stands in for an inode, as the time is only to the second.
        tag = zlib.crc32(str(found["e_tag"]).encode())
        return os.stat_result((0, tag, 0, 0, 0, 0, found["size"], 0, found["last_modified"].timestamp(), 0))

    def is_file(self) -> bool:
        try:
            return bool(self.key and self.stat())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        return any(True for _ in self.iterdir())

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["Remote"]:
        with reaching(self):
            found = obstore.list_with_delimiter(bucket_store(self.bucket), self.key or None)
        keys = {*found["common_prefixes"], *(member["path"] for member in found["objects"])} - {self.key}
        return (Remote(self.bucket, key) for key in sorted(keys))

    def objects(self) -> list[Any]:
        """Return what is known of each object under this prefix."""
        with reaching(self):
            return list(obstore.list(bucket_store(self.bucket), self.key).collect())

    def read_bytes(self) -> bytes:
        with reaching(self):
            return bytes(obstore.get(bucket_store(self.bucket), self.key).bytes())

    def write_bytes(self, content: bytes | Path, *, if_absent: bool = False) -> None:
        with reaching(self):
            obstore.put(
                bucket_store(self.bucket), self.key, content, mode="create" if if_absent else "overwrite"
            )

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_Reader(self), 1 << 20)

    def delete(self) -> None:
        keys = [member["path"] for member in self.objects()]
        with reaching(self):
            obstore.delete(bucket_store(self.bucket), [self.key, *keys])


class _Reader(io.RawIOBase):
    """Reads one version of an object: if it is replaced meanwhile, reading fails."""

    def __init__(self, remote: Remote) -> None:
        self._remote, self._store, self._at = remote, bucket_store(remote.bucket), 0
        with reaching(remote):
            self._facts = obstore.head(self._store, remote.key)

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
            options: Any = {"range": (self._at, self._at + length), "if_match": self._facts["e_tag"]}
            try:
                with reaching(self._remote):
                    buffer[:length] = bytes(
                        obstore.get(self._store, self._remote.key, options=options).bytes()
                    )
            except FileExistsError:
                raise OSError(5, "It changed while it was being read", str(self._remote)) from None
        self._at += length
        return length


Location: TypeAlias = Path | Remote
Address: TypeAlias = str | os.PathLike[str] | Remote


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
    return Remote(match[2], match[3].strip("/"))

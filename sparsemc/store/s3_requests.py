"""One request to S3: repeated while the storage is busy, and with its failure explained."""

import errno
import functools
import logging
import random
import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from sparsemc.errors import InputError
from sparsemc.store.s3_settings import S3Settings, current_settings

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

# In seconds.
PATIENCE = 120
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15
# obstore's own retries are kept to about a second, because Ctrl-C cannot interrupt them.
_QUICK_RETRIES = 4

_BUSY = re.compile(r"status code: (5(?!01)\d\d|429|408)|<Code>(RequestTimeout|SlowDown|InternalError)<")
_CUT_OFF = re.compile(r"error sending request|response body|timed out")
_ELSEWHERE = re.compile(r"redirect|AuthorizationHeaderMalformed|status code: 400", re.IGNORECASE)
_REASONS = (r"<Code>(\w+)", r"status code: (\d+[\w ]+)", r"(error sending request|No space left)")

_endpoints_reached: set[str | None] = set()


def request(bucket: str, place: object, send: Callable[[S3Store], Answer]) -> Answer:
    """Return what `send` does. It may be called several times, and its failures are raised as OSError."""
    deadline = None
    pause = _FIRST_PAUSE
    reread = False
    while True:
        settings = current_settings()
        try:
            return _attempt(bucket, place, send, settings)
        except BaseError as error:
            if not _may_pass(error, settings):
                # Credentials may have expired on the way, or been replaced in their file.
                if reread or current_settings(reread=True) == settings:
                    raise _explained(error, bucket, place, settings) from None
                reread = True
                continue
            if deadline is None:
                deadline = time.monotonic() + PATIENCE
                log.info("The storage is busy (%s). Trying again for %s s.", _reason(error), PATIENCE)
            if time.monotonic() >= deadline:
                problem = f"The storage failed for {PATIENCE} s ({_reason(error)}). Try again later"
                raise OSError(errno.EIO, problem, str(place)) from None
        # At random, or the threads that were throttled together would come back together.
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _attempt(bucket: str, place: object, send: Callable[[S3Store], Answer], settings: S3Settings) -> Answer:
    try:
        answer = send(_store(bucket, settings))
    except FileNotFoundError:
        _endpoints_reached.add(settings.endpoint)
        raise FileNotFoundError(errno.ENOENT, "No such object", str(place)) from None
    except (AlreadyExistsError, PreconditionError):
        raise FileExistsError(errno.EEXIST, "It exists already", str(place)) from None
    _endpoints_reached.add(settings.endpoint)
    return answer


@functools.lru_cache(maxsize=32)
def _store(bucket: str, settings: S3Settings) -> S3Store:
    chosen = {"endpoint": settings.endpoint, "region": settings.region, **dict(settings.credentials)}
    config: Any = {name: value for name, value in chosen.items() if value}
    plain = (settings.endpoint or "").startswith("http://")
    client: Any = {"allow_http": plain, "timeout": timedelta(minutes=5)}
    retries: Any = {"max_retries": _QUICK_RETRIES}
    return S3Store(bucket, config=config, client_options=client, retry_config=retries)


def _may_pass(error: BaseError, settings: S3Settings) -> bool:
    """An address that has never answered is more likely mistyped than down."""
    was_reached = settings.endpoint in _endpoints_reached
    return bool(_BUSY.search(str(error)) or (was_reached and _CUT_OFF.search(str(error))))


def _reason(error: BaseError) -> str:
    """obstore's messages may quote a signed request, so only a code is taken from them."""
    found = (re.search(pattern, str(error)) for pattern in _REASONS)
    return next((match[1] for match in found if match), type(error).__name__)


def _explained(error: BaseError, bucket: str, place: object, settings: S3Settings) -> Exception:
    if re.search(r"contained empty path segment|Error parsing Path", str(error)):
        return InputError(f"{place} holds a key with // or .. in it, which cannot be read. Rename that key.")
    region = _region_of(bucket, settings) if _ELSEWHERE.search(str(error)) else None
    if region and region != (settings.region or "us-east-1"):
        problem = f"The bucket is in the region {region}. Set AWS_REGION={region}"
    else:
        problem = f"The storage failed ({_reason(error)}). Check its address, region, bucket and credentials"
    return OSError(errno.EIO, problem, str(place))


def _region_of(bucket: str, settings: S3Settings) -> str | None:
    """S3 tells anyone a bucket's region, even as it refuses them, in a header that obstore does not pass on."""
    import urllib.error
    import urllib.request

    url = f"{(settings.endpoint or 'https://s3.amazonaws.com').rstrip('/')}/{bucket}"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=10) as answer:
            headers = answer.headers
    except urllib.error.HTTPError as refusal:
        headers = refusal.headers
    except (OSError, ValueError):
        return None
    region: str | None = headers.get("x-amz-bucket-region")
    return region

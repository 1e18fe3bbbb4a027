"""Which S3 to talk to, and as whom. Each process finds this for itself, and it is never part of a location."""

import functools
import importlib.util
import os
import re
from dataclasses import dataclass, field
from typing import Any

from sparsemc.errors import InputError, SparsemcError

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_AMAZONS_OWN = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")

_Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class S3Settings:
    """Without `credentials`, obstore finds them in the `environment`, or from the machine's role."""

    endpoint: str | None
    region: str | None
    credentials: _Pairs = field(repr=False)
    environment: _Pairs = field(repr=False)


@dataclass(frozen=True)
class _Profile:
    endpoint: str | None = None
    region: str | None = None
    credentials: Any = None  # botocore's, which renew themselves before they expire


def current_settings(*, reread: bool = False) -> S3Settings:
    """Return the settings for one request. The AWS variables come before the profile."""
    environment = tuple(sorted((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))
    if reread:
        _profile.cache_clear()
    profile = _profile(environment)
    return S3Settings(
        endpoint=_first_set(_ENDPOINTS) or profile.endpoint,
        region=_first_set(_REGIONS) or profile.region,
        credentials=_unexpired(profile.credentials) if profile.credentials else (),
        environment=environment,
    )


def _first_set(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


@functools.cache
def _profile(environment: _Pairs) -> _Profile:
    """Have boto3 read the AWS files, once for each state of the environment."""
    has_keys = _first_set(_KEYS) is not None
    if not importlib.util.find_spec("boto3"):
        if "AWS_PROFILE" in os.environ and not has_keys:
            raise InputError("AWS_PROFILE needs boto3. Install sparsemc with its s3 extra.")
        return _Profile()
    import boto3
    import botocore.config
    import botocore.exceptions

    try:
        session = boto3.Session()
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        endpoint = session.client("s3", config=unsigned).meta.endpoint_url
    except (botocore.exceptions.BotoCoreError, ValueError) as error:
        raise InputError(
            f"The AWS settings cannot be used ({error}). Check AWS_PROFILE and ~/.aws."
        ) from None
    try:
        credentials = None if has_keys else session.get_credentials()
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        raise _signed_out(error) from None
    if not (has_keys or credentials):
        raise InputError("No AWS credentials were found. Set AWS_ACCESS_KEY_ID or AWS_PROFILE.")
    return _Profile(None if _AMAZONS_OWN.fullmatch(endpoint) else endpoint, session.region_name, credentials)


def _unexpired(credentials: Any) -> _Pairs:
    """obstore's own bridge to boto3 keeps what it is given for 25 minutes, whenever that expires."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        frozen = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError, RuntimeError) as error:
        raise _signed_out(error) from None
    keys = ("access_key_id", frozen.access_key), ("secret_access_key", frozen.secret_key)
    return (*keys, ("session_token", frozen.token)) if frozen.token else keys


def _signed_out(error: Exception) -> SparsemcError:
    # Not an InputError, after which a job would discard its progress. Nor botocore's message, which may
    # quote what a credential process printed.
    return SparsemcError(
        f"The AWS credentials could not be renewed ({type(error).__name__}). Sign in again, as with "
        "`aws sso login`, and run the same command again to resume."
    )

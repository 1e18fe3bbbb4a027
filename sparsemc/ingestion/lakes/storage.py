"""Passing locations and credentials between sparsemc and the tables' libraries."""

import re

from sparsemc.store.locations import Location, Remote, locate
from sparsemc.store.s3_settings import current_settings


def storage_options(path: Location) -> dict[str, str]:
    if not isinstance(path, Remote):
        return {}
    settings = current_settings()
    options = {
        "endpoint": settings.endpoint,
        "region": settings.region or "us-east-1",
        **dict(settings.credentials),
    }
    return {name: option for name, option in options.items() if option}


def locate_uri(uri: str) -> Location:
    return locate(re.sub(r"^file:(//)?", "", uri))

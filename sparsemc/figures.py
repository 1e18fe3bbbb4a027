"""What a command finds out, in the library as in its JSON."""

from typing import Any


class Figures(dict[str, Any]):
    """A dict that JSON can hold, whose keys are attributes too. `lambda` is the attribute `lambda_`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name.removesuffix("_")]
        except KeyError:
            raise AttributeError(name) from None

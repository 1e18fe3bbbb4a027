"""What a command finds out, in the library as in its JSON."""

from collections.abc import Mapping
from typing import Any


class Figures(dict[str, Any]):
    """A dict that JSON can hold, whose keys are attributes too. `lambda` is the attribute `lambda_`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name.removesuffix("_")]
        except KeyError:
            raise AttributeError(name) from None


def figure_text(figure: Any) -> str:
    """Spell a figure for people."""
    if isinstance(figure, Mapping):
        return ", ".join(
            f"{name.replace('_', ' ')} {figure_text(part)}"
            for name, part in figure.items()
            if part is not None
        )
    if isinstance(figure, bool):
        return "yes" if figure else "no"
    if isinstance(figure, int):
        return f"{figure:,}"
    if isinstance(figure, float):
        return f"{figure:,.0f}" if 1e4 <= abs(figure) < 1e15 else f"{figure:.4g}"
    if isinstance(figure, list):
        return "; ".join(map(figure_text, figure))
    return "-" if figure is None else str(figure)

"""Lines and bars on two axes, as SVG. A plotting library would take longer to start than a small job takes."""

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sparsemc.report.templates import template

# The frame within the image, in pixels.
_LEFT, _RIGHT, _TOP, _BOTTOM = 75, 450, 30, 238
_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    @staticmethod
    def spanning(
        label: str,
        low: float,
        high: float,
        text: Callable[[float], str] = "{:g}".format,
        least_step: float = 0,
    ) -> "Axis":
        """Its ticks are 1, 2 or 5 times a power of ten apart."""
        high = high if high > low else low + (abs(low) or 1)
        rough = max((high - low) / _MOST_STEPS, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough)
        numbers = range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)
        return Axis(label, low, high, {number * step: text(number * step) for number in numbers})

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    """A line through points, which is dashed if it `is_guide`. With a `bar_width`, bars that begin at them."""

    points: Sequence[tuple[float, float]]
    colour: str
    label: str = ""
    bar_width: float = 0
    is_guide: bool = False


def plot_url(x: Axis, y: Axis, *series: Series) -> str:
    image = template("plot.svg").render(
        x=x,
        y=y,
        series=series,
        legend={one.label: one.colour for one in series if one.label},
        across=lambda value: _LEFT + (_RIGHT - _LEFT) * x.share(value),
        down=lambda value: _BOTTOM - (_BOTTOM - _TOP) * y.share(value),
    )
    return "data:image/svg+xml;base64," + base64.b64encode(image.encode()).decode()

"""How many entries the usual rules ask for. They assume uniform sampling, and the last two hide constants."""

import math

from sparsemc.summaries import Summary


def sample_sizes(shape: tuple[int, int], rank: int, coherence: float | None) -> Summary:
    """An unknown coherence is taken at its best, which is 1."""
    sides = sum(shape)
    freedom = rank * (sides - rank)
    return Summary(
        rank=rank,
        degrees_of_freedom=freedom,
        gaussian=3 * freedom + 1,
        cover=math.ceil(sides * math.log(sides)),
        exact_completion=math.ceil((coherence or 1) * rank * sides * math.log(sides) ** 2),
    )

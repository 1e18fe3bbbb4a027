"""What a night is asked to do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sparsemc.fitting.method import Settings
from sparsemc.ingestion.features import FeatureSource
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.ingestion.slices import FileSlice
from sparsemc.nights.ledger import OnRewrite
from sparsemc.options import Seconds, Several, option
from sparsemc.serving.listing import USUAL_TOP, Shaping


@dataclass(frozen=True, kw_only=True)
class NightlyOptions(Shaping):
    top: int | None = option(None, f"The length of each row's list. At first {USUAL_TOP}.", least=1)
    keep: int | None = option(None, "How many published runs to keep. At first 7.", least=1)
    window: Seconds = option(
        None,
        "Use only entries this close in time to the latest, such as 90d. inf is all.",
        above=0,
        most=math.inf,
    )
    deny: Any = option(None, "A file of column ids that no list has.")
    allow: Any = option(None, "A file of the only column ids that lists may have.")
    explain: int | None = option(None, "Give each listed column up to this many reasons.", least=0, most=1000)
    include_seen: bool | None = option(None, "Offer a row the columns that it has too.")
    only_seen: bool | None = option(None, "Offer a row only those: what it will take again.")
    similar: int | None = option(
        None, "Write similar.parquet too, with this many columns like each.", least=0
    )
    on_rewrite: OnRewrite | None = option(
        None, "Whether lines that a rewritten file has lost stay or go. The home remembers it."
    )
    event_id: str | int | bool | None = option(
        None, "The column that identifies each event, which then counts once. By default one named event_id."
    )
    accept: Several = option((), "A file that was set aside, or a folder of them, to take in after all.")
    forget: Any = option(None, "A file of row ids to erase from the store and all runs, and to keep out.")
    forget_cols: Any = option(None, "The same for column ids.")
    retune: bool = option(False, "Choose the method's options afresh, and fit from cold.")
    force: bool = option(False, "Publish the candidate even if it compares badly.")
    require_new: bool = option(False, "Fail, with exit status 2, if nothing is new.")

    @staticmethod
    def _kept(texts: tuple[str, ...]) -> tuple[str, ...]:
        """An empty text was given too: it ends a lasting choice."""
        return texts


@dataclass(frozen=True)
class Request:
    """Each side's `features` are None to keep the current run's, or "" to end them."""

    files: Sequence[FileSlice]
    options: NightlyOptions
    reading: Reading
    storing: Storing
    settings: Settings
    features: Sequence[FeatureSource | Literal[""] | None] = (None, None)

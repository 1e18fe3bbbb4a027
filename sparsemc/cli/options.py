"""The options that several commands share."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from sparsemc.errors import InputError

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Repeatable = Annotated[
    list[str] | None,
    Parameter(negative="", show_default=False, allow_leading_hyphen=True, consume_multiple=False),
]


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31557600}


def _seconds(_: type, tokens: Sequence[Token]) -> float:
    text = tokens[0].value.strip().lower()
    if not (match := re.fullmatch(r"(inf|\d+\.?\d*) ?([smhdwy]?)", text)):
        raise ValueError("Write a length of time like 90m, 12h, 7d, 2w or 1y.")
    return float(match[1]) * _SECONDS.get(match[2], 1)


Duration = Annotated[float | None, Parameter(converter=_seconds)]


def given(options: Any) -> dict[str, Any]:
    """Return the options that the user changed."""
    fields = dataclasses.fields(options) if options else ()
    return {f.name: getattr(options, f.name) for f in fields if getattr(options, f.name) != f.default}


@Parameter(name="*", group=Group("Reading input", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class EntryColumns:
    row: str | None = None
    """The column of row ids, by name or by position from 1."""
    col: str | None = None
    """The column of column ids."""
    sep: str | None = None
    """The separator. A space means any run of spaces."""
    header: bool | None = None
    """Whether the first line names the columns."""
    encoding: str | None = None
    """The text's encoding, if it is not UTF-8 and has no byte-order mark."""
    value: str | None = None
    """The column of values."""
    time: str | None = None
    """The column of times."""
    event: str | None = None
    """The column with each line's type of event, such as view or purchase."""
    event_weights: str | None = None
    """What each type of event adds to its cell, such as view=1,purchase=8,return=-8. Usual types have their own."""
    no_event: Flag = False
    """Treat all types of event alike."""
    no_value: Flag = False
    """Ignore any values: each line is an event."""
    no_time: Flag = False
    """Ignore any times."""
    na_values: Repeatable = None
    """A value that means "not observed". Its lines are dropped and counted. Repeat it for several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a file leaves it in doubt."""
    time_format: str | None = None
    """How dates are spelled, such as %d/%m/%Y, where a file leaves it in doubt."""

    escape: bool | None = None
    """Whether a backslash escapes a quote, as Spark writes it, where a file leaves it in doubt."""
    layout: Literal["entries", "lists", "blocks"] | None = None
    """Each line is an entry; or a row id and its column ids; or an entry below a line like `17:` with its column id."""
    wide: Flag = False
    """The input is a table with blanks, which has a column for each of the matrix's."""
    sheet: str | None = None
    """The sheet of a workbook, where several hold data."""
    on_bad_lines: Literal["stop", "skip"] = "stop"
    """Stop at a line that cannot be read, or skip, count and save all such lines."""
    bad_lines: Path | None = None
    """The folder to save them in. By default, the output's path and .bad-lines."""

    def reading(self, output: Path | None = None) -> dict[str, Any]:
        options = given(self)
        if self.on_bad_lines == "skip" and output and output.name:
            options.setdefault("bad_lines", f"{output}.bad-lines")
        for role in ("value", "time", "event"):
            if options.pop(f"no_{role}", False):
                if role in options:
                    raise InputError(f"Give --{role} or --no-{role}, not both.")
                options[role] = False
        return options


@Parameter(name="*", group=Group("Reading input", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class LogColumns(EntryColumns):
    kind: Literal["values", "counts", "events"] | None = None
    """What the entries are. By default the columns decide."""
    duplicates: Literal["last", "sum", "mean", "error"] | None = None
    """What a repeated cell means. By default the last for values, and else the sum."""


@Parameter(name="*", group=Group("Fitting", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Fitting:
    method: str | None = None
    """One of auto (the default), bayes, ranking, debiased, projection, als, implicit-als, nuclear, hard-impute,
    burer-monteiro, maxnorm-projection, maxnorm, onebit and dynamic."""
    rank: int | None = None
    """By default, chosen on held-out entries."""
    max_iter: int | None = None
    """Stop after this many iterations."""
    tol: float | None = None
    """Stop when the method's measure of change is below this."""
    penalty: float | None = None
    """λ: on the factors for als, implicit-als and burer-monteiro, on the nuclear norm, or on hard-impute's rank."""
    radius: float | None = None
    """nuclear, onebit: a bound on the nuclear norm."""
    per_entry: Flag = False
    """als, implicit-als: multiply a row's or column's penalty by its number of entries, as Spark does."""
    centred: bool | None = None
    """Fit a mean and biases too. A method that names a formula does, unless its options state the problem."""
    alpha: float | None = None
    """maxnorm: a bound on the max norm. onebit, dynamic: on each entry. implicit-als: confidence is 1 + alpha·y."""
    link: Literal["logit", "probit"] | None = None
    """onebit: the distribution of the noise. By default logit."""
    noise: float | None = None
    """onebit: the scale of that noise. By default 1."""
    threshold: float | None = None
    """onebit: a value above this is +1, and any other −1."""
    period: Duration = None
    """dynamic: the length of a period, such as 1d, or a bare number in the times' own unit."""
    kappa: float | None = None
    """dynamic: a line from k periods ago weighs 1/(1 + k·kappa). May be inf."""
    half_life: Duration = None
    """ranking: how soon an entry counts half, such as 7d or 12h, or inf."""
    literal: Flag = False
    """debiased: solve the paper's equation (3) exactly, with no safeguards."""
    trim: Flag = False
    """projection: first drop the rows and columns with over twice the mean number of entries."""


@Parameter(name="*", group=Group("Running", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Running:
    memory: str | None = None
    """Such as 2GB: for the whole job on threads, and for each worker on a cluster. By default half of all."""
    threads: int | None = None
    """By default, all the cores allowed."""
    workers: int | None = None
    """Run on a local Dask cluster of this many processes."""
    scheduler: str | None = None
    """Run on the Dask cluster at this address."""
    worker_wait: Duration = None
    """How long a cluster may be without workers before the job fails, such as 10m or inf. By default 1h."""
    scratch: Path | None = None
    """A folder for temporary data. By default it goes beside the output."""
    seed: int = 0
    """Seeds every random choice."""
    overwrite: Flag = False
    """Replace sparsemc's own earlier output."""
    quiet: Flag = False
    """Print no progress or notices."""
    json: Flag = False
    """Print the result as one JSON object."""


Paths = Annotated[list[Path], Parameter(negative="")]
ENTRIES, LOG, FITTING, RUNNING = EntryColumns(), LogColumns(), Fitting(), Running()

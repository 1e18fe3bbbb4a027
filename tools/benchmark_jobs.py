"""Time every feature from file to result, through the command and through Python, beside what else a user would run.

A command and a peer are timed as whole processes. Python is timed in a fresh process, after the import.
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from measuring import header, in_fresh_process, row, timed  # isort: skip

import job_inputs as inputs
import numpy as np
import pyarrow.parquet as pq

import sparsemc as smc
from sparsemc.cli.commands import COMMANDS
from sparsemc.cli.flags import flags_of

TOOLS = Path(__file__).resolve().parent
SIZES = {"tiny": 100_000, "medium": 1_000_000, "large": 10_000_000}
# In seconds, for the repeats of one side of one job.
PATIENCE = 20
# An installed package has its bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass
class Job:
    """A command with its arguments and keywords. `before` puts back what a run has changed."""

    title: str
    command: str
    arguments: list
    keywords: dict = field(default_factory=dict)
    peer_name: str = ""
    peer: Callable[[], object] | None = None
    quality: Callable[[], str] = str
    before: Callable[[], object] = str

    def by_command(self):
        names = {flag.keyword: flag.name for flag in flags_of(self.command)}
        flags = [names[key] if one is True else f"{names[key]}={one}" for key, one in self.keywords.items()]
        run("-m", "sparsemc", self.command, *self.arguments, *flags, "--quiet")


def run(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def in_python(command, arguments, keywords):
    function = next(one for one in COMMANDS if one.name == command).function
    return timed(lambda: function(*arguments, **keywords))[0]


def peer(*arguments):
    return lambda: run(TOOLS / "job_peers.py", *arguments)


def remove(path):
    shutil.rmtree(path, ignore_errors=True)


def removing(path):
    return functools.partial(remove, path)


def lists(folder, lines):
    log, out, theirs = (
        inputs.made(folder, inputs.events, lines),
        folder / f"lists-{lines}",
        folder / "peer.parquet",
    )

    def quality():
        found = (
            smc.evaluate(lists=top, train=log, test=inputs.held_out(log)) for top in tops if top.exists()
        )
        return "nDCG " + " / ".join(f"{one.ndcg:.3f}" for one in found)

    tops = out / "top.parquet", theirs
    beside = "`implicit`", peer("implicit_lists", log, theirs)
    yield Job("`complete`, events", "complete", [log], {"out": out}, *beside, quality, removing(out))


def ratings(folder, lines):
    log, out = inputs.made(folder, inputs.ratings, lines), folder / f"values-{lines}"
    theirs, held = folder / "peer.parquet", inputs.held_out(log)

    def quality():
        errors = [smc.evaluate(out, held).rmse]
        if theirs.exists():
            found = pq.read_table(theirs).to_pandas()
            errors.append(np.sqrt(np.mean((found["value"] - found["rating"]) ** 2)))
        return "RMSE " + " / ".join(f"{error:.3f}" for error in errors)

    beside = "cmfrec", peer("cmfrec_ratings", log, theirs, held)
    yield Job("`complete`, ratings", "complete", [log], {"out": out}, *beside, quality, removing(out))


def tables(folder, cells):
    table, out = inputs.made(folder, inputs.table, cells), folder / "filled"
    beside = "IterativeImputer", peer("iterative_imputer", table, folder / "peer.csv")
    yield Job(
        "`complete --wide`", "complete", [table], {"out": out, "wide": True}, *beside, str, removing(out)
    )


def ingest(folder, lines):
    log, store = inputs.made(folder, inputs.ratings, lines), folder / "store"
    beside = "pandas and SciPy", peer("ingest", log, store)
    yield Job("`ingest`", "ingest", [log], {"store": store}, *beside, before=removing(store))


def ingest_in_arrow(folder, lines):
    job = next(ingest(folder, lines))
    yield replace(job, peer_name="the same on Arrow types", peer=peer("ingest_in_arrow", *job.arguments, ""))


def small_files(folder, lines):
    files, store = inputs.made(folder, inputs.small_files, lines, ""), folder / "store"
    beside = "one file", next(ingest(folder, lines)).by_command
    yield Job(
        f"`ingest`, {lines // 200:,} files",
        "ingest",
        [files],
        {"store": store},
        *beside,
        str,
        removing(store),
    )


def night_of_events(folder, lines):
    yield night("events", folder, inputs.made(folder, inputs.nights_of_events, lines, ""))


def night_of_ratings(folder, lines):
    yield night("ratings", folder, inputs.made(folder, inputs.nights_of_ratings, lines, ""))


def night(kind, folder, files):
    """The run from scratch is that of the night before, on 99% of the lines, so the peer must be run too."""
    home, earlier = folder / "home", folder / "home-before"

    def from_scratch():
        remove(earlier)
        Job("", "nightly", [files / "past.parquet"], {"home": earlier}).by_command()

    def as_last_night():
        remove(home)
        if earlier.exists():
            shutil.copytree(earlier, home, symlinks=True)

    title = f"`nightly`, {kind}, 1% new"
    return Job(title, "nightly", [files], {"home": home}, "from scratch", from_scratch, before=as_last_night)


def first_run(folder, _lines):
    out, usual = folder / "sample", os.environ.copy()

    def without_compiled_kernels():
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
        remove(out)

    sample, beside = TOOLS.parent / "datasets" / "sample.csv", ("the imports", peer("imports"))
    yield Job(
        "`complete`, first ever", "complete", [sample], {"out": out}, *beside, str, without_compiled_kernels
    )
    remove(os.environ.pop("NUMBA_CACHE_DIR"))
    os.environ.update(usual)


def requests(folder, lines):
    fit = next(lists(folder, lines))
    model, beside = fit.keywords["out"], ("the imports", peer("imports"))
    if not model.exists():
        fit.by_command()
    yield Job("`recommend --for`", "recommend", [model], {"rows": "user_7"}, *beside)
    yield Job("`recommend --given`", "recommend", [model], {"given": "item_7"}, *beside)
    yield Job("`similar`", "similar", [model], {"to": "item_7"}, *beside)


def others(folder, lines):
    fit = next(ratings(folder, lines))
    model, log, out = (
        fit.keywords["out"],
        fit.arguments[0],
        {"out": folder / "out.parquet", "overwrite": True},
    )
    if not model.exists():
        fit.by_command()
    held, parts = inputs.held_out(log), {"train": folder / "train.parquet", "test": folder / "test.parquet"}
    yield Job("`fit`", "fit", [log], {"model": folder / "model", "overwrite": True})
    yield Job("`recommend`, all", "recommend", [model], out)
    yield Job("`similar --all`", "similar", [model], out | {"all": True})
    yield Job("`predict`", "predict", [model, log], out)
    yield Job("`evaluate`", "evaluate", [model, held])
    yield Job("`export`", "export", [model], {"out": folder / "export", "overwrite": True})
    yield Job("`diagnose`", "diagnose", [log])
    yield Job("`split`", "split", [log], parts | {"overwrite": True})
    yield Job("`verify`", "verify", [model])


# Each group of jobs, and the sizes at which it is run unless others are asked for.
GROUPS = {
    lists: (*SIZES.values(), 50_000_000),
    ratings: SIZES.values(),
    tables: (10_000, 1_000_000),
    ingest: (100_000, 20_000_000),
    ingest_in_arrow: (20_000_000,),
    small_files: (2_000_000,),
    night_of_ratings: (100_000_000,),
    night_of_events: (10_000_000,),
    first_run: (12_000,),
    requests: (SIZES["tiny"], SIZES["large"]),
    others: (SIZES["tiny"], SIZES["large"]),
}


def least_times(job, works, repeats):
    """The sides take turns, since the machine's speed drifts. Work that takes long is not repeated."""
    times = {name: [] for name in works}
    while due := [name for name, own in times.items() if len(own) < repeats and sum(own) < PATIENCE]:
        for name in due:
            job.before()
            os.sync()
            times[name].append(works[name]())
    return {name: min(own) for name, own in times.items()}


def measured(job, options):
    (options.data / "peer.parquet").unlink(missing_ok=True)
    works = {}
    if job.peer and "peer" in options.through:
        works["peer"] = lambda: timed(job.peer)[0]
    if "python" in options.through:
        works["python"] = lambda: in_fresh_process(in_python, job.command, job.arguments, job.keywords)[0]
    works["command"] = lambda: timed(job.by_command)[0]
    times = least_times(job, works, options.repeats)
    python = f"{times['python']:.2f} s" if "python" in times else ""
    beside = f"{job.peer_name}, {times['peer']:.2f} s" if "peer" in times else ""
    ratio = beside and f"{times['command'] / times['peer']:.2f}"
    return [f"{times['command']:.2f} s", python, beside, ratio, job.quality()]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("groups", nargs="*", help=", ".join(group.__name__ for group in GROUPS))
    options.add_argument(
        "--data", type=Path, default=Path("out/benchmarks"), help="where generated data are kept"
    )
    options.add_argument("--lines", nargs="+", type=lambda text: int(float(text)))
    options.add_argument("--through", nargs="*", default=["python", "peer"], help="beside the command")
    options.add_argument("--repeats", type=int, default=5)
    options = options.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    header("Job", "Lines", "Command", "Python", "Beside", "Command over that", "Ours / theirs")
    for group, sizes in GROUPS.items():
        for lines in options.lines or sizes if group.__name__ in (options.groups or [group.__name__]) else ():
            for job in group(options.data.resolve(), lines):
                row(job.title, f"{lines:,}", *measured(job, options))


if __name__ == "__main__":
    main()

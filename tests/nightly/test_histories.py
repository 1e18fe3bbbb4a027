"""Random histories of exports. After every night the home holds what the oracle does, or has said how to get there.

Set SPARSEMC_HISTORIES to run more.
"""

import gzip
import itertools
import os
import random
import shutil
from collections import Counter, defaultdict

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import sparsemc as smc
from tests.faults import run_with_fault
from tests.nightly.oracle import Line, Oracle
from tests.nights import held_lines

DAY, START, STEPS = 86400, 1_700_006_400, 7
CLOCKS = ("seconds", "no times", "dates", "event ids", "event ids and seconds")
LAYOUTS = ("files", "spark", "delta")
OPTIONS = {"method": "ranking", "rank": 1, "popularity": 0.03, "force": True, "keep": 2}


class History:
    """A shop's events, and a home that must count them."""

    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.clock, self.layout = CLOCKS[seed % 5], LAYOUTS[seed % 3]
        self.has_ids, self.is_unit = "ids" in self.clock, self.clock in ("no times", "dates")
        self.numbers, self.days, self.plays, self.steps = itertools.count(), itertools.count(), {}, []
        self.seconds = iter(self.random.sample(range(1, DAY), 20_000))

    def day(self, lines=50, number=None):
        number, found = next(self.days) if number is None else number, []
        for second in sorted(itertools.islice(self.seconds, lines)):
            time = START + DAY * number + second * ("seconds" in self.clock)
            user, item = f"u{self.random.randrange(40)}", f"i{self.random.randrange(60)}"
            event = next(self.numbers) if self.has_ids else None
            line = Line(event, user, item, None if self.clock in ("no times", "event ids") else time, 1)
            found += [line] * self.random.choices((1, 2), (20, 1))[0]
        return found

    def spoiled_day(self):
        return [line._replace(user=line.item, item=line.user) for line in self.day()]

    def frame(self, lines):
        frame = pd.DataFrame(lines, columns=["event_id", "user", "item", "time", "plays"])
        unused = ["event_id"] * (not self.has_ids) + ["time"] * (self.clock in ("no times", "event ids"))
        return frame.drop(columns=unused)

    def night(self, **options):
        """Return the error or the result. Sometimes the night is killed first, and so may have told already."""
        if self.steps and not options and self.random.random() < 0.12:
            job = "nightly", self.site.logs, "--home", self.site.home, "--force"
            run_with_fault(self.site.logs.parent, job, "kill", self.random.randrange(1, 90))
        try:
            return self.site.night(**OPTIONS, **options)
        except (smc.RefusedError, smc.InputError) as error:
            return error

    def set_aside(self, *statuses):
        return [one for one in smc.history(self.site.home).set_aside if one.status in statuses]

    def check(self, expected):
        lines = Counter(line[1:] for line in expected.elements())
        assert held_lines(self.site.home) == lines, self.steps
        cells = Counter()
        for (user, item, _, plays), count in lines.items():
            cells[user, item] += plays * count
        assert self.site.cells() == cells, self.steps


class Exports(History):
    """`datasets` has the lines of each file or Spark folder that is there. Those in one `scope` share their values."""

    def __init__(self, site, seed):
        super().__init__(site, seed)
        self.oracle = Oracle(self.random.choice(("keep", "replace")))
        self.datasets, self.scopes, self.parts, self.asks, self.refusals = {}, {}, {}, False, 0
        self.contents, self.now_refused = {}, set()

    def run(self):
        self.create(self.day(100) + self.day(100) + self.day(100))
        steps = [
            self.append,
            self.grow,
            self.roll,
            self.trim,
            self.overlap,
            self.correct,
            self.revalue,
            self.resend,
        ]
        steps += [
            self.compact,
            self.delete,
            self.spoil,
            self.roll,
            self.correct,
            self.move_on,
            self.mangle,
            self.undo,
        ]
        for _ in range(STEPS):
            self.settle()
            self.steps.append((step := self.random.choice(steps if self.datasets else steps[:1])).__name__)
            step()
        self.settle()
        assert smc.verify(self.site.home).intact

    def settle(self):
        before = len(self.set_aside("aside", "unreadable")) if self.steps else 0
        result = self.night()
        questions = self.set_aside("undecided")
        assert bool(questions) == self.asks, (self.steps, result)
        assert (len(self.set_aside("aside", "unreadable")) > before) == bool(self.refusals), (
            self.steps,
            result,
        )
        if questions:
            assert "on_rewrite='keep'" in questions[0].reason
            result = self.night(on_rewrite=self.oracle.answer)
        elif self.refusals:
            result = self.night()
        assert not isinstance(result, Exception), (self.steps, result)
        self.check(self.oracle.lines())
        self.asks, self.refusals, self.oracle.night = False, 0, self.oracle.night + 1

    def write(self, name, lines, like=None):
        """Write a file, or a folder of up to three, and return what the oracle is to see of each."""
        lines = [line._replace(plays=self.plays.get((self.scopes[name], line.key), 1)) for line in lines]
        self.datasets[name], path = lines, self.site.logs / name
        if self.layout == "files":
            files = {name: lines}
        else:
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            job, count = self.random.choice(("", next(self.numbers))), self.random.randint(1, 3)
            # A line that is there twice stays in one file, unless the files are simply added up.
            files = {f"{name}/part-{k}-{job}.parquet": [] for k in range(count)}
            for line in lines:
                list(files.values())[int(line.item[1:]) % count].append(line)
        self.now_refused.discard(name)
        for k, (file, own) in enumerate(files.items()):
            frame, path = self.frame(own), self.site.logs / file
            frame.to_csv(path, index=False) if file.endswith(".csv") else frame.to_parquet(path)
            self.contents[name, k] = path.read_bytes()
        return dict(
            zip(((name, k) for k in itertools.count()), self.seen(files.values(), like or name), strict=False)
        )

    def seen(self, files, like):
        """Without times of day, a line is an event of its own unless the earlier version, or the original, has it."""
        files = [[line for line in lines if line.user[0] == "u"] for lines in files]
        if not self.is_unit:
            return [Counter(set(lines) if self.has_ids else lines) for lines in files]
        events = defaultdict(list)
        for line in sorted(
            (line for part in self.parts.get(like, ()) for line in self.oracle.files[part]), reverse=True
        ):
            events[line[1:4]].append(line.event)
        return [
            Counter(x._replace(event=(events[x[1:4]] or [next(self.numbers)]).pop()) for x in lines)
            for lines in files
        ]

    def new_name(self, scope=None):
        name = f"export-{next(self.numbers)}" + self.random.choice((".csv", ".parquet")) * (
            self.layout == "files"
        )
        self.scopes[name] = scope or (name if self.is_unit else None)
        return name

    def create(self, lines, like=None):
        files = self.write(name := self.new_name(like and self.scopes[like]), lines, like)
        self.parts[name] = list(files)
        for part in self.parts[name]:
            if old := next(
                (one for one in self.oracle.deleted if self.contents[one] == self.contents[part]), None
            ):
                self.oracle.move(old, part)
                del files[part]
        self.oracle.add(files)

    def rewrite(self, name, lines):
        files = self.write(name, lines)
        self.asks = self.oracle.rewrite(self.parts[name], files)
        self.parts[name] = list(files)

    def refused(self, lines):
        self.write(name := self.new_name(), lines)
        del self.datasets[name]
        self.refusals += 1

    def pick(self):
        name = self.random.choice(list(self.datasets))
        return name, self.datasets[name]

    def without_oldest(self, lines):
        if lines[0].time is None:
            return lines[len(lines) // 4 :] if self.has_ids or len(lines) > 120 else lines
        first = min(line.time // DAY for line in lines)
        later = [line for line in lines if line.time // DAY > first]
        return later if any(line.user[0] == "u" for line in later) else lines

    def append(self):
        self.create(self.day())

    def grow(self):
        name, lines = self.pick()
        self.rewrite(name, lines + self.day())

    def roll(self):
        name, lines = self.pick()
        late = self.day(1, self.random.randrange(-1, 3)) * (self.random.random() < 0.4 and not self.is_unit)
        self.rewrite(name, self.without_oldest(lines) + self.day() + late)

    def trim(self):
        name, lines = self.pick()
        self.rewrite(name, self.without_oldest(lines))

    def move_on(self):
        """The file is today's alone."""
        if self.clock != "no times":
            late = self.day(1, 0) * (self.random.random() < 0.5 and not self.is_unit)
            self.rewrite(self.pick()[0], self.day() + late)

    def correct(self):
        name, lines = self.pick()
        users = self.random.sample(sorted({line.user for line in lines if line.user[0] == "u"}), 2)
        left = [line for line in lines if line.user not in users]
        self.rewrite(name, self.random.sample(left, len(left)) if self.random.random() < 0.3 else left)

    def revalue(self):
        name, lines = self.pick()
        if self.clock != "no times" and not (
            self.is_unit and list(self.scopes.values()).count(self.scopes[name]) > 1
        ):
            for line in self.random.sample([line for line in lines if line.user[0] == "u"], 5):
                self.plays[self.scopes[name], line.key] = 2
            self.rewrite(name, lines)

    def overlap(self):
        lines = self.pick()[1]
        if not self.is_unit:
            self.create(self.without_oldest(lines) + self.day())
        elif len(lines) > 200 and self.layout == "files":
            self.refused(lines[50:] + self.day())

    def resend(self):
        name, lines = self.pick()
        if self.layout == "files" and self.random.random() < 0.5:
            content = (self.site.logs / name).read_bytes()
            copy = f"copy-{next(self.numbers)}" + (".csv.gz" if name.endswith(".csv") else ".parquet")
            (self.site.logs / copy).write_bytes(gzip.compress(content) if name.endswith(".csv") else content)
            self.scopes[copy] = self.scopes[name]
            # A copy of a refused file is refused with it.
            self.oracle.files[copy] = Counter() if name in self.now_refused else self.oracle.files[name, 0]
        elif self.layout == "files" or not self.is_unit:
            self.create(self.random.sample(lines, len(lines)), name)

    def delete(self):
        name, _ = self.pick()
        path = self.site.logs / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.oracle.deleted.update(self.parts[name])
        return self.datasets.pop(name)

    def compact(self):
        if not self.is_unit:
            self.create(list(most_often(self.delete() for _ in range(min(len(self.datasets), 3)))))
        elif (
            len(self.datasets) > 1
            and self.layout == "files"
            and len(set(self.scopes.values())) == len(self.scopes)
        ):
            self.refused(self.delete() + self.delete())

    def spoil(self):
        """A day's ids are swapped: in a file of its own, or in one that goes on carrying it."""
        name, lines = self.pick()
        if self.layout == "files" and not self.is_unit and name.endswith(".parquet"):
            if self.is_current(name):
                self.write(name, lines + self.spoiled_day())
                self.now_refused.add(name)
            else:
                self.refused(self.spoiled_day())
            self.refusals = 1
        elif self.layout == "files":
            self.refused(self.spoiled_day())

    def is_current(self, name):
        return all(line.plays == self.plays.get((None, line.key), 1) for line in self.datasets[name])

    def mangle(self):
        """A correction comes with a file that cannot be read, and then whole."""
        name, lines = self.pick()
        if len({line.user for line in lines}) < 10 or not self.is_current(name):
            return
        self.write(
            name, [line for line in lines if line.user != lines[len(lines) // 2].user or line.user[0] == "i"]
        )
        path = self.site.logs / name
        broken = self.random.choice(sorted(path.iterdir())) if path.is_dir() else path
        broken.write_bytes(b"PAR1, and then nothing")
        for _ in range(2):
            self.night()
            if self.oracle.answer == "replace" or not self.oracle.is_answered:
                assert not Counter(line[1:] for line in self.oracle.lines().elements()) - held_lines(
                    self.site.home
                ), self.steps
        self.rewrite(name, self.datasets[name])

    def undo(self):
        """A night is rolled back, and later accepted."""
        before, runs = self.oracle.lines(), len(smc.history(self.site.home).runs)
        aside = self.set_aside("aside")
        self.random.choice((self.append, self.roll, self.correct))()
        self.settle()
        if [run.status for run in smc.history(self.site.home).runs[runs:]].count("published") == 1:
            smc.rollback(self.site.home)
            self.check(before)
            self.night()
            self.check(before)
            self.night(accept=[one["copy"] for one in self.set_aside("aside") if one not in aside])


def most_often(logs):
    found = Counter()
    for lines in logs:
        found |= Counter(line._replace(plays=1) for line in lines)
    return found.elements()


class Table(History):
    def run(self):
        self.path = self.site.logs / "events"
        self.partitions = self.random.choice((None, ["bucket"]))
        for _ in range(3):
            self.append(self.day(100))
        for _ in range(STEPS):
            self.settle()
            changes = [
                self.append,
                self.compact,
                self.delete,
                self.update,
                self.overwrite,
                self.vacuum,
                self.restore,
            ]
            steps = self.random.sample(changes, self.random.randint(1, 2))
            if self.random.random() < 0.25:
                steps = [
                    self.spoil,
                    *self.random.sample([self.compact, self.delete], self.random.randint(0, 2)),
                ]
            for step in steps:
                self.steps.append(step.__name__)
                step()
            self.steps.append("night")
        self.settle()
        assert smc.verify(self.site.home).intact

    def settle(self):
        result = self.night()
        if isinstance(result, Exception):
            assert (isinstance(result, smc.RefusedError), "spoil" in self.steps[-4:]) == (True, True), (
                self.steps,
                result,
            )
            result = self.night()
        if any("Mend or remove" in warning for warning in result.warnings):
            assert not self.last - held_lines(self.site.home), self.steps
            DeltaTable(self.path).delete("user LIKE 'i%'")
            self.night()
        lines = [line for line in self.lines() if line.user[0] == "u"]
        self.check(Counter(set(lines) if self.has_ids else lines))
        self.last, self.version = held_lines(self.site.home), DeltaTable(self.path).version()

    def lines(self):
        rows = pa.table(DeltaTable(self.path).scan()).to_pylist()
        return [
            Line(row.get("event_id"), row["user"], row["item"], row.get("time"), row["plays"]) for row in rows
        ]

    def append(self, lines=None, mode="append"):
        frame = self.frame(lines or self.day()).assign(
            bucket=lambda frame: "b" + frame.item.str.len().astype(str)
        )
        if lines and lines[0].user[0] == "i":
            frame["bucket"] = "b3"
        write_deltalake(self.path, pa.Table.from_pandas(frame), mode=mode, partition_by=self.partitions)

    def spoil(self):
        self.append(self.spoiled_day())

    def compact(self):
        DeltaTable(self.path).optimize.compact()

    def delete(self):
        DeltaTable(self.path).delete(f"user = 'u{self.random.randrange(40)}'")

    def update(self):
        DeltaTable(self.path).update(
            {"plays": "plays + 1"}, predicate=f"user = 'u{self.random.randrange(40)}'"
        )

    def overwrite(self):
        self.append([line for line in self.lines() if line.user != "u1"] + self.day(), "overwrite")

    def vacuum(self):
        DeltaTable(self.path).vacuum(0, dry_run=False, enforce_retention_duration=False)

    def restore(self):
        if "vacuum" not in self.steps and "spoil" not in self.steps and self.version > 2:
            DeltaTable(self.path).restore(self.random.randrange(2, self.version))


# Rare turns: a line that two appends to a table share, and folders with a part that is mangled in place.
RARE = (791, 907, 1957)


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("SPARSEMC_HISTORIES", 15))), *RARE}))
def test_a_home_holds_what_the_rule_says(site, seed):
    (Table if LAYOUTS[seed % 3] == "delta" else Exports)(site, seed).run()

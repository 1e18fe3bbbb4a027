"""Feed mutated files to the reader, under caps on time and memory. Anything but data or an InputError fails."""

import argparse
import faulthandler
import random
import resource
import tempfile
import warnings
from pathlib import Path

from sparsemc.errors import InputError
from sparsemc.execution.runtime import runtime
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs

# The first case may have to compile the kernels.
SECONDS_EACH, MOST_BYTES = 60, 6 << 30
SEEDS = [
    b'user,item,rating,timestamp\na,x,1.5,1700000000\n"b,""c",y,2,1700000001\n# note\nd,z,0,\n',
    b"Title\r\n\r\nItem;User;Rating;Date\r\nx;a;1,5;31.12.2024 10:00\r\ny;b;1.234,5;01.01.2025\r\n",
    b"1::0104257::7::1365029107\n2::0111161::10::1365029108\n",
    b"a  x   1  Mar 5, 2024\nb\ty\ttrue\t2024-03-05T10:00:00+01:00\n",
    b'{"user": 1, "item": "x", "rating": 2.5, "ts": null}\n{"item": "\\u00e9", "user": 2, "rating": true}\n',
    b"%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n2 1 1e3\n3 3 -1\n",
    b"%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n",
    b"name,q1,q2,note\nann,1,,fine\nbob,NA,2.5,\n,,,\n",
    b",0,1\n0,1,\n1,,3\n",
]
PIECES = [
    *(bytes([byte]) for byte in b'",;:\t \n\r#%{}[]-.e09\0\xff\xc3'),
    b"::",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"9" * 30,
    b"nan",
    b"\\ud800",
    "²".encode(),
]
OPTIONS = [
    {},
    {},
    {"wide": True},
    {"on_bad_lines": "skip"},
    {"wide": True, "on_bad_lines": "skip"},
    {"header": False},
    {"header": True},
    {"sep": " "},
    {"na_values": "NA"},
]


def mutated(chance):
    text = bytearray(chance.choice(SEEDS))
    for _ in range(chance.randint(1, 5)):
        at, length = chance.randrange(len(text) + 1), chance.choice([0, 0, 1, 1, 3, 20, 200])
        other = chance.choice(SEEDS)
        text[at : at + length] = chance.choice(
            [b"", chance.choice(PIECES), chance.choice(PIECES), other[at : at + 15]]
        )
    return bytes(text)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--cases", type=int, default=20_000)
    options.add_argument("--seed", type=int, default=0)
    options = options.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    chance, failures = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory() as folder, runtime(memory="1GB"):
        for _ in range(options.cases):
            (path := Path(folder) / "case").write_bytes(text := mutated(chance))
            reading = chance.choice(OPTIONS)
            faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
            try:
                list(Inputs(path, Reading(**reading, bad_lines=folder)).batches())
            except InputError:
                pass
            except Exception as error:
                failures.setdefault(repr(error)[:45], f"{error!r} on {text!r} with {reading}")
    print(*failures.values(), f"{len(failures)} kinds of failure in {options.cases:,} cases", sep="\n")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()

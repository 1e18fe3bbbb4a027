"""Small problems, made densely and independently of the package."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import sparsemc as smc
from sparsemc.kernels.selection import Rules
from sparsemc.matrix.block import Block

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared" / "data"


@dataclass
class Problem:
    truth: np.ndarray
    observed: np.ndarray

    @property
    def mask(self):
        return ~np.isnan(self.observed)

    @property
    def zero_filled(self):
        return np.nan_to_num(self.observed)

    def ingest(self):
        return smc.ingest(self.observed)

    def error(self, model, where=...):
        """Return the relative error of the model's matrix."""
        return relative(dense(model)[where], self.truth[where])

    def write_csv(self, path):
        lines = (f"u{i},i{j},{self.observed[i, j]:.6g}\n" for i, j in np.argwhere(self.mask))
        path.write_text("user,item,rating\n" + "".join(lines))
        return path


def plant(rows=120, cols=80, rank=3, density=0.4, noise=0.0, skew=0.0, seed=0):
    random = np.random.default_rng(seed)
    truth = random.standard_normal((rows, rank)) @ random.standard_normal((rank, cols)) / np.sqrt(rank)
    chance = np.outer(random.lognormal(0, skew / 2, rows), random.lognormal(0, skew, cols))
    mask = random.random((rows, cols)) < density * chance / chance.mean()
    return Problem(truth, np.where(mask, truth + noise * random.standard_normal(truth.shape), np.nan))


def needs(name, unit=1):
    """Return the options without which a method refuses values from 0 to `unit`."""
    return {"threshold": unit / 2} if name == "onebit" else {}


def dense(model):
    """Return all the predictions of a model whose ids are positions."""
    rows, cols = np.indices(model.shape)
    return model.predict(rows.ravel(), cols.ravel()).reshape(model.shape)


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def truncate(matrix, rank):
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return u[:, :rank] * s[:rank] @ vt[:rank]


def cells(data):
    """Return a matrix's entries as {(row id, column id): value}."""
    entries, rows, cols = (
        scipy.sparse.coo_array(data.to_scipy()),
        data.row_ids.to_list(),
        data.col_ids.to_list(),
    )
    return {
        (rows[i], cols[j]): value for i, j, value in zip(entries.row, entries.col, entries.data, strict=True)
    }


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def observe(truth, mask, noise=0.0):
    noisy = truth + noise * np.random.default_rng(1).standard_normal(truth.shape)
    return Problem(truth, np.where(mask, noisy, np.nan))


START, DAY = 1_700_000_000, 86_400


def tastes(shift=0, users=200, seed=0):
    """Four tastes of 20 items, with 10 for each user. User u has group u % 4, and with a shift of 1 the next one."""
    random = np.random.default_rng([seed, shift])
    lines = [
        (f"u{u}", f"g{(u + shift) % 4}_{i}", START + int(random.integers(100 * DAY)))
        for u in range(users)
        for i in random.choice(20, 10, replace=False)
    ]
    return pd.DataFrame(lines, columns=["user", "item", "time"])


def own_taste(lists):
    """Return the share of the listed columns that are of their row's taste."""
    lists = lists.to_pandas()
    return np.mean(lists.row.str[1:].astype(int) % 4 == lists.col.str[1].astype(int))


@functools.cache
def shop():
    path = Path(__file__).parents[1] / "datasets/shop.csv"
    return pd.read_csv(path, parse_dates=["time"])


@functools.cache
def shop_model():
    """It has every part of the blend."""
    return smc.fit(shop())


def rules_of(barred):
    nothing = Block.empty(0)
    return Rules(barred.indptr, barred.indices, np.empty(0, bool), nothing.indptr, nothing.indices)


@functools.cache
def products():
    return pd.read_csv(REPOSITORY / "datasets/products.csv")


@functools.cache
def described_shop():
    return smc.fit(shop(), col_features=products())


def kinds(names, count, prefix):
    """Return a table in which the k-th id is of kind k % count, with a feature that says nothing."""
    noise = np.random.default_rng(0).integers(5, size=len(names))
    return pd.DataFrame(
        {"id": names, "kind": [f"{prefix}{k % count}" for k in range(len(names))], "noise": noise}
    )

"""Kernels on the pattern as a bipartite graph."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined


@compiled
def count_occurrences(positions: Array, counts: Array) -> None:
    for position in positions:
        counts[position] += 1


@inlined
def _root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inlined
def _join(parent: Array, a: int, b: int) -> None:
    a, b = _root(parent, a), _root(parent, b)
    parent[max(a, b)] = min(a, b)


@compiled
def link_columns(indptr: Array, indices: Array, parent: Array) -> None:
    """Join, in a union-find forest, the columns that share a row."""
    for i in range(len(indptr) - 1):
        for e in range(indptr[i] + 1, indptr[i + 1]):
            first, other = np.intp(indices[indptr[i]]), np.intp(indices[e])
            if parent[first] != parent[other]:
                _join(parent, int(first), int(other))


@compiled
def merge_forests(parent: Array, other: Array) -> None:
    """Add the links of `other`, and leave each node pointing at its root."""
    for node in range(len(parent)):
        _join(parent, node, other[node])
    for node in range(len(parent)):
        parent[node] = _root(parent, node)

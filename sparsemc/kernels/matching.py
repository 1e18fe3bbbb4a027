"""Kernels that hash a log's lines, and find the ones that are the same."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.words import mix, prefetch

# How many records ahead a slot of the hash table is fetched.
_LOOK_AHEAD = 16


@compiled
def mix_in(keys: Array, words: Array) -> None:
    """Update each 64-bit hash with one more word."""
    for k in range(len(keys)):
        keys[k] = mix(keys[k] + np.uint64(0x9E3779B97F4A7C15) ^ words[k])


@compiled
def first_equals(keys: Array, groups: Array, counts_repeats: bool) -> Array:
    """Return, for each record, the index of the first record with its key. A group's records must be adjacent.

    With `counts_repeats`, the n-th record with a key in one group is equal only to the n-th in another.
    """
    size = 16
    while size < 2 * len(keys):
        size *= 2
    table, mask = np.full(size, -1, np.int32), np.uint64(size - 1)
    # For a key's first record: the group that had the key last, and the occurrence that that group reached.
    last_group, reached = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    following, firsts = np.full(len(keys), -1, np.int32), np.empty(len(keys), np.int32)
    for e in range(len(keys)):
        prefetch(table, keys[min(e + _LOOK_AHEAD, len(keys) - 1)] & mask)
        slot = keys[e] & mask
        while table[slot] >= 0 and keys[table[slot]] != keys[e]:
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            table[slot], last_group[e] = e, -1
        first = table[slot]
        if last_group[first] != groups[e] or not counts_repeats:
            last_group[first], reached[first] = groups[e], first
        else:
            if following[reached[first]] < 0:
                following[reached[first]] = e
            reached[first] = following[reached[first]]
        firsts[e] = reached[first]
    return firsts

"""An open-addressing hash table from byte strings to their positions.

Arrow's own dictionary encoding cannot be extended a batch at a time. Strings are Arrow buffers:
`text[offsets[k]:offsets[k + 1]]`. A slot is two words: the hash, then length << 32 | position + 1.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.words import mix, prefetch, read_word

_LOOK_AHEAD = 12
_POSITION = np.uint64(0xFFFFFFFF)


@compiled
def hash_strings(offsets: Array, text: Array) -> Array:
    """Hash each string. Strings of one length, up to eight bytes, never collide."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for k in range(len(hashes)):
        at, stop = offsets[k], offsets[k + 1]
        state = np.uint64(stop - at) * np.uint64(0x9E3779B97F4A7C15)
        while stop - at > 8:
            state = mix(state ^ read_word(text, at))
            at += 8
        word = np.uint64(0)
        if at < stop and at + 8 <= len(text):
            word = read_word(text, at) & (~np.uint64(0) >> np.uint64(64 - 8 * (stop - at)))
        else:
            for b in range(stop - at):
                word |= np.uint64(text[at + b]) << np.uint64(8 * b)
        hashes[k] = mix(state ^ word)
    return hashes


@inlined
def _same_long_text(text: Array, start: int, other: Array, other_start: int, length: int) -> bool:
    difference = read_word(text, start + length - 8) ^ read_word(other, other_start + length - 8)
    for at in range(0, length - 8, 8):
        difference |= read_word(text, start + at) ^ read_word(other, other_start + at)
    return bool(difference == 0)


@compiled
def intern(
    offsets: Array,
    text: Array,
    hashes: Array,
    positions: Array,
    slots: Array,
    known_offsets: Array,
    known_text: Array,
    known: int,
    add: bool,
) -> tuple[int, int]:
    """Fill in each string's position; a new one is added, or gets -1.

    Stop early when `known_offsets` or `known_text` is full. Return how many strings are done,
    and how many are now known.
    """
    mask = np.uint64(len(slots) - 1)
    for k in range(len(hashes)):
        start, length = offsets[k], offsets[k + 1] - offsets[k]
        # A lookup is a chain of cache misses, so each link is fetched some strings ahead.
        if k + 3 * _LOOK_AHEAD < len(hashes):
            prefetch(slots, np.uint64(2) * (hashes[k + 3 * _LOOK_AHEAD] & mask))
            if length > 8:
                prefetch(known_offsets, slots[hashes[k + 2 * _LOOK_AHEAD] & mask, 1] & _POSITION)
                soon = np.int64(slots[hashes[k + _LOOK_AHEAD] & mask, 1] & _POSITION)
                prefetch(known_text, known_offsets[max(int(soon) - 1, 0)])
        slot = hashes[k] & mask
        position = -1
        while slots[slot, 1]:
            if slots[slot, 0] == hashes[k] and slots[slot, 1] >> np.uint64(32) == np.uint64(length):
                candidate = int(np.int64(slots[slot, 1] & _POSITION)) - 1
                if length <= 8 or _same_long_text(text, start, known_text, known_offsets[candidate], length):
                    position = candidate
                    break
            slot = (slot + np.uint64(1)) & mask
        if position < 0 and add:
            end = known_offsets[known]
            if known + 1 == len(known_offsets) or end + length > len(known_text):
                return k, known
            for b in range(length):
                known_text[end + b] = text[start + b]
            position = known
            known += 1
            known_offsets[known] = end + length
            slots[slot, 0] = hashes[k]
            slots[slot, 1] = np.uint64(length) << np.uint64(32) | np.uint64(known)
        positions[k] = position
    return len(hashes), known


@compiled
def intern_words(words: Array, numbers: Array, slots: Array, new: Array, known: int) -> tuple[int, int]:
    """Fill in each 64-bit word's number, and list the `new` ones. A slot is a word's hash, and then its number + 1.

    Stop early when half the slots are taken. Return how many words are done, and how many are new.
    """
    mask, added = np.uint64(len(slots) - 1), 0
    for k in range(len(words)):
        # A log is often in the order of one of its ids.
        if k and words[k] == words[k - 1]:
            numbers[k] = numbers[k - 1]
            continue
        prefetch(slots, np.uint64(2) * (mix(words[min(k + 2 * _LOOK_AHEAD, len(words) - 1)]) & mask))
        hashed = mix(words[k])
        slot = hashed & mask
        while slots[slot, 1] and slots[slot, 0] != hashed:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot, 1]:
            if 2 * (known + added) >= len(slots):
                return k, added
            new[added] = words[k]
            added += 1
            slots[slot, 0], slots[slot, 1] = hashed, known + added
        numbers[k] = slots[slot, 1] - np.uint64(1)
    return len(words), added


@compiled
def rehash(slots: Array, larger: Array) -> None:
    mask = np.uint64(len(larger) - 1)
    for old in range(len(slots)):
        if slots[old, 1]:
            slot = slots[old, 0] & mask
            while larger[slot, 1]:
                slot = (slot + np.uint64(1)) & mask
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]


@compiled
def gather_strings(offsets: Array, text: Array, positions: Array) -> tuple[Array, Array]:
    """Return the offsets and the bytes of the strings at these positions."""
    ends = np.zeros(len(positions) + 1, np.int64)
    for k in range(len(positions)):
        ends[k + 1] = ends[k] + offsets[positions[k] + 1] - offsets[positions[k]]
    found = np.empty(ends[-1], np.uint8)
    for k in range(len(positions)):
        for b in range(ends[k + 1] - ends[k]):
            found[ends[k] + b] = text[offsets[positions[k]] + b]
    return ends, found

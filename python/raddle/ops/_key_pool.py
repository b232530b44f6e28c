"""Keeps the best k of a stream of documents on chip, without sorting them.

A document is one int64 key, its score's rank above its id, and the greater key is the better. No
two are equal, so the result does not depend on the order in which threads offer them.
"""

from __future__ import annotations

from typing import NamedTuple

import raddle as rd

Scalar = rd.Tile | int

THREADS = 256
NOTHING = rd.int64.min  # below every key
_LAST_ID = rd.int32.max


def _reorder(bits: rd.Tile) -> rd.Tile:
    """Makes the bits of floats compare as integers. It is its own inverse."""
    return bits ^ ((bits >> (bits.dtype.bits - 1)) & bits.dtype.max)


def make_ranks(values: rd.Tile) -> rd.Tile:
    """Signed integers in the order of the values, with NaN highest and -0 below 0.

    They have 32 bits, or 64 if the values do.
    """
    signed = rd.int64 if values.dtype.bits == 64 else rd.int32
    if values.dtype.is_float:
        bits = rd.bitcast(values if signed is rd.int64 else values.astype(rd.float32), signed)
        return rd.where(values != values, signed.max, _reorder(bits))
    is_shifted = values.dtype.max > signed.max
    return rd.bitcast(values, signed) ^ signed.min if is_shifted else values.astype(signed)


def make_keys(ranks: rd.Tile, ids: rd.Tile, shift: int = 32) -> rd.Tile:
    """An id takes 31 bits, so a `shift` of 31 leaves 33 for the rank."""
    return (ranks.astype(rd.int64) << shift) | (_LAST_ID - ids).astype(rd.uint32).astype(rd.int64)


def read_scores(keys: rd.Tile) -> rd.Tile:
    """NaN for `NOTHING`."""
    return rd.bitcast(_reorder((keys >> 32).astype(rd.int32)), rd.float32)


def read_ids(keys: rd.Tile) -> rd.Tile:
    return ~keys.astype(rd.int32) & _LAST_ID


class Pool(NamedTuple):
    """The keys above a floor, in no order. The floor rises whenever they fill the pool.

    The caller carries the floor, which starts as `NOTHING`. Of n keys in random order, about
    k log(n / k) pass it.
    """

    keys: rd.Array
    used: rd.Array
    capacity: int
    k: Scalar

    @staticmethod
    def create(k: Scalar, limit: int) -> Pool:
        """For a `k` from 1 to `limit`."""
        capacity = 2 * max(limit, THREADS)
        return Pool(rd.local(capacity, rd.int64), rd.local(1, rd.int32), capacity, rd.int32(k))

    def offer(self, keys: rd.Tile, floor: rd.Tile) -> rd.Tile:
        """Takes one key from each thread, and gives the new floor."""
        self._append(keys, floor)
        full = self.capacity - THREADS
        if self.used[0] > full:
            # Some slack spares most rounds of the bisection.
            floor = self._prune(floor, self.k + (full - self.k) // 8)
        return floor

    def finish(self, floor: rd.Tile, length: int) -> rd.Tile:
        """The best k keys, and then `NOTHING`."""
        if self.used[0] > self.k:
            self._prune(floor, self.k)
        return self._read(length)

    def _read(self, length: int) -> rd.Tile:
        return rd.where(rd.arange(length) < self.used[0], self.keys.load(0, length), NOTHING)

    def _append(self, keys: rd.Tile, floor: rd.Tile) -> None:
        slots = self.used.atomic_add(rd.where(keys > floor, 0, -1), 1)
        self.keys.scatter(rd.where(keys > floor, slots, -1), keys)

    def _prune(self, floor: rd.Tile, most: Scalar) -> rd.Tile:
        """Bisects for a floor that from k to `most` keys are above, and drops the others."""
        keys, count = self._read(self.capacity), self.used[0]
        top = rd.max(keys)
        while count > most:
            middle = (floor & top) + ((floor ^ top) >> 1)
            above = rd.sum(keys > middle)
            if above >= self.k:
                floor, count = middle, above
            else:
                top = middle
        self.used[0] = 0
        self._append(keys, floor)
        return floor

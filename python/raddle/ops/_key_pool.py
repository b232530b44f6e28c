"""Keeps the best k of a stream of documents on chip, without sorting them.

A document is one int64 key, its score above its id, and the greater key is the better. No two are
equal, so the result does not depend on the order in which threads offer them.
"""

from __future__ import annotations

from typing import NamedTuple

import raddle as rd

Scalar = rd.Tile | int

THREADS = 256
NOTHING = rd.int64.min  # below every key
_LAST_ID = rd.int32.max
_NAN = 0x7FC00000


def _reorder(bits: rd.Tile) -> rd.Tile:
    """Makes the bits of floats compare as integers. It is its own inverse."""
    return bits ^ ((bits >> 31) & rd.int32.max)


def make_keys(scores: rd.Tile, ids: rd.Tile) -> rd.Tile:
    ranks = rd.where(scores != scores, _NAN, _reorder(rd.bitcast(scores, rd.int32)))
    return (ranks.astype(rd.int64) << 32) | (_LAST_ID - ids).astype(rd.uint32).astype(rd.int64)


def read_scores(keys: rd.Tile) -> rd.Tile:
    """NaN for `NOTHING`."""
    return rd.bitcast(_reorder((keys >> 32).astype(rd.int32)), rd.float32)


def read_ids(keys: rd.Tile) -> rd.Tile:
    return _LAST_ID - keys.astype(rd.int32)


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

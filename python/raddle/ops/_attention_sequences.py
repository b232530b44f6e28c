"""Deals the tiles of attention to blocks, for a batch of equal sequences or of packed ones.

A *tile* is some queries, or some keys, of one sequence. Packed sequences have a table of them,
which is made on the device. A workspace has a row for each *step* of queries, and no step holds two
sequences.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.host.allocation import zeros
from raddle.ops._arguments import INTEGERS, check_axes, check_dtype

# The sequences that are sorted together.
CHUNK = 128
# A block that writes the table takes a share of it for this many tiles.
_TILES_PER_PART = 16


class Place(NamedTuple):
    """In a kernel: a tile of one head."""

    head: Any
    start: Any  # in its sequence
    # These pick the sequence from the first axis of the queries and of the keys.
    in_q: Any
    in_k: Any
    queries: Any
    keys: Any
    number: Any  # of the sequence
    before: Any  # the queries of earlier sequences

    def step(self, m: Any, height: int) -> Any:
        """The row of a workspace for the queries from `m`. A sequence wastes less than one."""
        return rd.maximum(rd.int32(self.before // height + self.number) + rd.int32(m // height), 0)


def count_steps(queries: Any, sequences: Any, height: int) -> Any:
    return queries // height + sequences


def walk(table: Any, x: Any, height: int) -> Any:
    """In a kernel, the grid over the heads and the tiles of `x`. `locate` reads what it yields."""
    if table is None:
        return rd.grid((x.shape[0], x.shape[2], x.shape[1]), step=(1, 1, height))
    return rd.grid((table.shape[0], x.shape[1]))


def locate(table: Any, index: Any, q: Any, k: Any) -> Place:
    if table is None:
        b, h, start = index
        return Place(h, start, b, b, q.shape[1], k.shape[1], b, b * q.shape[1])
    i, h = index
    # The bound changes nothing, but the copy engine needs offsets that cannot be negative.
    row: list[Any] = [max(rd.int64(table[i, c]), 0) for c in rd.static_range(6)]
    q0, q1, k0, k1, start, number = row
    return Place(h, start, slice(q0, q1), slice(k0, k1), q1 - q0, k1 - k0, number, q0)


def _read_bounds(offsets: Any, first: Any, least: Any, rows: Any) -> tuple[Any, Any]:
    """The rows of a chunk of sequences, none of them before `least`.

    Sequence 0 is the rows before the first offset, and the last is those after the last offset.
    """
    i = rd.arange(CHUNK)
    stops = rd.where(
        first + i < offsets.shape[0], offsets.load(first, CHUNK).astype(rd.int64), rows
    )
    stops = rd.minimum(rd.maximum(stops, least), rows).astype(rd.int32)
    # A running maximum, so that no two sequences share a row even if offsets decrease.
    for step in rd.static_range((CHUNK - 1).bit_length()):
        stops = rd.maximum(stops, rd.take_along_axis(stops, i - 2**step))
    return rd.where(i == 0, least, rd.take_along_axis(stops, i - 1)), stops


@rd.kernel
def list_sequence_tiles(
    q_offsets: rd.Array,
    k_offsets: rd.Array,
    table: rd.Array,
    queries: int,
    keys: int,
    height: int,
    of_keys: int,
) -> None:
    """The longest tiles come first, so that the short ones fill the gaps at the end."""
    sequences, parts = q_offsets.shape[0] + 1, rd.cdiv(table.shape[0], _TILES_PER_PART)
    parts = min(parts, rd.cdiv(table.shape[0], sequences) * _TILES_PER_PART)
    for part in rd.grid(parts):
        q_end, k_end, listed = rd.int32(0), rd.int32(0), rd.int32(0)
        for first in range(0, sequences, CHUNK):
            q0, q1 = _read_bounds(q_offsets, first, q_end, queries)
            k0, k1 = _read_bounds(k_offsets, first, k_end, keys)
            q_end, k_end = rd.max(q1), rd.max(k1)
            number = first + rd.arange(CHUNK)
            # Rows in no sequence meet nothing, and so come out as zeros.
            is_stray = (number == 0) | (number >= sequences - 1)
            q1 = rd.where(is_stray & (of_keys != 0), q0, q1)
            k1 = rd.where(is_stray & (of_keys == 0), k0, k1)

            order = rd.argsort(rd.where(of_keys != 0, q1 - q0, k1 - k0), descending=True)
            q0, q1, k0, k1 = [rd.take_along_axis(x, order) for x in (q0, q1, k0, k1)]
            counts = rd.cdiv(rd.where(of_keys != 0, k1 - k0, q1 - q0), height)
            ends = listed + rd.cumsum(counts)
            listed = rd.max(ends)
            for i in range(part, rd.max(counts), parts):
                # Under a causal mask the first keys and the last queries have the most work.
                places = rd.where(of_keys != 0, ends - counts + i, ends - 1 - i)
                columns = q0, q1, k0, k1, rd.full(CHUNK, i * height, rd.int32), first + order
                for column, values in enumerate(columns):
                    table.scatter((rd.where(i < counts, places, -1), column), values)


class Packing(NamedTuple):
    """On the host: the offsets of packed sequences, and the numbers of their rows."""

    q_offsets: Any
    k_offsets: Any
    queries: Any
    keys: Any

    @staticmethod
    def check(q: Any, k: Any, q_offsets: Any, k_offsets: Any) -> Packing:
        for name, offsets in (("q_offsets", q_offsets), ("k_offsets", k_offsets)):
            check_dtype(name, offsets, INTEGERS)
            check_axes(name, offsets, **{"B + 1": None if offsets is q_offsets else q_offsets.size})
        if q_offsets.shape[0] == 0:
            raise ValueError("`q_offsets` is empty, but needs one element more than the sequences")
        for name, x in (("q", q), ("k", k), ("q_offsets", q_offsets)):
            if x.shape[0] > 2**30:
                raise ValueError(f"`{name}` has {x.shape[0]} rows, but the most is {2**30}")
        return Packing(q_offsets, k_offsets, q.shape[0], k.shape[0])

    @property
    def sequences(self) -> Any:
        """With the rows before the first and after the last."""
        return self.q_offsets.shape[0] + 1

    def list_tiles(self, height: int, *, of_keys: bool = False) -> Any:
        """The rest of the table stays zero, which is a tile of an empty sequence."""
        tiles = count_steps(self.keys if of_keys else self.queries, self.sequences, height)
        table = zeros((tiles, 8), rd.int32, like=self.q_offsets)
        q_offsets, k_offsets, queries, keys = self
        list_sequence_tiles(q_offsets, k_offsets, table, queries, keys, height, int(of_keys))
        return table


def deal_as_processors_come_free() -> rd.Mapping:
    """For a kernel that walks a table, whose tiles differ in length."""
    return rd.Mapping(persistent=False, cluster=1)

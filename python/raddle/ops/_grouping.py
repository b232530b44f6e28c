"""Sorts rows by expert on the device, and lists the tiles that cover each expert's rows.

A *slot* is one choice of one token, and a *row* is a slot's place in the sorted order. A kernel
that walks the list does nothing for an expert that has no rows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._rows import size_class

MOST_EXPERTS = 4096
_EXPERTS = (64, 256, 1024, MOST_EXPERTS)  # the number of experts is rounded up to one of these


def expert_class(name: str, experts: Any) -> int:
    if limit := size_class(experts, _EXPERTS):
        return limit
    raise ValueError(f"`{name}` has {experts} experts, but the most is {MOST_EXPERTS}")


class Tiles(NamedTuple):
    table: Any  # for each tile: its expert, its first row, and the end of its expert's rows
    count: Any  # one element

    @staticmethod
    def allocate(rows: Any, groups: Any, height: int, like: Any) -> Tiles:
        if rows > rd.int32.max - height:
            raise ValueError(f"{rows} rows are too many for int32 indices")
        table = rd.empty((rows // height + groups, 4), rd.int32, like=like)
        return Tiles(table, rd.empty((1,), rd.int32, like=like))

    def write(
        self, experts: Any, starts: Any, stops: Any, height: int, part: Any, parts: Any
    ) -> None:
        """In a kernel: lists one of `parts` shares of the tiles of these ranges of rows."""
        counts = rd.cdiv(stops - starts, height)
        firsts = rd.cumsum(counts) - counts
        for i in range(part, rd.max(counts), parts):
            places = rd.where(i < counts, firsts + i, -1)
            for column, values in enumerate((experts, starts + i * height, stops)):
                self.table.scatter((places, column), values)
        self.count.store(part, rd.sum(counts))  # only the first part's is inside

    def read(self, i: Any) -> tuple[Any, slice]:
        """In a kernel: a tile's expert, and that expert's rows from the tile's first on."""
        return self.table[i, 0], slice(self.table[i, 1], self.table[i, 2])


@rd.kernel
def list_tiles(
    offsets: rd.Array, tiles: tuple[Any, ...], rows: int, HEIGHT: rd.Const, WIDTH: rd.Const
) -> None:
    """The rows before the first group and after the last get tiles of expert -1."""
    experts, parts = offsets.shape[0] - 1, rd.cdiv(rows + 1, 16 * HEIGHT)
    for part in rd.grid(parts):
        i = rd.arange(WIDTH)
        ends = rd.minimum(rd.maximum(offsets.load(0, WIDTH).astype(rd.int64), 0), rows)
        ends = rd.where(i <= experts, ends, rows).astype(rd.int32)
        # A running maximum, so that no two groups share a row even if offsets decrease.
        for step in rd.static_range((WIDTH - 1).bit_length()):
            ends = rd.maximum(ends, rd.take_along_axis(ends, i - 2**step))
        starts = rd.take_along_axis(ends, i - 1)
        Tiles(*tiles).write(rd.where(i <= experts, i - 1, -1), starts, ends, HEIGHT, part, parts)


def tiles_of_offsets(offsets: Any, rows: Any, height: int) -> Tiles:
    experts = offsets.shape[0] - 1
    tiles = Tiles.allocate(rows, experts + 2, height, like=offsets)
    most = expert_class("w", experts)
    # Room for two more ranges. Twice the largest class would spill.
    list_tiles(offsets, tiles, rows, height, most + min(most, 1024))
    return tiles


def _read_chunk(ids: Any, first: Any, experts: Any, shape: tuple[int, int]) -> tuple[Any, Any]:
    """The experts of a chunk of slots, and how many each has. A skipped slot's comes after all."""
    CHUNK, EXPERTS = shape
    slots, k = (first + rd.arange(CHUNK)).astype(rd.int32), rd.int32(ids.shape[1])
    keys = ids.gather((slots // k, slots % k)).astype(rd.int64)
    is_served = (keys >= 0) & (keys < experts) & (slots < ids.shape[0] * ids.shape[1])
    keys = rd.where(is_served, keys, EXPERTS).astype(rd.int32)
    counts = rd.local(EXPERTS, rd.int32)
    counts.atomic_add(keys, rd.full(CHUNK, 1, rd.int32))
    return keys, counts.load(0, EXPERTS)


@rd.kernel
def count_slots(ids: rd.Array, counts: rd.Array, experts: int, SHAPE: rd.Const) -> None:
    for chunk in rd.grid(counts.shape[0]):
        counts[chunk].store(0, _read_chunk(ids, chunk * SHAPE[0], experts, SHAPE)[1])


@rd.kernel
def sort_slots(
    ids: rd.Array,
    counts: rd.Array | None,
    tokens: rd.Array,
    rows: rd.Array,
    tiles: tuple[Any, ...],
    experts: int,
    HEIGHT: rd.Const,
    SHAPE: rd.Const,
) -> None:
    """A counting sort, in which an expert's slots keep their order.

    Without `counts`, each chunk counts the others itself, which saves a launch where they are few.
    """
    CHUNK, EXPERTS = SHAPE
    chunks = max(rd.cdiv(rows.shape[0], CHUNK), 1)
    for chunk in rd.grid(chunks):
        keys, own = _read_chunk(ids, chunk * CHUNK, experts, SHAPE)
        if counts is None:
            total, earlier = own, rd.zeros(EXPERTS, rd.int32)
            for other in range(chunks):
                if other != chunk:
                    _, theirs = _read_chunk(ids, other * CHUNK, experts, SHAPE)
                    total += theirs
                    earlier += rd.where(other < chunk, theirs, 0)
        else:
            STEP = max(4096 // EXPERTS, 1)
            total = earlier = rd.zeros((STEP, EXPERTS), rd.int32)
            for other in range(0, chunks, STEP):
                theirs = counts.load((other, 0), (STEP, EXPERTS))
                total += theirs
                earlier += rd.where(other + rd.arange(STEP)[:, None] < chunk, theirs, 0)
            total, earlier = rd.sum(total, 0), rd.sum(earlier, 0)
        stops = rd.cumsum(total)
        Tiles(*tiles).write(rd.arange(EXPERTS), stops - total, stops, HEIGHT, chunk, chunks)

        # From a slot's place in the sorted chunk to its place among all.
        shifts = (stops - total + earlier) - (rd.cumsum(own) - own)
        i = rd.arange(CHUNK, dtype=rd.int32)
        pairs = rd.sort(keys * CHUNK + i)
        keys, slots = pairs // CHUNK, pairs % CHUNK + chunk * CHUNK
        places = rd.where(keys < EXPERTS, i + rd.take_along_axis(shifts, keys), -1)
        rows.scatter(slots, places)
        tokens.scatter(places, slots // ids.shape[1])


def sort_by_expert(ids: Any, experts: Any, height: int) -> tuple[Any, Any, Tiles]:
    """The token of each row, the row of each slot or -1, and the tiles."""
    slots = ids.shape[0] * ids.shape[1]
    tiles = Tiles.allocate(slots, experts, height, like=ids)
    tokens, rows = (rd.empty((slots,), rd.int32, like=ids) for _ in range(2))
    with rd.tuning():
        chunk = 128 if slots <= 128 else 1024
        is_short = slots <= 2048
    shape, counts = (chunk, expert_class("w1", experts)), None
    if not is_short:
        counts = rd.empty((rd.cdiv(slots, chunk), shape[1]), rd.int32, like=ids)
        count_slots(ids, counts, experts, shape)
    sort_slots(ids, counts, tokens, rows, tiles, experts, height, shape)
    return tokens, rows.reshape(ids.shape), tiles

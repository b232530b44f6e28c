"""One array of each of L layers, held in L + 1 slots, and its move from one layout to the other."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from raddle.distributed._link import Link
from raddle.distributed._packing import choose_tile, pack_blocks, unpack_blocks

Layout = Literal["ep", "tp"]
OTHER: dict[Layout, Layout] = {"ep": "tp", "tp": "ep"}
# Shows an array's bytes as the blocks of the pack and unpack kernels.
Blocks = Callable[[torch.Tensor], torch.Tensor]

_ALIGNMENT = 256


def consecutive(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class Route:
    """Who gets which blocks of an array."""

    sends: Sequence[slice]  # for each rank, blocks of the packed wire
    receives: Sequence[slice]  # for each rank, blocks of the wire that is unpacked
    items: torch.Tensor | None = None  # as for `pack_blocks`
    pairs: torch.Tensor | None = None  # as for `unpack_blocks`

    @staticmethod
    def even(items: int, ranks: int) -> Route:
        """Part r of every item goes to rank r."""
        spans = consecutive([items] * ranks)
        return Route(spans, spans)


def _wire(slot: torch.Tensor, blocks: torch.Tensor, spans: Sequence[slice]) -> torch.Tensor:
    """The start of a slot, as a row of blocks that holds all the spans."""
    count, block = max(span.stop for span in spans), blocks.shape[2:]
    return slot.view(blocks.dtype)[: count * math.prod(block)].view(count, *block)


class Slots:
    """Layer l lies in slot l under "ep", and in slot l + 1 under "tp"."""

    def __init__(
        self,
        layers: int,
        shapes: Mapping[Layout, tuple[int, ...]],
        blocks: Mapping[Layout, Blocks],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._shapes, self._blocks, self._dtype = shapes, blocks, dtype
        self._bytes = math.prod(shapes["ep"]) * dtype.itemsize
        stride = -(-self._bytes // _ALIGNMENT) * _ALIGNMENT
        self._memory = torch.zeros((layers + 1, stride), dtype=torch.uint8, device=device)

    def _slot(self, layout: Layout, layer: int) -> torch.Tensor:
        return self._memory[layer + (layout == "tp"), : self._bytes]

    def array(self, layout: Layout, layer: int) -> torch.Tensor:
        return self._slot(layout, layer).view(self._dtype).view(self._shapes[layout])

    def _as_blocks(self, layout: Layout, slot: torch.Tensor) -> torch.Tensor:
        blocks = self._blocks[layout](slot.view(*self._shapes[layout][:-1], -1))
        # Bytes would take a register each.
        return blocks if blocks.shape[-1] % 4 else blocks.view(torch.int32)

    def pack(
        self, to: Layout, layer: int, route: Route
    ) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Packs a layer into its next slot, which frees the old one to receive into.

        Gives what to send to each rank, and where to receive from each.
        """
        old, new = self._slot(OTHER[to], layer), self._slot(to, layer)
        blocks = self._as_blocks(OTHER[to], old)
        sent, received = _wire(new, blocks, route.sends), _wire(old, blocks, route.receives)
        if len(sent):
            wire = sent.unflatten(0, (blocks.shape[1], -1))
            pack_blocks(blocks, wire, route.items, choose_tile(*blocks.shape[2:]))
        return [sent[span] for span in route.sends], [received[span] for span in route.receives]

    def unpack(self, to: Layout, layer: int, route: Route) -> None:
        """Reads what has arrived in the layer's old slot, and writes its new one."""
        blocks = self._as_blocks(to, self._slot(to, layer))
        received = _wire(self._slot(OTHER[to], layer), blocks, route.receives)
        if len(received):
            wire = received.unflatten(0, (blocks.shape[1], -1))
            unpack_blocks(wire, blocks, route.pairs, choose_tile(*blocks.shape[2:]))

    def poison(self) -> None:
        """Makes every float NaN, and sets all bits of an integer."""
        self._memory.fill_(0x80 if str(self._dtype).endswith("fnuz") else 0xFF)


def order(to: Layout, layers: int) -> range:
    """Starts beside the spare slot. Each layer then frees the slot of the next."""
    return range(layers)[:: -1 if to == "tp" else 1]


def rehearse(routes: Mapping[Slots, Route], to: Layout, layers: int) -> None:
    """Compiles and loads the kernels of a move by running them. Only the spare slot is written."""
    first = order(to, layers)[0]
    for slots, route in routes.items():
        slots.pack(to, first, route)
        slots.unpack(to, first, route)


def move(link: Link, routes: Mapping[Slots, Route], to: Layout, layers: int) -> None:
    """The arrays take turns, so that one is unpacked and packed while the others travel."""
    travelling: dict[Slots, tuple[int, list[Any]]] = {}

    def land(slots: Slots) -> None:
        layer, started = travelling[slots]
        link.finish(started)
        slots.unpack(to, layer, routes[slots])

    try:
        for layer in order(to, layers):
            for slots, route in routes.items():
                if slots in travelling:
                    land(slots)
                travelling[slots] = layer, link.start(*slots.pack(to, layer, route))
        for slots in routes:
            land(slots)
    finally:
        # A traceback would keep these receives alive, and they would go on writing.
        for _, started in travelling.values():
            link.abandon(started)

"""The least time that a launch could take, and the time that it is likely to. docs/advice.md."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from raddle.model.chips import (
    CACHE_BYTES_PER_CYCLE,
    LAUNCH_CYCLES,
    MOST_THREADS,
    STEP_CYCLES,
    Chip,
    uses_matrix_unit,
)
from raddle.model.work import Dot, Work

# Before compiling: the blocks of a kernel without dots that share a processor, the deepest ring,
# and the share of the registers that sums can have.
_RESIDENT, _DEEPEST, _MOST_SUMS = 4, 8, 0.8
# Threads copy a tile that TMA cannot this many times more slowly.
_SLOW_COPY = 3


class Bound(NamedTuple):
    seconds: float
    limit: str  # a unit, or "memory"


def speed_of_light(work: Work, chip: Chip) -> Bound:
    """Each byte moves once, nothing is padding, and every processor works at its peak."""
    cycles = dict.fromkeys(("matrix", "arithmetic"), 0.0)
    for dot in work.dots:
        form = dot.bytes, dot.is_float, dot.fast
        unit = "matrix" if uses_matrix_unit(*form) else "arithmetic"
        cycles[unit] += dot.useful / chip.dot_rate(*form)
    parts = [(dot.useful, dot.runs * math.prod(dot.shape)) for dot in work.dots]
    parts = parts or [(each.useful, each.runs * each.elements) for each in work.accesses]
    live = sum(part for part, _ in parts) / (sum(whole for _, whole in parts) or 1)
    exponentials = live * sum(loop.transcendental for loop in work.loops)
    cycles["transcendental"] = exponentials / chip.rates["transcendental"]
    moved = sum(min(total, array.bytes) for (array, _), total in work.traffic().items())
    bounds = [Bound(moved / chip.bytes_per_second, "memory")]
    bounds += [Bound(n / chip.processors / chip.hertz, unit) for unit, n in cycles.items()]
    return max(bounds, key=lambda bound: bound.seconds)


def count_issued(dot: Dot, chip: Chip) -> float:
    """The multiply-adds of a dot, with all their padding."""
    rows, columns, depth = dot.shape
    if uses_matrix_unit(dot.bytes, dot.is_float, dot.fast):
        rows = -(-rows // chip.matrix_rows) * chip.matrix_rows
    return dot.runs * rows * columns * depth


def count_resident(report: dict[str, Any], chip: Chip) -> tuple[int, str]:
    """The blocks that a processor holds at once, and what it runs out of."""
    threads = report["threads"]
    limits = [
        (MOST_THREADS // threads, "threads"),
        (chip.registers // max(report["registers"] * threads, 1), "registers"),
        (chip.shared_bytes // max(report["shared_bytes"], 1), "shared memory"),
    ]
    count, resource = min(limits, key=lambda limit: limit[0])
    return max(count, 1), resource


class Estimate(NamedTuple):
    seconds: float
    # The cycles of a mean tile, and how many of those it waits for data.
    tile_cycles: float = 0
    stalled_cycles: float = 0
    memory_seconds: float = 0


class _Model:
    """Takes what the compiler decided from `report`, or else guesses it."""

    def __init__(
        self, work: Work, chip: Chip, mapping: dict[str, Any], report: dict[str, Any] | None
    ) -> None:
        self.work, self.chip, self.report = work, chip, report
        self.mapping = report["mapping"] if report else mapping
        resident = count_resident(report, chip)[0] if report else 1 if work.dots else _RESIDENT
        self.resident = max(min(resident, math.ceil(work.tiles / chip.processors)), 1)
        self.is_even = work.longest < 1.25
        shares = chip.has_roles and self.is_even
        self.cluster = self.mapping.get("cluster", 2 if shares else 1)
        if not (any(ring["multicast"] for ring in report["rings"]) if report else shares):
            self.cluster = 1
        found = report["findings"] if report else ()
        self.slow = {(each["file"], each["line"]) for each in found if each["kind"] == "copy_path"}

    def count_slots(self, index: int) -> int:
        """Of the rings that the loop's loads fill."""
        loads = [a for a in self.work.accesses if a.loop == index and a.feeds_dot]
        places = {(a.file, a.line) for a in loads}
        if self.report:
            rings = (r for r in self.report["rings"] if r["bytes"])
            return min((r["depth"] for r in rings if (r["file"], r["line"]) in places), default=1)
        slot = sum(a.elements * a.array.itemsize for a in loads)
        fitting = min(self.chip.shared_bytes // max(slot, 1), _DEEPEST)
        wanted: int = self.mapping.get("stages", fitting)
        return wanted if wanted <= fitting else 0

    def fits(self, index: int) -> bool:
        dots = [dot for dot in self.work.dots if dot.loop == index]
        # Dots of one shape may add to one sum.
        sums = sum(m * n for m, n in {(dot.shape[0], dot.shape[1]) for dot in dots})
        room = _MOST_SUMS * self.chip.registers
        if groups := self.mapping.get("groups"):
            room = min(room, groups * self.chip.registers / 2 * _MOST_SUMS)
        room = self.chip.tensor_columns * self.chip.matrix_rows or room
        return self.report is not None or (sums <= room and self.count_slots(index) > 0)

    def count_busy(self, index: int) -> float:
        """The cycles of the loop's own ops in all its trips, if data is never late."""
        work, chip, loop = self.work, self.chip, self.work.loops[index]
        dots = [dot for dot in work.dots if dot.loop == index]
        is_innermost = not any(each.loop == index for each in work.loops)
        period = 0
        for solved in self.report["loops"] if self.report and dots and is_innermost else ():
            if (solved["file"], solved["line"]) == (loop.file, loop.line) or index == 0:
                period = solved["ii"]
        return max(
            period * loop.trips,
            sum(count_issued(d, chip) / chip.dot_rate(d.bytes, d.is_float, d.fast) for d in dots),
            loop.arithmetic / chip.rates["arithmetic"],
            loop.transcendental / chip.rates["transcendental"],
        )

    def count_moving(self, index: int) -> float:
        """The same for its bytes, on their way between the cache and the processor."""
        accesses = [each for each in self.work.accesses if each.loop == index]
        moved = sum(
            a.bytes * a.waste * (_SLOW_COPY if (a.file, a.line) in self.slow else 1)
            for a in accesses
        )
        shared = max((a.bytes for a in accesses if a.feeds_dot and index), default=0)
        return float(moved - shared * (1 - 1 / self.cluster)) / CACHE_BYTES_PER_CYCLE

    def count_cycles(self, index: int) -> tuple[float, float]:
        """Of all the loop's trips, and those of them that wait for data."""
        chip, loop = self.chip, self.work.loops[index]
        busy = self.count_busy(index)
        reads = [a for a in self.work.accesses if a.loop == index and not a.writes]
        if index and any(dot.loop == index for dot in self.work.dots):
            busy += STEP_CYCLES * loop.trips
            if self.report:
                spilled = self.report["spill_bytes"] * self.report["threads"]
                busy += loop.trips * spilled / chip.rates["shared_memory"]
            latency, overlap = chip.latencies["fetch"], max(self.count_slots(index), 1)
            # A block that stays fetches its next tile's first operands early.
            stays = self.mapping.get("persistent", chip.has_roles and self.is_even)
            ends = loop.runs * (chip.latencies["matrix"] + (0 if stays else latency))
        else:
            latency, overlap, ends = chip.latencies["global"], 1, 0
        # A slot is taken from when its load starts until its last use ends.
        moving = self.count_moving(index)
        held = latency * loop.trips + moving + busy if reads else 0
        cycles = max(busy, moving, held / (overlap * self.resident))
        return cycles + ends / self.resident, cycles - busy

    def count_memory_seconds(self) -> float:
        """Tiles that run together share what they read, and a small array stays in the cache."""
        chip, moved = self.chip, 0.0
        for (array, _), total in self.work.traffic().items():
            once = min(total, array.bytes)
            is_kept = array.bytes <= chip.cache_bytes / 2
            moved += array.spread * (
                once if is_kept else max(once, total / math.sqrt(chip.processors))
            )
        return moved / chip.bytes_per_second


def estimate(
    work: Work,
    chip: Chip,
    mapping: dict[str, Any] | None = None,
    report: dict[str, Any] | None = None,
) -> Estimate:
    """Without a report it is a guess from the tiles alone, and infinite if those cannot fit."""
    model, indices = _Model(work, chip, mapping or {}, report), range(len(work.loops))
    if not all(map(model.fits, indices)):
        return Estimate(math.inf)
    counts = [model.count_cycles(index) for index in indices]
    mean, stalled = (sum(each) / max(work.tiles, 1) for each in zip(*counts, strict=True))
    rounds = work.tiles / chip.processors
    rounds = math.ceil(rounds) if model.is_even else max(rounds, work.longest)
    memory = model.count_memory_seconds()
    seconds = LAUNCH_CYCLES / chip.hertz + max(rounds * mean / chip.hertz, memory)
    return Estimate(seconds, mean, stalled, memory)


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 999e-6 else f"{seconds * 1e3:,.2f} ms"

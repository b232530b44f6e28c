"""The findings that depend on shapes. Each analysis is silent unless the loss is worth a change."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from raddle.advice._finding import Finding
from raddle.model.chips import MOST_THREADS, SECTOR_BYTES, Chip
from raddle.model.times import Bound, Estimate, count_issued, count_resident
from raddle.model.work import Work

# A smaller share of the time or the traffic is not reported.
_NOTABLE = 0.2
OCCUPANCY_REMEDY = "use less of that in a block, by a smaller tile or a smaller on-chip array"


class Facts(NamedTuple):
    work: Work
    chip: Chip
    report: dict[str, Any]
    bound: Bound
    estimate: Estimate

    def share_of_time(self, cycles: float) -> float:
        """For these many in each wave."""
        waves = math.ceil(self.work.tiles / self.chip.processors)
        return waves * cycles / self.chip.hertz / self.estimate.seconds

    @property
    def is_crowded(self) -> bool:
        """Whether tiles wait for a place on a processor, with no ring that loads ahead."""
        places = count_resident(self.report, self.chip)[0] * self.chip.processors
        return self.work.tiles > places and all(r["depth"] == 1 for r in self.report["rings"])


def find_occupancy(facts: Facts) -> Iterator[Finding]:
    """Without a ring that loads ahead, only other blocks hide a load's latency."""
    report = facts.report
    resident, resource = count_resident(report, facts.chip)
    share = resident * report["threads"] / MOST_THREADS
    if share < 0.25 and facts.is_crowded:
        message = f"a processor has {resource} for only {resident} of these blocks at once"
        size = 100 * share, "% of its threads", "counted"
        yield Finding("occupancy", report["file"], report["line"], message, *size, OCCUPANCY_REMEDY)


def find_uncoalesced(facts: Facts) -> Iterator[Finding]:
    total = sum(access.bytes * access.waste for access in facts.work.accesses)
    for access in facts.work.accesses:
        if (wasted := access.bytes * (access.waste - 1)) > _NOTABLE * total:
            name = access.array.name
            yield Finding(
                *("uncoalesced", access.file, access.line),
                f"a tile of `{name}` uses {SECTOR_BYTES / access.waste:.0f} bytes of each sector "
                f"of {SECTOR_BYTES} that it moves",
                *(wasted, "bytes moved in vain", "modelled"),
                f"pass `{name}` with an axis of unit stride"
                if access.array.spread > 1
                else f"lengthen the tile along the axis of `{name}` that has unit stride, or store "
                "that array with the tile's long axis contiguous",
            )


def find_repeated_traffic(facts: Facts) -> Iterator[Finding]:
    work, estimate, traffic = facts.work, facts.estimate, facts.work.traffic()
    # Larger tiles are no remedy if they would leave processors without any.
    has_spare = work.tiles > 1.5 * facts.chip.processors
    is_starved = has_spare and facts.share_of_time(estimate.stalled_cycles) > _NOTABLE
    if not (is_starved or estimate.memory_seconds > (1 + _NOTABLE) * facts.bound.seconds):
        return
    for (array, writes), total in traffic.items():
        if all(array.strides) and total - array.bytes > _NOTABLE * sum(traffic.values()):
            own = (a for a in work.accesses if (a.array, a.writes) == (array, writes))
            access = max(own, key=lambda each: each.bytes)
            yield Finding(
                *("repeated_traffic", access.file, access.line),
                f"each byte of `{array.name}` is {'written' if writes else 'read'} "
                f"{total / array.bytes:.3g} times, and the kernel waits for them",
                *(total - array.bytes, "bytes moved again", "counted"),
                "enlarge the tile along the axes that this array lacks, or keep what is read twice "
                "in a variable",
            )


def find_last_wave(facts: Facts) -> Iterator[Finding]:
    work, processors = facts.work, facts.chip.processors
    waves = math.ceil(work.tiles / processors)
    idle = 1 - work.tiles / (waves * processors) if waves else 0
    # A few processors can keep memory busy, and tiles of unequal lengths make no waves.
    share = facts.share_of_time(facts.estimate.tile_cycles)
    loss = min(idle * share, share - facts.estimate.memory_seconds / facts.estimate.seconds)
    if loss > _NOTABLE and (waves == 1 or work.longest < 1.25):
        yield Finding(
            *("last_wave", facts.report["file"], facts.report["line"]),
            f"the last wave has {work.tiles - (waves - 1) * processors} of the {work.tiles} tiles, "
            f"for {processors} processors",
            *(100 * idle, "% of the processors' time idle", "modelled"),
            "use smaller tiles, so that there are more, or split the long axis among blocks",
        )


def find_padding(facts: Facts) -> Iterator[Finding]:
    issued = [count_issued(dot, facts.chip) for dot in facts.work.dots]
    total = sum(issued)
    if total - sum(dot.useful for dot in facts.work.dots) > _NOTABLE * total:
        dot, own = max(zip(facts.work.dots, issued, strict=True), key=lambda p: p[1] - p[0].useful)
        yield Finding(
            *("padding", dot.file, dot.line),
            f"this dot of {'x'.join(map(str, dot.shape))} passes the arrays' edges, or the matrix "
            f"unit's multiples of {facts.chip.matrix_rows} rows",
            *(100 * (1 - dot.useful / own), "% of its multiply-adds on padding", "counted"),
            "choose a tile that divides the extents, and whose rows are such a multiple",
        )


def analyse(facts: Facts) -> Iterator[Finding]:
    """The analyses that fit the roofline class, and that no guessed bound would mislead."""
    is_memory_bound = facts.bound.limit == "memory"
    yield from find_uncoalesced(facts)
    if is_memory_bound:
        yield from find_occupancy(facts)
    if facts.work.exact:
        yield from find_repeated_traffic(facts)
        yield from find_last_wave(facts)
        # Padding can keep even a kernel that needs only memory waiting for its dots.
        estimate = facts.estimate
        busy = facts.share_of_time(estimate.tile_cycles - estimate.stalled_cycles)
        if not is_memory_bound or busy > estimate.memory_seconds / estimate.seconds + _NOTABLE:
            yield from find_padding(facts)

"""Times a kernel and its baseline in turns, so that both see the same clocks and temperature."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from runner.formulas import Call

ROUNDS = 12
BATCH_SECONDS = 0.02
MAX_BATCH = 200


def _time_batches(new_event: Callable[[], Any], calls: Sequence[Call], size: int) -> list[float]:
    """Seconds per call. The host waits only at the end, so the GPU never runs dry in between."""
    events = [new_event() for _ in range(len(calls) + 1)]
    events[0].record()
    for call, end in zip(calls, events[1:], strict=True):
        for _ in range(size):
            call()
        end.record()
    events[-1].synchronize()
    return [start.elapsed_time(end) / 1000 / size for start, end in itertools.pairwise(events)]


def time_pair(new_event: Callable[[], Any], ours: Call, theirs: Call) -> tuple[float, float]:
    """The median seconds per call of each. `new_event` makes a torch.cuda.Event with timing on."""
    # First calls load code and pick algorithms, so the batch is sized from later ones.
    slowest = max(_time_batches(new_event, [ours, theirs] * 2, 3)[2:])
    size = max(1, min(round(BATCH_SECONDS / max(slowest, 1e-6)), MAX_BATCH))

    # Each follows the other as often as itself. The first two rounds only warm the chip.
    turns = [0, 1, 1, 0] * (ROUNDS // 2 + 1)
    seconds = _time_batches(new_event, [(ours, theirs)[turn] for turn in turns], size)
    kept = list(zip(turns, seconds, strict=True))[4:]
    first, second = (statistics.median(s for turn, s in kept if turn == side) for side in (0, 1))
    return first, second

"""SOL-ExecBench's method of timing, and its score. The kit has this file without the package."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

WARMUPS, RUNS = 10, 50
# Twice the largest last cache of the targets.
_FLUSHED_BYTES = 512 << 20


class Stopwatch:
    """Times work on PyTorch's current GPU and stream."""

    def __init__(self, torch: Any) -> None:
        self._cuda = torch.cuda
        self._flushed = torch.empty(_FLUSHED_BYTES, dtype=torch.uint8, device="cuda")

    def time(self, calls: Sequence[Callable[[], object]]) -> list[float]:
        """The median seconds of each, with a cold cache.

        They take turns, so that all see the same clocks and temperature. The host waits only at the
        end, and a flush takes longer than a launch, so the GPU never waits for the host.
        """
        events: list[list[tuple[Any, Any]]] = [[] for _ in calls]
        for _ in range(WARMUPS + RUNS):
            for call, own in zip(calls, events, strict=True):
                start, end = (self._cuda.Event(enable_timing=True) for _ in range(2))
                self._flushed.zero_()
                start.record()
                call()
                end.record()
                own.append((start, end))
        self._cuda.synchronize()
        return [
            statistics.median(start.elapsed_time(end) for start, end in own[WARMUPS:]) / 1000
            for own in events
        ]


def score(seconds: float, baseline: float, speed_of_light: float) -> float | None:
    """1 at the speed of light, and 1/2 at the baseline. None if either beats that bound."""
    if baseline <= speed_of_light or seconds < speed_of_light:
        return None
    return 1 / (1 + (seconds - speed_of_light) / (baseline - speed_of_light))

"""rd.bench."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from raddle import _core
from raddle.host.backends import Target, open_gpu
from raddle.host.callables import Launchable
from raddle.host.frameworks import find_framework
from raddle.host.samples import list_leaves
from raddle.host.tracing import Trace
from raddle.model.chips import find_chip
from raddle.model.times import format_seconds, speed_of_light
from raddle.model.work import count_work
from raddle.stopwatch import Stopwatch, score

# By DLPack's device types.
_DRIVERS = {2: _core.Driver.CUDA, 13: _core.Driver.CUDA, 10: _core.Driver.HIP}


class Gpu(NamedTuple):
    ordinal: int
    target: Target


def list_arrays(arguments: Any) -> list[Any]:
    return [leaf for leaf in list_leaves(arguments, object) if find_framework(type(leaf))]


def find_gpu(arguments: Any) -> Gpu | None:
    """That of the arrays among them."""
    for array in list_arrays(arguments):
        kind, ordinal = array.__dlpack_device__()
        if driver := _DRIVERS.get(int(kind)):
            return Gpu(ordinal, open_gpu(driver, ordinal).target)
    return None


class Benchmark(NamedTuple):
    """The speed of light is modelled, and the other times are measured."""

    seconds: float
    baseline_seconds: float | None
    # None if the work depends on the data.
    speed_of_light_seconds: float | None

    @property
    def score(self) -> float | None:
        if self.baseline_seconds is None or self.speed_of_light_seconds is None:
            return None
        return score(self.seconds, self.baseline_seconds, self.speed_of_light_seconds)

    def __str__(self) -> str:
        labels = "{} (measured)", "baseline {} (measured)", "speed of light {} (modelled)"
        pairs = zip(labels, self, strict=True)
        parts = [label.format(format_seconds(time)) for label, time in pairs if time is not None]
        return ", ".join(parts if self.score is None else [*parts, f"score {self.score:.2f}"])


def bench(
    callee: Launchable, /, *args: Any, baseline: Callable[[], object] | None = None, **kwargs: Any
) -> Benchmark:
    """Times a call on its arrays' GPU, in turns with `baseline()`, by SOL-ExecBench's method."""
    if not isinstance(callee, Launchable):
        raise TypeError(f"rd.bench takes an rd.kernel or an rd.function, not {callee!r}")
    described = callee._dispatcher.describe(args, kwargs)
    gpu, torch = find_gpu([args, kwargs]), sys.modules.get("torch")
    if gpu is None or torch is None:
        raise RuntimeError(
            "rd.bench measures, so it needs PyTorch's tensors on a GPU; "
            "rd.compile(...).explain() gives a modelled time without one"
        )
    works = list(
        map(count_work, Trace(callee.__name__, gpu.target).run(callee, described).launches)
    )
    chip = find_chip(gpu.target.name)._replace(processors=gpu.target.processors)
    least = sum(speed_of_light(work, chip).seconds for work in works)
    calls = [lambda: callee(*args, **kwargs), *filter(None, [baseline])]
    with torch.cuda.device(gpu.ordinal):
        seconds, *others = Stopwatch(torch).time(calls)
    is_exact = all(work.exact for work in works)
    return Benchmark(seconds, others[0] if others else None, least if is_exact else None)

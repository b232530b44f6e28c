"""Compiles kernels of 100 to 1,000 ops, to see that time and memory grow about linearly."""

import os
import re
import resource
import sys
import tempfile
import warnings
from typing import Any

import raddle as rd
from benchmarks.comparison import cpu_seconds, fastest, judge, read_options

SIZES = (100, 300, 1000)
# Of the cost of an op in the largest kernel, over that in the smallest.
MAX_GROWTH = 2


@rd.kernel
def arithmetic(x: rd.Array, y: rd.Array, N: rd.Const) -> None:
    for m in rd.grid(x.shape[0], step=32):
        a = b = x.load((m, 0), (32, 64)).astype(rd.float32)
        for _ in rd.static_range(N):
            a, b = rd.maximum(a * b, a - b), a + b
        y.store((m, 0), a)


@rd.kernel
def accesses(x: rd.Array, y: rd.Array, N: rd.Const) -> None:
    for m in rd.grid(x.shape[0], step=32):
        for i in rd.static_range(N):
            y.store((m, 64 * i), x.load((m, 64 * i), (32, 64)) + y.load((m, 64 * i + 8), (32, 64)))


@rd.kernel
def reductions(x: rd.Array, y: rd.Array, N: rd.Const) -> None:
    for m in rd.grid(x.shape[0], step=32):
        a = x.load((m, 0), (32, 64)).astype(rd.float32)
        for i in rd.static_range(N):
            a -= rd.max(a, i % 2, keepdims=True)
        y.store((m, 0), a)


@rd.kernel
def loops(x: rd.Array, y: rd.Array, N: rd.Const) -> None:
    for m in rd.grid(x.shape[0], step=32):
        a = rd.zeros((32, 64))
        for i in rd.static_range(N):
            for k in range(i, x.shape[1]):
                a += x.gather((m + rd.arange(32)[:, None], k))
        y.store((m, 0), a)


@rd.kernel
def dots_in_a_loop(x: rd.Array, y: rd.Array, N: rd.Const) -> None:
    for m in rd.grid(x.shape[0], step=64):
        acc = rd.zeros((64, 64))
        for k in range(0, x.shape[1], 64):
            a, b = x.load((m, k), (64, 64)), x.load((k, 0), (64, 64))
            for _ in rd.static_range(N):
                acc = rd.maximum(acc, 0) * 0.5 + a @ b
        y.store((m, 0), acc)


KERNELS = ("arithmetic", "accesses", "reductions", "loops", "dots_in_a_loop")
_ARRAYS = [rd.Spec((4096, 4096), rd.float16)] * 2


def _compile(name: str, repeats: int, target: str) -> tuple[float, bytes, Any]:
    """Gives the seconds, and the ops and peak MiB."""
    warnings.simplefilter("ignore", rd.FallbackWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RADDLE_CACHE_DIR"] = cache
        before = cpu_seconds()
        [kernel] = rd.compile(globals()[name], *_ARRAYS, repeats, target=target)
        seconds = cpu_seconds() - before
    ops = len(re.findall(r"(?m)^ +(?:%\S+ = )?(?!arith.constant)\w+\.\w+ ", kernel.asm["tile"]))
    peaks = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, b"", (ops, max(peak.ru_maxrss for peak in peaks) >> 10)


def main() -> int:
    _, runs = read_options(__doc__, 1)
    print("CPU seconds and peak MiB of a compile, with the assembler.\n")
    print("| | " + " | ".join(f"{n} ops" for n in SIZES) + " |\n" + "| --- " * 4 + "|")
    time_is_linear = memory_is_linear = True
    for name in KERNELS:
        one, three = (_compile(name, repeats, "sm_80")[2][0] for repeats in (1, 3))
        for target in "sm_90a", "gfx942":
            repeats = [1 + round(2 * (size - one) / (three - one)) for size in SIZES]
            row = [fastest(runs, _compile, name, each, target) for each in repeats]
            cells = (f"{seconds:.1f} s, {peak} MiB" for seconds, _, (_, peak) in row)
            print(f"| {name.replace('_', ' ')}, {target} | {' | '.join(cells)} |", flush=True)
            (first, _, (few, low)), (last, _, (many, high)) = row[0], row[-1]
            time_is_linear &= last / many <= MAX_GROWTH * first / few
            memory_is_linear &= high / many <= MAX_GROWTH * low / few
    print()
    rule = f"an op takes at most {MAX_GROWTH} times the {{}} in the largest kernel"
    return judge({rule.format("time"): time_is_linear, rule.format("memory"): memory_is_linear})


if __name__ == "__main__":
    sys.exit(main())

"""Compiles kernels of 100 to 1,000 ops, to see that time and memory grow about linearly."""

import json
import re
import resource
import sys

import raddle as rd
from benchmarks.comparison import cpu_seconds, fastest, judge, read_options
from raddle.host.compiling import decode_classes
from raddle.host.toolchain import Toolchain
from raddle.host.tracing import Trace

SIZES = (100, 300, 1000)
# The cost of one more op from the second size to the third, over that from the first to the second.
MAX_GROWTH = 2
# Smaller differences are noise.
LEAST_SECONDS, LEAST_MIB = 0.1, 4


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


def _translate(name: str, repeats: int, target: str) -> str:
    kernel = globals()[name]
    described = kernel._dispatcher.describe((*_ARRAYS, repeats), {})
    [launch] = Trace(name, rd.Target.named(target)).run(kernel, described).launches
    return launch.translation.text(decode_classes(launch.example_classes()))


def _count_ops(text: str) -> int:
    return len(re.findall(r"(?m)^ +(?:%\S+ = )?\w+\.\w+ ", text))


def _compile(name: str, repeats: int, target: str) -> tuple[float, bytes, int]:
    """Gives the seconds and the peak MiB, from Python to assembly."""
    before = cpu_seconds()
    # The solver searches only small loops, which would hide how the rest grows.
    mapping = {"work": 1}
    options = json.dumps(
        {"targets": [target], "stage": "asm", "general": False, "mapping": mapping}
    )
    source = _translate(name, repeats, target).encode()
    if error := Toolchain.current().compiler.compile(source, options)[0]:
        raise RuntimeError(error)
    return cpu_seconds() - before, b"", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _is_linear(costs: list[float], least: float) -> bool:
    early = max(costs[1] - costs[0], least) / (SIZES[1] - SIZES[0])
    return (costs[2] - costs[1]) / (SIZES[2] - SIZES[1]) <= MAX_GROWTH * early


def main() -> int:
    _, runs = read_options(__doc__, 1)
    print("CPU seconds and peak MiB from Python to assembly, with no search for a schedule.\n")
    print("| | " + " | ".join(f"{n} ops" for n in SIZES) + " |\n" + "| --- " * 4 + "|")
    targets = {}
    for name in KERNELS:
        one, two = (_count_ops(_translate(name, repeats, "sm_90a")) for repeats in (1, 2))
        for target in "sm_90a", "gfx942":
            repeats = [1 + round((size - one) / (two - one)) for size in SIZES]
            row = [fastest(runs, _compile, name, each, target) for each in repeats]
            label = f"{name.replace('_', ' ')}, {target}"
            cells = (f"{seconds:.1f} s, {peak} MiB" for seconds, _, peak in row)
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
            in_time = _is_linear([each[0] for each in row], LEAST_SECONDS)
            in_memory = _is_linear([each[2] for each in row], LEAST_MIB)
            targets[f"{label} grows about linearly"] = in_time and in_memory
    print()
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main())

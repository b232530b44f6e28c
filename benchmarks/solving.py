"""Times the solver on loops that nobody planned for, up to some that reach its work limit."""

import os
import runpy
import sys
import tempfile
import warnings
from typing import Any

import raddle as rd
from benchmarks.attention import MAX_SOLVER_SECONDS
from benchmarks.comparison import ROOT, judge, read_options

TARGETS = ("sm_90a", "sm_80", "gfx942", "gfx950")


@rd.kernel
def unrolled(q: rd.Array, k: rd.Array, v: rd.Array, o: rd.Array, TIMES: rd.Const) -> None:
    """A softmax between two dots, repeated in the loop's body."""
    for m in rd.grid(q.shape[0], step=128):
        x, acc = q.load((m, 0), (128, 64)), rd.zeros((128, 64))
        for n in range(0, k.shape[0], 32 * TIMES):
            for i in rd.static_range(TIMES):
                s = x @ k.load((n + 32 * i, 0), (32, 64)).T
                p = rd.exp2(s - rd.max(s, 1, keepdims=True))
                acc += p.astype(v.dtype) @ v.load((n + 32 * i, 0), (32, 64))
        o.store((m, 0), acc)


def list_kernels() -> dict[str, tuple[Any, ...]]:
    def example(name: str, *arguments: object) -> dict[str, tuple[Any, ...]]:
        return {name: (runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name], *arguments)}

    matrix, heads = rd.Spec((4096, 4096), rd.float16), rd.Spec((2, 4096, 8, 64), rd.float16)
    steps, rates = rd.Spec((2, 8, 4096), rd.float32), rd.Spec((8,), rd.float32)
    states = rd.Spec((2, 4096, 64), rd.float16)
    return {
        **example("gated_matmul", *[matrix] * 4),
        **example("norm_matmul", *[matrix] * 3, 1e-6),
        **example("sigmoid_attention", *[heads] * 4, 0.125, -3.0, 64),
        **example("chunked_scan", heads, steps, rates, states, states, heads),
        **{f"unrolled {times} times": (unrolled, *[matrix] * 4, times) for times in (2, 4, 8, 16)},
    }


def main() -> int:
    read_options(__doc__, 1)
    warnings.simplefilter("ignore", rd.FallbackWarning)
    print("CPU seconds to solve each loop, and its modelled II over the lower bound.\n")
    print("| | " + " | ".join(TARGETS) + " |\n" + "| --- " * (1 + len(TARGETS)) + "|")
    loops = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["RADDLE_CACHE_DIR"] = cache
        for name, arguments in list_kernels().items():
            row = [rd.compile(*arguments, target=each)[0].report["loops"][0] for each in TARGETS]
            cells = (f"{x['solver_seconds']:.2f}, {x['ii'] / x['lower_bound']:.2f}" for x in row)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            loops += row
    print()
    return judge(
        {
            "every loop is solved": all(loop["origin"] != "unsolved" for loop in loops),
            f"solving takes at most {MAX_SOLVER_SECONDS} s a loop": all(
                loop["solver_seconds"] <= MAX_SOLVER_SECONDS for loop in loops
            ),
        }
    )


if __name__ == "__main__":
    sys.exit(main())

"""Compares the library's GEMM and attention with Triton's on Ampere and AMD, without a GPU."""

import sys

from benchmarks.attention import measure_raddle
from benchmarks.comparison import (
    Figures,
    Rows,
    judge,
    measure_call,
    measure_triton,
    print_table,
    start,
)
from benchmarks.loops import UNIT_OF_WORK

TARGETS = ("sm_80", "gfx942", "gfx950")
# What a warp of a 128x256x64 tile does in one trip.
STEP = UNIT_OF_WORK // 4
# So large that the library takes its largest tile on every chip, which is the one Triton is given.
SHAPE = 16384, 16384


def steady_length(figures: Figures) -> float:
    return figures.loops[0].normalized_length * STEP / UNIT_OF_WORK


ROWS: Rows = {
    f"Loop instructions per {STEP:,} multiply-adds": lambda each: f"{steady_length(each):.0f}",
    "Spilled bytes": lambda each: each.spill_bytes,
    "Registers per thread": lambda each: each.registers,
    "Cold compile, CPU seconds": lambda each: f"{each.seconds:.2f}",
}


def main() -> int:
    tools, repeats = start(__doc__, "bf16 GEMM, and causal attention with heads of 128")
    verdicts: dict[str, bool] = {}
    for kernel in ("gemm", "attention"):
        columns: dict[str, Figures] = {}
        for target in TARGETS:
            if kernel == "gemm":
                ours = measure_call(tools, repeats, "matmul", SHAPE, 2, target=target)
            else:
                ours = measure_raddle(tools, repeats, 128, True, target)
            theirs = measure_triton(tools, f"benchmarks.triton_{kernel}", repeats, target=target)
            columns |= {target: ours, f"Triton, {target}": theirs}
            verdicts |= {
                f"{kernel} on {target}: no spill": not ours.spill_bytes,
                f"{kernel} on {target}: a loop no longer than Triton's": (
                    steady_length(ours) <= steady_length(theirs)
                ),
                f"{kernel} on {target}: compiles no slower": ours.seconds <= theirs.seconds,
            }
        print(f"{kernel}:\n")
        print_table(ROWS, columns)
    return judge(verdicts)


if __name__ == "__main__":
    sys.exit(main())

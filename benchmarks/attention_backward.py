"""Counts the five-dot loop of rd.ops.attention_backward. Nothing runs on a GPU."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.comparison import (
    COMMON_ROWS,
    Figures,
    Rows,
    cpu_seconds,
    fastest,
    judge,
    print_table,
    start,
)

MAX_SOLVER_SECONDS = 2

ROWS: Rows = {
    "Loop instructions": lambda figures: len(figures.loops[0].instructions),
    "Multiply-adds of a warp group in those": lambda figures: f"{figures.loops[0].multiply_adds:,}",
    "Block barriers in the loop": lambda figures: figures.loops[0].block_barriers,
    **COMMON_ROWS,
    "Solving, seconds": lambda figures: f"{figures.solver_seconds:.2f}",
}


def compile_backward(size: int, causal: bool) -> Any:
    """The kernel that keeps a tile of keys, in bf16."""
    import raddle as rd

    arrays = [rd.Spec((2, 4096, 16, size), rd.bfloat16) for _ in range(5)]
    lse = rd.Spec((2, 16, 4096), rd.float32)
    kernels = rd.compile(rd.ops.attention_backward, *arrays, lse, causal=causal, target="sm_90a")
    _, kernel, _ = kernels
    return kernel


def _compile_cold(tools: Path, size: int, causal: bool) -> tuple[float, bytes, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(RADDLE_CACHE_DIR=cache, RADDLE_PTXAS=str(tools / "ptxas"))
        before = cpu_seconds()
        kernel = compile_backward(size, causal)
        return cpu_seconds() - before, kernel.binary, kernel.report


def main() -> int:
    tools, repeats = start(__doc__, "bf16 attention backward, by head size, sm_90a")
    columns, loops = {}, []
    for size, causal in [(64, False), (64, True), (128, False), (128, True)]:
        seconds, binary, report = fastest(repeats, _compile_cold, tools, size, causal)
        columns[f"{size}{', causal' * causal}"] = Figures.of_report(tools, binary, report, seconds)
        loops += report["loops"]
    print_table(ROWS, columns)
    periods = (f"{loop['ii']} (bound {loop['lower_bound']})" for loop in loops)
    print("Modelled cycles of an iteration:", ", ".join(periods), end="\n\n")
    return judge(
        {
            "each period is within 2% of its bound": all(
                50 * loop["gap"] <= loop["lower_bound"] for loop in loops
            ),
            "no spill": not any(each.spill_bytes for each in columns.values()),
            "no C75xx message": not any(each.messages for each in columns.values()),
            f"solving takes at most {MAX_SOLVER_SECONDS} s a loop": all(
                loop["solver_seconds"] <= MAX_SOLVER_SECONDS for loop in loops
            ),
        }
    )


if __name__ == "__main__":
    sys.exit(main())

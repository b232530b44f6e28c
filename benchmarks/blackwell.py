"""Compares the library's GEMM and attention with Triton's on Blackwell, without a GPU."""

import sys

from benchmarks.attention import MAX_SOLVER_SECONDS, measure_raddle
from benchmarks.comparison import (
    COMMON_ROWS,
    Rows,
    judge,
    measure_call,
    measure_triton,
    print_table,
    start,
)

TARGET = "sm_100a"
ROWS: Rows = {
    "Instructions in the loop that multiplies": lambda each: len(each.loops[0].instructions),
    "Of those, tcgen05.mma": lambda each: each.loops[0].tensor_instructions,
    **COMMON_ROWS,
}


def main() -> int:
    tools, repeats = start(__doc__, "bf16 GEMM, and causal attention with heads of 128")
    gemm = measure_call(tools, repeats, "matmul", (8192, 8192), 2, target=TARGET)
    attention = measure_raddle(tools, repeats, 128, True, TARGET)
    theirs = measure_triton(tools, "benchmarks.triton_gemm", repeats, True, TARGET)
    print_table(ROWS, {"GEMM": gemm, "Triton's GEMM": theirs, "Attention": attention})
    return judge(
        {
            "no spill": not gemm.spill_bytes and not attention.spill_bytes,
            "the GEMM's loop is no longer than Triton's": (
                gemm.loops[0].normalized_length <= theirs.loops[0].normalized_length
            ),
            f"attention is solved in at most {MAX_SOLVER_SECONDS} s": (
                (attention.solver_seconds or 0) <= MAX_SOLVER_SECONDS
            ),
        }
    )


if __name__ == "__main__":
    sys.exit(main())

"""Times rd.tune on a GEMM with no GPU, from an empty cache."""

import os
import runpy
import sys
import tempfile
import time

import raddle as rd
from benchmarks.comparison import judge
from scripts import ROOT

MAX_SECONDS = 30
SHAPE = 3072, 2304, 4096


def main() -> int:
    matmul = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"]
    m, n, k = SHAPE
    a, b, c = (rd.Spec(shape, rd.bfloat16) for shape in ((m, k), (k, n), (m, n)))
    verdicts = {}
    calls = {"examples/matmul.py": (matmul, [a, b, c]), "rd.ops.matmul": (rd.ops.matmul, [a, b])}
    for name, (callee, arrays) in calls.items():
        with tempfile.TemporaryDirectory() as os.environ["RADDLE_CACHE_DIR"]:
            start = time.perf_counter()
            result = rd.tune(callee, *arrays, save=False)
            seconds = time.perf_counter() - start
        print(f"{name} at {m}x{n}x{k}: tuned in {seconds:.1f} s\n{result}\n")
        verdicts[f"{name} is tuned in at most {MAX_SECONDS} s"] = seconds <= MAX_SECONDS
    return judge(verdicts)


if __name__ == "__main__":
    sys.exit(main())

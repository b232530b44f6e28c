"""Compiles examples/matmul.mlir, shows its schedule, runs it and checks it against NumPy."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from scripts import BUILD, ROOT

M, N, K = 328, 520, 136


def to_bf16(array: NDArray[np.floating]) -> NDArray[np.float32]:
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def run(tools: Path, folder: Path, command: str) -> None:
    print(f"\n$ {command}", flush=True)
    tool, *arguments = shlex.split(command)
    if status := subprocess.call([tools / tool, *arguments], cwd=folder):
        raise SystemExit(f"error: {tool} failed with status {status}")


def main() -> int:
    argparse.ArgumentParser(prog="./dev demo", description=__doc__).parse_args()
    tools = Path(os.environ.get("RADDLE_BIN_DIR", BUILD / "bin")).absolute()
    source = (ROOT / "examples" / "matmul.mlir").read_text()
    print(f"$ cat examples/matmul.mlir\n{source}", end="")

    random = np.random.default_rng(0)
    a, b = to_bf16(random.standard_normal((M, K))), to_bf16(random.standard_normal((K, N)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "matmul.mlir").write_text(source)
        np.save(folder / "a.npy", a)
        np.save(folder / "b.npy", b)
        run(tools, folder, "raddle-compile matmul.mlir --target sm_90a --explain -o matmul.rdl")
        arguments = f"--arg a.npy --arg b.npy --arg {M}x{N}xbf16 --save 2=c.npy"
        run(tools, folder, f"raddle-run matmul.rdl --device auto {arguments}")
        c = np.load(folder / "c.npy")

    exact = a.astype(np.float64) @ b.astype(np.float64)
    error = np.abs(c - exact).max()
    allowed = 2 * np.abs(to_bf16(a @ b) - exact).max()
    right = error <= allowed
    print(f"\n{M}x{N}x{K}: the largest error against float64 NumPy is {error:.3g}.")
    print(f"{'PASS' if right else 'FAIL'}: twice that of a plain bf16 GEMM is {allowed:.3g}.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())

"""Compares Raddle's GEMM with Triton's through the same ptxas. Nothing runs on a GPU."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.loops import UNIT_OF_WORK, Trip, tensor_loops

ROOT = Path(__file__).resolve().parents[1]
MAX_LOOP_INSTRUCTIONS = 52


@dataclass(frozen=True)
class Figures:
    loop: Trip
    registers: int
    spill_bytes: int
    messages: list[str]
    seconds: float


def cpu_seconds() -> float:
    """User and system time of this process and of all that it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main_loop(cubin: Path, tools: Path) -> Trip:
    """Where roles have loops of their own, the longest."""
    return max(tensor_loops(cubin, tools / "nvdisasm"), key=lambda trip: trip.normalized_length)


def message_codes(log: str) -> list[str]:
    return sorted(set(re.findall(r"C75\d\d", log)))


def compile_raddle(tools: Path, *options: str | Path) -> float:
    source = ROOT / "examples" / "matmul.mlir"
    command = [tools / "raddle-compile", source, "--target", "sm_90a", *options]
    start = cpu_seconds()
    subprocess.run(command, check=True, env=os.environ | {"RADDLE_PTXAS": str(tools / "ptxas")})
    return cpu_seconds() - start


def measure_raddle(tools: Path, folder: Path, repeats: int) -> Figures:
    cubin, report_file = folder / "raddle.cubin", folder / "report.json"
    compile_raddle(tools, "--emit", "binary", "--report", report_file, "-o", cubin)
    seconds = min(compile_raddle(tools, "--emit", "binary", "-o", cubin) for _ in range(repeats))
    report = json.loads(report_file.read_text())
    messages = message_codes(str(report["assembler_messages"]))
    loop = main_loop(cubin, tools)
    return Figures(loop, report["registers"], report["spill_bytes"], messages, seconds)


def compile_triton(tools: Path, specialize: bool) -> tuple[float, bytes, str]:
    from benchmarks import triton_gemm

    compile_cold = triton_gemm.prepare(tools / "ptxas", specialize)
    start = cpu_seconds()
    cubin, log = compile_cold()
    return cpu_seconds() - start, cubin, log


def measure_triton(tools: Path, folder: Path, repeats: int, specialize: bool) -> Figures:
    # A new process for each compile, so that no cache in memory survives either.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        seconds, binary, log = min(
            pool.submit(compile_triton, tools, specialize).result() for _ in range(repeats)
        )
    cubin = folder / "triton.cubin"
    cubin.write_bytes(binary)
    [registers] = map(int, re.findall(r"Used (\d+) registers", log))
    spill_bytes = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
    return Figures(main_loop(cubin, tools), registers, spill_bytes, message_codes(log), seconds)


ROWS: dict[str, Callable[[Figures], object]] = {
    f"Loop instructions per {UNIT_OF_WORK:,} multiply-adds": (
        lambda figures: f"{figures.loop.normalized_length:g}"
    ),
    "Block barriers in the loop": lambda figures: figures.loop.block_barriers,
    "Spilled bytes": lambda figures: figures.spill_bytes,
    "C75xx messages": lambda figures: " ".join(figures.messages) or "none",
    "Registers per thread at entry": lambda figures: figures.registers,
    "Cold compile, CPU seconds with ptxas": lambda figures: f"{figures.seconds:.2f}",
}


def print_table(columns: dict[str, Figures]) -> None:
    rows = [["", *columns]]
    rows += [[name, *(str(cell(c)) for c in columns.values())] for name, cell in ROWS.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="compiles to take the best of")
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin", help="the tools")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    tools, repeats = args.bin.absolute(), args.repeats

    version = subprocess.check_output([tools / "ptxas", "--version"], text=True)
    release = re.findall(r"V([\d.]+)", version)[0]
    print(f"bf16 GEMM, tile 128x256x64, sm_90a, ptxas {release}, best of {repeats} compiles.")
    print("Counted in the disassembly and timed on this CPU; nothing ran on a GPU.\n", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = measure_raddle(tools, folder, repeats)
        bundle = min(compile_raddle(tools, "-o", folder / "matmul.rdl") for _ in range(repeats))
        specialized = measure_triton(tools, folder, repeats, specialize=True)
        plain = measure_triton(tools, folder, repeats, specialize=False)
    print_table({"Raddle": ours, "Triton, warp-specialized": specialized, "Triton, plain": plain})
    print(f"\nRaddle's whole bundle, with its general variant: {bundle:.2f} CPU seconds\n")

    targets = {
        f"at most {MAX_LOOP_INSTRUCTIONS} loop instructions": (
            ours.loop.normalized_length <= MAX_LOOP_INSTRUCTIONS
        ),
        "no block barrier in the loop": ours.loop.block_barriers == 0,
        "no spill": ours.spill_bytes == 0 and ours.loop.spill_accesses == 0,
        "no C75xx message": not ours.messages,
        "compiles no slower than Triton's warp-specialized GEMM": (
            ours.seconds <= specialized.seconds
        ),
    }
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':6}  {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())

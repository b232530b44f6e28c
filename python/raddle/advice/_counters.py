"""The findings that take a run: on the emulator, or on a GPU under Nsight Compute."""

from __future__ import annotations

import csv
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from raddle.advice._analyses import OCCUPANCY_REMEDY, Facts
from raddle.advice._finding import Finding
from raddle.host.backends import emulate
from raddle.host.loading import Loaded
from raddle.host.processes import python_environment
from raddle.host.samples import Sizes, describe_operands, make_inputs
from raddle.host.tracing import Launch

# A line is reported if its conflicts are this share of all the kernel's wavefronts.
_NOTABLE = 0.2
_EMULATED_EXTENT = 512
_PROFILE_SECONDS = 120
_BANKS_REMEDY = (
    "have neighbouring elements of the tile touch neighbouring words, or add one element to the "
    "on-chip array's rows"
)
_SECONDS = "gpu__time_duration.sum"
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
_WARPS = "sm__warps_active.avg.pct_of_peak_sustained_active"
_BYTES = "dram__bytes.sum"


def find_bank_conflicts(launch: Launch, bundle: bytes, target: str) -> Iterator[Finding]:
    """Runs the code on random data, at reduced sizes."""
    described = describe_operands(launch)
    inputs = make_inputs(described, Sizes(described, _EMULATED_EXTENT))
    with emulate(target, sms=1, bank_conflicts=True) as accesses:
        Loaded(bundle)(*inputs)
    conflicts: Counter[tuple[str, int]] = Counter()
    wavefronts: Counter[tuple[str, int]] = Counter()
    for access in accesses:
        conflicts[access.file, access.line] += access.conflicts
        wavefronts[access.file, access.line] += access.wavefronts
    for (file, line), count in conflicts.items():
        if count > _NOTABLE * wavefronts.total():
            ways = wavefronts[file, line] / (wavefronts[file, line] - count)
            message = "lanes of a warp meet in the banks of shared memory"
            size = ways, "times the least wavefronts", "counted"
            yield Finding("bank_conflicts", file, line, message, *size, _BANKS_REMEDY)


def run_on_gpu(path: str) -> None:
    """The program that the profiler runs."""
    import torch

    from raddle.host.samples import as_tensor

    bundle, described = pickle.loads(Path(path).read_bytes())
    Loaded(bundle)(*(as_tensor(each, "cuda") for each in make_inputs(described, lambda n: n)))
    torch.cuda.synchronize()


def profile(launch: Launch, bundle: bytes) -> dict[str, float]:
    """Nsight Compute's counters, for random data of the example's sizes."""
    if not (profiler := shutil.which("ncu")):
        raise OSError("`ncu` is not on PATH")
    metrics = _SECONDS, _CONFLICTS, _WAVEFRONTS, _WARPS, _BYTES
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")
        job.write_bytes(pickle.dumps((bundle, describe_operands(launch))))
        program = f"import sys, {__name__} as it; it.run_on_gpu(sys.argv[1])"
        command = [profiler, "--csv", "--page", "raw", "--print-units", "base"]
        command += ["--kernel-name", "regex:^raddle_", "--metrics", ",".join(metrics)]
        done = subprocess.run(
            [*command, sys.executable, "-c", program, str(job)],
            capture_output=True,
            text=True,
            timeout=_PROFILE_SECONDS,
            env=python_environment(),
        )
    # A row of units comes between the names and the values.
    rows = [*csv.DictReader(line for line in done.stdout.splitlines() if line.startswith('"'))]
    if done.returncode or len(rows) < 2 or not rows[-1].keys() >= {*metrics}:
        raise OSError((done.stdout + done.stderr).strip().rpartition("\n")[2] or "it gave nothing")
    return {metric: float(rows[-1][metric].replace(",", "")) for metric in metrics}


def read_seconds(counters: dict[str, float]) -> float:
    return counters[_SECONDS] * 1e-9


def find_measured(counters: dict[str, float], facts: Facts) -> Iterator[Finding]:
    """The counters are for the whole kernel, so these are at its first line."""
    file, line, bound = facts.report["file"], facts.report["line"], facts.bound
    if counters[_CONFLICTS] > _NOTABLE * counters[_WAVEFRONTS]:
        size = counters[_CONFLICTS], "conflicts", "measured"
        yield Finding("bank_conflicts", file, line, "lanes meet in banks", *size, _BANKS_REMEDY)
    if bound.limit != "memory":
        return
    if counters[_WARPS] < 25 and facts.is_crowded:
        size = counters[_WARPS], "% of its threads", "measured"
        message = "a processor had few warps active, for want of registers or shared memory"
        yield Finding("occupancy", file, line, message, *size, OCCUPANCY_REMEDY)
    if (
        again := counters[_BYTES] - bound.seconds * facts.chip.bytes_per_second
    ) > _NOTABLE * counters[_BYTES]:
        message = "the cache did not keep what the kernel used again"
        remedy = "enlarge the tile, or change the mapping's `order`"
        size = again, "bytes moved again", "measured"
        yield Finding("repeated_traffic", file, line, message, *size, remedy)

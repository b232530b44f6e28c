"""Times bundles on the GPU in another process, which is replaced when one crashes or hangs."""

from __future__ import annotations

import copy
import math
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from raddle.host.loading import Loaded
from raddle.host.processes import Failure, describe_exit, python_environment
from raddle.host.samples import as_numpy, list_leaves
from raddle.stopwatch import Stopwatch
from raddle.tuner._checks import find_difference

# NVML's counter of energy moves in steps of up to 0.1 s.
_ENERGY_SECONDS = 1.0
_STARTING_SECONDS = 120


class Bench:
    """The other process's side. It has its own copy of the inputs."""

    def __init__(self, inputs: str, ordinal: int, given: bytes, tolerance: float) -> None:
        import torch

        self._torch, self._ordinal, self._tolerance = torch, ordinal, tolerance
        torch.cuda.set_device(ordinal)
        self._inputs, self._stopwatch = torch.load(inputs), Stopwatch(torch)
        self._expected = self._run_once(Loaded(given))

    def _run_once(self, call: Loaded) -> list[Any]:
        torch = self._torch
        inputs = copy.deepcopy(self._inputs)  # which keeps their strides
        tensors = list_leaves([inputs, call(*inputs)], torch.Tensor)
        return list(map(as_numpy, tensors))

    def seconds(self, bundle: bytes) -> float | Failure:
        call = Loaded(bundle)
        if difference := find_difference(self._run_once(call), self._expected, self._tolerance):
            return Failure(f"on the GPU, at the given shapes: {difference}")
        return self._stopwatch.time([lambda: call(*self._inputs)])[0]

    def joules(self, bundle: bytes) -> float:
        import pynvml

        pynvml.nvmlInit()
        uuid = self._torch.cuda.get_device_properties(self._ordinal).uuid
        device = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        call = Loaded(bundle)
        runs = math.ceil(_ENERGY_SECONDS / self._stopwatch.time([lambda: call(*self._inputs)])[0])
        before = pynvml.nvmlDeviceGetTotalEnergyConsumption(device)
        for _ in range(runs):
            call(*self._inputs)
        self._torch.cuda.synchronize()
        return float(pynvml.nvmlDeviceGetTotalEnergyConsumption(device) - before) / 1000 / runs


def serve(descriptor: int) -> None:
    link = Connection(descriptor)
    bench = Bench(*link.recv())
    link.send(None)
    while True:
        method, bundle = link.recv()
        try:
            link.send(getattr(bench, method)(bundle))
        except Exception as error:  # after a fault the GPU's context is of no use
            link.send(Failure(str(error).partition("\n")[0] or repr(error)))
            return


class BenchProcess:
    program = f"import sys, {__name__} as it; it.serve(int(sys.argv[1]))"

    def __init__(
        self, inputs: list[Any], ordinal: int, given: bytes, tolerance: float, timeout: float
    ) -> None:
        import torch

        self._folder = tempfile.TemporaryDirectory()
        path = str(Path(self._folder.name, "inputs"))
        convert: Callable[[Any], Any] = lambda x: (  # noqa: E731
            x.detach() if isinstance(x, torch.Tensor) else torch.from_dlpack(x)
        )
        torch.save([x if isinstance(x, int | float) else convert(x) for x in inputs], path)
        self._setup, self._timeout = (path, ordinal, given, tolerance), timeout
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def _exchange(self, request: Any, timeout: float) -> Any:
        assert self._running
        process, link = self._running
        try:
            link.send(request)
            answer = link.recv() if link.poll(timeout) else Failure(f"it took over {timeout:g} s")
        except (EOFError, OSError):
            answer = Failure(describe_exit(process.wait()))
        if isinstance(answer, Failure):
            self._stop()
        return answer

    def measure(self, what: str, bundle: bytes) -> float | Failure:
        """`what` is "seconds" or "joules"."""
        if not self._running:
            link, other = multiprocessing.Pipe()
            command = [sys.executable, "-c", self.program, str(other.fileno())]
            process = subprocess.Popen(command, pass_fds=[other.fileno()], env=python_environment())
            other.close()
            self._running = process, link
            if failure := self._exchange(self._setup, _STARTING_SECONDS):
                raise RuntimeError(
                    f"rd.tune cannot run the given call on the GPU: {failure.reason}"
                )
        answer: float | Failure = self._exchange((what, bundle), self._timeout)
        return answer

    def _stop(self) -> None:
        if self._running:
            (process, link), self._running = self._running, None
            process.kill()
            process.wait()
            link.close()

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()

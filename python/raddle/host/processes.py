"""Work in other processes, where a crash or a hang costs only that work."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Failure(NamedTuple):
    reason: str


def python_environment() -> dict[str, str]:
    """For another Python, in which imports find what they do here."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def describe_exit(status: int) -> str:
    return f"it crashed, with {signal.Signals(-status).name if status < 0 else f'status {status}'}"


def _start(function: Callable[[Item], Any], item: Item, timeout: float) -> tuple[Connection, int]:
    """A fork needs no pickled function. The child must leave the GPU alone."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about other threads here, and all of the child's
        if pid := os.fork():
            writer.close()
            return reader, pid
        try:
            os.setpgid(0, 0)  # so that its assembler dies with it
            # If the parent is killed, nothing else would end a hang.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, 2 * timeout)
            try:
                answer = function(item)
            except Exception as error:
                answer = Failure(str(error).partition("\n")[0] or repr(error))
            writer.send(answer)
        finally:
            os._exit(0)


def _stop(reader: Connection, pid: int) -> int:
    reader.close()
    try:
        os.killpg(pid, signal.SIGKILL)
    except OSError:  # it has no group yet, or no longer
        os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def map_apart(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, timeout: float
) -> Iterator[tuple[Item, Result | Failure]]:
    """Calls `function` on each item in a process of its own, and yields as they finish."""
    running: dict[Any, tuple[Item, int, float]] = {}
    waiting = list(items)[::-1]
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                reader, pid = _start(function, item := waiting.pop(), timeout)
                running[reader] = item, pid, time.monotonic() + timeout
            oldest = next(iter(running))
            ready = wait(list(running), max(running[oldest][2] - time.monotonic(), 0))
            chosen: Any = ready[0] if ready else oldest
            try:
                answer = [chosen.recv() if ready else Failure(f"it took over {timeout:g} s")]
            except (EOFError, OSError):
                answer = []
                os.waitid(os.P_PID, running[chosen][1], os.WEXITED | os.WNOWAIT)
            item, pid, _ = running.pop(chosen)
            status = _stop(chosen, pid)
            yield item, answer[0] if answer else Failure(describe_exit(status))
    finally:
        for reader, (_, pid, _) in running.items():
            _stop(reader, pid)

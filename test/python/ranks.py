"""Runs a function on several gloo ranks, over loopback.

The ranks are forked from a server that imports PyTorch once. Forking the test's own process would
not be safe, since it may have threads.
"""

import multiprocessing
import os
import pickle
import tempfile
import time
import traceback
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path

import harness
import pytest

import raddle as rd

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch", "ml_dtypes", "pytest", "raddle.distributed"])


def _serve(function, arguments, rank, size, folder, environment, target, seconds, lost):
    import torch
    import torch.distributed as dist

    os.environ.update(environment, GLOO_SOCKET_IFNAME="lo")
    harness.TARGET = target
    torch.set_num_threads(1)
    try:
        store = dist.FileStore(str(folder / "store"), size)
        limit = timedelta(seconds=seconds)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=limit)
        with rd.emulate(target, sanitize=True, sms=2, seed=1):
            result = function(rank, size, *arguments)
        (folder / f"{rank}.result").write_bytes(pickle.dumps(result))
        # A rank that left early would break the connections of the others.
        while not all((folder / f"{r}.result").exists() for r in range(size) if r != lost):
            time.sleep(0.02)
    except BaseException:
        (folder / f"{rank}.error").write_text(f"rank {rank}: {traceback.format_exc()}")
        os._exit(1)


def run_ranks(size, function, *arguments, seconds=300, lost=None):
    """Gives `function(rank, size, *arguments)` of each rank, run under the sanitizer.

    The function is at the top level of its module. Arguments and results are pickled; pass NumPy
    arrays rather than tensors. If one rank fails, the others are stopped. The rank `lost` may die
    or hang, and has no result.
    """
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shared = size, folder, dict(os.environ), harness.TARGET, seconds, lost
        ranks = [
            _CONTEXT.Process(target=_serve, args=(function, arguments, rank, *shared))
            for rank in range(size)
        ]
        for rank in ranks:
            rank.start()
        kept = {number: rank for number, rank in enumerate(ranks) if number != lost}
        running, deadline = {rank.sentinel for rank in kept.values()}, time.monotonic() + seconds
        try:
            codes = []
            while running and time.monotonic() < deadline and not any(codes):
                running -= set(wait(running, deadline - time.monotonic()))
                codes = [rank.exitcode for rank in kept.values()]
        finally:
            for rank in ranks:
                rank.kill()
                rank.join()
        if codes != [0] * len(kept):
            errors = [path.read_text() for path in sorted(folder.glob("*.error"))]
            pytest.fail("\n".join([f"the ranks ended with {codes}", *errors]), pytrace=False)
        return [pickle.loads((folder / f"{rank}.result").read_bytes()) for rank in kept]

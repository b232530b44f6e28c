"""Raddle compiles sequential tile programs, written in Python, into pipelined GPU kernels."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING

from raddle import language
from raddle.language import *  # noqa: F403

# isort: split
from raddle.host.allocation import empty, zeros
from raddle.host.backends import (
    GlobalBytes,
    SharedAccess,
    Target,
    count_global_bytes,
    emulate,
    interpret,
    target,
)
from raddle.host.callables import Function, Kernel, function, kernel
from raddle.host.compiled import CompiledFunction, CompiledKernel, compile
from raddle.host.loading import Loaded, load
from raddle.host.mapping import Mapping
from raddle.host.notices import EmulationWarning, FallbackWarning, SanitizerError
from raddle.host.spec import Spec
from raddle.host.symbols import tuning
from raddle.host.torch_hook import register_library_with_torch, torch_op

__all__ = [
    "CompiledFunction", "CompiledKernel", "EmulationWarning", "FallbackWarning", "Function",
    "GlobalBytes", "Kernel", "Loaded", "Mapping", "SanitizerError", "SharedAccess", "Spec",
    "Target", "compile", "count_global_bytes", "empty", "emulate", "function", "interpret",
    "kernel", "load", "target", "torch_op", "tuning", "zeros",
]  # fmt: skip
__all__ += language.__all__

# The library is written with the names above, so it is imported here, and this comes last.
from raddle import ops as ops  # noqa: E402

register_library_with_torch()
del register_library_with_torch

if _TYPE_CHECKING:
    from raddle import distributed as distributed
    from raddle import transformers as transformers
    from raddle.advice import Advice as Advice
    from raddle.advice import Finding as Finding
    from raddle.benchmarking import Benchmark as Benchmark
    from raddle.benchmarking import bench as bench
    from raddle.sparse import SparseIndex as SparseIndex
    from raddle.tuner import Trial as Trial
    from raddle.tuner import Tuned as Tuned
    from raddle.tuner import tune as tune
else:
    # Most of these import NumPy.
    _LATE = {
        "Advice": "advice", "Finding": "advice", "Benchmark": "benchmarking",
        "bench": "benchmarking", "SparseIndex": "sparse", "Trial": "tuner", "Tuned": "tuner",
        "tune": "tuner",
    }  # fmt: skip

    def __getattr__(name: str) -> object:
        if name in ("distributed", "transformers"):  # they import PyTorch
            return _importlib.import_module(f"raddle.{name}")
        if name in _LATE:
            return getattr(_importlib.import_module(f"raddle.{_LATE[name]}"), name)
        raise AttributeError(f"module 'raddle' has no attribute '{name}'")

"""Compiles a Triton kernel without a GPU."""

import contextlib
import importlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import triton_key

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90a": GPUTarget("cuda", 90, 32),
    "sm_100a": GPUTarget("cuda", 100, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx950": GPUTarget("hip", "gfx950", 64),
}


def prepare(
    ptxas: Path, module: str, target: str, specialize: bool
) -> Callable[[], tuple[bytes, str]]:
    """Does Triton's once-per-process work, and returns a cold compile.

    That gives the cubin and ptxas's log, or the code object and its assembly. The module's
    `variant(target, specialize)` gives the kernel, its types, constants and options. Another
    such function is named as in "module:function".
    """
    triton.knobs.nvidia.ptxas = triton.knobs.nvidia.ptxas_blackwell = str(ptxas)
    if triton.knobs.nvidia.ptxas.path != str(ptxas):
        raise RuntimeError(f"Triton cannot run {ptxas}, and would use its own")
    triton.knobs.nvidia.dump_ptxas_log = True
    triton_key()

    module, _, name = module.partition(":")
    variant = getattr(importlib.import_module(module), name or "variant")
    is_amd = TARGETS[target].backend == "hip"
    function, types, constants, options = variant(target, specialize)
    # What a launch with aligned arrays and extents that are multiples of 16 tells the compiler.
    aligned = {(i,): [["tt.divisibility", 16]] for i, each in enumerate(types) if each != "fp32"}
    for (i,), facts in aligned.items():
        if is_amd and types[i].startswith("*"):  # an array under 2 GiB takes buffer loads
            facts.append(["tt.pointer_range", 32])
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))

    def compile_cold() -> tuple[bytes, str]:
        log = io.StringIO()
        with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(log):
            triton.knobs.cache.dir = cache
            source = ASTSource(function, signature, constants, aligned)
            kernel = triton.compile(source, TARGETS[target], options)
        if is_amd:
            return kernel.asm["hsaco"], kernel.asm["amdgcn"]
        if specialize and "setmaxnreg" not in kernel.asm["ptx"]:
            raise RuntimeError("Triton did not specialize the warps")
        return kernel.asm["cubin"], log.getvalue()

    return compile_cold

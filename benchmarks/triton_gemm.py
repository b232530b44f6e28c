"""Triton's side of the comparison: the GEMM of examples/matmul.mlir, compiled without a GPU."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import triton_key

TILE = {"tile_m": 128, "tile_n": 256, "tile_k": 64}


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size_m: tl.tensor,
    size_n: tl.tensor,
    size_k: tl.tensor,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    specialize: tl.constexpr,
) -> None:
    # On Hopper, Triton specializes warps only around descriptors that are made on the device.
    a_tiles = tl.make_tensor_descriptor(a, [size_m, size_k], [size_k, 1], [tile_m, tile_k])
    b_tiles = tl.make_tensor_descriptor(b, [size_k, size_n], [size_n, 1], [tile_k, tile_n])
    c_tiles = tl.make_tensor_descriptor(c, [size_m, size_n], [size_n, 1], [tile_m, tile_n])
    row = tile_m * tl.program_id(0)
    column = tile_n * tl.program_id(1)
    total = tl.zeros([tile_m, tile_n], dtype=tl.float32)
    for trip in tl.range(0, tl.cdiv(size_k, tile_k), warp_specialize=specialize):
        depth = trip * tile_k
        total = tl.dot(a_tiles.load([row, depth]), b_tiles.load([depth, column]), total)
    c_tiles.store([row, column], total.to(tl.bfloat16))


def prepare(ptxas: Path, specialize: bool) -> Callable[[], tuple[bytes, str]]:
    """Does Triton's once-per-process work, and returns a cold compile: the cubin, ptxas's log."""
    triton.knobs.nvidia.ptxas = str(ptxas)
    if triton.knobs.nvidia.ptxas.path != str(ptxas):
        raise RuntimeError(f"Triton cannot run {ptxas}, and would use its own")
    triton.knobs.nvidia.dump_ptxas_log = True
    triton_key()

    constants = {**TILE, "specialize": specialize}
    arguments = dict.fromkeys("abc", "*bf16") | dict.fromkeys(["size_m", "size_n", "size_k"], "i32")
    # What a launch with aligned arrays and extents that are multiples of 16 tells the compiler.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(arguments))}
    signature = arguments | dict.fromkeys(constants, "constexpr")
    # Specialization adds two consumer groups to the warps that are asked for.
    options = {"num_warps": 4 if specialize else 8, "num_stages": 3}

    def compile_cold() -> tuple[bytes, str]:
        log = io.StringIO()
        with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(log):
            triton.knobs.cache.dir = cache
            source = ASTSource(matmul, signature, constants, aligned)
            kernel = triton.compile(source, GPUTarget("cuda", 90, 32), options)
        if specialize and "setmaxnreg" not in kernel.asm["ptx"]:
            raise RuntimeError("Triton did not specialize the warps")
        return kernel.asm["cubin"], log.getvalue()

    return compile_cold

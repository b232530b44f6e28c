"""Triton kernels for what only Blackwell has."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier

from foreign.triton_kernels import stage, tile_product


@triton.jit
def matmul_specialized(a, b, c, depth):
    row, column = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    tile_product(a, b, c, row, column, depth, False, True, True)


@gluon.jit
def matmul_layouts(a, b, c, M: gl.constexpr, A: gl.constexpr, B: gl.constexpr, SHAPE: gl.constexpr):
    """Adds to c [M, 128] @ [128, 128] from operands that threads store in the given layouts."""
    left, right = stage(a, M, 128, A), stage(b, 128, 128, B)
    element: gl.constexpr = c.dtype.element_ty
    held: gl.constexpr = blackwell.TensorMemoryLayout((M, 128), 32 // element.primitive_bitwidth)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(element, (M, 128), held, 4, SHAPE)
    i = gl.arange(0, M, gl.SliceLayout(1, layout))[:, None]
    at = c + i * 128 + gl.arange(0, 128, gl.SliceLayout(0, layout))[None, :]
    total = blackwell.allocate_tensor_memory(element, [M, 128], held, gl.load(at))
    done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(done, count=1)
    blackwell.fence_async_shared()
    gl.thread_barrier()
    blackwell.tcgen05_mma(left, right, total, mbarriers=[done])
    mbarrier.wait(done, 0)
    gl.thread_barrier()
    mbarrier.invalidate(done)
    gl.store(at, total.load(layout))


@triton.jit
def load_scales(source, step, ROWS: tl.constexpr, COUNT: tl.constexpr):
    """From atoms of 128 rows by 4 scales, in the order that tcgen05.cp wants."""
    atoms = source.load([0, 0, step * (COUNT // 4), 0, 0])
    return (
        atoms.reshape(ROWS // 128, COUNT // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(ROWS, COUNT)
    )


@triton.jit
def matmul_scaled(a, a_scales, b, b_scales, c, steps, FORMAT: tl.constexpr, COUNT: tl.constexpr):
    """One tile of a @ b.T. Each step has COUNT scales a row."""
    M: tl.constexpr = a.block_shape[0]
    N: tl.constexpr = b.block_shape[0]
    total = tl.zeros((M, N), tl.float32)
    for step in range(steps):
        left, right = a.load([0, step * a.block_shape[1]]), b.load([0, step * b.block_shape[1]])
        down, across = load_scales(a_scales, step, M, COUNT), load_scales(b_scales, step, N, COUNT)
        total = tl.dot_scaled(left, down, FORMAT, right.T, across, FORMAT, total)
    tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], total)


@triton.jit
def matmul_mixed(a, a_scales, b, b_scales, c):
    """[128, 128] of e4m3 by the transpose of [128, 128] of e2m1, with scales stored by threads."""
    i, k = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    left, right = tl.load(a + i * 128 + k), tl.load(b + i * 64 + tl.arange(0, 64)[None, :])
    at = i * 4 + tl.arange(0, 4)[None, :]
    down, across = tl.load(a_scales + at), tl.load(b_scales + at)
    tl.store(c + i * 128 + k, tl.dot_scaled(left, down, "e4m3", right.T, across, "e2m1"))

"""Calibrates the emulator: unmodified PTX from Triton and llc must give NumPy's numbers on it."""

import itertools
import math
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from foreign import llvm_kernels
from foreign import triton_kernels as kernels
from foreign.arrays import assert_product, blank, integers
from foreign.driver import DriverError
from foreign.launcher import WAIVERS, Program, Tiled
from foreign.problems import assert_causal_attention
from harness import BIN
from ml_dtypes import bfloat16
from triton.experimental.gluon import language as gl
from triton.tools import ragged_tma

TRANSPOSES = list(itertools.product([False, True], repeat=2))
BOXES = [(32,), (8, 8), (4, 8, 16), (2, 4, 8, 32), (2, 2, 2, 4, 64)]


def tiled(array, box, transposed=False):
    return Tiled(array.T.copy(), box[::-1]) if transposed else Tiled(array, box)


def tma_matmul(tile, ta=False, tb=True, dtype=bfloat16, out=bfloat16, **options):
    """Gives the program, its grid and its arrays. No extent is a multiple of a large tile."""
    (bm, bn, bk), (m, n, k) = tile, (200, 264, 328)
    a, b, c = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype), blank(m, n, dtype=out)
    operands = tiled(a, (bm, bk), ta), tiled(b, (bk, bn), tb), Tiled(c, (bm, bn))
    program = Program(kernels.matmul_tma, *operands, k, TA=ta, TB=tb, **options)
    return program, (math.ceil(m / bm), math.ceil(n / bn)), (c, a, b)


@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_tma_matmul(driver, seed, sanitize):
    program, grid, arrays = tma_matmul((128, 256, 64), num_warps=8)
    assert "m64n256k16.f32.bf16.bf16" in program.code and "stmatrix" in program.code
    driver.configure(sanitize=sanitize, seed=seed)
    program.run(driver, *grid)
    assert_product(*arrays)


@pytest.mark.parametrize(("ta", "tb"), TRANSPOSES)
@pytest.mark.parametrize(("width", "swizzle"), [(128, 3), (32, 2), (16, 1)])
def test_tma_swizzles_and_transposes(driver, width, swizzle, ta, tb):
    tile = max(width, 64), width, width
    program, grid, arrays = tma_matmul(tile, ta, tb, out=np.float32, num_stages=2)
    assert program.meta.tensordesc_meta[1]["swizzle"] == swizzle
    assert re.search(rf"wgmma.mma_async.* 1, 1, {int(ta)}, {int(not tb)};", program.code)
    program.run(driver, *grid)
    assert_product(*arrays)


def shared_layout(shape, swizzle, transposed):
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, 16, rank=2, transposed=transposed)
    # Core matrices of 8 by 8, one after another. Triton works out the descriptor's strides.
    inner, outer = (0, 1) if transposed else (1, 0)
    bits = [(axis, bit) for axis in (inner, outer) for bit in range(3)]
    bits += [(axis, bit) for axis in (0, 1) for bit in range(3, int(math.log2(shape[axis])))]
    return gl.SharedLinearLayout([[0, 1 << bit] if axis else [1 << bit, 0] for axis, bit in bits])


@pytest.mark.parametrize(("ta", "tb"), TRANSPOSES)
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_matrix_descriptors(driver, swizzle, ta, tb):
    """Triton computes each element's address itself, so no error of ours in TMA can cancel out."""
    a, b, c = integers(64, 64), integers(64, 128), blank(64, 128)
    left, right = shared_layout(a.shape, swizzle, ta), shared_layout(b.shape, swizzle, tb)
    program = Program(kernels.matmul_layouts, a, b, c, A=left, B=right)
    assert re.search(rf"wgmma.mma_async.* 1, 1, {int(ta)}, {int(not tb)};", program.code)
    program.run(driver, 1)
    assert_product(c, a, b)


@pytest.mark.parametrize(("load", "store"), TRANSPOSES)
def test_ldmatrix_and_stmatrix(driver, load, store):
    x, out = np.arange(4096, dtype=np.int16).reshape(64, 64), np.zeros((64, 64), np.int16)
    source, target = shared_layout(x.shape, 128, load), shared_layout(x.shape, 128, store)
    program = Program(kernels.through_matrices, x, out, STAGED=source, RESTAGED=target)
    for opcode, transposed in ("ldmatrix", load), ("stmatrix", store):
        assert f"{opcode}.sync.aligned.m8n8.x4{'.trans' * transposed}.shared" in program.code
    program.run(driver, 1)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "f16"), (np.float32, "tf32")])
def test_operand_types(driver, dtype, name):
    program, grid, arrays = tma_matmul((64, 64, 32), dtype=dtype, out=dtype)
    assert f".f32.{name}.{name}" in program.code
    program.run(driver, *grid)
    assert_product(*arrays)


def test_clusters(driver):
    program, grid, arrays = tma_matmul((128, 256, 64), num_ctas=2)
    assert "%cluster" in program.code
    program.run(driver, *grid)
    assert_product(*arrays)


def test_persistent_matmul(driver):
    a, b, c = integers(200, 136), integers(136, 264), blank(200, 264, dtype=bfloat16)
    operands = Tiled(a, (64, 64)), Tiled(b, (64, 128)), Tiled(c, (64, 128))
    Program(kernels.matmul_persistent, *operands, 200, 264, 136).run(driver, 5)
    assert_product(c, a, b)


@pytest.mark.parametrize("seed", range(3))
def test_warp_specialized_matmul(driver, seed):
    a, b, c = integers(208, 400), integers(144, 400), blank(208, 144, dtype=bfloat16)
    program = Program(kernels.matmul_specialized, a, b, c, 208, 144, 400)
    assert "setmaxnreg" in program.code and "tensormap.replace" in program.code
    driver.configure(sanitize=True, seed=seed)
    program.run(driver, 2, 2)
    assert_product(c, a, b.T)


def test_pointer_matmul(driver):
    a, b, c = integers(100, 176), integers(176, 80), blank(100, 80)
    program = Program(kernels.matmul_pointers, a, b, c, 100, 80, 176)
    assert "cp.async.cg" in program.code
    program.run(driver, 2, 2)
    assert_product(c, a, b)


@pytest.mark.parametrize(("rows", "keys", "warps"), [(64, 32, 4), (128, 64, 8)])
def test_attention(driver, rows, keys, warps):
    length, depth = 256, 64
    q, k, v = (x.astype(bfloat16) for x in np.random.default_rng(0).normal(size=(3, length, depth)))
    out = blank(length, depth)
    boxes = [(rows, depth), (keys, depth), (keys, depth), (rows, depth)]
    arguments = *map(Tiled, (q, k, v, out), boxes), 0.125
    program = Program(kernels.attention, *arguments, WS=False, num_warps=warps)
    assert re.search(r"wgmma.mma_async.*}, {", program.code)
    program.run(driver, length // rows)
    assert_causal_attention(out, q, k, v)


def test_maxsim(driver):
    # Every product is negative, so the padding would win if it were not masked.
    query, documents, scores = abs(integers(64, 64)), -abs(integers(3, 150, 64)), blank(3)
    program = Program(kernels.maxsim, query, documents, scores, 150, TOKENS=64, DEPTH=64)
    assert "wgmma.mma_async" in program.code
    program.run(driver, 3)
    products = documents.astype(np.float64) @ query.astype(np.float64).T
    np.testing.assert_array_equal(scores, products.max(1).sum(1))


@pytest.mark.parametrize("box", [(64, 64), (32, 64), (64, 16), (8, 8)])
def test_transpose(driver, box):
    x, out = integers(72, 136), blank(136, 72, dtype=bfloat16)
    program = Program(kernels.transpose, Tiled(x, box), Tiled(out, box[::-1]))
    program.run(driver, math.ceil(72 / box[0]), math.ceil(136 / box[1]))
    np.testing.assert_array_equal(out.astype(np.float32), x.T.astype(np.float32))


@pytest.mark.parametrize("shift", [-1, 2])
@pytest.mark.parametrize("box", BOXES)
def test_boxes_are_padded_with_zeros(driver, box, shift):
    rank, size = len(box), math.prod(box)
    x, out = integers(*[3] * (rank - 1), 24)[..., :13], blank(size)
    program = Program(kernels.read_box, Tiled(x, box), out, shift, RANK=rank, SIZE=size)
    assert f"cp.async.bulk.tensor.{rank}d" in program.code
    program.run(driver, 1)

    padded = np.pad(x.astype(np.float32), [(1, extent + 8) for extent in box])
    starts = [shift + 1] * (rank - 1) + [9]
    window = tuple(slice(start, start + extent) for start, extent in zip(starts, box, strict=True))
    np.testing.assert_array_equal(out.reshape(box), padded[window])


SUMMED = [(2, np.float16), (3, bfloat16), (4, np.float32), (5, np.float32)]


@pytest.mark.parametrize(("rank", "dtype"), SUMMED)
def test_blocks_add_to_one_box(driver, rank, dtype):
    box = (*[1] * (rank - 2), 8, 32)
    x, parts = integers(*[2] * (rank - 2), 6, 24, dtype=dtype), integers(3, 8, 32, dtype=dtype)
    expected = x.copy()
    expected[(1,) * (rank - 2)][1:, 8:] += parts.sum(0)[:5, :16]
    program = Program(kernels.add_box, Tiled(x, box), parts, RANK=rank, SIZE=256)
    assert f"cp.reduce.async.bulk.tensor.{rank}d" in program.code
    program.run(driver, 3)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("first", "rows"), [(0, 40), (5, 19), (30, 10), (7, 0)])
def test_ragged_tensor_maps(driver, first, rows):
    """Two further axes with huge strides cancel out, modulo 2^64, and bound the batch's rows."""

    def ragged(array):
        strides = [stride // array.itemsize for stride in array.strides]
        tensor = SimpleNamespace(shape=array.shape, stride=strides.__getitem__, dtype=array.dtype)
        tensor.data_ptr = lambda: array.ctypes.data
        made = ragged_tma.create_ragged_descriptor(tensor, [16, 32])
        huge = SimpleNamespace(
            shape=made.shape,
            strides=[stride * array.itemsize for stride in made.strides],
            ndim=len(made.shape),
            base=array,
            **{name: getattr(array, name) for name in ("dtype", "itemsize", "ctypes")},
        )
        return Tiled(huge, tuple(made.block_shape))

    x, out, whole = integers(40, 32, dtype=np.float32), blank(40, 32), blank(16, 32)
    Program(kernels.copy_ragged, ragged(x), ragged(out), whole, first, rows).run(driver, 1)
    inside, expected = slice(first + 8, first + min(rows, 24)), blank(40, 32)
    expected[inside] = x[inside] + 1
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(whole, np.pad(x[inside], [(0, 16), (0, 0)])[:16])


def test_softmax(driver):
    x, out = np.random.default_rng(0).normal(size=(3, 1000)).astype(np.float32), blank(3, 1000)
    Program(kernels.softmax, x, out, 1000, SIZE=1024).run(driver, 3)
    shares = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, shares / shares.sum(1, keepdims=True), rtol=2e-6)


def test_sort_scan_and_atomics(driver):
    x = np.random.default_rng(0).integers(0, 1000, (3, 256), np.int32)
    ordered, running, counts = np.zeros_like(x), np.zeros_like(x), np.zeros(16, np.int32)
    Program(kernels.sort_scan_count, x, ordered, running, counts, SIZE=256).run(driver, 3)
    np.testing.assert_array_equal(ordered, np.sort(x))
    np.testing.assert_array_equal(running, np.cumsum(x, 1))
    np.testing.assert_array_equal(counts, np.bincount(x.ravel() % 16))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.uint32, np.uint64])
def test_integer_operations(driver, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 512), dtype)
    a, b = a.copy(), b >> rng.integers(0, limits.bits - 4, 512, dtype) | 1
    out = np.zeros((8, 512), dtype)
    Program(kernels.integer_operations, a, b, out, SIZE=512).run(driver, 1)
    rest = np.fmod(a, b)
    expected = a + b, a - b, a * b, (a - rest) // b, rest, a >> (b & 15), a << (b & 15)
    np.testing.assert_array_equal(out, [*expected, np.minimum(a, b)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_library(driver, dtype):
    x = np.geomspace(1e-3, 60, 256).astype(dtype)
    out = blank(7, 256, dtype=dtype)
    Program(kernels.library_functions, x, out, SIZE=256).run(driver, 1)
    a = x.astype(np.float64)
    expected = np.exp(-a), np.log(a), np.tanh(a), [*map(math.erf, a)], np.arctan(a), np.cbrt(a)
    # The library documents at most 2 units in the last place for these, and NumPy may add one.
    np.testing.assert_allclose(out, [*expected, np.fmod(a, 0.75)], rtol=3 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.float32, bfloat16),
        (np.float32, np.float16),
        (np.float64, np.float32),
        (np.float16, np.float32),
        (np.float32, np.int16),
        (np.float64, np.int64),
        (np.int32, np.float16),
        (np.int16, np.int64),
    ],
)
def test_conversions(driver, source, target):
    rng = np.random.default_rng(0)
    x = (rng.uniform(-1, 1, 1024) * 2.0 ** rng.integers(-20, 16, 1024)).astype(source)
    out = np.zeros(1024, target)
    Program(kernels.convert, x, out, SIZE=1024).run(driver, 1)
    np.testing.assert_array_equal(out.view(np.uint8), x.astype(target).view(np.uint8))


def without(program, pattern):
    program.code, count = re.subn(rf"(?m)^.*{pattern}.*$", "", program.code)
    assert count
    return program


@pytest.mark.parametrize("missing", ["wgmma.wait_group", "bra.uni waitLoop"])
def test_a_missing_wait_spoils_the_result(driver, missing):
    program, grid, arrays = tma_matmul((128, 256, 64), num_warps=8)
    driver.configure(sanitize=False, seed=0)
    with pytest.raises((AssertionError, DriverError), match=r"not equal|in use|too many"):
        without(program, missing).run(driver, *grid)
        assert_product(*arrays)


@pytest.mark.parametrize(
    ("missing", "report"),
    [
        ("wgmma.wait_group", "an asynchronous read by 'wgmma"),
        ("wgmma.fence", "no wgmma.fence"),
        ("bra.uni waitLoop", "an asynchronous write by 'cp.async.bulk"),
        ("fence.proxy.async", "no fence.proxy.async after 'stmatrix"),
        ("bulk.wait_group", "exits while its shared memory may still be in use"),
        ("expect_tx", "deadlock"),
    ],
)
def test_a_missing_instruction_is_reported_at_its_source(driver, missing, report):
    program, grid, _ = tma_matmul((128, 256, 64), num_warps=8)
    with pytest.raises(DriverError, match=rf"(?s){report}.*triton_kernels\.py:\d+"):
        without(program, missing).run(driver, *grid)


@pytest.mark.parametrize("waiver", WAIVERS)
def test_each_waiver_is_one_that_triton_needs(driver, monkeypatch, waiver):
    monkeypatch.setattr(Program, "waivers", Program.waivers - WAIVERS[waiver])
    with pytest.raises(
        DriverError, match=r"parity must|no fence.proxy.async|mbarrier.inval|setmaxnreg"
    ):
        test_pointer_matmul(driver)
        test_warp_specialized_matmul(driver, seed=0)
        test_tma_matmul(driver, seed=0, sanitize=True)
        test_persistent_matmul(driver)


@pytest.mark.parametrize("name", llvm_kernels.TYPES)
def test_llvm_operations(driver, name):
    """Whatever LLVM's back end picks for an operation, alone and in pairs, gives LLVM's meaning."""
    operations = llvm_kernels.find_operations(name)
    llc = (BIN / "lit").readlink().with_name("llc")
    command = [llc, "-O3", "-mcpu=sm_90a", "-mattr=+ptx87"]
    ptx = subprocess.check_output(command, input=llvm_kernels.write(name, operations), text=True)
    check_llvm_operations(driver, name, ptx)


def check_llvm_operations(driver, name, module):
    operands, operations = llvm_kernels.make_operands(name), llvm_kernels.find_operations(name)
    for (index, (code, reference)), width in itertools.product(enumerate(operations), (1, 2)):
        out = np.zeros_like(operands[0])
        arguments = [np.uint64(array.ctypes.data) for array in (*operands, out)]
        shape = {"grid": (1, 1, 1), "threads": out.size // width}
        driver.launch(module, f"k{index}x{width}", arguments, [operands, out], **shape)
        with np.errstate(all="ignore"):
            expected = np.asarray(reference(*operands)).astype(out.dtype)
            wide = out.dtype if out.dtype.kind == "u" else np.float64
            np.testing.assert_array_equal(out.astype(wide), expected.astype(wide), err_msg=code)

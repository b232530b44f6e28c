"""Calibrates the emulator's sm_100a: Triton's and CuTe's PTX must give NumPy's numbers on it."""

import numpy as np
import pytest
from foreign import blackwell_triton as kernels
from foreign import triton_kernels
from foreign.arrays import assert_product, blank, integers
from foreign.driver import DriverError
from foreign.launcher import TENSOR_WAIVERS, Program, Tiled
from foreign.nvcc import compile_cuda
from foreign.problems import Matmul, assert_causal_attention
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from test_foreign_cute import SWIZZLE_128, address
from test_foreign_ptx import TRANSPOSES, shared_layout, tma_matmul, without

TARGET = "sm_100a"
OPERAND_TYPES = [
    (np.float16, False, "f16"),
    (np.float32, True, "tf32"),
    ((float8_e4m3fn, float8_e5m2), False, "f8f6f4"),
]
# The accumulator's rows, the shape that stores and loads it, and its type.
LOADS = [(128, shape, np.float32) for shape in ("32x32b", "16x64b", "16x128b")]
LOADS += [(64, "16x256b", np.float32), (64, "16x32bx2", np.float32), (128, "32x32b", np.float16)]
# The element, the scale, and how many elements share one.
SCALED = {
    "mxf8f6f4": (float8_e4m3fn, float8_e8m0fnu, 32),
    "mxf4": (float4_e2m1fn, float8_e8m0fnu, 32),
    "mxf4nvf4": (float4_e2m1fn, float8_e4m3fn, 16),
}
# tensor-fence and tensor-load-wait.
CUTE_WAIVERS = 16 + 32
# M, N, and the types of A, B and D.
CUTE_TILES = {
    "halves": (64, 32, np.float16, np.float16, np.float16),
    "words": (64, 64, np.float32, np.float32, np.float32),
    "bytes": (128, 64, np.int8, np.uint8, np.int32),
    "held": (128, 32, bfloat16, bfloat16, np.float32),
    "heldLow": (64, 24, bfloat16, bfloat16, np.float32),
    "pairLow": (128, 64, bfloat16, bfloat16, np.float32),
    "pairHeld": (256, 32, bfloat16, bfloat16, np.float32),
}


@pytest.fixture
def blackwell(driver):
    driver.configure(chip=TARGET)
    return driver


@pytest.mark.parametrize("sanitize", [False, True])
def test_tma_matmul(driver, sanitize):
    program, grid, arrays = tma_matmul((128, 256, 64), target=TARGET)
    assert "tcgen05.mma.cta_group::1.kind::f16" in program.code
    for seed in range(3):
        driver.configure(sanitize=sanitize, seed=seed, chip=TARGET)
        program.run(driver, *grid)
        assert_product(*arrays)


def test_warp_specialized_matmul(driver):
    a, b, c = integers(208, 400), integers(144, 400), blank(208, 144, dtype=bfloat16)
    operands = Tiled(a, (128, 64)), Tiled(b, (128, 64)), Tiled(c, (128, 128))
    program = Program(kernels.matmul_specialized, *operands, 400, target=TARGET)
    assert "setmaxnreg" in program.code and "tcgen05.commit" in program.code
    for seed in range(3):
        driver.configure(seed=seed, chip=TARGET)
        program.run(driver, 2, 2)
        assert_product(c, a, b.T)


@pytest.mark.parametrize(("rows", "specialized"), [(64, False), (128, True)])
def test_attention(blackwell, rows, specialized):
    q, k, v = (x.astype(bfloat16) for x in np.random.default_rng(0).normal(size=(3, 256, 64)))
    out, boxes = blank(256, 64), [(rows, 64), (64, 64), (64, 64), (rows, 64)]
    arguments = *map(Tiled, (q, k, v, out), boxes), 0.125
    program = Program(triton_kernels.attention, *arguments, WS=specialized, target=TARGET)
    assert "tcgen05.st" in program.code and ("setmaxnreg" in program.code) == specialized
    program.run(blackwell, 256 // rows)
    assert_causal_attention(out, q, k, v)


@pytest.mark.parametrize(("dtype", "tb", "kind"), OPERAND_TYPES)
def test_operand_types(blackwell, dtype, tb, kind):
    program = Matmul(dtype, (64, 64, 64), tb, "tf32", target=TARGET)
    assert f"kind::{kind}" in program.code
    program.check(blackwell)


def check_layouts(driver, swizzle, ta, tb, rows, shape, total):
    a, b = integers(rows, 128, dtype=np.float16), integers(128, 128, dtype=np.float16)
    c = integers(rows, 128, dtype=total, seed=1)
    expected = a.astype(np.float64) @ b + c
    layouts = {"A": shared_layout(a.shape, swizzle, ta), "B": shared_layout(b.shape, swizzle, tb)}
    asked = "32x32b" if shape == "16x32bx2" else shape  # Triton picks that one itself for 64 rows.
    program = Program(
        kernels.matmul_layouts, a, b, c, M=rows, **layouts, SHAPE=asked, target=TARGET
    )
    assert all(f"tcgen05.{way}.sync.aligned.{shape}" in program.code for way in ("ld", "st"))
    program.run(driver, 1)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("ta", "tb"), TRANSPOSES[::3])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_matrix_descriptors(blackwell, swizzle, ta, tb):
    """Triton computes each element's address itself, so no error of ours in TMA can cancel out."""
    check_layouts(blackwell, swizzle, ta, tb, *LOADS[0])


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "shape", "total"), LOADS)
def test_shapes_of_loads_and_stores(blackwell, rows, shape, total):
    check_layouts(blackwell, 128, False, False, rows, shape, total)


def make_scaled(rows, depth, kind):
    """The stored elements, the scales, and the values that they stand for."""
    element, scale, block = SCALED[kind]
    values = integers(rows, depth, dtype=element, seed=1)
    choices = [0.5, 1, 2, 4] if scale == float8_e8m0fnu else [0.5, 0.75, 1.25, 3]
    scales = np.random.default_rng(rows).choice(choices, (rows, depth // block))
    exact = values.astype(np.float64) * scales.repeat(block, 1)
    if element == float4_e2m1fn:
        values = values.view(np.uint8)[:, ::2] | values.view(np.uint8)[:, 1::2] << 4
    scales = scales.astype(scale)
    return values, scales.view(np.uint8) if scale == float8_e8m0fnu else scales, exact


def in_atoms(scales):
    """Cuts scales into atoms of 128 rows by 4, each of 512 bytes."""
    rows, count = scales.shape
    atoms = scales.reshape(rows // 128, 4, 32, count // 4, 4).transpose(0, 3, 2, 1, 4)
    return atoms.reshape(1, rows // 128, count // 4, 2, 256).copy()


@pytest.mark.parametrize("kind", SCALED)
def test_block_scaled_matmul(blackwell, kind):
    step = 128 if kind == "mxf8f6f4" else 256
    count, operands, exact = step // SCALED[kind][2], [], []
    for rows in 128, 256:
        values, scales, meant = make_scaled(rows, 4 * step, kind)
        box = 1, rows // 128, count // 4, 2, 256
        operands += Tiled(values, (rows, 128)), Tiled(in_atoms(scales), box)
        exact.append(meant)
    c, name = blank(128, 256), "e4m3" if kind == "mxf8f6f4" else "e2m1"
    program = Program(
        kernels.matmul_scaled, *operands, c, 4, FORMAT=name, COUNT=count, target=TARGET
    )
    assert f"kind::{kind}.block_scale" in program.code and "tcgen05.cp" in program.code
    program.run(blackwell, 1)
    assert_product(c, exact[0], exact[1].T)


@pytest.mark.slow
def test_fp8_by_padded_fp4(blackwell):
    (*left, a), (*right, b) = make_scaled(128, 128, "mxf8f6f4"), make_scaled(128, 128, "mxf4")
    c = blank(128, 128)
    program = Program(kernels.matmul_mixed, *left, *right, c, target=TARGET)
    assert "kind::mxf8f6f4" in program.code
    program.run(blackwell, 1)
    assert_product(c, a, b.T)


@pytest.mark.parametrize(
    ("missing", "report"),
    [
        ("tcgen05.wait::st", "It needs a tcgen05.wait::st"),
        ("tcgen05.wait::ld", "it needs a tcgen05.wait::ld"),
        ("tcgen05.commit", "deadlock"),
        ("tcgen05.dealloc", "no tcgen05.dealloc"),
    ],
)
def test_a_missing_instruction_is_reported_at_its_source(blackwell, missing, report):
    program, grid, _ = tma_matmul((128, 256, 64), target=TARGET)
    with pytest.raises(DriverError, match=report) as raised:
        without(program, missing).run(blackwell, *grid)
    assert "triton_kernels.py:" in str(raised.value)


@pytest.mark.parametrize("waiver", TENSOR_WAIVERS)
def test_each_waiver_is_one_that_triton_needs(blackwell, monkeypatch, waiver):
    monkeypatch.setattr(Program, "waivers", Program.waivers - TENSOR_WAIVERS[waiver])
    with pytest.raises(DriverError, match=r"It needs a tcgen05|mbarrier.inval"):
        test_warp_specialized_matmul(blackwell)
        test_block_scaled_matmul(blackwell, "mxf8f6f4")


def launch_cute(driver, name, arguments, arrays, blocks, threads=128, waivers=CUTE_WAIVERS):
    ptx = compile_cuda("blackwell_kernels.cu", "-DNDEBUG", architecture="100a").read_text()
    shape = {"grid": (blocks, 1, 1), "cluster": blocks, "threads": threads, "shared": 42 * 1024}
    driver.launch(ptx, name, arguments, arrays, **shape, waivers=waivers)


@pytest.mark.slow
@pytest.mark.parametrize("name", CUTE_TILES)
def test_cute_tiles(blackwell, name):
    m, n, left, right, total = CUTE_TILES[name]
    depth = 128 // np.dtype(left).itemsize
    a, b = integers(m, depth, dtype=left), integers(n, depth, dtype=np.int8).astype(right)
    c = np.full((m, n), 999, total)
    launch_cute(blackwell, name, map(address, (a, b, c)), [a, b, c], 1 + name.startswith("pair"))
    assert_product(c, a, b.T)


@pytest.mark.slow
def test_cute_scales_in_a_pair(blackwell):
    (*left, a), (*right, b) = make_scaled(256, 128, "mxf8f6f4"), make_scaled(128, 128, "mxf8f6f4")
    arrays = [np.concatenate([x.view(np.uint8).ravel() for x in each]) for each in (left, right)]
    arrays.append(blank(256, 128))
    launch_cute(blackwell, "pairScaled", map(address, arrays), arrays, 2)
    assert_product(arrays[2], a, b.T)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_cutlass_pipeline_in_a_pair(driver, seed):
    a, b, c = integers(256, 328), integers(64, 328), blank(256, 64)
    driver.configure(seed=seed, chip=TARGET)
    maps = [driver.tensor_map(x, (len(x) // 2, 64), SWIZZLE_128) for x in (a, b)]
    launch_cute(
        driver, "pairGemm", [*maps, address(c), np.int32(328)], [a, b, c], 2, threads=192, waivers=0
    )
    assert_product(c, a, b.T)

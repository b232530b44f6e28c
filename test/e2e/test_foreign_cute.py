"""Calibrates the emulator: unmodified PTX from CuTe and CUTLASS must give NumPy's numbers on it."""

import itertools
import math

import numpy as np
import pytest
from foreign.arrays import assert_product, blank, integers
from foreign.nvcc import compile_cuda
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

# The values of CUtensorMapSwizzle. A box's rows have 16 << mode bytes.
MODES = range(4)
SWIZZLE_128 = 3
ELEMENTS = np.int8, bfloat16, np.float32, np.float64
BOXES = [(rank, mode, ELEMENTS[(rank + mode) % 4]) for rank in range(1, 6) for mode in MODES]
FP8, BYTES = {"E4M3": float8_e4m3fn, "E5M2": float8_e5m2}, {"S8": np.int8, "U8": np.uint8}
OPERANDS = {"TF32": np.float32, **FP8, **BYTES}
PAIRS = [("TF32", "TF32"), *itertools.product(FP8, FP8), *itertools.product(BYTES, BYTES)]
MATRICES = [(count, order) for count in (1, 2, 4) for order in "NT"]
COLUMNS = [8, 16, 96]


def launch(driver, name, arguments, arrays, **shape):
    ptx = compile_cuda("cute_kernels.cu", "-DNDEBUG").read_text()
    values = [np.int32(value) if isinstance(value, int) else value for value in arguments]
    driver.launch(ptx, name, values, arrays, **shape)


def address(array):
    return np.uint64(array.ctypes.data)


@pytest.mark.parametrize("seed", range(3))
def test_gemm_with_multicast(driver, seed):
    a, b, c = integers(200, 456), integers(168, 456), blank(200, 168, dtype=bfloat16)
    boxes = (a, (128, 64)), (b, (64, 64)), (c, (128, 64))
    maps = [driver.tensor_map(array, box, SWIZZLE_128) for array, box in boxes]
    driver.configure(sanitize=True, seed=seed)
    shape = {"grid": (2, 2, 1), "threads": 384, "shared": 129 * 1024, "cluster": 2}
    launch(driver, "gemm", [*maps, 456], [a, b, c], **shape)
    assert_product(c, a, b.T)


def make_box(rank, mode, dtype):
    """A tensor, a box, and where that box lies if it starts 16 bytes in and at 1 on other axes."""
    chunk = 16 // np.dtype(dtype).itemsize
    box = (*[2, 2, 3, 9][5 - rank :], chunk << mode)
    # The box sticks out on every axis, unless it is only one chunk wide.
    shape = (*box[:-1], max(box[-1], 2 * chunk))
    tensor = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    window = (*[slice(1, 1 + extent) for extent in box[:-1]], slice(chunk, chunk + box[-1]))
    return tensor, box, window


@pytest.mark.parametrize(("rank", "mode", "dtype"), BOXES)
def test_multicast_boxes(driver, rank, mode, dtype):
    """CuTe undoes the swizzle, so no error of ours can cancel out."""
    tensor, box, window = make_box(rank, mode, dtype)
    out, size = np.full((2, *box), 127, dtype), math.prod(box) * tensor.itemsize
    arguments = driver.tensor_map(tensor, box, mode), address(out), rank, mode, size
    shape = {"grid": (2, 1, 1), "threads": 64, "shared": size + 8, "cluster": 2}
    launch(driver, "loadBox", [*arguments, window[-1].start], [tensor, out], **shape)
    expected = np.pad(tensor.astype(np.float32), (0, 16))[window]
    np.testing.assert_array_equal(out.astype(np.float32), [expected, expected])


@pytest.mark.parametrize(("rank", "mode", "dtype"), BOXES)
def test_stored_boxes(driver, rank, mode, dtype):
    tensor, box, window = make_box(rank, mode, dtype)
    tile = np.random.default_rng(1).integers(100, 128, box).astype(dtype)
    expected = np.pad(tensor.astype(np.float32), (0, 16))
    expected[window] = tile
    arguments = driver.tensor_map(tensor, box, mode), address(tile), rank, mode, tile.nbytes
    shape = {"grid": (1, 1, 1), "threads": 64, "shared": tile.nbytes + 8}
    launch(driver, "storeBox", [*arguments, window[-1].start], [tensor, tile], **shape)
    np.testing.assert_array_equal(tensor.astype(np.float32), expected[*map(slice, tensor.shape)])


@pytest.mark.parametrize("zeros", [0, 3, 4])
def test_small_asynchronous_copies(driver, zeros):
    source, out = integers(32, 32, dtype=np.int8) + 5, np.zeros((32, 32), np.int8)
    shape = {"grid": (1, 1, 1), "threads": 32, "shared": source.nbytes}
    launch(driver, "stagePieces", [address(source), address(out), zeros], [source, out], **shape)
    for end in 16, 24, 28:
        source[:, end - zeros : end] = 0
    np.testing.assert_array_equal(out[:, :28], source[:, :28])


def test_a_barrier_waits_for_copies_in_flight(driver):
    source, out = integers(32, 16, dtype=np.int8), np.full((32, 16), 99, np.int8)
    shape = {"grid": (1, 1, 1), "threads": 64, "shared": source.nbytes + 8}
    launch(driver, "handOver", [address(source), address(out)], [source, out], **shape)
    np.testing.assert_array_equal(out, source[::-1])


@pytest.mark.parametrize(("count", "order"), MATRICES)
def test_stmatrix_and_ldmatrix(driver, count, order):
    source = np.arange(1, 1 + 64 * count, dtype=np.int16)
    arrays = source, np.zeros_like(source), np.zeros_like(source)
    shape = {"grid": (1, 1, 1), "threads": 32, "shared": source.nbytes}
    launch(driver, f"copy{count}{order}", map(address, arrays), arrays, **shape)
    np.testing.assert_array_equal(arrays[1:], [source, source])


@pytest.mark.parametrize("columns", COLUMNS)
def test_operands_that_end_inside_a_swizzle_atom(driver, columns):
    arrays = a, b, c = integers(64, 32), integers(columns, 32), blank(64, columns)
    shape = {"grid": (1, 1, 1), "threads": 128, "shared": 12 * 1024}
    launch(driver, f"multiply{columns}", map(address, arrays), arrays, **shape)
    assert_product(c, a, b.T)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_operands_of_one_and_four_bytes(driver, left, right, mode):
    def operand(rows, name):
        dtype, rng = np.dtype(OPERANDS[name]), np.random.default_rng(rows)
        limit = 128 if name in BYTES else 8
        return rng.integers(-limit, limit, (rows, 128 // dtype.itemsize)).astype(dtype)

    a, b = operand(64, left), operand(16, right)
    c, total = (
        (np.zeros((2, 64, 16), np.int32), "S32") if left in BYTES else (blank(2, 64, 16), "F32")
    )
    shape = {"grid": (1, 1, 1), "threads": 128, "shared": 80 * 128}
    arguments = [*map(address, (a, b, c)), mode]
    launch(driver, f"multiply{total}{left}{right}", arguments, [a, b, c], **shape)
    for product in c:
        assert_product(product, a, b.T)


def test_tf32_operands_are_truncated(driver):
    a, b, c = (
        integers(64, 32, dtype=np.float32),
        integers(16, 32, dtype=np.float32),
        blank(2, 64, 16),
    )
    arrays = [x.view(np.uint32) | 0x1FFF for x in (a, b)] + [c]
    shape = {"grid": (1, 1, 1), "threads": 128, "shared": 80 * 128}
    launch(driver, "multiplyF32TF32TF32", [*map(address, arrays), SWIZZLE_128], arrays, **shape)
    for product in c:
        assert_product(product, a, b.T)

"""Every tensor, copy, barrier and descriptor form that Raddle emits is calibrated on foreign code.

harness.py holds each run on the emulator to the list of forms. These tests keep that list true.
"""

import itertools

import numpy as np
import pytest
import test_foreign_ampere as ampere
import test_foreign_atomics as atomics
import test_foreign_blackwell as blackwell
import test_foreign_cute as cute
import test_foreign_ptx as triton
from builder import ArrayType, kernel
from forms import BEFORE_BLACKWELL, BLACKWELL, CALIBRATED, EXCEPTIONS, VARIABLE, read_forms
from gemms import COLUMNS, TRANSPOSED, UNALIGNED, Gemm
from harness import EXAMPLES, Output, small_integers
from test_examples import check_attention


def run_foreign_kernels(driver):
    """These check their numbers, so a form counts only if it gave the right ones."""
    cute.test_gemm_with_multicast(driver, seed=0)
    for box in cute.BOXES:
        cute.test_multicast_boxes(driver, *box)
        cute.test_stored_boxes(driver, *box)
    cute.test_small_asynchronous_copies(driver, zeros=4)
    cute.test_a_barrier_waits_for_copies_in_flight(driver)
    for matrices in cute.MATRICES:
        cute.test_stmatrix_and_ldmatrix(driver, *matrices)
    for columns in cute.COLUMNS:
        cute.test_operands_that_end_inside_a_swizzle_atom(driver, columns)
    for pair, mode in itertools.product(cute.PAIRS, cute.MODES):
        cute.test_operands_of_one_and_four_bytes(driver, *pair, mode)
    atomics.test_the_last_block_sums_the_parts(driver, style=1)

    for swizzle, transposes in itertools.product([0, 32, 64, 128], triton.TRANSPOSES):
        triton.test_matrix_descriptors(driver, swizzle, *transposes)
    for box in triton.BOXES:
        triton.test_boxes_are_padded_with_zeros(driver, box, shift=-1)
    for summed in triton.SUMMED:
        triton.test_blocks_add_to_one_box(driver, *summed)
    triton.test_operand_types(driver, np.float16, "f16")
    triton.test_ragged_tensor_maps(driver, first=5, rows=19)
    triton.test_pointer_matmul(driver)
    triton.test_warp_specialized_matmul(driver, seed=0)
    triton.test_attention(driver, rows=64, keys=32, warps=4)

    for atom in ampere.ATOMS:
        ampere.test_mma(driver, *atom)
    ampere.test_copies_with_zeros(driver)
    ampere.test_matmul(driver, np.int8, tb=True, form="satfinite")


def test_the_list_is_what_foreign_code_executes(driver, monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "forms"))
    run_foreign_kernels(driver)
    executed = read_forms(tmp_path / "forms")
    assert sorted(executed) == sorted(BEFORE_BLACKWELL)


@pytest.mark.slow
def test_the_list_for_blackwell_is_what_foreign_code_executes(driver, monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "forms"))
    blackwell.test_warp_specialized_matmul(driver)
    for rows in 64, 128:
        blackwell.test_attention(driver, rows, specialized=rows == 128)
    for types in blackwell.OPERAND_TYPES:
        blackwell.test_operand_types(driver, *types)
    for swizzle, transposed in itertools.product([0, 32, 64, 128], [False, True]):
        blackwell.test_matrix_descriptors(driver, swizzle, transposed, transposed)
    for load in blackwell.LOADS:
        blackwell.test_shapes_of_loads_and_stores(driver, *load)
    for kind in blackwell.SCALED:
        blackwell.test_block_scaled_matmul(driver, kind)
    for name in blackwell.CUTE_TILES:
        blackwell.test_cute_tiles(driver, name)
    blackwell.test_cute_scales_in_a_pair(driver)
    blackwell.test_cutlass_pipeline_in_a_pair(driver, seed=0)
    assert sorted(read_forms(tmp_path / "forms") - BEFORE_BLACKWELL) == sorted(BLACKWELL)


def batched_gemm(rank):
    """The product of the matrices at index 1 of each leading axis."""

    @kernel(a=ArrayType("bf16", rank), b=ArrayType("bf16", rank), c=ArrayType("bf16", rank))
    def batched(t, a, b, c):
        lead = [1] * (rank - 2)
        with t.grid([c.dim(rank - 2), c.dim(rank - 1)], [64, 64]) as (m, n):

            def step(k, acc):
                return a.load([*lead, m, k], [64, 64]).dot(b.load([*lead, k, n], [64, 64]), acc)

            c.store([*lead, m, n], t.loop(0, a.dim(rank - 1), 64, step, t.zeros([64, 64])))

    return batched


GEMMS = [
    Gemm(),
    Gemm("f16", "f16", a=TRANSPOSED, b=TRANSPOSED),
    Gemm("bf16", "f32"),
    Gemm(tile=(192, 176, 48)),
    Gemm(tile=(64, 8, 16)),
    Gemm(tile=(100, 72, 40)),
    Gemm(tile=(64, 512, 32)),
    Gemm(tile=(64, 96, 32), a=COLUMNS, b=COLUMNS, c=COLUMNS),
    Gemm("f16", "f32", tile=(64, 24, 16), a=COLUMNS, c=COLUMNS),
]


def run_raddle_kernels(load):
    for gemm in GEMMS:
        source = EXAMPLES / "matmul.mlir" if gemm == Gemm() else gemm.source
        # The odd shape takes the general variant.
        for shape in (136, 72, 136), (3, 5, 7):
            gemm.check(load(source), "emulator", shape)
    Gemm(a=UNALIGNED).check(load(Gemm(a=UNALIGNED).source), "emulator", (136, 72, 136))
    for mapping in {"cluster": 1}, {"specialize": False}:
        Gemm().check(load(EXAMPLES / "matmul.mlir", **mapping), "emulator", (136, 72, 136))

    a, b = small_integers((72, 80), 1), small_integers((80, 88), 2)
    for rank in 3, 4, 5:
        lead = (2,) * (rank - 2)
        inputs = np.tile(a, (*lead, 1, 1)), np.tile(b, (*lead, 1, 1))
        c = load(batched_gemm(rank), cluster=2).run(
            "emulator", *inputs, Output((*lead, 72, 88), "bf16")
        )
        np.testing.assert_array_equal(c[(1,) * (rank - 2)], a @ b)

    c, bias = Output((72, 88), "bf16"), np.zeros(88, np.float32)
    load(EXAMPLES / "matmul_bias_relu.mlir").run("emulator", a, b, bias, c)
    load(EXAMPLES / "dual_matmul.mlir").run("emulator", a, b, b, c)
    load(EXAMPLES / "softmax.mlir").run("emulator", a, Output(a.shape, "f32"))
    check_attention(load, "emulator", 72, 136)
    Gemm().check(load(EXAMPLES / "matmul.mlir", target="sm_80"), "emulator", (72, 88, 136))


def test_the_documented_exceptions_are_exact(load, tmp_path):
    run_raddle_kernels(load)
    assert read_forms(tmp_path / "forms") - CALIBRATED == EXCEPTIONS


def test_a_run_that_executes_an_unlisted_form_fails(load, monkeypatch):
    form = "wgmma B: MN-major, 128-byte swizzle"
    monkeypatch.setattr("forms.CALIBRATED", CALIBRATED - {form})
    with pytest.raises(AssertionError, match=form):
        Gemm().check(load(EXAMPLES / "matmul.mlir"), "emulator", (8, 8, 16))

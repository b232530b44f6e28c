"""A short pass over Ampere and AMD under the sanitizer. `pytest --target` makes the long one."""

import functools
import runpy

import numpy as np
import pytest
import test_examples as examples
import test_language_accesses as accesses
import test_language_tiles as tiles
import test_moe as moe
import test_ops as ops
import test_products as products
import test_quantized as quantized
from attending import check_with_lse, operands
from gemms import Gemm
from harness import EXAMPLES, HOPPER, OTHER_TARGETS, Kernel
from support import assert_formula, bfloat16, check, integers, normal

import raddle as rd

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")


@pytest.fixture(params=OTHER_TARGETS)
def target(request):
    with rd.emulate(request.param, sanitize=True, sms=2, seed=1):
        yield request.param


def borrowed(*cases):
    """Tests of other files, each with the arguments that follow its device."""
    return pytest.mark.parametrize(
        "case",
        cases,
        ids=lambda case: "-".join([case[0].__name__.removeprefix("test_"), *map(str, case[1:])]),
    )


@borrowed(
    (tiles.test_integer_operators, "int8"),
    (tiles.test_float_operators_round_once, "bfloat16"),
    (tiles.test_functions_of_the_reals,),
    (tiles.test_every_cast, "float32"),
    (tiles.test_shapes,),
    (tiles.test_take_along_axis_gives_zero_out_of_range,),
    (tiles.test_reductions_and_scans, "float32"),
    (tiles.test_sorting_is_stable, "uint8"),
    (tiles.test_unpack, 3),
    (tiles.test_float32_products_stay_float32_unless_asked,),
    (accesses.test_edges_are_padded_and_dropped_on_every_side,),
    (accesses.test_gather_and_scatter,),
    (accesses.test_atomics_hand_out_each_place_once,),
    (accesses.test_the_last_iteration_to_arrive_sees_the_others_writes,),
    (accesses.test_on_chip_arrays_are_private_and_have_every_method,),
)
def test_each_kind_of_op(target, case):
    case[0]("emulator", *case[1:])


@pytest.mark.parametrize(
    "types",
    [
        ("float16", "float16", "float32"),
        ("float64", "float64", "float64"),
        ("float8_e4m3fn", "float8_e5m2", "float32"),
        ("float8_e5m2fnuz", "float8_e4m3fnuz", "float32"),
        ("uint8", "int8", "int32"),
        ("int64", "int32", "int64"),
    ],
    ids="-".join,
)
def test_each_type_of_dot(target, types):
    a, b = integers((20, 40), -3, 4, types[0]), integers((40, 12), -3, 4, types[1], seed=1)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    check(lambda a, b: [a @ b], (a, b), [exact.astype(types[2])])


@borrowed(
    (ops.test_rows_of_any_length, ops.ROWS[0]),
    (ops.test_topk, ops.TOP[0]),
    (ops.test_matmul, ops.PRODUCTS[0]),
    (ops.test_matmul, ops.PRODUCTS[1]),
    (ops.test_matmul_epilogue, "gelu"),
    (ops.test_matmul_of_bytes,),
    (products.test_scaled_matmul, products.SCALED[4]),
    (quantized.test_quantized_matmul, quantized.PRODUCTS[2]),
    (moe.test_softmax_routing, moe.ROUTES[1]),
    (moe.test_layers, moe.LAYERS[0]),
    (moe.test_grouped_matmul, "empty experts"),
)
def test_library_calls(target, case):
    case[0]("emulator", *case[1:])


@pytest.mark.parametrize(("size", "options"), [(128, {"causal": True}), (256, {"window": (70, 3)})])
def test_attention(target, size, options):
    check_with_lse(*operands(150, 300, size, bfloat16), **options)


LONG = "alibi", "document_mask"


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in LONG))
        for path in sorted(EXAMPLES.glob("*.py"))
    ],
)
def test_python_examples(target, path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "agrees with NumPy" in capsys.readouterr().out


class Direct(Kernel):
    """Compiles only the variant that a call takes."""

    run = functools.partialmethod(Kernel.run, precompiled=False)


MLIR_EXAMPLES = {
    "matmul": lambda load: Gemm().check(
        load(EXAMPLES / "matmul.mlir"), "emulator", (200, 264, 328)
    ),
    "matmul_bias_relu": lambda load: examples.test_bias_and_activation(load, "emulator", 9, 24, 72),
    "dual_matmul": lambda load: examples.test_dual_gemm(load, "emulator", 136, 136, 200),
    "softmax": lambda load: examples.test_softmax(load, "emulator", (35, 1000)),
    "attention_pingpong": lambda load: examples.check_attention(load, "emulator", 200, 300),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.mlir")))
def test_mlir_examples(target, tmp_path, name):
    MLIR_EXAMPLES[name](functools.partial(Direct, tmp_path, tmp_path, target=target))


def test_one_bundle_holds_every_target(tmp_path):
    """On sm_86 the code for sm_80 must make do with less shared memory."""
    large = rd.Spec((4096, 4096), rd.bfloat16)
    compiled = rd.compile(rd.ops.matmul, large, large, target=[HOPPER, *OTHER_TARGETS])
    compiled.save(tmp_path / "matmul.rdl")
    [ampere] = (kernel for kernel in compiled if kernel.target == "sm_80")
    assert ampere.report["shared_bytes"] > 99 * 1024

    matmul = rd.load(tmp_path / "matmul.rdl")
    for chip in (HOPPER, *OTHER_TARGETS, "sm_86"):
        for depth in (200, 67):  # the second takes the general variant
            a, b = normal((70, depth), bfloat16), normal((depth, 264), bfloat16, 1)
            with rd.emulate(chip, sanitize=True, sms=2):
                assert_formula(matmul(a, b), np.matmul, a, b)

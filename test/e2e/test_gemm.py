"""GEMMs are right for every shape, type, operand order, tile and mapping."""

import itertools

import pytest
from gemms import COLUMNS, ROWS, TRANSPOSED, UNALIGNED, Gemm
from harness import (
    EXAMPLES,
    HOPPER,
    TARGET,
    Output,
    assert_clean_and_specialized,
    assert_same_bits,
    normal,
)

MATMUL = EXAMPLES / "matmul.mlir"
SHAPES = [(1, 8, 16), (200, 520, 328), (129, 257, 511), (328, 520, 136), (200, 264, 0)]

# Rows of a multiple of 16 bytes in either order, and a partial tile on every axis.
ALIGNED = (200, 264, 136)
ODD = (67, 131, 77)
THREE_STAGES = pytest.param(
    {"stages": 3}, marks=pytest.mark.skipif("TARGET == 'gfx942'", reason="64 KB hold one slot")
)


def name(value):
    if isinstance(value, dict):
        return ",".join(f"{key}={name(entry)}" for key, entry in value.items())
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


@pytest.mark.parametrize("shape", SHAPES, ids=name)
def test_shapes_on_the_interpreter(load, shape):
    Gemm().check(load(MATMUL), "interpreter", shape)


@pytest.mark.parametrize("sms", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES, ids=name)
def test_shapes_on_the_emulator(load, shape, sms):
    first, *others = (
        Gemm().check(load(MATMUL), "emulator", shape, sms=sms, seed=seed) for seed in (1, 2, 3)
    )
    for other in others:
        assert_same_bits(other, first)


@pytest.mark.parametrize("shape", [(0, 264, 64), (200, 0, 64)], ids=name)
def test_empty_output(load, device, shape):
    Gemm().check(load(MATMUL), device, shape)


def test_source_runs_without_a_separate_compile(load):
    matmul = load(MATMUL)
    arguments = normal((8, 16), "bf16", 1), normal((16, 8), "bf16", 2), Output((8, 8), "bf16")
    direct = matmul.run("emulator", *arguments, precompiled=False)
    assert_same_bits(direct, matmul.run("emulator", *arguments))


@pytest.mark.parametrize("sms", [1, 2])
@pytest.mark.parametrize("mapping", [{}, {"stages": 2}, THREE_STAGES], ids=name)
def test_every_trip_count(load, mapping, sms):
    # A block takes several tiles, so each tile starts at another slot and phase of the ring.
    matmul = load(MATMUL, **mapping)
    depth = max(ring["depth"] for ring in matmul.report["rings"])
    if TARGET == "gfx942":  # its tiles wait in registers on their way to the ring
        depth += max(step["stage"] for step in matmul.report["loops"][0]["steps"])
    assert depth >= 2
    for trips in range(2 * depth + 2):
        shape = (136, 520, max(0, 64 * trips - 8))
        Gemm().check(matmul, "emulator", shape, sms=sms, seed=trips)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize(
    "a,b",
    [
        (ROWS, ROWS),
        *[(a, b) for t in (COLUMNS, TRANSPOSED) for a, b in [(t, ROWS), (ROWS, t), (t, t)]],
    ],
)
def test_operand_orders(load, device, dtype, a, b):
    gemm = Gemm(dtype, dtype, a=a, b=b)
    kernel = load(gemm.source)
    gemm.check(kernel, device, ALIGNED)
    if device == "emulator":
        assert_clean_and_specialized(kernel.report)
        gemm.check(kernel, device, ODD)


@pytest.mark.parametrize("dtype,out_dtype", [("bf16", "f32"), ("f16", "bf16")])
def test_output_types(load, device, dtype, out_dtype):
    gemm = Gemm(dtype, out_dtype)
    gemm.check(load(gemm.source), device, ALIGNED)


@pytest.mark.parametrize("shape", [(136, 264, 67), (136, 261, 72), (1, 1, 1), (3, 5, 7)], ids=name)
def test_unaligned_arrays_take_the_general_variant(load, shape):
    Gemm().check(load(MATMUL), "emulator", shape)


def test_array_of_another_order_takes_the_general_variant(load):
    Gemm(a=COLUMNS, b=COLUMNS).check(load(MATMUL), "emulator", ALIGNED)


@pytest.mark.parametrize(
    "operand,shape", [("a", (200, 264, 331)), ("b", (200, 264, 328)), ("c", ALIGNED)], ids=name
)
def test_one_array_declared_unaligned(load, device, operand, shape):
    gemm = Gemm(**{operand: UNALIGNED})
    gemm.check(load(gemm.source), device, shape)


@pytest.mark.hopper
def test_losing_tma_is_reported_at_its_line(load):
    source = Gemm(a=UNALIGNED).source
    [fallback] = load(source).report["fallbacks"]
    assert "tile.load %a" in source.splitlines()[fallback["line"] - 1]
    assert fallback["reason"]


@pytest.mark.parametrize(
    "tile", [(192, 176, 48), (64, 8, 16), (100, 72, 40), (64, 512, 32), (256, 128, 32)], ids=name
)
def test_tile_extents(load, device, tile):
    gemm = Gemm(tile=tile)
    m, n, k = tile
    for shape in [(2 * m + 8, n + 8, 3 * k + 8), (m + 1, n + 3, k + 5)]:
        gemm.check(load(gemm.source), device, shape)


@pytest.mark.hopper
def test_tile_too_small_to_share_is_not_multicast(load):
    gemm = Gemm(tile=(64, 72, 64), b=TRANSPOSED)
    kernel = load(gemm.source, cluster=2)
    for seed in range(4):
        gemm.check(kernel, "emulator", (264, 80, 1416), seed=seed)


MAPPINGS = [
    {"stages": 1},
    {"stages": 2},
    THREE_STAGES,
    {"cluster": 1},
    pytest.param({"cluster": 2}, marks=pytest.mark.hopper),
    {"persistent": False},
    {"persistent": False, "cluster": 1},
    {"order": 1},
    {"order": 3},
    {"specialize": False},
    {"specialize": False, "persistent": False, "cluster": 1, "stages": 2},
]


def assert_mapping_keeps_the_bits(load, gemm, source, mapping):
    shape = (328, 520, 328)
    expected = gemm.check(load(source), "emulator", shape)
    for sms in (1, 3):
        actual = gemm.check(load(source, **mapping), "emulator", shape, sms=sms, seed=sms)
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("mapping", MAPPINGS, ids=name)
def test_mapping_keeps_the_bits(load, mapping):
    assert_mapping_keeps_the_bits(load, Gemm(), MATMUL, mapping)


@pytest.mark.parametrize("groups", [1, 2])
def test_groups_keep_the_bits(load, groups):
    # One group cannot hold the example's accumulator.
    gemm = Gemm(tile=(128, 128, 64))
    assert_mapping_keeps_the_bits(load, gemm, gemm.source, {"groups": groups})
    threads = load(gemm.source, groups=groups).report["threads"]
    assert threads == (256 if TARGET.startswith("gfx") else 128) * (
        groups + {HOPPER: 1, "sm_100a": 2}.get(TARGET, 0)
    )


@pytest.mark.hopper
def test_mapping_is_obeyed(load):
    def rings(key, **mapping):
        return [ring[key] for ring in load(MATMUL, **mapping).report["rings"]]

    assert max(rings("depth", stages=2)) == 2
    assert max(rings("depth", stages=3)) == 3
    assert any(rings("multicast", cluster=2))
    assert not any(rings("multicast", cluster=1))
    assert load(MATMUL, specialize=False).report["threads"] < load(MATMUL).report["threads"]


@pytest.mark.slow
@pytest.mark.hopper
@pytest.mark.parametrize(
    "mapping",
    [
        dict(zip(["groups", "stages", "cluster", "persistent", "specialize"], values, strict=True))
        for values in itertools.product([1, 2], [2, 5], [1, 2], [False, True], [False, True])
    ],
    ids=name,
)
def test_mapping_sweep(load, mapping):
    gemm = Gemm(tile=(128, 128, 64))
    assert_mapping_keeps_the_bits(load, gemm, gemm.source, mapping)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", list(itertools.product([1, 128, 385], [8, 255, 776], [8, 64, 1000])), ids=name
)
def test_shape_sweep(load, shape):
    for seed in range(10):
        Gemm().check(load(MATMUL), "emulator", shape, sms=1 + seed % 5, seed=seed)

"""The library's machine code for Ampere and AMD, and its use of the banks on every target."""

import functools
import itertools
from collections import Counter

import pytest
from attending import operands
from harness import BIN, HOPPER, OTHER_TARGETS
from support import bfloat16, normal

import raddle as rd
from benchmarks.comparison import read_loops

AMD = pytest.mark.parametrize("target", ["gfx942", "gfx950"])
MATRIX = rd.Spec((8192, 8192), rd.bfloat16)
slow = pytest.mark.slow


@functools.cache
def gemm(target):
    [kernel] = rd.compile(rd.ops.matmul, MATRIX, MATRIX, target=target)
    return kernel


def assert_no_spill(kernel):
    __tracebackhide__ = True
    assert kernel.report["spill_bytes"] == 0
    assert not any(loop.spill_accesses for loop in read_loops(BIN, kernel.binary))


def phases(loop):
    """The opcodes between each barrier of a trip and the next, which may be in the next trip."""
    opcodes = [instruction.opcode for instruction in loop.instructions]
    start = opcodes.index("s_barrier")
    groups = itertools.groupby(opcodes[start:] + opcodes[:start], "s_barrier".__eq__)
    return [list(phase) for is_barrier, phase in groups if not is_barrier]


@AMD
def test_the_gemm_alternates_compute_and_memory_phases(target):
    def kinds(phase):
        letters = {"v_mfma": "C", "ds_": "M", "buffer_": "M", "global_": "M"}
        return {kind for start, kind in letters.items() for op in phase if op.startswith(start)}

    [loop] = read_loops(BIN, gemm(target).binary)
    found = list(map(kinds, phases(loop)))
    assert len(found) == loop.block_barriers >= 4
    assert found in ([{"C"}, {"M"}] * (len(found) // 2), [{"M"}, {"C"}] * (len(found) // 2))
    for phase in phases(loop):
        assert ("s_setprio" in phase) == (kinds(phase) == {"C"})


@AMD
def test_the_gemm_has_eight_waves_that_take_turns(target):
    report = gemm(target).report
    assert report["threads"] == 8 * 64
    [loop] = report["loops"]
    dots = sorted((s["start"], s["group"]) for s in loop["timeline"] if s["unit"] == "matrix")
    turns = [group for group, _ in itertools.groupby(group for _, group in dots)]
    assert turns[:4] == [0, 1, 0, 1]


@pytest.mark.parametrize("target", [*OTHER_TARGETS, "sm_86"])
def test_the_gemm_takes_no_fallback(target):
    assert gemm(target).report["fallbacks"] == []
    assert_no_spill(gemm(target))


@pytest.mark.parametrize("target", [*OTHER_TARGETS, pytest.param("sm_86", marks=slow)])
@pytest.mark.parametrize(
    ("size", "causal"),
    [
        pytest.param(*case, marks=() if case == (128, True) else slow)
        for case in itertools.product((64, 96, 128, 192, 256), (False, True))
    ],
)
def test_attention_does_not_spill(target, size, causal):
    x = rd.Spec((2, 4096, 16, size), rd.bfloat16)
    [kernel] = rd.compile(rd.ops.attention, x, x, x, causal=causal, target=target)
    assert kernel.report["fallbacks"] == []
    assert_no_spill(kernel)


@slow
@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")  # for a type that the chip lacks
@pytest.mark.parametrize("target", [*OTHER_TARGETS, "sm_86"])
@pytest.mark.parametrize(
    ("call", "dtype", "shapes", "options"),
    [
        *(
            ("matmul", dtype, [(4096, 4096)] * 2, {})
            for dtype in (rd.float16, rd.float32, rd.int8, rd.float8_e4m3fn, rd.float8_e4m3fnuz)
        ),
        *(("matmul", rd.bfloat16, [(m, 4096), (4096, 4096)], {}) for m in (16, 128)),
        ("matmul", rd.bfloat16, [(4096, 4096)] * 2, {"activation": "gelu"}),
        ("matmul", rd.bfloat16, [(4096, 4096)] * 2, {"out_dtype": rd.float32}),
        ("attention", rd.float16, [(2, 4096, 16, 256)] * 3, {"softcap": 30, "window": (9, 9)}),
        *(("softmax", rd.float32, [(4096, n)], {}) for n in (256, 8192, 100000)),
        *(("layer_norm", rd.float32, [(4096, n), (n,), (n,)], {}) for n in (256, 8192, 100000)),
        *(("topk", rd.float32, [(4096, n)], {"k": k}) for n, k in ((1024, 8), (9000, 1024))),
    ],
    ids=str,
)
def test_other_calls_do_not_spill(target, call, dtype, shapes, options):
    specs = [rd.Spec(shape, dtype) for shape in shapes]
    kernels = rd.compile(getattr(rd.ops, call), *specs, **options, target=target)
    assert {kernel.report["spill_bytes"] for kernel in kernels} == {0}


def multiply(trips):
    rd.ops.matmul(normal((256, 64 * trips), bfloat16), normal((64 * trips, 256), bfloat16, 1))


def attend(trips):
    rd.ops.attention(*operands(128, 128 * trips, 128, bfloat16, heads=1), causal=True)


@pytest.mark.parametrize("target", [HOPPER, *OTHER_TARGETS])
@pytest.mark.parametrize("call", [multiply, attend])
def test_the_main_loop_has_no_bank_conflict(target, call):
    """What a longer loop adds to the counts is the loop's."""

    def count(trips):
        with rd.emulate(target, sms=1, bank_conflicts=True) as accesses:
            call(trips)
        conflicts = Counter({(each.opcode, each.code_line): each.conflicts for each in accesses})
        return conflicts, sum(each.wavefronts for each in accesses)

    (few, short), (many, long) = count(4), count(8)
    assert many - few == Counter()
    # With roles, only TMA and the matrix unit touch shared memory in the loop. Blackwell's
    # attention also sends each row's decay to another role.
    assert (long > short) == (target != HOPPER and (target, call) != ("sm_100a", multiply))

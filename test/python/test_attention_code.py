"""Attention's solved schedule, and what ptxas leaves of it in the disassembly."""

import functools
import inspect
import os

import pytest
from harness import BIN, assert_clean_and_specialized
from hosting import run_program, write_program
from support import example

import raddle as rd
from benchmarks.comparison import read_loops

both = pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
# An H100's tensor cores do this many 16-bit multiply-adds in a cycle.
TENSOR_RATE = 2048


def spec(size):
    """Long enough for the library to take its widest tiles."""
    return rd.Spec((1, 16384, 32, size), rd.bfloat16)


@functools.cache
def compiled(size, causal):
    q, k, v = (spec(size) for _ in range(3))
    [kernel] = rd.compile(rd.ops.attention, q, k, v, causal=causal, target="sm_90a")
    return kernel


@functools.cache
def loops(size, causal):
    return read_loops(BIN, compiled(size, causal).binary)


@both
def test_the_period_is_the_tensor_cores_bound(causal):
    [loop] = compiled(128, causal).report["loops"]
    multiply_adds = 2 * 128 * (128 if causal else 176) * 128
    assert loop["ii"] == loop["lower_bound"] == multiply_adds // TENSOR_RATE
    assert loop["optimal"] and loop["limit"] == "matrix"


@both
def test_every_exponential_lies_between_the_waits_for_the_two_dots(causal):
    assert loops(128, causal)
    for loop in loops(128, causal):
        waits = [i.leaves_in_flight for i in loop.instructions if i.leaves_in_flight is not None]
        assert waits == [1, 0]
        scores_of_a_thread = (128 if causal else 176) // 2
        assert loop.overlapped_exponentials == loop.exponentials >= scores_of_a_thread


@both
def test_the_steady_state_is_short(causal):
    steady = loops(128, causal)[0]
    assert len(steady.instructions) * 2_097_152 / steady.multiply_adds <= 480


@both
@pytest.mark.parametrize(
    "size", [64, 128, 256, *(pytest.param(d, marks=pytest.mark.slow) for d in (96, 192))]
)
def test_nothing_spills_or_is_serialized(size, causal):
    assert_clean_and_specialized(compiled(size, causal).report)
    assert [loop.spill_accesses for loop in loops(size, causal)] == [0] * len(loops(size, causal))


def test_two_compiles_give_the_same_bytes(tmp_path):
    program = """
        import pathlib, sys
        import raddle as rd

        q, k, v = (rd.Spec((1, 16384, 32, 128), rd.bfloat16) for _ in range(3))
        [kernel] = rd.compile(rd.ops.attention, q, k, v, causal=True, target="sm_90a")
        pathlib.Path(sys.argv[1]).write_bytes(kernel.binary)
    """
    ours = compiled(128, True).binary
    environment = os.environ | {"RADDLE_CACHE_DIR": str(tmp_path / "other")}
    run_program(
        write_program(tmp_path / "again.py", program), tmp_path / "k.cubin", env=environment
    )
    assert (tmp_path / "k.cubin").read_bytes() == ours


def test_the_example_gets_the_librarys_schedule():
    def schedule(kernel):
        [loop] = kernel.report["loops"]
        # They spell the mask and the scale differently, which changes only the lighter steps.
        steps = [
            (step["op"], step["role"], step["stage"], step.get("turn"))
            for step in loop["steps"]
            if step["op"] in ("fetch", "mma", "wait", "reduce", "exp2", "truncf")
        ]
        rings = [(ring["depth"], ring["bytes"]) for ring in kernel.report["rings"]]
        return loop["ii"], steps, kernel.report["roles"], rings

    attention = example("attention")
    assert len(inspect.getsourcelines(attention.__wrapped__)[0]) <= 30
    arrays, lse = [spec(128) for _ in range(4)], rd.Spec((1, 32, 16384), rd.float32)
    [kernel] = rd.compile(attention, *arrays, lse, 0.1, D=128, target="sm_90a")
    assert_clean_and_specialized(kernel.report)
    assert schedule(kernel) == schedule(compiled(128, True))
    steady = read_loops(BIN, kernel.binary)[0]
    assert steady.overlapped_exponentials == steady.exponentials > 0

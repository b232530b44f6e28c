"""Any valid schedule gives the sequential result, whatever the trip count."""

import random

import numpy as np
import pytest
from builder import kernel
from harness import Output, small_integers
from language import BF16, F32, A, B, C, add_product, tiles_of
from numpy.testing import assert_array_equal

STEPS = {
    "load_k": [],
    "load_v": [],
    "scores": ["load_k"],
    "clamp": ["scores"],
    "row_sums": ["clamp"],
    "mix": ["clamp", "load_v"],
}


def random_schedule(rng, computers):
    """Places under which each step follows those that it needs."""
    orders = rng.sample(range(len(STEPS)), len(STEPS))
    places = {}
    for (step, needs), order in zip(STEPS.items(), orders, strict=True):
        ready = [places[other]["stage"] + (places[other]["order"] > order) for other in needs]
        places[step] = {
            "role": rng.choice(computers) if needs else rng.choice([0, 0, computers[0]]),
            "stage": max(ready, default=0) + (rng.random() < 0.2),
            "order": order,
        }
    return places


def two_dots(groups, places):
    """o = relu(q @ k.T) @ v and the row sums of the relu, 32 keys at a time."""

    @kernel(q=BF16, k=BF16, v=BF16, o=F32)
    def two_dots(t, q, k, v, o):
        t.roles(*groups)
        rows = 64 * groups[-1]
        with tiles_of(t, q, [rows]) as [m]:
            x = q.load([m, 0], [rows, 32])

            def trip(n, acc, total):
                y = k.load([n, 0], [32, 32]).at(**places["load_k"])
                z = v.load([n, 0], [32, 32]).at(**places["load_v"])
                p = x.dot(y.transpose()).at(**places["scores"]).maximum(0).at(**places["clamp"])
                total += p.reduce("sum", 1).at(**places["row_sums"])
                return p.to("bf16").dot(z, acc).at(**places["mix"]), total

            acc, total = t.loop(0, k.dim(0), 32, trip, t.zeros([rows, 32]), t.zeros([rows]))
            o.store([m, 0], acc + total.broadcast([rows, 32], [1]))

    return two_dots


def check_two_dots(program, trip_counts):
    q = small_integers((300, 32), 1)
    for trips in trip_counts:
        keys = max(32 * trips - 5, 0)
        k, v = small_integers((keys, 32), 2), small_integers((keys, 32), 3)
        p = np.maximum(q @ k.T, 0)
        assert p.max(initial=0) <= 256  # exact in bf16
        actual = program.run("emulator", q, k, v, Output(q.shape, "f32"), seed=trips)
        assert_array_equal(actual, p @ v + p.sum(1, keepdims=True))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 60))]
)
def test_random_schedule(load, seed):
    groups = [[1, 2], [1, 1, 1], [1, 1, 1, 1], [1, 2, 2]][seed % 4]
    places = random_schedule(random.Random(seed), range(1, len(groups)))
    check_two_dots(load(two_dots(groups, places)), range(7))


def test_turn_passes_from_role_to_role(load):
    places = {step: {} for step in STEPS} | {
        "scores": {"role": 1, "stage": 0, "order": 1, "turn": 0},
        "mix": {"role": 2, "stage": 1, "order": 2, "turn": 0},
        "clamp": {"role": 1, "stage": 0, "order": 3},
    }
    program = load(two_dots([1, 2, 2], places))
    assert len(program.report["roles"]) == 3
    check_two_dots(program, range(5))


def test_epilogue_in_the_next_step_of_the_grid(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def late_store(t, a, b, c):
        with tiles_of(t, c, [64, 64]) as [m, n]:
            acc = add_product(a, b, m, n, 0, t.zeros([64, 64])).at(stage=0, order=0)
            c.store([m, n], acc)
            t.place(stage=1, order=1)

    assert_array_equal(load(late_store).run("emulator", A, B, C), A[:, :64] @ B[:64])


def test_accumulators_that_change_places_do_not_stay_in_flight(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def swap(t, a, b, c):
        with tiles_of(t, c, [128, 64]) as [m, n]:

            def trip(k, first, second):
                return second, add_product(a, b, m, n, k, first)

            first, _ = t.loop(0, a.dim(1), 64, trip, t.zeros([128, 64]), t.zeros([128, 64]))
            c.store([m, n], first)

    program = load(swap)
    assert program.report["fallbacks"] == []
    assert_array_equal(program.run("emulator", A, B, C), A[:, 64:128] @ B[64:128])


def test_two_dots_in_different_stages_start_from_one_accumulator(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def fork(t, a, b, c):
        with tiles_of(t, c, [128, 64]) as [m, n]:

            def trip(k, trunk, _):
                x, y = a.load([m, k], [128, 64]), b.load([k, n], [64, 64])
                return x.dot(y, trunk).at(stage=0, order=1), x.dot(y, trunk).at(stage=1, order=0)

            def twice(_, *carried):
                return t.loop(0, a.dim(1), 64, trip, *carried)

            trunk, branch = t.loop(0, 2, 1, twice, t.zeros([128, 64]), t.zeros([128, 64]))
            c.store([m, n], trunk + branch)

    assert_array_equal(load(fork).run("emulator", A, B, C), 4 * (A @ B))


def test_consecutive_loops_share_a_ring(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def in_two_parts(t, a, b, c):
        with tiles_of(t, c, [128, 256]) as [m, n]:

            def trip(k, acc):
                return add_product(a, b, m, n, k, acc)

            head = t.loop(0, 64, 64, trip, t.zeros([128, 256]))
            c.store([m, n], t.loop(64, a.dim(1), 64, trip, head))

    program = load(in_two_parts)
    assert [ring["depth"] for ring in program.report["rings"]] == [4]
    assert_array_equal(program.run("emulator", A, B, C, sms=1), A @ B)


def test_scalar_condition_leaves_the_dot_in_flight(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def clamped(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as [m, n]:

            def trip(k, acc):
                return add_product(a, b, m, n, t.branch(k < 64, lambda: k + 64, lambda: k), acc)

            c.store([m, n], t.loop(0, a.dim(1), 64, trip, t.zeros([128, 128])))

    program = load(clamped)
    assert program.report["fallbacks"] == []
    assert "wait_group.sync.aligned 1" in program.ptx.read_text()
    expected = A[:, 64:] @ B[64:] + A[:, 64:128] @ B[64:128]
    assert_array_equal(program.run("emulator", A, B, C), expected)


def test_loads_that_depend_on_the_previous_trip_do_not_run_ahead(load):
    @kernel(a=BF16, b=BF16, c=F32)
    def chase(t, a, b, c):
        with tiles_of(t, c, [64, 64]) as [m, n]:

            def trip(k, acc, at):
                acc = add_product(a, b, m, n, at, acc)

                def save():
                    c.store([m, n], acc)
                    return at + 64

                return acc, t.branch(k < 999, save, lambda: at)

            t.loop(0, a.dim(1), 64, trip, t.zeros([64, 64]), t.value(0))

    program = load(chase, specialize=False)
    assert any("do not run ahead" in each["reason"] for each in program.report["fallbacks"])
    assert_array_equal(program.run("emulator", A, B, C), A @ B)

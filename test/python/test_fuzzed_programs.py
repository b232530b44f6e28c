"""The programs with which the fuzzer has found faults, as it shrank them."""

from scripts.fuzz.checking import check

HEAD = """\
def kernel(x0: rd.Array, x1: rd.Array, x2: rd.Array, rows: rd.Array, steps: rd.Array,
           out: rd.Array, kept: rd.Array, shared: rd.Array, edges: rd.Array, count: int):
    for g, h in rd.grid(out.shape[:2]):
        results, own = out[g, h], kept[g, h]"""


def run(target, body, *dtypes, shape=(144, 272), transposed=(), seed=0, passes=(), **mapping):
    inputs = [(dtype, shape, i in transposed) for i, dtype in enumerate((dtypes * 4)[:4])]
    options = {"seed": seed, "target": target, "passes": passes, "mapping": mapping}
    outcome = check(HEAD + body, inputs, (2, 1), **options)
    assert outcome.refusal is None


def test_roles_many_short_periods_apart():
    body = """
        sum = rd.zeros((64, 16))
        sum += x0.load((g * 64, h * 16), (64, 64)) @ x1.load((steps[1] * 8, 0), (16, 64)).T
        own.store((0, 0), x1.load((0, h * 16), (16, 8)).T)
        results[4].store((0, 0), own.load((0, 0), (8, 16)))
        results[0].store((0, 0), sum)"""
    run("sm_100a", body, "int8")


def test_integers_become_floats_of_8_bits_at_once():
    body = """
        x = x0.load((g, 0), (32, 8)) * 97
        results[0].store((0, 0), x.astype(rd.float8_e4m3fn))
        results[1].store((0, 0), abs(x * 300).astype(rd.uint32).astype(rd.float8_e5m2fnuz))"""
    run("sm_80", body, "int32", passes=["canonicalize"])


def test_gathered_rows_are_fetched_before_the_other_operand():
    body = """
        sum = rd.zeros((64, 16))
        for _ in range(g, count):
            for i in range(rd.max(steps.load(g, 2))):
                a = x0.load((i * 64, i * 32), (64, 32))
                picked = rows.load(steps[1] * 8, 32, -1)[:, None]
                sum += a @ x1.gather((picked, i * 16 + rd.arange(16)))
                least = rd.min(x0.load((0, 0), (32, 16)).astype(rd.float32), 0, keepdims=True)
                t = least + x2.load((i * 32, i * 16), (32, 16)).astype(rd.float32)
                shared.add((0, 0), t)
                edges[g, h].store((-3, -16), t)
        results[0].store((0, 0), sum)"""
    run("sm_90a", body, "bfloat16", "bfloat16", "bfloat16", "bool")


def test_a_bound_from_a_tile_keeps_its_loop_in_one_role():
    body = """
        sum = rd.zeros((48, 16))
        t = x0.load((g * 16 - 5, -5), (16, 16)) * x0.load((g * 16, 0), (16, 16)).T
        for i in range(rd.max(steps.load(g, 2))):
            if steps[i] == 2:
                break
            sum += x0.load((0, i * 16), (48, 16)).reshape((16, 48)).T.astype(rd.float32)
        sum += x0.load((steps[1] * 8, 0), (48, 16)) @ x1[steps[0] * 8 : 120].load((0, 0), (16, 16))
        results[3].add((0, 0), t.astype(rd.float32))
        results[0].store((0, 0), sum)"""
    run("sm_100a", body, "bfloat16", transposed=[0])

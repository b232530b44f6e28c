"""The programs with which the fuzzer has found faults, as it shrank them."""

from scripts.fuzz.checking import check

HEAD = """\
def kernel(x0: rd.Array, x1: rd.Array, x2: rd.Array, rows: rd.Array, steps: rd.Array,
           out: rd.Array, kept: rd.Array, shared: rd.Array, count: int):
    for g, h in rd.grid(out.shape[:2]):
        results, own = out[g, h], kept[g, h]"""


def run(target, body, *dtypes, shape=(144, 272), grid=(2, 1), seed=0, passes=(), **mapping):
    inputs = [(dtype, shape, False) for dtype in (dtypes * 3)[:3]]
    options = {"seed": seed, "target": target, "passes": passes, "mapping": mapping}
    outcome = check(HEAD + body, inputs, grid, **options)
    assert outcome.refusal is None


def test_roles_many_short_periods_apart():
    body = """
        sum = rd.zeros((8, 40))
        for i in range(3):
            sum += x0.load((i * 40, 0), (40, 8)).T @ x1.load((i * 40, -5), (40, 40))
        results[1].store((0, 0), sum)"""
    run("sm_100a", body, "bfloat16", shape=(131, 77))


def test_integers_become_floats_of_8_bits_at_once():
    body = """
        x = x0.load((g, 0), (32, 8)) * 97
        results[0].store((0, 0), x.astype(rd.float8_e4m3fn))
        results[1].store((0, 0), abs(x * 300).astype(rd.uint32).astype(rd.float8_e5m2fnuz))"""
    run("sm_80", body, "int32", passes=["canonicalize"])

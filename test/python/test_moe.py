"""Routing, the grouped product and the layer, against NumPy in float64."""

import re
import runpy

import numpy as np
import pytest
from experts import assert_layer, make_layer
from harness import ROOT, TARGET
from support import assert_equal, assert_formula, bfloat16, descending_order, each, normal

import raddle as rd
from raddle.ops._grouping import sort_by_expert

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return e / e.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# The tokens, the experts and k, then the logits' type and whether to renormalize.
ROUTES = [
    (33, 192, 8, "bfloat16", True), (1, 8, 2, "float32", False), (0, 8, 2, "float32", False),
    (5, 1000, 20, "float16", True), (3, 4, 4, "float32", True), (3, 4, 0, "float32", True),
]  # fmt: skip


@each("case", ROUTES, emulated=ROUTES[:3])
def test_softmax_routing(device, case):
    tokens, experts, k, dtype, renormalize = case
    logits = (normal((tokens, experts)) * 2).astype(dtype)  # bfloat16 has many ties
    weights, ids = rd.ops.moe_route(logits, k, renormalize=renormalize)
    assert (weights.dtype, ids.dtype) == (np.float32, np.int32)
    assert_equal(ids, descending_order(np.float32(logits))[:, :k])
    exact = np.take_along_axis(softmax(np.float64(logits)), ids, 1)
    # The language's exp is an approximation, within a few units in the last place.
    np.testing.assert_allclose(weights, exact / (exact.sum(1)[:, None] if renormalize else 1), 1e-6)


@each("case", [(256, 8, 4, 8), (60, 3, 2, 5), (4, 4, 2, 2)], emulated=[(256, 8, 4, 8)])
def test_grouped_sigmoid_routing(device, case):
    experts, groups, top_groups, k = case
    # A bias below -1 tells masking with -inf from masking with 0.
    logits, bias = normal((33, experts)), normal(experts, seed=1) / 4 - 2
    options = {"bias": bias, "groups": groups, "top_groups": top_groups, "scale": 2.5}
    weights, ids = rd.ops.moe_route(logits, k, scoring="sigmoid", **options)

    scores = sigmoid(np.float64(logits))
    merit = (scores + bias).reshape(33, groups, -1)
    losers = descending_order(np.sort(merit)[..., -2:].sum(-1))[:, top_groups:]
    np.put_along_axis(merit, losers[..., None], -np.inf, 1)
    assert_equal(ids, descending_order(merit.reshape(33, -1))[:, :k])
    chosen = np.take_along_axis(scores, ids, 1)
    np.testing.assert_allclose(weights, 2.5 * chosen / chosen.sum(1, keepdims=True), 1e-6)


@pytest.mark.parametrize("options", [{}, {"scoring": "sigmoid", "groups": 2, "top_groups": 2}])
def test_any_logits_give_distinct_experts(interpreter, options):
    logits = np.float32([[-np.inf] * 6, [np.nan] * 6, [0, -np.inf, -200, -150, np.inf, 1]])
    _, ids = rd.ops.moe_route(logits, 6, **options)
    assert_equal(np.sort(ids), np.tile(np.arange(6), (3, 1)))


@rd.function
def sort(ids, experts):
    tokens, rows, tiles = sort_by_expert(ids, experts, 16)
    return tokens, rows, *tiles


@each("tokens", [5, 400, 900], emulated=[400, 900])
def test_the_sort_is_stable(device, tokens):
    ids = np.random.default_rng(0).integers(-2, 72, (3, tokens)).T
    ids[::2, 0] = 7
    order, rows, table, [count] = sort(ids, 70)
    flat = ids.ravel()
    slots = [slot for slot in np.argsort(flat, kind="stable") if 0 <= flat[slot] < 70]
    assert_equal(order[: len(slots)], np.array(slots) // 3)
    expected = np.full(flat.size, -1)
    expected[slots] = np.arange(len(slots))
    assert_equal(rows.ravel(), expected)
    ends = np.searchsorted(flat[slots], np.arange(71))
    tiles = [(e, m, ends[e + 1]) for e in range(70) for m in range(ends[e], ends[e + 1], 16)]
    assert_equal(table[:count, :3], tiles)


# The tokens, H, I, the experts and k.
LAYERS = [
    (33, 136, 72, 8, 2), (1, 136, 72, 8, 2), (0, 136, 72, 8, 2), (33, 511, 40, 4, 2),
    (33, 32, 16, 192, 3), (150, 136, 136, 2, 2),
    (70, 264, 20, 2, 1), (3, 1100, 8, 12, 11), (4, 0, 8, 2, 1), (4, 8, 0, 2, 1), (4, 8, 8, 2, 0),
]  # fmt: skip


@each("case", LAYERS, emulated=LAYERS[:6])
def test_layers(device, case):
    layer = make_layer(*case)
    assert_layer(rd.ops.moe(*layer), *layer)


GATES = [("float32", -6), ("bfloat16", -16), ("float32", -12), ("float32", 30)]


@each("case", GATES, emulated=GATES[:1])
def test_gates_far_from_zero(device, case):
    x, w1, w2, weights, ids = make_layer(16, 32, 16, 2, 1, case[0])
    # The shift is a sum's last term, so that the order of the sum matters little.
    x[:, -1], w1[:, :16, -1] = 1, case[1]
    assert_layer(rd.ops.moe(x, w1, w2, weights, ids), x, w1, w2, weights, ids)


@each("dtype", ["float16", "float32"], emulated=[])
def test_other_types_and_strides(device, dtype):
    x, w1, w2, weights, ids = make_layer(20, 40, 24, 3, 2, dtype)
    w1, w2 = (w.swapaxes(1, 2).copy().swapaxes(1, 2) for w in (w1, w2))
    layer = x[::-1], w1, w2, weights.astype(dtype), np.int64(ids).T.copy().T
    assert_layer(rd.ops.moe(*layer), *layer)


def test_all_tokens_on_one_expert_and_none_on_the_others(device):
    x, w1, w2, weights, ids = make_layer(32, 136, 72, 8, 2)
    ids[:] = 5
    w1[:5] = w2[:5] = w1[6:] = w2[6:] = np.nan
    assert_layer(rd.ops.moe(x, w1, w2, weights, ids), x, w1, w2, weights, ids)


@each("dtype", ["int32", "int64"], emulated=["int32"])
def test_ids_out_of_range_are_skipped(device, dtype):
    x, w1, w2, weights, ids = make_layer(32, 136, 72, 8, 2)
    ids, limits = ids.astype(dtype), np.iinfo(dtype)
    wrong = [-1, -2, 8, 63, 64, 65, limits.max, limits.min, limits.min + 1, 2 ** (limits.bits - 2)]
    ids[: len(wrong), 0], ids[0] = wrong, -1
    weights[: len(wrong), 0] = x[0] = np.nan
    y = rd.ops.moe(x, w1, w2, weights, ids)
    assert_layer(y, x, w1, w2, weights, ids)
    assert not y[0].any()


def test_a_token_gets_the_same_bits_whatever_the_timing_and_the_batch():
    x, w1, w2, weights, ids = make_layer(33, 136, 72, 8, 2)
    results = []
    for seed, tokens in (1, 33), (2, 33), (3, 5):
        with rd.emulate(TARGET, sms=seed + 1, seed=seed):
            results.append(rd.ops.moe(x[:tokens], w1, w2, weights[:tokens], ids[:tokens]))
    assert_equal(results[1], results[0])
    assert_equal(results[2], results[0][:5])


@pytest.mark.slow
def test_a_saved_layer_serves_any_number_of_tokens(emulator, tmp_path):
    rd.compile(rd.ops.moe, *make_layer(2, 32, 16, 8, 2), target=TARGET).save(tmp_path / "moe.rdl")
    for layer in make_layer(100, 40, 24, 5, 3), make_layer(0, 40, 24, 5, 3):
        assert_layer(rd.load(tmp_path / "moe.rdl")(*layer), *layer)


def check_groups(offsets, rows, depth=72, columns=40, dtype=np.int32):
    x = normal((rows, depth), bfloat16)
    w = normal((len(offsets) - 1, depth, columns), bfloat16, 1)
    ends = np.maximum.accumulate(np.clip(offsets, 0, rows))

    def formula(x, w):
        y = np.zeros((rows, columns), x.dtype)
        for e, own in enumerate(map(slice, ends, ends[1:])):
            y[own] = x[own] @ w[e]
        return y

    x[: ends[0]] = x[ends[-1] :] = np.nan
    assert_formula(rd.ops.grouped_matmul(x, w, np.array(offsets, dtype)), formula, x, w)


# The groups' sizes, and K.
GROUPS = {
    "empty experts": ([162, 0, 257, 46, 0, 83], 72),
    "one expert": ([0, 0, 33, 0, 0], 72),
    "one token": ([0, 1], 72),
    "no token": ([0, 0], 72),
    "K = 511": ([20, 13], 511),
    "192 experts": ([0, 0, 0, 0, 0, 1] * 32, 16),
    "no expert": ([], 8),
    "4096 experts": ([2, *[0] * 4094, 3], 8),
}


@each("case", list(GROUPS), emulated=list(GROUPS)[:6])
def test_grouped_matmul(device, case):
    sizes, depth = GROUPS[case]
    check_groups(np.cumsum([0, *sizes]), sum(sizes), depth)


@pytest.mark.parametrize(
    "offsets", [[0, 20, 5, 30, 25], [30, 20, 10, 0, -5], [-(2**31), 3, 2**31 - 1, 9, 40]], ids=str
)
def test_offsets_that_decrease_or_leave_the_array(device, offsets):
    check_groups(offsets, 32)


def test_offsets_of_64_bits_do_not_wrap(interpreter):
    check_groups([-(2**32) + 5, 3, 2**32 + 4, 7], 9, dtype=np.int64)


def test_the_code_of_the_page_runs(interpreter, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "moe.md").read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    page = runpy.run_path(str(tmp_path / "page.py"))
    assert page["y"].shape == page["x"].shape and set(page["bits"]) == {2, 4}


def test_bad_arguments_are_named(interpreter):
    names = "x", "w1", "w2", "weights", "ids"
    layer = dict(zip(names, make_layer(3, 16, 8, 4, 2), strict=True))
    for name, array in layer.items():
        with pytest.raises(ValueError, match=f"`{name}` has shape"):
            rd.ops.moe(**layer | {name: array[None]})
        with pytest.raises(ValueError, match="needs the axes"):
            rd.ops.moe(**layer | {name: array[1:]})
        with pytest.raises(TypeError, match=f"`{name}` is float64"):
            rd.ops.moe(**layer | {name: np.float64(array)})
    x, w = layer["x"], layer["w2"]
    with pytest.raises(ValueError, match=r"`offsets` has shape \(4,\), .* \[E \+ 1 = 5\]"):
        rd.ops.grouped_matmul(x, w, np.zeros(4, np.int32))
    with pytest.raises(ValueError, match="`x` has 15 columns"):
        rd.ops.grouped_matmul(x[:, 1:], w, np.zeros(5, np.int32))
    for message, k, options in [
        ("`k` is 17", 17, {}),
        ("the 4 experts to choose from", 5, {"groups": 4, "top_groups": 1}),
        ("must divide the 16 experts", 2, {"groups": 3, "top_groups": 1}),
        ("`top_groups` is 0", 0, {"groups": 4, "top_groups": 0}),
        ("given together", 2, {"groups": 4}),
        ("`scoring` is 'tanh'", 2, {"scoring": "tanh"}),
    ]:
        with pytest.raises(ValueError, match=message):
            rd.ops.moe_route(x, k, **options)
    with pytest.raises(ValueError, match="5000 experts, but the most is 4096"):
        rd.ops.moe_route(normal((1, 5000)), 2)

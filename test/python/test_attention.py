"""rd.ops.attention's options, edges and errors. The emulator has its sanitizer on."""

import numpy as np
import pytest
from attending import assert_attention, check, check_with_lse, operands
from harness import TARGET
from support import assert_equal, bfloat16, each, poisoned

import raddle as rd

slow = pytest.mark.slow

OPTIONS = {
    "plain": {},
    "causal": {"causal": True},
    "scale": {"causal": True, "scale": 0.3},
    "negative scale": {"causal": True, "scale": -0.2},
    "zero scale": {"causal": True, "scale": 0},
    "window": {"window": (150, 17)},
    "own key": {"window": (0, 0)},
    "endless window": {"window": (2**63 - 1, 2**63 - 1)},
    "causal window": {"causal": True, "window": (40, 99)},
    "left": {"window": (20, -1)},
    "right": {"window": [-1, 130]},
    "softcap": {"causal": True, "softcap": 1.5},
    "softcap and more": {"window": (70, 3), "softcap": 30, "scale": -0.25},
    "no softcap": {"causal": True, "softcap": 0.0},
}


@each(
    "name", OPTIONS, emulated=[n for n in OPTIONS if n not in ("plain", "left", "softcap and more")]
)
def test_options(device, name):
    for queries, keys in [(150, 420), (260, 140)]:
        check_with_lse(*operands(queries, keys, 128, bfloat16), **OPTIONS[name])


@pytest.mark.parametrize("size", [64, *(pytest.param(d, marks=slow) for d in (96, 192, 256))])
@pytest.mark.parametrize(
    "name", ["causal", *(pytest.param(n, marks=slow) for n in OPTIONS if n != "causal")]
)
def test_other_tiles(emulator, size, name):
    check_with_lse(*operands(230, 400, size, heads=2, kv_heads=2), **OPTIONS[name])


def test_rows_with_no_keys(device):
    o, lse = check_with_lse(*operands(300, 100, 128, bfloat16), causal=True)
    assert not o[:, :200].any()
    assert (lse[..., :200] == -np.inf).all() and np.isfinite(lse[..., 200:]).all()


@pytest.mark.parametrize("keys", [1, 127, 128, 129, 256, 257, 384, 600])
def test_every_short_trip_count(emulator, keys):
    """Several tiles to a block, so that the rings run on from one to the next."""
    check_with_lse(*operands(5, keys, 128, bfloat16, batch=2), causal=True)


def test_large_scores_do_not_overflow(emulator):
    q, k, v = operands(40, 300, 128, bfloat16)
    k[:, :130] = -abs(k[:, :130])  # the first steps lie far below the later ones
    o, _ = rd.ops.attention(abs(q), k, v, causal=True, scale=8.0, return_lse=True)
    assert_attention(o, None, abs(q), k, v, causal=True, scale=8.0)


@pytest.mark.filterwarnings("ignore:.*spills:raddle.FallbackWarning")
@pytest.mark.parametrize(("scale", "softcap"), [(1e9, None), (-1e9, 1e12)])
def test_a_huge_scale_picks_the_best_key(emulator, scale, softcap):
    q, k, v = (x[:1, :, :1] for x in operands(40, 100, 64, bfloat16))
    scores = q[0, :, 0].astype(float) @ k[0, :, 0].astype(float).T * scale
    o = rd.ops.attention(q, k, v, scale=scale, softcap=softcap)
    np.testing.assert_array_equal(o[0, :, 0], v[0, scores.argmax(1), 0])


def test_the_same_bits_under_every_seed():
    q, k, v = operands(200, 300, 128, bfloat16)
    results = set()
    for seed in range(3):
        with rd.emulate(TARGET, sanitize=True, sms=1 + seed, seed=seed):
            o, lse = rd.ops.attention(q, k, v, causal=True, return_lse=True)
        results.add(o.tobytes() + lse.tobytes())
    assert len(results) == 1


def surrounded(x):
    """A copy that is a view into NaN on every side, and what it is a view of."""
    room = poisoned(np.add(x.shape, (2, 2, 2, 16 + -x.shape[3] % 8)), x.dtype)
    view = room[1:-1, 1:-1, 1:-1, 8 : 8 + x.shape[3]]
    view[...] = x
    return view, room


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("size", [40, 59, 64], emulated=[40, 59])
def test_nothing_outside_a_view_is_read_or_written(device, size):
    for keys in (32, 96, 150):
        q, k, v = (surrounded(x)[0] for x in operands(70, keys, size, batch=2))
        o, room = surrounded(poisoned(q.shape, q.dtype))
        rd.ops.attention(q, k, v, out=o)
        assert_attention(o, None, q, k, v)
        assert np.isnan(room).sum() == room.size - o.size


def test_packed_and_head_major_arrays(device):
    q, k, v = operands(150, 150, 64, heads=2, kv_heads=2)
    check(*np.stack([q, k, v], 2).transpose(2, 0, 1, 3, 4))
    check(*(x.swapaxes(1, 2).copy().swapaxes(1, 2) for x in (q, k, v)))


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@each("layout", ["strided", "transposed", "one array"], emulated=["strided"])
def test_any_strides(device, layout):
    q, k, v = operands(70, 200, 48, batch=2)
    if layout == "strided":
        q, k, v = q[..., ::2], k[:, ::-1, :, :24], np.broadcast_to(v[:1, ..., :24], (2, 200, 1, 24))
    elif layout == "transposed":
        k, v = (x.swapaxes(1, 3).copy().swapaxes(1, 3) for x in (k, v))
    else:
        k = v = q
    check(q, k, v, causal=True)


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
def test_empty_inputs(device):
    for shape in [(0, 5, 2, 8), (1, 0, 2, 8), (1, 5, 0, 8)]:
        x = np.empty(shape, np.float16)
        o, lse = rd.ops.attention(x, x, x, return_lse=True)
        assert (o.shape, lse.shape) == (shape, (shape[0], shape[2], shape[1]))
    o, lse = rd.ops.attention(*operands(5, 0, 8), return_lse=True)
    assert_equal(o, np.zeros((1, 5, 2, 8)))
    assert_equal(lse, np.full((1, 2, 5), -np.inf))


def test_heads_of_size_zero_weigh_all_keys_alike(interpreter):
    check_with_lse(*operands(3, 7, 0), scale=1.0)
    assert rd.ops.attention(*operands(3, 7, 0)).shape == (1, 3, 2, 0)


def test_a_mapping_changes_no_bit(emulator):
    q, k, v = operands(150, 420, 128, bfloat16)
    options = {"causal": True, "return_lse": True}
    mapping = rd.Mapping(persistent=False, stages=2)
    [kernel] = rd.compile(rd.ops.attention, q, k, v, mapping=mapping, **options)
    assert kernel.report["mapping"]["persistent"] is False
    results = (rd.ops.attention(q, k, v, mapping=each, **options) for each in (mapping, None))
    for mapped, default in zip(*results, strict=True):
        assert_equal(mapped, default)


@slow
def test_a_saved_call_takes_other_lengths_and_windows(emulator):
    x = rd.Spec((8, 4096, 16, 128), rd.float16)
    saved = rd.compile(rd.ops.attention, x, x, x, scale=0.2, window=(256, 0))
    q, k, v = operands(100, 333, 128)
    assert_attention(saved(q, k, v, 50, 7), None, q, k, v, scale=0.2, window=(50, 7))
    with pytest.raises(ValueError, match=r"q.shape\[3\]"):
        saved(*operands(4, 4, 136), 50, 7)


def test_compiles_with_pytorch(interpreter):
    import torch

    def model(q, k, v):
        o, lse = rd.ops.attention(q * 2, k, v, causal=True, window=(9, -1), return_lse=True)
        return rd.ops.attention(o, k, v, scale=0.5, softcap=20.0), lse

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for queries, keys in [(5, 20), (33, 17)]:
        q, k, v = map(torch.from_numpy, operands(queries, keys, 16, heads=4, kv_heads=2))
        torch.testing.assert_close(compiled(q, k, v), model(q, k, v), rtol=0, atol=0)


def test_bad_arguments_are_named(interpreter):
    q, k, v = operands(4, 6, 8, heads=4, kv_heads=2)
    wide, three = np.zeros((1, 4, 2, 264), np.float16), np.zeros((1, 6, 3, 8), np.float16)
    for error, message, changes in [
        (TypeError, "`q` is float32", {"q": q.astype(np.float32)}),
        (TypeError, "`v` is bfloat16, but must be float16", {"v": v.astype(bfloat16)}),
        (TypeError, "'k' cannot be None", {"k": None}),
        (ValueError, "`k` has rank 3", {"k": k[0]}),
        (ValueError, "`q` has heads of size 264", {"q": wide, "k": wide, "v": wide}),
        (ValueError, "`k` has shape .* must agree", {"k": k[..., :4]}),
        (ValueError, "`k` has shape .* must agree", {"k": k.repeat(2, 0)}),
        (ValueError, "4 query heads cannot share 3", {"k": three, "v": three}),
        (ValueError, "4 query heads cannot share 0", {"k": k[:, :, :0], "v": v[:, :, :0]}),
        (ValueError, r"`v` has shape \(1, 5, 2, 8\)", {"v": v[:, 1:]}),
        (TypeError, "`causal` is 'no'", {"causal": "no"}),
        (TypeError, "`window` is 3", {"window": 3}),
        (TypeError, "`window` is", {"window": (1, 2, 3)}),
        (TypeError, "`window` is", {"window": (1.5, 0)}),
        (ValueError, r"`window` is \(-2, 0\)", {"window": (-2, 0)}),
        (TypeError, "`scale` is '1'", {"scale": "1"}),
        (ValueError, "`scale` is nan", {"scale": np.nan}),
        (ValueError, "`softcap` is -1", {"softcap": -1}),
        (ValueError, "`softcap` is inf", {"softcap": np.inf}),
        (TypeError, "`softcap` is ''", {"softcap": ""}),
        (ValueError, "'out' must have shape", {"out": np.empty_like(k)}),
        (TypeError, "'out' only if it returns one", {"out": np.empty_like(q), "return_lse": True}),
    ]:
        with pytest.raises(error, match=message):
            rd.ops.attention(**{"q": q, "k": k, "v": v} | changes)

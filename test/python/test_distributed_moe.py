"""The MoE layer under expert and tensor parallelism, against one process."""

import os
import re
import sys

import pytest
import torch
from harness import EXAMPLES, assert_within_tolerance, check_tool
from ranks import run_ranks
from sharding import Whole, on_ranks, same_bits

import raddle as rd


def answers(whole, model, layer, tokens, counts, **options):
    """Checks the layer on a batch of which rank r owns `counts[r]` tokens. Gives the own rows."""
    start = sum(counts[: whole.rank])
    own = slice(start, start + counts[whole.rank])
    rows = own if model.layout == "ep" else slice(None)
    y = model.moe(layer, *(each[rows] for each in tokens), **options)
    assert y.dtype == whole.dtype

    # The tolerance is that of the whole batch, so the other rows are filled in as exact.
    exact, plain = (whole.moe(layer, *tokens, dtype) for dtype in (torch.float64, whole.dtype))
    actual = exact.copy()
    assert y.shape == actual[rows].shape
    actual[rows] = y.double().numpy()
    assert_within_tolerance(actual, exact, plain)
    return y if model.layout == "ep" else y[own]


def across_a_switch(rank, size):
    whole = Whole(rank, size, layers=1)
    counts = (33, 1) if size == 2 else (5, 0, 1, 3)
    model, tokens = whole.shard(), whole.tokens(sum(counts))
    before = answers(whole, model, 0, tokens, counts)
    with rd.interpret():
        model.switch("tp")
    answers(whole, model, 0, tokens, counts)
    with rd.interpret():
        model.switch("ep")
    assert same_bits(answers(whole, model, 0, tokens, counts, max_tokens=max(counts)), before)


@on_ranks(2, 4)
def test_outputs_agree_across_a_switch(size):
    run_ranks(size, across_a_switch)


def awkward_batches(rank, size):
    whole = Whole(rank, size, experts=2 * size, hidden=511, intermediate=3 * size)
    counts = (33, *[1] * (size - 1))
    x, weights, ids = whole.tokens(sum(counts))
    wild = ids.long()
    wild[::2, 0], wild[::3, 1], wild[1, 0] = -1, whole.experts, 2**32 + 1
    cases = [
        ((x, weights, torch.ones_like(ids)), counts),
        ((x.T.contiguous().T, weights.half(), wild), counts),
        (whole.tokens(1), (*[0] * (size - 1), 1)),
        (whole.tokens(0), [0] * size),
    ]
    model = whole.shard(layout="tp")
    with rd.interpret():
        for tokens, shares in cases:
            answers(whole, model, 1, tokens, shares)
        answers(whole, model, 0, *cases[0], max_tokens=40)
        model.switch("ep")
        for tokens, shares in cases:
            exact = answers(whole, model, 1, tokens, shares)
            assert same_bits(answers(whole, model, 1, tokens, shares, max_tokens=33), exact)


@on_ranks(2, slow=[4])
def test_awkward_batches(size):
    """All tokens on one expert, ids out of range, strided inputs, one token and none."""
    run_ranks(size, awkward_batches)


def quantized(rank, size, options):
    whole = Whole(rank, size, layers=2, experts=size, hidden=136, intermediate=128 * size)
    model, tokens, layers = whole.build(**options), whole.tokens(size + 1), []
    with rd.interpret():
        for layer, matrices in enumerate(zip(whole.w1, whole.w2, strict=True)):
            given = {}
            for name, w in zip(("w1", "w2"), matrices, strict=True):
                if "bits" in options:
                    given[name] = rd.ops.quantize(w.mT, **options)
                    w.copy_(given[name].dequantize().mT)
                else:
                    blocks = size, *(rd.cdiv(n, 128) for n in w.shape[1:])
                    scale = 2.0 ** -torch.randint(4, 9, blocks, generator=whole.random)
                    spread = scale.repeat_interleave(128, 1).repeat_interleave(128, 2)
                    spread = spread[:, : w.shape[1], : w.shape[2]]
                    given[name] = (w / spread).to(options["weight_dtype"])
                    given[f"{name}_scale"] = scale
                    w.copy_(given[name].float() * spread)
            model.load(layer, **given)
            layers.append(given)

        def held(model):
            if "bits" in options:
                return [x for layer in (0, 1) for w in model.weights(layer) for x in w[:2]]
            return [x for layer in (0, 1) for x in (*model.weights(layer), *model.scales(layer))]

        # One process rounds the same numbers to fp8, so it is the plain implementation.
        x, weights, ids = tokens
        exact = whole.moe(1, *tokens, torch.float64)
        plain = rd.ops.moe(x, weights=weights, ids=ids, **layers[1]).double().numpy()
        before = [x.clone() for x in held(model)]
        assert_within_tolerance(model.moe(1, *tokens).double().numpy(), exact, plain)
        model.switch("tp")
        assert_within_tolerance(model.moe(1, *tokens).double().numpy(), exact, plain)
        direct = whole.build(**options, layout="tp")
        for layer, given in enumerate(layers):
            direct.load(layer, **given)
        assert all(map(same_bits, held(model), held(direct)))
        model.switch("ep")
        assert all(map(same_bits, held(model), before))


@on_ranks(2, slow=[4])
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"weight_dtype": torch.float8_e4m3fn}, id="fp8"),
        pytest.param({"bits": 3, "group_size": 64}, id="int3"),
        pytest.param(
            {"bits": 4, "group_size": 128, "exponent_bits": 2}, id="e2m1", marks=pytest.mark.slow
        ),
    ],
)
def test_quantized_experts_switch(size, options):
    run_ranks(size, quantized, options)


def under_dynamo(rank, size):
    whole = Whole(rank, size)
    model, (x, *route) = whole.shard(), whole.tokens(3)

    def step(x):
        y = model.moe(0, x + 1, *route)
        model.switch("tp" if model.layout == "ep" else "ep")
        return y * 2

    with rd.interpret():
        expected = model.moe(0, x + 1, *route) * 2
        assert same_bits(torch.compile(step, backend="eager")(x), expected)
    assert model.layout == "tp"


def test_torch_compile_breaks_its_graph_at_the_model():
    run_ranks(2, under_dynamo)


def in_a_subgroup(rank, size):
    group = torch.distributed.new_group([1, 2])
    whole = Whole(rank - 1, 2, dtype=torch.float16)
    if rank == 0:
        with pytest.raises(ValueError, match="not a member of `group`"):
            whole.shard(group=group)
        return
    with rd.interpret(), torch.inference_mode():
        model, tokens = whole.shard(group=group), whole.tokens(5, k=3)
        answers(whole, model, 1, tokens, (2, 3))
        model.switch("tp")
        answers(whole, model, 1, tokens, (2, 3))


def test_a_group_of_some_ranks():
    run_ranks(3, in_a_subgroup)


def test_the_example_switches_as_the_batch_changes(tmp_path):
    """The launcher and the ranks meet through files, so only gloo listens, on loopback."""
    launcher = [
        sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2",
        "--local-addr=127.0.0.1", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file",
        f"--rdzv-endpoint={tmp_path / 'launcher'}", f"--log-dir={tmp_path}",
    ]  # fmt: skip
    script = [EXAMPLES / "distributed" / "switching.py", f"--init-method=file://{tmp_path}/ranks"]
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
    }
    output = check_tool(*launcher, *script, env=environment).stdout
    steps = re.findall(r"a batch of (\d+) under (\w+) agrees", output)
    assert steps == [("8", "ep"), ("2", "tp"), ("1", "tp"), ("8", "ep")]

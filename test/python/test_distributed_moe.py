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

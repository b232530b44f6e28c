"""The layer and its router beside the blocks of Hugging Face transformers."""

import importlib
import sys

import numpy as np
import pytest
from harness import assert_within_tolerance
from support import assert_equal

import raddle as rd

SMALL = {"hidden_size": 136, "num_experts_per_tok": 2}
QWEN = {"num_experts": 8, "moe_intermediate_size": 72}
DEEPSEEK = {"n_routed_experts": 32, "moe_intermediate_size": 72, "n_group": 4, "topk_group": 2}
# The model's module, its classes' prefix, the block, its configuration and the route's options.
BLOCKS = {
    "Mixtral": ("mixtral", "Mixtral", "SparseMoeBlock", {"intermediate_size": 72}, {}),
    "Qwen3": ("qwen3_moe", "Qwen3Moe", "SparseMoeBlock", QWEN | {"norm_topk_prob": True}, {}),
    "Qwen3, not renormalized": (
        "qwen3_moe", "Qwen3Moe", "SparseMoeBlock", QWEN, {"renormalize": False},
    ),
    "DeepSeek-V3": (
        "deepseek_v3", "DeepseekV3", "MoE", DEEPSEEK | {"routed_scaling_factor": 2.5},
        {"scoring": "sigmoid", "groups": 4, "top_groups": 2, "scale": 2.5},
    ),
}  # fmt: skip


@pytest.fixture
def torch(monkeypatch):
    import torch

    # transformers would take the tests' module of this name for Hugging Face's package.
    monkeypatch.setitem(sys.modules, "kernels", None)
    with torch.no_grad():
        yield torch


def make_block(torch, model, prefix, kind, config):
    """In float64, with weights that bfloat16 holds exactly."""
    module = importlib.import_module(f"transformers.models.{model}.modeling_{model}")
    block = getattr(module, prefix + kind)(getattr(module, f"{prefix}Config")(**SMALL, **config))
    torch.manual_seed(0)
    for tensor in block.state_dict().values():
        tensor.normal_(std=tensor.shape[-1] ** -0.5)
    return block.bfloat16().double().eval()


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_is_reproduced(emulator, torch, name):
    *description, options = BLOCKS[name]
    block, x = make_block(torch, *description), torch.randn(33, 136).bfloat16()
    exact = block(x.double()[None])[0]
    if hasattr(block, "shared_experts"):  # a dense layer beside the routed ones
        exact -= block.shared_experts(x.double())
        options = options | {"bias": block.gate.e_score_correction_bias.float()}
    _, their_weights, their_ids = block.gate(x.double())
    plain = block.bfloat16().experts(x, their_ids, their_weights.float())

    logits = rd.ops.matmul(x, block.gate.weight.T, out_dtype=rd.float32)
    weights, ids = rd.ops.moe_route(logits, 2, **options)
    y = rd.ops.moe(x, block.experts.gate_up_proj, block.experts.down_proj, weights, ids)

    assert_equal(np.sort(ids), np.sort(their_ids))
    np.testing.assert_allclose(np.sort(weights), np.sort(their_weights), rtol=1e-5)
    assert y.dtype == torch.bfloat16
    assert_within_tolerance(*(each.double().numpy() for each in (y, exact, plain)))

"""The code of the layer's two products, at the shapes of real models."""

import itertools

import pytest
from harness import BIN, HOPPER, OTHER_TARGETS, assert_clean_and_specialized
from hosting import run_on_tritons_interpreter

import raddle as rd
from benchmarks.comparison import read_loops
from benchmarks.moe import MODELS, compile_products, count_loader


def assert_fast(kernels):
    assert len(kernels) == 2
    for kernel in kernels:
        assert_clean_and_specialized(kernel.report)
        assert kernel.report["mapping"]["persistent"]
        assert "wgmma.mma_async" in kernel.asm["ptx"]


@pytest.mark.parametrize(("model", "tokens"), [*itertools.product(MODELS, [1, 64, 512, 32768])])
def test_real_shapes_are_specialized_and_clean(model, tokens):
    assert_fast(compile_products(model, tokens))


def test_prefill_is_bound_by_the_tensor_cores():
    for kernel in compile_products("Qwen3-235B", 4096):
        [solved], [loop] = kernel.report["loops"], read_loops(BIN, kernel.binary)
        assert (solved["ii"], solved["limit"]) == (solved["lower_bound"], "matrix")
        assert loop.block_barriers == 0 and loop.normalized_length <= 100
        assert 0 < count_loader(BIN, kernel.binary) <= 150


def test_tokens_that_are_not_aligned_are_reported():
    shapes = (4, 256, 512), (4, 512, 128), (64, 2)
    rest = *(rd.Spec(shape, rd.bfloat16) for shape in shapes), rd.Spec((64, 2), rd.int32)
    kernels = rd.compile(
        rd.ops.moe, rd.Spec((64, 512), rd.bfloat16, (513, 1)), *rest, target=HOPPER
    )
    [fallback] = [each for kernel in kernels for each in kernel.report["fallbacks"]]
    assert fallback["reason"].startswith("these rows are copied an element at a time")


def test_no_token_launches_nothing():
    assert compile_products("Qwen3-30B", 0) == []


@pytest.mark.slow
def test_the_most_experts_do_not_spill():
    x, w = rd.Spec((64, 64), rd.bfloat16), rd.Spec((4096, 64, 64), rd.bfloat16)
    kernels = rd.compile(rd.ops.grouped_matmul, x, w, rd.Spec((4097,), rd.int32), target=HOPPER)
    assert [kernel.report["spill_bytes"] for kernel in kernels] == [0, 0]


FORMS = [
    pytest.param(form, tokens, id=f"{form}-{tokens}", marks=[pytest.mark.slow] * (tokens != quick))
    for form, quick in [("fp8", 32768), (4, 1), ((2, 3, 4, 8), None)]
    for tokens in (1, 512, 32768)
]


@pytest.mark.parametrize(("form", "tokens"), FORMS)
def test_quantized_experts_are_specialized_and_clean(form, tokens):
    assert_fast(compile_products("DeepSeek-V3", tokens, form=form))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["bf16", "fp8", 4])
@pytest.mark.parametrize("tokens", [1, 512, 32768])
@pytest.mark.parametrize("target", [*OTHER_TARGETS, "sm_86"])
def test_no_target_spills(target, tokens, form):
    kernels = compile_products("Qwen3-235B", tokens, target, form)
    assert [kernel.report["spill_bytes"] for kernel in kernels] == [0, 0]


@pytest.mark.slow
def test_the_kits_peers_compute_the_layer(tmp_path):
    program = """
        import torch
        from runner import moe_calls

        torch.manual_seed(0)
        w1, w2 = torch.randn(3, 256, 256).half() / 16, torch.randn(3, 256, 128).half() / 16
        for tokens in 5, 200:
            x, route = torch.randn(tokens, 256).half(), torch.rand(tokens, 3).topk(2)
            exact = moe_calls._layer(torch, torch.clone, x.double(), w1, w2, *route)
            for peer in moe_calls._triton_layer, moe_calls._grouped_mm_layer:
                y = peer(torch, x, w1, w2, *route)()
                torch.testing.assert_close(y.double(), exact, rtol=0, atol=4e-3)
    """
    run_on_tritons_interpreter(tmp_path, program)

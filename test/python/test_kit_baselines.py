"""What the kit times its kernels beside computes the same, as far as a CPU can tell."""

import contextlib
import sys

import numpy as np
import pytest
from harness import ROOT
from hosting import run_on_tritons_interpreter

sys.path.insert(0, str(ROOT / "kit"))

from catalog import KERNELS

# isort: split
from runner.formulas import FORMULAS


@pytest.mark.parametrize(
    "name",
    ["attention_d128", "attention_d128_causal", "norm_matmul", "sigmoid_attention", "chunked_scan"],
)
def test_a_baseline_agrees_with_its_formula(monkeypatch, name):
    import torch
    import torch.nn.attention as choice

    monkeypatch.setattr(choice, "sdpa_kernel", lambda _: contextlib.nullcontext())  # no cuDNN here
    [kernel] = [each for each in KERNELS if each.name == name]
    shape = (2, 24, 24, 2, 2) if name.startswith("attention") else (2, 24, 2)
    torch.manual_seed(0)
    inputs = [
        each.value * (1 if each.role == "scalar" else torch.rand(each.shape, dtype=torch.float64))
        for each in kernel.operands(*shape)
        if each.role != "output"
    ]
    formula = FORMULAS[kernel.formula]
    actual = formula.baseline(torch, *inputs)()
    actual = actual.transpose(1, 2) if formula.baseline_name == "cuDNN" else actual
    arrays = [each.numpy() if torch.is_tensor(each) else each for each in inputs]
    np.testing.assert_allclose(actual, formula.reference(np, lambda x: x, *arrays), rtol=1e-10)
    assert formula.work(*inputs) > 0


@pytest.mark.slow
def test_tritons_attention_is_right_in_its_interpreter(tmp_path):
    program = """
        import torch
        from runner.formulas import FORMULAS

        inputs = torch.randn(3, 2, 256, 2, 128, generator=torch.manual_seed(0)).half()
        for name, mask in [("full_attention", ()), ("causal_attention", (0,))]:
            formula = FORMULAS[name]
            exact = formula.reference(torch, lambda x: x, *inputs.double(), 0.1, *mask)
            for prepare in formula.rivals.values():
                actual = prepare(torch, *inputs, 0.1, *mask)()
                torch.testing.assert_close(actual.double(), exact, rtol=0, atol=2e-3)
    """
    run_on_tritons_interpreter(tmp_path, program)

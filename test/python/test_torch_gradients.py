"""Autograd through the library's calls, against PyTorch's own."""

import types

import pytest

import raddle as rd

pytestmark = pytest.mark.usefixtures("interpreter")
compiled_or_not = pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


def compiled(torch, function, compiles=True):
    torch._dynamo.reset()
    options = {"backend": "aot_eager", "fullgraph": True, "dynamic": True}
    return torch.compile(function, **options) if compiles else function


def leaves(torch, dtype, *shapes):
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def assert_gradients(torch, ours, formula, inputs):
    """At most three times the error of PyTorch's autograd on `formula` in the inputs' types."""
    __tracebackhide__ = True

    def differentiate(function, values):
        results = function(*values)
        results = results if isinstance(results, tuple) else (results,)
        draws = torch.Generator().manual_seed(1)
        given = [torch.randn(x.shape, generator=draws).bfloat16().to(x.dtype) for x in results]
        return torch.autograd.grad(results, values, given)

    exact = differentiate(formula, [x.double() for x in inputs])
    found, plain = differentiate(ours, inputs), differentiate(formula, inputs)
    for x, own, right, rough in zip(inputs, found, exact, plain, strict=True):
        assert (own.dtype, own.shape) == (x.dtype, x.shape)
        assert (own - right).abs().max() <= 3 * (rough - right).abs().max()


def causal_attention(q, k, v, scale=0.25):
    """With the log-sum-exp, for no fewer keys than queries."""
    q, k, v = (x.repeat_interleave(q.shape[-2] // x.shape[-2], -2) for x in (q, k, v))
    q, k, v = (x.transpose(-2, -3) for x in (q, k, v))
    scores = q @ k.mT * scale
    hidden = scores.new_ones(scores.shape[-2:]).triu(k.shape[-2] - q.shape[-2] + 1).bool()
    scores = scores.masked_fill(hidden, -float("inf"))
    return (scores.softmax(-1) @ v).transpose(-2, -3), scores.logsumexp(-1)


def heads(torch, *batch):
    return leaves(torch, torch.bfloat16, (*batch, 9, 4, 16), *[(*batch, 12, 2, 16)] * 2)


@compiled_or_not
def test_attention(torch, compiles):
    ours = compiled(torch, lambda *x: rd.ops.attention(*x, causal=True), compiles)
    assert_gradients(torch, ours, lambda *x: causal_attention(*x)[0], heads(torch, 2))


@pytest.mark.parametrize("used", [slice(0, 2), slice(1, 2)], ids=["both", "alone"])
def test_the_log_sum_exp_has_a_gradient(torch, used):
    q, k, v = heads(torch, 1)

    def ours(q, k):
        return rd.ops.attention(q, k, v, causal=True, return_lse=True)[used]

    assert_gradients(torch, ours, lambda q, k: causal_attention(q, k, v.to(q.dtype))[used], [q, k])


@compiled_or_not
def test_packed_attention(torch, compiles):
    offsets = torch.tensor([0, 4, 4, 9]), torch.tensor([0, 5, 6, 12])

    def formula(q, k, v):
        parts = zip(q.split([4, 0, 5]), k.split([5, 1, 6]), v.split([5, 1, 6]), strict=True)
        return torch.cat([causal_attention(*part)[0] for part in parts])

    ours = compiled(torch, lambda *x: rd.ops.attention_varlen(*x, *offsets, causal=True), compiles)
    assert_gradients(torch, ours, formula, heads(torch))


def test_a_backward_pass_runs_no_forward_one_and_obeys_the_deterministic_flag(torch):
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "raddle":
                calls.append((operator.name(), args[7:8]))
            return operator(*args, **kwargs or {})

    loss = rd.ops.attention(*heads(torch, 1)).sum()
    torch.use_deterministic_algorithms(True)
    try:
        with Recorder():
            loss.backward()
    finally:
        torch.use_deterministic_algorithms(False)
    assert calls == [("raddle::attention_backward", (True,))]


@compiled_or_not
def test_a_captured_value_must_not_change_before_the_backward_pass(torch, compiles):
    width, options = 2, types.SimpleNamespace(gain=2.0, unread=0)

    def near(s, b, h, i, j):
        return rd.where(abs(i - j) <= width, s * options.gain, -rd.inf)

    inputs = heads(torch, 1)
    ours = compiled(torch, lambda *x: rd.ops.attention(*x, score_mod=near).sum(), compiles)
    first = ours(*inputs)
    width = 3
    with pytest.raises(RuntimeError, match="that 'score_mod' reads has changed"):
        first.backward()
    second = ours(*inputs)
    options.gain = 3.0
    with pytest.raises(RuntimeError, match="that 'score_mod' reads has changed"):
        second.backward()
    third = ours(*inputs)
    options.unread = 1
    assert torch.autograd.grad(third, inputs)[0].any()


def test_attention_into_another_type(torch):
    def ours(*x):
        return rd.ops.attention(*x, causal=True, out_dtype=torch.float32)

    assert_gradients(torch, ours, lambda *x: causal_attention(*x)[0], heads(torch, 2))


def test_what_an_operator_cannot_take_is_named(torch):
    q, k, v = heads(torch, 1)
    for message, options in [
        ("'extra' takes only tensors, not float", {"extra": (2.0,)}),
        ("'extra' must be a tuple, not Tensor", {"extra": q}),
        ("'window' must be a tuple, not int", {"window": 4}),
        ("'q_scale' takes only tensors, not ndarray", {"q_scale": torch.ones(1).numpy()}),
    ]:
        with pytest.raises(TypeError, match=message):
            rd.ops.attention(q, k, v, **options)


def test_autograd_sees_that_the_result_was_written(torch):
    o = rd.ops.attention(*heads(torch, 1))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        o.mul_(2).sum().backward()


def test_attention_has_no_second_gradient(torch):
    q, k, v = heads(torch, 1)
    [dq] = torch.autograd.grad(rd.ops.attention(q, k, v).sum(), q, create_graph=True)
    with pytest.raises(NotImplementedError, match="raddle::attention_backward has no gradient"):
        dq.sum().backward()


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 9, 16), (16, 8)],
        [(9, 16), (3, 16, 8)],
        [(2, 1, 9, 16), (3, 16, 8)],
        [(2, 9, 8), (2, 8, 8)],
    ],
    ids=str,
)
def test_matmul_broadcasts(torch, shapes):
    assert_gradients(torch, rd.ops.matmul, torch.matmul, leaves(torch, torch.float16, *shapes))


@pytest.mark.parametrize("name", [None, "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"])
def test_matmul_with_a_bias_and_an_activation(torch, name):
    functional = torch.nn.functional
    others = {None: lambda x: x, "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh")}
    activation = others.get(name) or getattr(functional, name)

    def ours(a, b, bias):
        return rd.ops.matmul(a, b, bias=bias, activation=name, out_dtype=rd.float32)

    inputs = leaves(torch, torch.bfloat16, (2, 9, 8), (8, 16), (16,))
    ours = compiled(torch, ours, compiles=name == "silu")
    assert_gradients(torch, ours, lambda a, b, bias: activation(a @ b + bias), inputs)


def test_matmul_has_a_second_gradient(torch):
    a, b = (torch.randint(-3, 4, (8, 8)).float().requires_grad_() for _ in range(2))

    def second(product):
        [da] = torch.autograd.grad(product(a, b).square().sum(), a, create_graph=True)
        return torch.autograd.grad(da.sum(), b)[0]

    assert second(rd.ops.matmul).equal(second(torch.matmul))


def test_an_activation_of_ones_own_has_no_gradient(torch):
    a, b = leaves(torch, torch.float32, (4, 8), (8, 8))
    with pytest.raises(NotImplementedError, match="raddle::matmul has no gradient through"):
        rd.ops.matmul(a, b, activation=lambda tile: tile * 2).sum().backward()


@pytest.mark.parametrize("name", ["attention", "attention_varlen", "matmul"])
def test_opcheck_accepts_the_gradients(torch, name):
    arguments = {
        "attention": heads(torch, 1),
        "attention_varlen": [*heads(torch), torch.tensor([0, 4, 9]), torch.tensor([0, 5, 12])],
        "matmul": [*leaves(torch, torch.float32, (2, 5, 8), (8, 16), (16,)), "gelu"],
    }
    outcome = torch.library.opcheck(getattr(torch.ops.raddle, name).default, arguments[name])
    assert set(outcome.values()) == {"SUCCESS"}

"""PyTorch's tensors, operators and compiler, on the CPU."""

import pytest
from hosting import axpy, copy, linear, run_program, scale_twice, write_program

import raddle as rd

pytestmark = pytest.mark.usefixtures("interpreter")


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


def integers(torch, *shape, dtype=None):
    return torch.randint(-3, 4, shape).to(dtype or torch.float32)


def compile_counting(torch, function, **options):
    """Gives the compiled function and the list of its graphs, which go through AOTAutograd."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options), graphs


def test_runs_on_tensors_and_returns_tensors(torch, emulator):
    a, w = (integers(torch, *shape, dtype=torch.bfloat16) for shape in [(40, 24), (64, 24)])
    torch.testing.assert_close(linear(a, w.T), a @ w.T, rtol=0, atol=0)


def test_takes_every_type_and_layout(torch):
    for dtype in rd.dtypes.ALL:
        x = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype.name))
        for view in (x, x.T, x[1:, ::2], x[0].expand(3, 6), x[:0]):
            copy(view, y := rd.zeros(view.shape, x.dtype, like=x))
            assert y.dtype == x.dtype
            assert y.float().equal(view.float())


def test_takes_tensors_of_a_pytorch_that_has_only_capsules(torch):
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = integers(torch, 16)[::2]
    assert scale_twice(x.as_subclass(Older), 1.0).equal(3 * x)


def test_returns_views_as_tensors(torch):
    x = integers(torch, 24)
    view = rd.function(
        lambda x: scale_twice(x, 1.0).reshape(4, 6).T[1:, None].broadcast_to((5, 2, 4))
    )
    assert view(x).equal((3 * x).reshape(4, 6).T[1:, None].expand(5, 2, 4))


def test_names_a_tensor_that_it_cannot_take(torch):
    x, z = torch.ones(4), torch.zeros(4)
    for error, message, given in [
        (TypeError, "cannot be passed by DLPack", x.to("meta")),
        (TypeError, "cannot be passed by DLPack", x.to_sparse()),
        (TypeError, "has elements of torch.complex64", x * 1j),
        (ValueError, ".*lazily negated", (x * 1j).conj().imag),
        (ValueError, ".*requires grad", torch.nn.Parameter(x)),
    ]:
        with pytest.raises(error, match=f"argument 'x' {message}"):
            axpy(1.0, given, None, z)
    with torch.no_grad():
        axpy(2.0, torch.nn.Parameter(x), None, z)
    assert z.equal(2 * x)


def test_autograd_sees_that_a_saved_tensor_was_written(torch):
    x, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (x * saved).sum()
    axpy(2.0, torch.ones(4), None, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_missing_gradient_fails_the_backward_pass_only(torch):
    x, weight = integers(torch, 4, 8), torch.nn.Parameter(integers(torch, 8, 16))
    compiled, _ = compile_counting(torch, lambda x: rd.ops.softmax(x @ weight))
    for result in (rd.ops.softmax(x @ weight), compiled(x)):
        torch.testing.assert_close(result, (x @ weight).softmax(-1))
        with pytest.raises(NotImplementedError, match="raddle::softmax has no gradient"):
            result.sum().backward()


def with_weights(torch, name, *before):
    """An operator's arguments, of which the last that has no default is quantized weights."""
    from raddle.host.torch_records import take_apart

    values = {"qw": rd.ops.quantize(torch.randn(40, 12), bits=3, group_size=32)}
    take_apart(values, ["qw"])
    declared = getattr(torch.ops.raddle, name).default._schema.arguments[len(before) :]
    return *before, *(values.get(each.name) for each in declared)


def with_index(torch):
    from raddle.host.torch_records import take_apart

    *vectors, documents = rd.SparseIndex.from_csr(torch.rand(5, 3)).lists
    values = {"lists": rd.ops.InvertedLists(*map(torch.tensor, vectors), documents)}
    take_apart(values, ["lists"])
    heads, *rest = values.values()
    return heads, torch.tensor([[0, 2], [1, -1]]), torch.rand(2, 2), 4, None, *rest


LIBRARY = {
    "attention": lambda t: (*t.randn(3, 1, 5, 2, 8).half(), True, 0.5, [3, 0], 30.0, True),
    "attention_backward": lambda t: (*t.randn(5, 1, 5, 2, 8).half(), t.rand(1, 2, 5) + 2, True),
    "attention_paged": lambda t: (
        t.randn(2, 1, 2, 8).half(),
        *t.randn(2, 3, 4, 2, 8).half(),
        t.tensor([[0, 2], [1, 0]]),
        t.tensor([6, 3]),
    ),
    "attention_varlen": lambda t: (*t.randn(3, 5, 2, 8).half(), *t.tensor([[0, 2, 5]] * 2)),
    "attention_varlen_backward": lambda t: (
        *t.randn(5, 5, 2, 8).half(),
        t.rand(2, 5) + 2,
        *t.tensor([[0, 2, 5]] * 2),
    ),
    "matmul": lambda t: (t.randn(2, 5, 8), t.randn(8, 16), t.randn(16), "relu", t.float16),
    "maxsim": lambda t: (t.randn(2, 4, 8), t.randn(3, 5, 8), t.tensor([5, 1, 2])),
    "maxsim_pq": lambda t: (t.randn(2, 4, 8), t.ones(3, 5, 2).byte(), t.randn(2, 256, 4)),
    "pq_encode": lambda t: (t.randn(3, 8), t.randn(2, 256, 4)),
    "scaled_matmul": lambda t: (*t.randn(2, 8, 8).to(t.float8_e4m3fn), t.rand(8, 1), t.rand(1)),
    "quantize": lambda t: (t.randn(40, 12), 3, 32),
    "dequantize": lambda t: with_weights(t, "dequantize"),
    "quantized_matmul": lambda t: with_weights(t, "quantized_matmul", t.randn(3, 40)),
    "softmax": lambda t: (t.randn(3, 20),),
    "rms_norm": lambda t: (t.randn(3, 20), t.randn(20)),
    "layer_norm": lambda t: (t.randn(3, 20), t.randn(20), None, 1e-3),
    "sparse_search": with_index,
    "topk": lambda t: (t.randn(3, 20), 4),
    "moe_route": lambda t: (t.randn(3, 20), 4),
    "moe": lambda t: (t.randn(3, 8), t.randn(2, 8, 8), t.randn(2, 8, 4), *t.randn(3, 2).sort()),
    "grouped_matmul": lambda t: (t.randn(5, 8), t.randn(2, 8, 8), t.tensor([0, 2, 5])),
}


@pytest.mark.parametrize(
    "name", [name for name in rd.ops.__all__ if isinstance(getattr(rd.ops, name), rd.Function)]
)
def test_each_library_call_passes_opcheck(torch, name, monkeypatch):
    # The check that no input has changed calls this, which does not take fp8.
    close = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **k: close(a.double(), b.double(), **k))
    outcome = torch.library.opcheck(getattr(torch.ops.raddle, name).default, LIBRARY[name](torch))
    assert set(outcome.values()) == {"SUCCESS"}


def test_compiles_library_calls_once_for_all_sizes(torch):
    def halve(tile):
        return tile / 2

    def model(x, w, out):
        y = rd.ops.matmul(x, w, activation=halve, out_dtype=rd.float32, mapping=rd.Mapping(order=2))
        values, indices = rd.ops.topk(rd.ops.rms_norm(y + 1, None), k=3)
        return rd.ops.softmax(values * 2, out=out), indices

    compiled, graphs = compile_counting(torch, model, dynamic=True)
    for rows, columns in [(5, 16), (9, 24), (200, 300)]:
        x, w, out = integers(torch, rows, 8), integers(torch, 8, columns), torch.empty(rows, 3)
        results = compiled(x, w, out)
        expected = model(x, w, torch.empty_like(out))
        torch.testing.assert_close((*results, out), (*expected, expected[0]), rtol=0, atol=0)
    assert len(graphs) == 1
    assert "raddle.matmul" in graphs[0].code


def test_make_fx_records_a_library_call(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda x: rd.ops.softmax(x))(torch.zeros(2, 4))
    x = torch.randn(2, 4)
    torch.testing.assert_close(graph(x), x.softmax(-1))


def test_torch_op_needs_no_annotations(torch):
    @rd.function
    def halves(x, alpha=2.0, *, skip=0):
        middle = x.shape[0] // 2 if x.shape[0] > 8 else 1
        return scale_twice(x[skip:middle], alpha), scale_twice(x[middle:], alpha)

    operator = rd.torch_op("tests::halves", halves)
    x = integers(torch, 20)
    torch.library.opcheck(operator, (x, 1.0, 2))
    compiled, graphs = compile_counting(torch, lambda x: halves(x, skip=1), dynamic=True)
    for length, middle in [(20, 10), (15, 7), (6, 1)]:
        expected = 5 * x[1:middle], 5 * x[middle:length]
        torch.testing.assert_close(compiled(x[:length].clone()), expected)
        torch.testing.assert_close(torch.ops.tests.halves(x[:length], skip=1), expected)
    assert len(graphs) == 2


def test_torch_op_takes_a_gradient(torch):
    operator = rd.torch_op("tests::triple", triple := rd.function(lambda x: scale_twice(x, 1.0)))
    operator.register_autograd(lambda _, gradient: (triple(gradient.contiguous()), None))
    x = torch.ones(4, requires_grad=True)
    triple(x).sum().backward()
    assert x.grad.equal(torch.full((4,), 3.0))


def test_torch_op_declares_what_is_written(torch):
    kernel = rd.kernel(axpy.__wrapped__)
    operator = rd.torch_op("tests::axpy", kernel, mutates=["z"])
    x, z = integers(torch, 8), torch.zeros(8)
    torch.library.opcheck(operator, (2.0, x, x + 1, z))
    compiled, _ = compile_counting(torch, lambda x, z: kernel(2.0, x, x + 1, z))
    compiled(x, z)
    assert z.equal(3 * x + 1)

    rd.torch_op("tests::undeclared", rd.kernel(axpy.__wrapped__), mutates=[])
    with pytest.raises(ValueError, match="writes its argument 'z'"):
        torch.ops.tests.undeclared(2.0, x, x, z)
    with pytest.raises(ValueError, match="namespace::name"):
        rd.torch_op("axpy", kernel)


def test_an_unregistered_function_breaks_the_graph(torch):
    def model(x):
        return scale_twice(x + 1, 1.0) * 2

    x = integers(torch, 8)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="torch_op"):
        compile_counting(torch, model)[0](x)
    assert torch.compile(model, backend="eager")(x).equal(6 * (x + 1))


@pytest.mark.parametrize(
    "imports",
    ["raddle, torch, triton", pytest.param("triton, torch, raddle", marks=pytest.mark.slow)],
)
def test_shares_a_process_with_torch_and_triton(tmp_path, imports):
    program = f"""
        import {imports}

        a, b = torch.randint(-3, 4, (2, 24, 24)).bfloat16()
        with raddle.emulate(sms=2):
            assert torch.ops.raddle.matmul(a, b).equal(a @ b)
            compiled = torch.compile(raddle.ops.matmul, fullgraph=True, backend="eager")
            assert compiled(a, b).equal(a @ b)
    """
    run_program(write_program(tmp_path / "program.py", program))


@pytest.mark.slow
def test_compiles_with_inductor(torch):
    compiled = torch.compile(lambda a, b: rd.ops.matmul(a + 1, b).relu(), fullgraph=True)
    for rows in (8, 24):
        a, b = integers(torch, rows, 16), integers(torch, 16, 8)
        assert compiled(a, b).equal(((a + 1) @ b).relu())


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
def test_transforms_use_the_operator_or_refuse(torch):
    x, y = integers(torch, 2, 4, 6)
    transforms = torch.vmap, torch.func.functionalize
    for transform in (lambda f: torch.jit.trace(lambda x: f(x), x), *transforms):
        torch.testing.assert_close(transform(rd.ops.softmax)(y), y.softmax(-1))
        with pytest.raises(ValueError, match=r"argument 'x' is .* rd\.torch_op"):
            transform(rd.function(lambda x: rd.ops.softmax(x)))(y)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
def test_a_tangent_is_not_dropped(torch):
    x, forward = integers(torch, 4, 6), torch.autograd.forward_ad
    plain = rd.function(lambda x: rd.ops.softmax(x))
    with forward.dual_level():
        dual = forward.make_dual(x, torch.ones_like(x))
        for callee in (plain, rd.ops.softmax, torch.ops.raddle.softmax):
            with pytest.raises(NotImplementedError, match="argument 'x' has a tangent"):
                callee(dual)
        torch.testing.assert_close(plain(dual.detach()), x.softmax(-1))
    with pytest.raises(NotImplementedError, match="argument 'x' has a tangent"):
        torch.func.jvp(rd.ops.softmax, (x,), (x,))
    with pytest.raises(NotImplementedError, match="no forward-mode gradient"):
        torch.func.jvp(torch.ops.raddle.softmax, (x,), (x,))


def test_a_refused_tensor_is_told_its_own_remedy(torch):
    x = integers(torch, 8)
    with pytest.raises(ValueError, match=r"lazily negated; pass \.resolve_neg\(\)$"):
        copy(torch.complex(x, x).conj().imag, x)


def test_an_activation_enters_the_graph_with_what_it_captured(torch):
    def scaling(factor):
        return lambda tile: tile * factor

    x = integers(torch, 4, 4)
    inside, _ = compile_counting(torch, lambda x, n: rd.ops.matmul(x, x, activation=scaling(n)))
    for factor in (2.0, 3.0):
        assert inside(x, factor).equal(x @ x * factor)
    outside, _ = compile_counting(torch, lambda x, f: rd.ops.matmul(x, x, activation=f))
    for factor in (2, 3):
        assert outside(x, scaling(factor)).equal(x @ x * factor)


def test_an_operators_results_are_arrays_of_their_own(torch):
    def halves(x):
        y = scale_twice(x, 1.0)
        return y[:2], y[2:]

    def same(x):
        return x

    def counted(x):
        return scale_twice(x, 1.0), x.shape[0]

    for function, error, message in [
        (halves, ValueError, "result 1 of .* a view of the same array as result 0"),
        (same, ValueError, "result 0 of .* a view of its argument 'x'"),
        (counted, TypeError, "returns only arrays, but .* gave 4"),
    ]:
        operator = rd.torch_op(f"refused::{function.__name__}", rd.function(function))
        with pytest.raises(error, match=message):
            operator(integers(torch, 4))

"""Small models of Hugging Face transformers, through Raddle's attention and through PyTorch's."""

import copy
import importlib
import sys

import pytest
from harness import HOPPER, OTHER_TARGETS, assert_within_tolerance

import raddle as rd

torch = pytest.importorskip("torch")
slow = pytest.mark.slow

SMALL = {"vocab_size": 50, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "initializer_range": 0.1}
DECODER = {"num_key_value_heads": 2, "head_dim": 64, "pad_token_id": 0, "eos_token_id": None}
# The prefix of its classes, its task, and its configuration.
MODELS = {
    "Llama": ("CausalLM", DECODER),
    "Mistral": ("CausalLM", DECODER | {"sliding_window": 9}),
    "Qwen2": (
        "CausalLM",
        DECODER | {"sliding_window": 9, "use_sliding_window": True, "max_window_layers": 1},
    ),
    "Bert": ("MaskedLM", {"attention_probs_dropout_prob": 0}),
}
LENGTH = 24


@pytest.fixture
def build(monkeypatch):
    """Gives a model through Raddle, and through PyTorch in float64 and in bfloat16."""
    # transformers would take the tests' module of this name for Hugging Face's package.
    monkeypatch.setitem(sys.modules, "kernels", None)
    transformers = importlib.import_module("transformers")

    def build(name, **changes):
        task, options = MODELS[name]
        config = getattr(transformers, f"{name}Config")(**SMALL | options | changes)
        torch.manual_seed(0)
        plain = getattr(transformers, f"{name}For{task}")(config).bfloat16().eval()
        ours, exact = copy.deepcopy(plain), copy.deepcopy(plain).double()
        ours.set_attn_implementation(rd.transformers.register())
        assert [m.config._attn_implementation for m in (ours, plain)] == ["raddle", "sdpa"]
        return ours, exact, plain

    return build


def batch(kind):
    """The model's arguments, and the tokens whose logits mean something."""
    ids = torch.randint(1, 50, (3, LENGTH), generator=torch.Generator().manual_seed(1))
    at, pads = torch.arange(LENGTH), torch.tensor([[0], [7], [LENGTH - 2]])
    everything = torch.ones_like(ids, dtype=torch.bool)
    if kind == "packed":
        positions = torch.where(at < pads, at, at - pads)
        return {"input_ids": ids, "position_ids": positions, "use_cache": False}, everything
    if kind.startswith("4D"):
        seen = ((at <= at[:, None]) | (at < 5)) & (at >= pads)[:, None, None]
        return {"input_ids": ids, "attention_mask": seen}, everything
    live = {
        "whole": everything,
        "left": at >= pads,
        "right": at < LENGTH - pads,
        "both": (at >= pads // 3) & (at < LENGTH - pads // 2),
        "gaps": (at < 2) | (at >= pads),
    }[kind]
    return {"input_ids": ids, "attention_mask": live.long()}, everything if kind == "left" else live


def assert_close(ours, exact, plain):
    __tracebackhide__ = True
    assert_within_tolerance(*(x.detach().double().numpy() for x in (ours, exact, plain)))


def check_training(models, kind, **ours):
    """`ours` are arguments for the first model alone."""
    inputs, counted = batch(kind)
    logits, gradients = [], []
    for model in models:
        logits.append(model(**inputs | (ours if model is models[0] else {})).logits[counted])
        torch.nn.functional.cross_entropy(
            logits[-1].double(), inputs["input_ids"][counted]
        ).backward()
        gradients.append([p.grad for p in model.parameters() if p.ndim == 2])
    assert_close(*logits)
    for each in zip(*gradients, strict=True):
        assert_close(*each)


@pytest.mark.parametrize("kind", ["whole", "left"])
@pytest.mark.parametrize("target", [HOPPER, *(pytest.param(t, marks=slow) for t in OTHER_TARGETS)])
def test_llama_has_the_same_logits_and_gradients(build, target, kind):
    with rd.emulate(target, sanitize=True, sms=2):
        check_training(build("Llama", num_hidden_layers=1 + (kind == "left")), kind)


@pytest.mark.filterwarnings("error:attention reads:raddle.FallbackWarning")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Llama", "packed"),
        ("Mistral", "both"),
        ("Bert", "right"),
        *(pytest.param("Qwen2", kind, marks=slow) for kind in ("whole", "left", "packed")),
        *(pytest.param(name, "right", marks=slow) for name in ("Llama", "Mistral")),
        pytest.param("Bert", "both", marks=slow),
    ],
)
def test_other_models_and_masks(interpreter, build, name, kind):
    check_training(build(name, num_hidden_layers=1 + (name == "Qwen2")), kind)


def test_padding_between_tokens_takes_the_general_mask(interpreter, build):
    with pytest.warns(rd.FallbackWarning, match="element by element"):
        check_training(build("Llama", num_hidden_layers=1), "gaps")


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float16], ids=str)
def test_a_mask_of_the_callers_own(interpreter, build, dtype):
    """An added one means what one of bools does, also in the rows that it hides wholly."""
    mask = batch("4D")[0]["attention_mask"]
    if dtype.is_floating_point:
        mask = (~mask).to(dtype) * torch.finfo(dtype).min
    check_training(build("Llama", num_hidden_layers=1), "4D", attention_mask=mask)


@pytest.mark.parametrize("use", [lambda m: torch.ones(1) + m, lambda m: m.dtype, lambda m: m[0]])
def test_a_model_that_computes_with_its_mask_is_told_so(build, use):
    from raddle.transformers._patterns import describe_mask

    with pytest.raises((NotImplementedError, AttributeError), match="another attn_implementation"):
        use(describe_mask(1, 4, 4))


@pytest.mark.filterwarnings("error:attention reads:raddle.FallbackWarning")
@pytest.mark.parametrize(
    ("device", "name", "cache", "kind"),
    [
        ("emulator", "Llama", "dynamic", "left"),
        ("interpreter", "Mistral", "static", "left"),
        *(
            pytest.param("interpreter", name, cache, kind, marks=slow)
            for name in ("Llama", "Qwen2")
            for cache in ("dynamic", "static")
            for kind in ("whole", "left")
        ),
    ],
    indirect=["device"],
)
def test_generate(device, build, name, cache, kind):
    """Each step's logits are those that PyTorch gives for the tokens so far, with no cache."""
    (ours, *others), (inputs, _) = build(name), batch(kind)
    options = {"max_new_tokens": 3, "do_sample": False, "cache_implementation": cache}
    made = ours.generate(**inputs, **options, output_logits=True, return_dict_in_generate=True)
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, 2), value=1)
    whole = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    expected = [model(made.sequences[:, :-1], **whole).logits[:, -3:] for model in others]
    assert_close(torch.stack(made.logits, 1), *expected)


def test_float32_needs_autocast(interpreter, build):
    (ours, exact, plain), (inputs, _) = build("Llama", num_hidden_layers=1), batch("whole")
    with pytest.raises(TypeError, match=r"torch\.autocast"):
        ours.float()(**inputs)
    with torch.autocast("cpu", torch.bfloat16):
        logits = ours(**inputs).logits
    assert_close(logits, exact(**inputs).logits, plain(**inputs).logits)


def test_dropout_is_refused(build):
    ours, *_ = build("Llama", attention_dropout=0.1)
    with pytest.raises(NotImplementedError, match="dropout"):
        ours.train()(**batch("whole")[0])

"""rd.tune and rd.bench. A stand-in for the GPU has the emulator run and a table keep time."""

import itertools
import json
import os
import random
import shutil
import signal
import statistics
import time
import types
from pathlib import Path

import numpy as np
import pytest
from support import assert_equal, example, integers, poisoned

import raddle as rd
from raddle.host import tuned
from raddle.host.backends import Target
from raddle.host.processes import Failure, map_apart
from raddle.stopwatch import Stopwatch, score
from raddle.tuner._subject import Subject

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")

matmul = example("matmul")


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("RADDLE_TUNING_DIR", str(tmp_path / "tuning"))
    yield tmp_path / "tuning"
    tuned._saved["count"] += 1  # no later test keeps a tuned trace


def gemm(m, n, k):
    return [rd.Spec(shape, rd.bfloat16) for shape in ((m, k), (k, n), (m, n))]


def sum_of(callee, *args, **kwargs):
    """The shape of the first dot's result in a call."""
    text = rd.compile(callee, *args, **kwargs)[0].asm["tile"]
    return text.partition("tile.dot")[2].partition("-> tensor<")[2].partition("xf32")[0]


@rd.kernel
def scale(
    x: rd.Array, y: rd.Array, ROWS: rd.Const = 512, WIDTH: rd.Const = 64, BUG: rd.Const = None
):
    for m in rd.grid(x.shape[0], step=ROWS):
        tile = x.load((m, 0), (ROWS, WIDTH))
        y.store((m, 0), misbehave(BUG, tile * 2, x))


def misbehave(bug, tile, x):
    if bug == "error":
        return tile @ tile
    if bug == "wrong":
        return tile * 1.01
    if bug == "odd":
        return tile + x.shape[0] % 2
    if bug == "large":
        return rd.minimum(tile, 30)
    if bug == "long":
        return tile + x.shape[0] // 300
    return tile


ROWS = [rd.Spec((1 << 14, 48), rd.float32)] * 2


def test_later_calls_of_the_same_class_use_the_result(results):
    space = {"BM": [64, 128], "BN": [128, 256], "cluster": [1, None]}
    assert sum_of(matmul, *gemm(1000, 1000, 1000)) == "128x256"
    result = rd.tune(matmul, *gemm(1000, 1000, 1000), space=space, budget=2)
    assert result.values == {"BM": 64, "BN": 128} and result.best.basis == "modelled"
    assert result.best.seconds < result.trials[0].seconds and "nothing was timed" in str(result)
    assert json.loads(Path(result.path).read_text())["basis"] == "modelled"

    assert sum_of(matmul, *gemm(1024, 520, 800)) == "64x128"
    assert "takes the result of rd.tune" in rd.compile(matmul, *gemm(1000, 1000, 1000)).explain()
    assert sum_of(matmul, *gemm(1000, 1000, 1000), mapping=rd.Mapping()) == "128x256"
    assert sum_of(matmul, *gemm(1032, 1000, 1000)) == "128x256"
    assert sum_of(matmul, *gemm(1000, 1000, 1000), BK=32) == "128x256"
    assert sum_of(matmul, *gemm(1000, 1000, 1000), target="sm_80") == "128x256"


def test_a_warm_call_takes_up_a_new_result_and_leaves_it_outside_its_class():
    def count_rows(rows, width):
        x, y = np.ones((rows, width), np.float32), poisoned((rows, width))
        with rd.emulate(), rd.count_global_bytes() as moved:
            scale(x, y)
        assert_equal(y, 2 * x)
        return moved.written

    count_rows(600, 30)
    result = rd.tune(
        scale, *[rd.Spec((600, 30), rd.float32)] * 2, space={"WIDTH": [32], "ROWS": [16]}
    )
    assert result.values == {"WIDTH": 32, "ROWS": 16}
    # Too narrow a tile would leave NaN.
    assert count_rows(600, 30) < count_rows(600, 60)
    [saved] = rd.compile(scale, *[rd.Spec((600, 30), rd.float32)] * 2)
    assert "16x32xf32" in saved.asm["tile"]
    with rd.emulate():
        saved(x := np.ones((520, 20), np.float32), y := poisoned(x.shape))
        assert_equal(y, 2 * x)
        with pytest.raises(ValueError, match="compiled on a condition"):
            saved(np.ones((600, 60), np.float32), poisoned((600, 60)))


def test_the_tile_of_a_library_call():
    a, b, _ = gemm(2048, 1536, 2048)
    result = rd.tune(rd.ops.matmul, a, b, space={"tile": [(128, 192, 64), (64, 64, 64)]}, budget=1)
    assert result.values == {"tile": (128, 192, 64)}
    assert sum_of(rd.ops.matmul, a, b) == "128x192"
    assert sum_of(rd.function(lambda a, b: rd.ops.matmul(a, b)), a, b) == "128x192"


@pytest.mark.parametrize(
    ("candidate", "failure"),
    [
        ({"BUG": "wrong"}, "smoke: a result is off"),
        ({"BUG": "long"}, "shape sweep: a result is off"),
        ({"BUG": "large"}, "extreme values"),
        ({"BUG": "odd"}, "awkward sizes"),
        ({"WIDTH": 48}, "shape sweep: a result is off"),
        ({"BUG": "error"}, "cannot multiply"),
        ({"stages": 3, "groups": 9}, "at most 8 warp groups"),
    ],
    ids=str,
)
def test_a_faster_candidate_that_fails_does_not_win(candidate, failure):
    proposals = [[{"ROWS": 32} | candidate]]
    result = rd.tune(scale, *ROWS, space={}, propose=lambda _: proposals and proposals.pop())
    assert failure in result.trials[1].failure
    assert result.best is result.trials[0]


def make_sliding(gain):
    @rd.kernel
    def sliding(x: rd.Array, y: rd.Array, WINDOW: rd.Const = 1024, STEP: rd.Const = 128):
        for m in rd.grid(y.shape[0], step=STEP):
            total = rd.zeros(STEP)
            for back in range(0, WINDOW, 128):
                total += x.load(m - back, STEP)
            y.store(m, total * gain)

    return sliding


def test_a_const_that_means_something_is_neither_offered_nor_accepted():
    line = [rd.Spec(4096, rd.float32)] * 2
    result = rd.tune(make_sliding(1), *line, propose=lambda _: [{"WINDOW": 512}], save=False)
    [shorter] = (trial for trial in result.trials if "WINDOW" in trial.candidate)
    assert "shape sweep: a result is off" in shorter.failure


@rd.kernel
def counted(ids: rd.Array, counts: rd.Array, weight: float, BINS: rd.Const = 1024):
    for m in rd.grid(ids.shape[0], step=8):
        hits = (ids.load(m, 8, -1)[:, None] == rd.arange(BINS)).astype(rd.float32)
        counts.store(m, rd.sum(hits, 1) * weight)


@pytest.mark.parametrize("weight", [1.0, 0.0])
def test_a_const_that_only_data_or_a_float_shows_is_not_accepted(weight):
    specs = rd.Spec(1 << 16, rd.int32), rd.Spec(1 << 16, rd.float32)
    result = rd.tune(counted, *specs, weight, space={"BINS": [64, "many"]})
    assert "shape sweep: a result is off" in result.trials[1].failure
    assert "1 not compiled: with {'BINS': 'many'}" in str(result)


def test_a_result_is_not_for_a_kernel_that_reads_other_numbers():
    line = [rd.Spec(1 << 20, rd.float32)] * 2
    assert rd.tune(make_sliding(1), *line, space={"STEP": [1024]}).values
    for gain in 1, 2:
        assert ("1024xf32" in rd.compile(make_sliding(gain), *line)[0].asm["tile"]) == (gain == 1)


def test_a_candidate_that_refuses_a_part_of_its_class_does_not_win():
    @rd.function
    def picky(x, y, ROWS: rd.Const = 512):
        if ROWS < 512 and x.shape[0] == 1 << 14:
            raise ValueError("too many tiles")
        scale(x, y, ROWS)

    result = rd.tune(picky, *[rd.Spec((9000, 48), rd.float32)] * 2, space={"ROWS": [64]})
    assert result.trials[1].failure == "too many tiles"


def test_a_callee_that_needs_long_rows():
    assert rd.tune(rd.ops.topk, rd.Spec((64, 1000), rd.float32), 80, space={}).best.seconds


def test_a_race_does_not_win():
    @rd.kernel
    def clear(x: rd.Array, ROWS: rd.Const = 4096, OVERLAP: rd.Const = 0):
        for m in rd.grid(x.shape[0], step=ROWS):
            x.store(m, x.load(m, ROWS + OVERLAP) * 0)

    result = rd.tune(clear, rd.Spec(1 << 16, rd.float32), space={"ROWS": [128], "OVERLAP": [8]})
    assert "race" in result.trials[1].failure


def test_a_crash_or_a_hang_costs_only_itself(monkeypatch):
    def model(self, candidate, model=Subject.model):
        if candidate.get("ROWS") == 32:
            os.kill(os.getpid(), signal.SIGKILL)
        if candidate.get("ROWS") == 64:
            time.sleep(1000)
        return model(self, candidate)

    monkeypatch.setattr(Subject, "model", model)
    result = rd.tune(scale, *ROWS, space={"ROWS": [32, 64, 128]}, timeout=5, workers=3)
    failures = {trial.candidate.get("ROWS"): trial.failure for trial in result.trials}
    assert failures[32] == "it crashed, with SIGKILL" and failures[64] == "it took over 5 s"
    assert result.values == {"ROWS": 128}


def test_an_interrupted_search_keeps_what_it_found_and_the_next_starts_there():
    def interrupt(trial):
        if trial.candidate:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rd.tune(scale, *ROWS, space={"ROWS": [128]}, propose=interrupt)
    assert "128x64xf32" in rd.compile(scale, *ROWS)[0].asm["tile"]
    assert rd.tune(scale, *ROWS, space={"ROWS": [256]}).values == {"ROWS": 128}


def test_a_proposer_acts_on_findings():
    def shrink(trial):
        if "last_wave" in [finding.kind for finding in trial.findings]:
            yield {"ROWS": trial.candidate.get("ROWS", 512) // 2}

    few = [rd.Spec((1 << 13, 48), rd.float32)] * 2
    result = rd.tune(scale, *few, space={}, propose=shrink, save=False)
    assert result.values == {"ROWS": 256} and result.path is None


def test_a_result_of_version_1_is_read_and_a_bad_one_is_only_skipped(results):
    shutil.copytree(Path(__file__).parent / "Inputs" / "tuning-v1", results)
    a, b, _ = gemm(2048, 1536, 2048)
    assert sum_of(rd.ops.matmul, a, b) == "128x192"
    [file] = results.rglob("*.json")
    saved = json.loads(file.read_text())
    file.write_text(json.dumps(saved | {"mappings": {"matmul_tiles": {"stages": 99}}}))
    with pytest.warns(rd.FallbackWarning, match="the mapping that rd.tune saved is not used"):
        assert sum_of(rd.ops.matmul, a, b) == "128x192"
    for text in "{", "[]", json.dumps(saved | {"version": 2}):
        file.write_text(text)
        with pytest.warns(RuntimeWarning, match="this result of rd.tune is not used"):
            assert sum_of(rd.ops.matmul, a, b) != "128x192"


def test_bad_arguments_are_named():
    for error, message, options in [
        (ValueError, "'BM' is no Const of scale", {"space": {"BM": [1]}}),
        (TypeError, "space\\['ROWS'\\] must list values", {"space": {"ROWS": 4}}),
        (ValueError, "lists no value", {"space": {"ROWS": []}}),
        (TypeError, "a tuned value is a number", {"space": {"BUG": [abs]}}),
        (TypeError, "'stages' must be an int", {"space": {"stages": ["3"]}}),
        (ValueError, "'budget' must be a positive", {"budget": 0}),
        (ValueError, "cannot compile for the target", {"target": "sm_1"}),
    ]:
        with pytest.raises(error, match=message):
            rd.tune(scale, *ROWS, **options)
    with pytest.raises(RuntimeError, match="needs PyTorch's tensors on a GPU"):
        rd.bench(scale, *ROWS)


def test_sizes_that_belong_together_need_a_maker_of_inputs():
    @rd.function
    def halves(x, w, ROWS: rd.Const = 512):
        if w.shape[0] != 2 * x.shape[0]:
            raise ValueError("`w` must be twice as long")
        scale(x, y := rd.empty(x.shape, x.dtype), ROWS)
        return y

    def inputs(size):
        return integers((size(1 << 14), 48), -9, 9, np.float32), np.zeros(2 * size(1 << 14))

    specs = ROWS[0], rd.Spec(1 << 15, rd.float64)
    with pytest.raises(ValueError, match=r"pass `inputs`.* twice as long"):
        rd.tune(halves, *specs, space={"ROWS": [128]})
    assert rd.tune(halves, *specs, space={"ROWS": [128]}, inputs=inputs).values == {"ROWS": 128}


SPACES = {
    "GEMM": (
        matmul,
        gemm(3072, 2304, 4096),
        {"BM": [64, 128, 192], "BN": [64, 128, 192, 256], "BK": [32, 64], "stages": [2, 3, 4]},
    ),
    "attention": (
        rd.ops.attention,
        [rd.Spec((2, 1280, 16, 128), rd.bfloat16)] * 3,
        {
            "tile": list(itertools.product([64, 128], [32, 64, 96, 128, 160], [128])),
            "stages": [1, 2],
            "cluster": [1, 2],
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SPACES)
def test_a_tenth_of_the_space_finds_the_best_and_beats_chance(name):
    callee, specs, space = SPACES[name]
    subject = Subject(callee, callee._dispatcher.describe(tuple(specs), {}), Target.named("sm_90a"))
    every = [dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())]
    times = [
        np.inf if isinstance(trial, Failure) else trial.seconds
        for _, trial in map_apart(subject.model, every, 2, 120)
    ]
    budget = len(every) // 10
    result = rd.tune(callee, *specs, space=space, budget=budget, workers=2)
    found = min(trial.seconds for trial in result.trials[1:] if not trial.failure)
    draws = [min(random.Random(seed).sample(sorted(times), budget)) for seed in range(101)]
    print(
        "over the best:", found / min(times), "and by chance", statistics.median(draws) / min(times)
    )
    assert len(result.trials) <= budget + 1 and found <= 1.02 * min(times)
    assert found < statistics.median(draws)


def test_the_stopwatch_flushes_takes_turns_and_resists_drift():
    now, order = [0.0], []

    class Event:
        def __init__(self, enable_timing):
            self.at = None

        def record(self):
            self.at = now[0]

        def elapsed_time(self, end):
            return 1000 * (end.at - self.at)

    def call(name, seconds):
        # A first call is very slow, and the pretended chip loses speed as it runs.
        now[0] += seconds * (1 + now[0]) if name in order else 0.1
        order.append(name)

    torch = types.SimpleNamespace(
        cuda=types.SimpleNamespace(Event=Event, synchronize=lambda: None),
        uint8=None,
        empty=lambda *_, **__: types.SimpleNamespace(zero_=lambda: call("-", 1e-3)),
    )
    ours, theirs = Stopwatch(torch).time([lambda: call("a", 2e-3), lambda: call("b", 1e-3)])
    assert "".join(order) == "-a-b" * 60
    assert ours / theirs == pytest.approx(2, rel=0.01)


def test_the_score():
    assert [score(seconds, 3, 1) for seconds in (1, 3, 7, 0.5)] == [1, 0.5, 0.25, None]
    text = "3 µs (measured), baseline 3 µs (measured), speed of light 1 µs (modelled), score 0.50"
    assert str(rd.Benchmark(3e-6, 3e-6, 1e-6)) == text


# The other process. A call's time and energy follow from the rows of its tile.
PRETENDED_GPU = """
import os, sys, types, torch, raddle as rd
from raddle.tuner import _bench_process as it
TIMES = {512: 9.0, 256: 5.0, 128: 5.01, 32: 7.0}
rows, launches = 0, 0
def load(bundle):
    global rows
    rows = next(n for n, code in eval(os.environ["CODES"]).items() if code == len(bundle))
    if rows == 64:
        os.abort()
    return rd.Loaded(bundle)
def energy(_):
    global launches
    launches += rows
    return launches
it.Loaded = load
it.Stopwatch = lambda _: types.SimpleNamespace(time=lambda calls: [TIMES[rows]])
torch.cuda.set_device = torch.cuda.synchronize = lambda *_: None
torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(uuid=0)
sys.modules["pynvml"] = types.SimpleNamespace(
    nvmlInit=int, nvmlDeviceGetHandleByUUID=str, nvmlDeviceGetTotalEnergyConsumption=energy
)
with rd.emulate():
    it.serve(int(sys.argv[1]))
"""


def test_with_a_gpu_candidates_are_timed_and_energy_breaks_a_tie(monkeypatch):
    torch = pytest.importorskip("torch")
    from raddle.benchmarking import Gpu

    x, y = torch.randn(1024, 48), torch.zeros(1024, 48)
    codes = {n: len(rd.compile(scale, x, y, n).bundle) for n in (512, 256, 128, 64, 32)}
    monkeypatch.setenv("CODES", repr(codes))
    monkeypatch.setattr("raddle.tuner._tune.find_gpu", lambda _: Gpu(0, Target.named("sm_90a")))
    monkeypatch.setattr("raddle.tuner._bench_process.BenchProcess.program", PRETENDED_GPU)
    proposals = [[{"ROWS": n} for n in (256, 64, 128, 32)]]
    result = rd.tune(scale, x, y, space={}, propose=lambda _: proposals and proposals.pop())
    assert [trial.seconds for trial in result.trials] == [9, 5, None, 5.01, 7]
    assert result.trials[2].failure == "it crashed, with SIGABRT"
    assert result.values == {"ROWS": 128} and "(measured)" in str(result) and not y.any()

    monkeypatch.setattr("raddle.tuner._tune.find_gpu", lambda _: None)
    assert "a measured result is" in str(rd.tune(scale, x, y, space={"ROWS": [32]}))

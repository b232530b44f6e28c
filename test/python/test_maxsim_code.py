"""The code that MaxSim compiles to, and one run of each kernel on the other targets."""

import numpy as np
import pytest
import test_maxsim as numeric
from harness import BIN, HOPPER, OTHER_TARGETS
from support import assert_equal, integers, normal, poisoned

import raddle as rd
from benchmarks.comparison import read_loops

N = 100_000
FORMS = {
    "whole": {},
    "lengths": {"lengths": rd.Spec((N,), rd.int32)},
    "packed": {"offsets": rd.Spec((N + 1,), rd.int64)},
    "reranked": {"offsets": rd.Spec((N + 1,), rd.int64), "candidates": rd.Spec((1, 999), rd.int64)},
}


def compile_headline(form, target=HOPPER, queries=1, size=128, parts=None):
    leading = (N * 128,) if "offsets" in FORMS[form] else (N, 128)
    call, arrays = rd.ops.maxsim, [rd.Spec((*leading, size), rd.float16)]
    if parts:
        codebook = rd.Spec((parts, 256, size // parts), rd.float16)
        call, arrays = rd.ops.maxsim_pq, [rd.Spec((*leading, parts), rd.uint8), codebook]
    q = rd.Spec((queries, 32, size), rd.float16)
    [kernel] = rd.compile(call, q, *arrays, target=target, **FORMS[form])
    report = kernel.report
    assert not (report["fallbacks"] or report["spill_bytes"] or report["assembler_messages"])
    return kernel


@pytest.mark.parametrize(
    ("form", "queries", "size"),
    [*((form, 1, 128) for form in FORMS), ("lengths", 8, 128), ("lengths", 8, 768)],
)
def test_hopper_keeps_several_documents_in_flight(form, queries, size):
    rings = compile_headline(form, queries=queries, size=size).report["rings"]
    assert max(ring["bytes"] for ring in rings if ring["depth"] >= 4) >= 128 * 1024


@pytest.mark.parametrize(("queries", "size"), [(1, 768), (8, 256), (2, 1024)])
def test_hopper_reads_deep_queries_once_for_a_run(queries, size):
    q, docs = np.zeros((queries, 32, size), np.float16), np.zeros((16, 40, size), np.float16)
    with rd.emulate(HOPPER, sms=1), rd.count_global_bytes() as moved:
        rd.ops.maxsim(q, docs)
    assert moved.read == docs.nbytes + q.nbytes


@pytest.mark.slow
@pytest.mark.parametrize("target", [HOPPER, *OTHER_TARGETS, "sm_86"])
@pytest.mark.parametrize("size", [64, 256, 768, 1024])
def test_batches_fit_and_spill_nothing(target, size):
    for parts in None, size // 8:
        compile_headline("lengths", target, 8, size, parts)


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_loads_run_ahead_on_the_other_targets(target):
    compile_headline("reranked", target)
    q, docs = np.zeros((1, 32, 128), np.float16), np.zeros((32, 128, 128), np.float16)
    with rd.emulate(target), rd.count_global_bytes() as moved:
        rd.ops.maxsim(q, docs)
    assert moved.read == docs.nbytes + 2 * q.nbytes


@pytest.mark.parametrize("form", ["whole", pytest.param("packed", marks=pytest.mark.slow)])
def test_the_decoder_moves_whole_centroids_inside_the_chip(form):
    [loop] = read_loops(BIN, compile_headline(form, parts=16).binary)
    wide = [each.opcode for each in loop.instructions if "128" in each.modifiers]
    assert wide.count("LDS") == wide.count("STS") > 0
    assert "LDG" not in wide


def test_the_decoder_meets_no_bank_conflict():
    q, codebook = np.zeros((1, 32, 128), np.float16), np.zeros((16, 256, 8), np.float16)
    with rd.emulate(bank_conflicts=True) as accesses:
        rd.ops.maxsim_pq(q, integers((2, 128, 16), 0, 256, np.uint8), codebook)
    decoding = [each for each in accesses if each.file.endswith("_pq.py")]
    assert decoding
    assert not [(each.line, each.opcode) for each in decoding if each.conflicts]


@pytest.mark.parametrize("target", [HOPPER, *OTHER_TARGETS])
def test_a_loop_keeps_a_statistic_of_a_dot_in_its_own_threads(target):
    @rd.kernel
    def peaks(x: rd.Array, w: rd.Array, y: rd.Array):
        for _ in rd.grid(1):
            left, best = x.load((0, 0), (128, 64)), rd.zeros((128, 8))
            for j in range(w.shape[0]):
                peak = rd.max(left @ w[j].load((0, 0), (64, 64)), 1, keepdims=True)
                best = rd.where(rd.arange(8) == j, peak, best)
            y.store(0, rd.sum(best, 1))

    x, w = integers((128, 64), -3, 4, np.float16), integers((8, 64, 64), -3, 4, np.float16, 1)
    y = poisoned(128)
    [kernel] = rd.compile(peaks, x, w, y, target=target)
    # On Blackwell the dot's result is read from tensor memory.
    steps = [step["op"] for step in kernel.report["loops"][0]["steps"]]
    assert steps.count("read") == (target == "sm_100a")
    with rd.emulate(target, sanitize=True, sms=1):
        peaks(x, w, y)
    assert_equal(y, (x.astype(np.float64) @ w).max(2).sum(0))


@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_each_kernel_on_the_other_targets(target):
    with rd.emulate(target, sanitize=True, sms=2, seed=1):
        numeric.test_each_query_reranks_its_own_candidates("emulator", "packed")
        numeric.test_scores_from_codes("emulator", numeric.QUANTIZED[0])
        numeric.test_the_encoder_finds_the_nearest_centroid("emulator", ((70,), 2, 256, 8, "f2"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")
def test_a_saved_call_takes_other_sizes(emulator, tmp_path):
    q, docs = rd.Spec((2, 32, 128), rd.float16), rd.Spec((N, 128, 128), rd.float16)
    rd.compile(rd.ops.maxsim, q, docs, rd.Spec((N,), rd.int32)).save(tmp_path / "maxsim.rdl")
    q, (docs, lengths) = normal((5, 20, 72), np.float16), numeric.ragged(7, 300, 72)
    scores = rd.load(tmp_path / "maxsim.rdl")(q, docs, lengths)
    numeric.assert_scores(scores, q, numeric.cut(docs, lengths))

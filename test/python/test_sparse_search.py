"""Sparse search, against SciPy. The order of each sum is fixed, so results must be equal."""

import os
from pathlib import Path

import harness
import numpy as np
import pytest
import scipy.sparse
from retrieving import assert_same_results, best, collection, queries, score

import raddle as rd
from benchmarks.sparse import compile_search, count_workspace
from raddle.model.chips import find_chip
from raddle.ops import _sparse_search

pytestmark = pytest.mark.filterwarnings("error::raddle.FallbackWarning")

TERMS = 700


@pytest.fixture(scope="module")
def matrix():
    """Two blocks and a part, or more. Lists have from a few postings to thousands."""
    return collection(17_001, TERMS, 4)


def check(matrix, terms, weights, k):
    __tracebackhide__ = True
    terms, weights = np.asarray(terms, np.int32), np.asarray(weights, np.float32)
    index = rd.SparseIndex.from_csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    results = index.search(terms, weights, k)
    assert_same_results(results, best(matrix, terms, weights, k))
    return results


def one_column(values):
    rows = np.arange(len(values) + 1)
    return scipy.sparse.csr_array((np.float32(values), 0 * rows[1:], rows), (len(values), 1))


def one_term(*weights):
    """Padded, so that all queries have one array class."""
    return [[0, -1, -1, -1]] * len(weights), [[weight, 0, 0, 0] for weight in weights]


def test_queries_of_0_to_300_terms_with_repeats_and_negative_weights(emulator, matrix):
    assert not matrix.has_sorted_indices
    terms, weights = queries([0, 1, 45, 300], TERMS)
    assert len(set(terms[3])) < 300
    scores, ids = check(matrix, terms, weights, 100)
    assert (ids[0] == -1).all() and (ids[2:] >= 0).all()
    exact, plain = (score(matrix, terms, weights, t)[0][2:] for t in (np.float64, np.float32))
    picked = (np.take_along_axis(each, ids[2:], 1) for each in (exact, plain))
    harness.assert_within_tolerance(scores[2:], *picked)


@pytest.mark.hopper
@pytest.mark.parametrize("target", [harness.HOPPER, *harness.OTHER_TARGETS])
def test_every_target_and_seed_gives_the_same_bits(matrix, target):
    # With one processor, a run has all the blocks. With many, it has one.
    for seed, sms, lengths in (2, 1, [2] * 16), (3, 64, [9]):
        with rd.emulate(target, sanitize=sms > 1, sms=sms, seed=seed):
            check(matrix, *queries(lengths, TERMS), 10)


@pytest.mark.parametrize("k", [0, 1, 128, 129, 1024, 2500])
def test_any_k(emulator, matrix, k):
    _, ids = check(matrix, [[0, 5, 90, -1], [699, -1, -1, -1]], [[1, -2, 3, 0]] * 2, k)
    assert (ids[0] >= 0).all() and (k < 100 or ids[1, -1] == -1)


@pytest.mark.parametrize("documents", [0, 1, 5])
def test_k_above_the_number_of_documents(emulator, documents):
    _, ids = check(one_column(np.arange(documents)), *one_term(1, -1), 3000)
    assert (ids >= 0).sum() == 2 * documents


@pytest.mark.parametrize("shape", [(0, 4), (2, 0)])
def test_no_queries_and_no_terms(emulator, matrix, shape):
    check(matrix, np.zeros(shape), np.zeros(shape), 3)


def test_ties_go_to_the_lower_id_across_blocks_and_pages(emulator):
    values = np.ones(9000)
    values[[8191, 8192, 8999]] = 2
    _, ids = check(one_column(values), *one_term(1), 1030)
    assert ids[0].tolist() == [8191, 8192, 8999, *range(1027)]


def test_scores_that_keep_rising_and_keep_falling():
    with rd.emulate(harness.TARGET, sms=1):
        check(one_column(np.arange(9000)), *one_term(*[1, -1] * 8), 7)


def test_a_shared_term_is_a_match_whatever_its_score(emulator):
    values = [0, -0.0, np.nan, -np.inf, np.inf, -1e-30, 1e-42, -3, -np.nan]
    _, ids = check(one_column(values), *one_term(1, -1, 0, 1e-30), 10)
    assert ids[0].tolist() == [2, 8, 4, 6, 0, 1, 5, 7, 3, -1]
    scores, ids = check(one_column([2, 3]), [[0, 0, -1, -1]], [[1, -1, 0, 0]], 3)
    assert (scores.tolist(), ids.tolist()) == ([[0, 0, -np.inf]], [[0, 1, -1]])


def test_rare_terms_of_a_large_vocabulary_whose_entries_span_blocks(emulator):
    rows = [0, 4095, 4096, 8191, 8192, 40_000, *range(20_000, 20_040)]
    columns = [70_000, 70_000, 4464, 70_000, 4464, 70_000, *[99_999] * 40]
    matrix = scipy.sparse.csr_array((np.arange(46, dtype=np.float32), (rows, columns)))
    _, ids = check(matrix, [[70_000, 4464, 99_999, 17]], [[1, 2, 3, 4]], 50)
    assert sorted(ids[0, :46]) == sorted(rows)


def test_postings_beyond_2_to_the_31(emulator, tmp_path):
    small = rd.SparseIndex.from_csr(one_column([1, 3, 2]))
    _, directory, postings = small.lists.vectors
    skipped = 2**31 + 5
    # The file has holes, so it takes no space.
    large = np.memmap(tmp_path / "postings", np.int64, "w+", shape=skipped + 3)
    large[skipped:] = postings
    index = rd.SparseIndex(small.lists._replace(directory=directory + skipped, postings=large))
    with rd.emulate(harness.TARGET, sms=1):
        assert index.search(np.int32([[0, -1, -1, -1]]), np.ones((1, 4), "f4"), 3)[1].tolist() == [
            [1, 2, 0]
        ]


def test_queries_of_other_types_and_frameworks(interpreter, matrix):
    torch = pytest.importorskip("torch")
    index = rd.SparseIndex.from_csr(matrix[:300])
    terms, weights = np.array([[3, 0, -1], [1, 1, 8]]), np.array([[1, 2, 0], [-1, 3, 2]])
    expected = best(matrix[:300], terms, weights, 5)
    assert_same_results(index.search(terms.tolist(), weights.tolist(), np.int64(5)), expected)
    assert_same_results(index.search(np.asfortranarray(terms, np.int16), weights, 5), expected)
    learned = torch.tensor(weights, dtype=torch.bfloat16, requires_grad=True)
    results = index.search(torch.tensor(terms), learned, 5)
    assert all(isinstance(each, torch.Tensor) for each in results)
    assert_same_results([each.detach() for each in results], expected)
    with pytest.raises(NotImplementedError, match="sparse_search has no gradient"):
        results[0].sum().backward()


def test_queries_as_one_matrix(interpreter, matrix):
    torch = pytest.importorskip("torch")
    index, rows = rd.SparseIndex.from_csr(matrix[:300]), [[0] * 5 + [2], [0, 1, 3, 8, 9, 1]]
    asked = scipy.sparse.coo_array((np.float32([1, -2, 3, 4, 5, 6]), rows), (3, TERMS))
    terms = np.array([[0, 1, 3, 8, 9], [-1] * 5, [1, -1, -1, -1, -1]])
    expected = best(matrix[:300], terms, np.array([[1, -2, 3, 4, 5], [0] * 5, [6] * 5]), 5)
    dense = torch.tensor(asked.toarray())
    for form in asked, scipy.sparse.csr_matrix(asked), dense, dense.to_sparse():
        assert_same_results(index.search(form, k=5), expected)
    with pytest.raises(NotImplementedError, match="no gradient"):
        index.search(dense.requires_grad_(), k=5)[0].sum().backward()
    assert index.search(asked.tocsr()[:0])[1].shape == (0, 10)
    with pytest.raises(ValueError, match="have 9 columns, but the index has 700 terms"):
        index.search(asked.tocsr()[:, :9])
    with pytest.raises(TypeError, match=r"search\(matrix, k=10\)"):
        index.search(asked, 5)
    with pytest.raises(TypeError, match="takes `terms` and `weights`, or one matrix"):
        index.search(terms)


def test_torch_compile_takes_a_search_whole_and_keeps_its_check(interpreter, matrix, tmp_path):
    torch = pytest.importorskip("torch")
    rd.SparseIndex.from_csr(matrix[:300]).save(tmp_path / "index.rds")
    index = rd.SparseIndex.load(tmp_path / "index.rds")

    @torch.compile(fullgraph=True, backend="aot_eager", dynamic=True)
    def search(terms, weights):
        return index.search(terms, weights * 2, 5)

    for lengths in [3, 0], [1, 9, 2]:
        terms, weights = queries(lengths, TERMS)
        results = search(torch.tensor(terms), torch.tensor(weights))
        assert_same_results(results, best(matrix[:300], terms, weights * 2, 5))
    with pytest.raises(ValueError, match="is 700, which is out of range"):
        search(torch.tensor(terms).fill_(TERMS), torch.tensor(weights))


def test_a_saved_search_takes_any_index(emulator, matrix, tmp_path):
    compile_search(10, harness.TARGET).save(tmp_path / "search.rdl")
    lists, asked = rd.SparseIndex.from_csr(matrix[:99]).lists, queries([3, 0, 9], TERMS)
    results = rd.load(tmp_path / "search.rdl")(*lists, *asked, 120)
    assert_same_results(results, best(matrix[:99], *asked, 120))


def test_blocks_that_no_term_reaches_are_not_scanned():
    lines = Path(_sparse_search.__file__).read_text().splitlines()
    [scan] = [number for number, line in enumerate(lines, 1) if "sums.load(" in line]

    def count_reads(rows):
        matrix = scipy.sparse.csr_array((np.ones(8, "f4"), (rows, [0] * 8)), (2**16, 1))
        with rd.emulate(harness.TARGET, sms=1, bank_conflicts=True) as accesses:
            check(matrix, *one_term(1), 8)
        own = [each for each in accesses if each.file.endswith("_sparse_search.py")]
        return sum(each.executions for each in own if each.line == scan)

    assert 0 < 8 * count_reads(np.arange(8)) == count_reads(np.arange(8) * 2**13)


@pytest.mark.parametrize(
    ("terms", "weights", "k", "error", "message"),
    [
        ([[0, 1]], [[1, 1]], 1, ValueError, r"`terms\[0, 1\]` is 1, which is out of range for 1 "),
        ([[0], [-2]], [[1], [1]], 1, ValueError, r"`terms\[1, 0\]` is -2.*only -1 pads"),
        ([[2**32]], [[1]], 1, ValueError, "4294967296, which is out of range"),
        ([[0.5]], [[1]], 1, TypeError, "`terms` is float64, but must hold integers"),
        ([0], [1], 1, ValueError, "needs a row for each query"),
        ([[0], [0, 0]], [[1], [1, 1]], 1, ValueError, "pad the terms with -1"),
        ([[0]], [[1, 1]], 1, ValueError, r"`weights` has shape \(1, 2\)"),
        ([[0]], [[1]], -1, ValueError, "`k` is -1"),
        ([[0]], [[1]], 1.0, TypeError, "`k` is 1.0"),
    ],
)
def test_bad_queries(interpreter, terms, weights, k, error, message):
    with pytest.raises(error, match=message):
        rd.SparseIndex.from_csr(one_column([1])).search(terms, weights, k)


def test_unchecked_terms_out_of_range_match_nothing(emulator):
    terms, weights = np.int32([[1, -7, 0, 2**31 - 1]]), np.ones((1, 4), np.float32)
    scores, ids = rd.SparseIndex.from_csr(one_column([5])).search(terms, weights, 2, check=False)
    assert (scores.tolist(), ids.tolist()) == ([[5, -np.inf]], [[0, -1]])


def test_vaswani_gives_the_published_mean_average_precision():
    folder = os.environ.get("RADDLE_TEST_DATA", harness.ROOT.parent / "shared" / "data")
    if not (path := Path(folder, "vaswani_bm25.npz")).exists():
        pytest.skip(f"{path} is absent; set RADDLE_TEST_DATA to its folder")
    data = np.load(path)
    index = rd.SparseIndex.from_csr(data["indptr"], data["indices"], data["data"], data["shape"])
    with rd.emulate(harness.TARGET, sms=8):
        _, ids = index.search(data["terms"], data["weights"], 1000)
    precisions, qrels = [], data["qrels"]
    for query, ranking in enumerate(ids):
        relevant = qrels[qrels[:, 0] == query, 1]
        ranks = np.flatnonzero(np.isin(ranking, relevant)) + 1
        precisions.append((np.arange(1, len(ranks) + 1) / ranks).sum() / len(relevant))
    assert round(np.mean(precisions), 4) == 0.2965


@pytest.mark.parametrize("k", [10, 1000, 5000])
def test_the_workspace_for_500_queries_on_8_8_million_documents(k):
    # Each processor keeps its own best.
    processors = find_chip(harness.TARGET).processors
    assert 0 < count_workspace(k, harness.TARGET) < 21 * 2**20 * max(processors / 132, 1)


@pytest.mark.parametrize("k", [10, 1000])
def test_the_kernels_spill_nothing_and_several_blocks_fit_a_processor(k):
    reports = [kernel.report for kernel in compile_search(k, harness.TARGET)]
    assert [(each["spill_bytes"], each["fallbacks"]) for each in reports] == [(0, [])] * 4
    if harness.TARGET.startswith("sm_"):
        assert 4 * reports[2]["threads"] * reports[2]["registers"] <= 2**16
        assert 3 * (reports[2]["shared_bytes"] + 1024) <= 164 * 1024

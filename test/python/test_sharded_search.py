"""Searches over gloo ranks give what one rank gives for all the documents."""

import numpy as np
import pytest
from ranks import run_ranks
from retrieving import assert_same_results, best, collection, queries
from support import descending_order, integers, normal

import raddle as rd

torch = pytest.importorskip("torch")

DOCUMENTS, K = 40, 44


def sparse_inputs():
    """Small whole numbers, so that scores tie across shards."""
    matrix = collection(DOCUMENTS, 12, 3)
    terms, weights = queries([0, 1, 7], 12)
    matrix.data = matrix.data.round()
    return matrix, terms, weights.round()


def dense_inputs():
    """The second half repeats the first. Some documents are empty, and so score -inf."""
    docs = np.tile(normal((DOCUMENTS // 2, 8, 64), np.float16), (2, 1, 1))
    lengths = np.tile(integers(DOCUMENTS // 2, 0, 9), 2)
    lengths[-1] = 0
    return normal((2, 8, 64), np.float16, seed=1), docs, lengths


def quantized_inputs():
    return integers((DOCUMENTS, 8, 16), 0, 256, np.uint8), normal((16, 256, 4), np.float16)


def search_shards(rank, size, bounds):
    mine = slice(*bounds[rank : rank + 2])
    (matrix, terms, weights), (q, docs, lengths) = sparse_inputs(), dense_inputs()
    index = rd.SparseIndex.from_csr(matrix[mine])
    as_tensors = rd.distributed.sparse_search(index, torch.tensor(terms), torch.tensor(weights), 5)
    results = [[each.numpy() for each in as_tensors]]
    results.append(rd.distributed.sparse_search(index, terms, weights, K))
    results.append(rd.distributed.sparse_search(index, terms, weights, 0))
    none = torch.tensor(terms[:, :0]), torch.tensor(weights[:, :0])
    with rd.interpret():
        assert rd.distributed.sparse_search(index, *none, 1)[1].tolist() == [[-1]] * 3
    with rd.interpret():
        codes, codebook = quantized_inputs()
        results.append(rd.distributed.maxsim_pq_search(q, codes[mine], codebook, 5, lengths[mine]))
    results.append(rd.distributed.maxsim_search(q, docs[mine], K, lengths[mine].copy()))
    return results


def ranked(scores, k):
    ids = descending_order(scores)[:, :k]
    missing = (0, 0), (0, k - ids.shape[1])
    best_scores = np.pad(np.take_along_axis(scores, ids, 1), missing, constant_values=-np.inf)
    return best_scores, np.pad(ids, missing, constant_values=-1)


@pytest.mark.parametrize("bounds", [(0, 32, 40), (0, 0, 4, 4, 40)], ids=["2", "4"])
def test_uneven_and_empty_shards_give_the_result_of_one_rank(emulator, bounds):
    q, docs, lengths = dense_inputs()
    expected = [best(*sparse_inputs(), k) for k in (5, K, 0)]
    assert_same_results(
        rd.SparseIndex.from_csr(sparse_inputs()[0]).search(*sparse_inputs()[1:], K), expected[1]
    )
    with rd.interpret():
        expected.append(ranked(rd.ops.maxsim_pq(q, *quantized_inputs(), lengths), 5))
    expected.append(ranked(rd.ops.maxsim(q, docs, lengths), K))
    assert expected[-1][1][0, DOCUMENTS - 1 : DOCUMENTS + 1].tolist() == [DOCUMENTS - 1, -1]
    for results in run_ranks(len(bounds) - 1, search_shards, bounds):
        for actual, (scores, ids) in zip(results, expected, strict=True):
            assert_same_results(actual, (scores, ids.astype(np.int64)))


def search_wrongly_and_in_a_subgroup(rank, size):
    index = rd.SparseIndex.from_csr([0, 1], [0], [rank + 1.0], (1, 1 + (rank != 1)))
    group = torch.distributed.new_group([1, 2])
    with rd.interpret():
        with pytest.raises(ValueError, match="rank 1 raised " * (rank != 1) + ".*out of range"):
            rd.distributed.sparse_search(index, [[1]], [[1]], 1)
        with pytest.raises(ValueError, match="disagree about `k`: rank 0 has 1, rank 1 has 2"):
            rd.distributed.sparse_search(index, [[0]], [[1]], rank + 1)
        with pytest.raises(ValueError, match="disagree about the queries"):
            rd.distributed.sparse_search(index, [[rank // 2]], [[1]], 1)
        with pytest.raises(ValueError, match="disagree about the queries' terms"):
            rd.distributed.sparse_search(index, [np.roll([0, -1], rank)], [[1, 1]], 1)
        with pytest.raises(ValueError, match="disagree about the queries' weights"):
            rd.distributed.sparse_search(index, [[0]], [[1 + rank]], 1)
        # Neither their types nor the weights of padding make queries differ.
        terms = np.array([[0, -1]], ["i2", "i4", "i8"][rank])
        assert rd.distributed.sparse_search(index, terms, [[1, rank]], 1)[1].tolist() == [[2]]
        if rank > 0:
            return [
                x.tolist()
                for x in rd.distributed.sparse_search(index, [[0]], [[1]], 2, group=group)
            ]
        with pytest.raises(ValueError, match="not a member of `group`"):
            rd.distributed.sparse_search(index, [[0]], [[1]], 2, group=group)


def test_a_mistake_on_one_rank_raises_on_all_and_leaves_the_group_usable():
    assert run_ranks(3, search_wrongly_and_in_a_subgroup) == [None, *[[[[3, 2]], [[1, 0]]]] * 2]


def search_in_pieces(rank, size):
    from raddle.distributed import _search

    _search._MOST_SCORES, shapes, maxsim = 16 * DOCUMENTS // 2, [], rd.ops.maxsim
    _, docs, lengths = dense_inputs()
    q = torch.tensor(normal((27, 2, 64), np.float16), requires_grad=True)
    mine = [torch.tensor(each).chunk(2)[rank] for each in (docs, lengths)]

    def watched(q, *arguments, **options):
        shapes.append(len(q))
        return maxsim(q, *arguments, **options)

    with rd.interpret():
        expected = ranked(maxsim(q.detach().numpy(), docs, lengths), 3)
        rd.ops.maxsim = watched
        scores, ids = rd.distributed.maxsim_search(q, mine[0], 3, mine[1])
        assert shapes == [8, 16, 8]
        assert_same_results((scores.detach(), ids), (expected[0], expected[1].astype(np.int64)))
        with pytest.raises(NotImplementedError, match="has no gradient"):
            scores.sum().backward()
        with pytest.raises(ValueError, match="disagree about the queries"):
            rd.distributed.maxsim_search(q[:1].roll(rank, 2), mine[0], 3)
        with pytest.raises(ValueError, match="`k` is -1"):
            rd.distributed.maxsim_search(q, mine[0], -1)


def test_maxsim_holds_the_scores_of_a_few_queries_and_drops_no_gradient():
    run_ranks(2, search_in_pieces)

"""Makes sparse matrices and queries, and searches them with SciPy alone."""

import numpy as np
import scipy.sparse
from support import assert_equal, descending_order


def collection(documents, terms, per_document, seed=0):
    """CSR with signed values. Low terms are common, as in text, and rows are unsorted."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 2 * per_document + 1, documents)
    drawn = (terms * rng.random(lengths.sum()) ** 3).astype(np.int64)
    pairs = np.unique(np.repeat(np.arange(documents), lengths) * terms + drawn)
    pairs = pairs[np.lexsort((rng.random(len(pairs)), pairs // terms))]
    indptr = np.searchsorted(pairs, np.arange(documents + 1) * terms)
    data = rng.standard_normal(len(pairs), np.float32)
    return scipy.sparse.csr_array((data, pairs % terms, indptr), (documents, terms))


def queries(lengths, terms, seed=0):
    """Terms repeat. The padding lies anywhere, and its weights are NaN."""
    rng = np.random.default_rng(seed)
    shape = len(lengths), -(-max(lengths) // 4) * 4
    used = rng.permuted(np.arange(shape[1]) < np.array(lengths)[:, None], axis=1)
    ids = np.where(used, terms * rng.random(shape) ** 3, -1).astype(np.int32)
    return ids, np.where(used, rng.standard_normal(shape), np.nan).astype(np.float32)


def score(matrix, terms, weights, dtype=np.float32):
    """Each query's sums, in the order of its terms, and the documents that it reaches."""
    columns = scipy.sparse.csc_array(matrix)
    sums = np.zeros((len(terms), matrix.shape[0]), dtype)
    reached = np.zeros(sums.shape, bool)
    for query, place in np.argwhere(terms >= 0):
        span = slice(*columns.indptr[terms[query, place] :][:2])
        rows, values = columns.indices[span], columns.data[span].astype(dtype)
        with np.errstate(all="ignore"):
            sums[query, rows] += values * dtype(weights[query, place])
        reached[query, rows] = True
    return sums, reached


def best(matrix, terms, weights, k):
    scores = np.full((len(terms), k), -np.inf, np.float32)
    ids = np.full(scores.shape, -1, np.int32)
    for query, (sums, reached) in enumerate(zip(*score(matrix, terms, weights), strict=True)):
        rows = np.flatnonzero(reached)
        rows = rows[descending_order(sums[rows])[:k]]
        scores[query, : len(rows)], ids[query, : len(rows)] = sums[rows], rows
    return scores, ids


def assert_same_results(actual, expected):
    __tracebackhide__ = True
    for name, ours, theirs in zip(("scores", "ids"), actual, expected, strict=True):
        assert np.asarray(ours).dtype == theirs.dtype
        assert_equal(ours, theirs, name)

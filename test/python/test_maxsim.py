"""MaxSim and product quantization, against NumPy in float64."""

import itertools
import mmap

import numpy as np
import pytest
from harness import TARGET, assert_within_tolerance
from support import assert_equal, bfloat16, each, integers, normal, poisoned

import raddle as rd

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")


def reference(q, documents, dtype):
    """Each sum runs in order, as a plain loop takes it."""
    scores = np.zeros((len(q), len(documents)), dtype)
    for n, document in enumerate(documents):
        products = np.zeros((*q.shape[:2], len(document)), dtype)
        for a, b in zip(np.moveaxis(q, 2, 0).astype(dtype), document.T.astype(dtype), strict=True):
            products += a[..., None] * b
        for best in products.max(2, initial=-np.inf).T:
            scores[:, n] += best
    return scores


def assert_scores(scores, q, documents, candidates=None):
    __tracebackhide__ = True
    exact, plain = (reference(q, documents, dtype) for dtype in (np.float64, np.float32))
    if candidates is not None:
        known = (candidates >= 0) & (candidates < len(documents))
        exact, plain = (
            np.where(known, np.take_along_axis(x, np.where(known, candidates, 0), 1), -np.inf)
            for x in (exact, plain)
        )
    empty = exact == -np.inf
    assert scores.dtype == np.float32
    assert_equal(scores == -np.inf, empty)
    assert_within_tolerance(*(x[~empty].astype(np.float64) for x in (scores, exact, plain)))


def cut(docs, lengths):
    return [document[: max(length, 0)] for document, length in zip(docs, lengths, strict=True)]


def pack(documents):
    return np.concatenate(documents), np.cumsum([0, *map(len, documents)])


def ragged(count, length, size, dtype=np.float16):
    """NaN follows each document. The first are empty, full, and one token long."""
    docs, lengths = normal((count, length, size), dtype, 1), integers(count, 0, length + 1)
    lengths[:3] = 0, length, 1
    docs[np.arange(length) >= lengths[:, None]] = np.nan
    return docs, lengths


# Queries and their tokens, documents and theirs, D, and the type.
SHAPES = [
    (1, 32, 19, 150, 128, "float16"), (3, 20, 5, 70, 96, "bfloat16"),
    (2, 32, 4, 140, 768, "float16"), (9, 32, 18, 20, 128, "bfloat16"),
    (1, 300, 3, 40, 64, "float16"), (2, 40, 3, 33, 1024, "bfloat16"),
    (3, 7, 20, 9, 59, "float16"), (2, 100, 3, 260, 256, "float16"),
    (3, 20, 5, 70, 96, "float32"), (1, 70, 4, 30, 24, "float32"),
]  # fmt: skip


@each("case", SHAPES, emulated=SHAPES[:4])
def test_padding_never_counts(device, case):
    queries, tokens, count, length, size, dtype = case
    q, (docs, lengths) = normal((queries, tokens, size), dtype), ragged(count, length, size, dtype)
    assert_scores(rd.ops.maxsim(q, docs, lengths), q, cut(docs, lengths))


def test_negative_similarities_do_not_lose_to_padding(device):
    q, docs = abs(normal((1, 32, 128), np.float16)), -abs(normal((19, 150, 128), np.float16, 1))
    lengths = integers(19, 1, 150)
    for scores, documents in (
        (rd.ops.maxsim(q, docs), docs),
        (rd.ops.maxsim(q, docs, lengths), cut(docs, lengths)),
    ):
        assert (scores < 0).all()
        assert_scores(scores, q, documents)


def test_nan_in_a_document_stays_in_its_own_score(device):
    q, docs = normal((1, 32, 128), np.float16), normal((5, 150, 128), np.float16, 1)
    docs[2, 140, 7] = np.nan
    assert_equal(np.isnan(rd.ops.maxsim(q, docs)), [np.arange(5) == 2])


def test_packed_documents(device):
    q, documents = normal((2, 32, 128), np.float16), cut(*ragged(21, 200, 128))
    # The offsets of a shard need not start at 0.
    tokens, offsets = pack([poisoned((3, 128), np.float16), *documents])
    assert_scores(rd.ops.maxsim(q, tokens, offsets=offsets[1:]), q, documents)


@each("form", ["packed", "lengths", "whole"], emulated=["packed", "whole"])
def test_each_query_reranks_its_own_candidates(device, form):
    q, (docs, lengths) = normal((2, 32, 128), np.float16), ragged(9, 140, 128)
    candidates = integers((2, 19), 0, 9, np.int64)
    candidates[0, :6] = -1, 9, 2**32 + 1, -(2**63), 2**63 - 1, -2
    documents = cut(docs, lengths)
    if form == "packed":
        tokens, offsets = pack([poisoned((3, 128), np.float16), *documents])
        scores = rd.ops.maxsim(q, tokens, offsets=offsets[1:], candidates=candidates)
    elif form == "lengths":
        scores = rd.ops.maxsim(q, docs, lengths, candidates=candidates)
    else:
        documents = np.nan_to_num(docs)
        scores = rd.ops.maxsim(q, documents, candidates=candidates)
    assert_scores(scores, q, documents, candidates)


def test_bad_lengths_and_offsets_clamp(device):
    """On the emulator, an access outside an array is a fault."""
    q, docs = normal((1, 32, 128), np.float16), normal((5, 150, 128), np.float16, 1)
    lengths = np.int32([-1, 151, 2**31 - 1, -(2**31), 3])
    assert_scores(rd.ops.maxsim(q, docs, lengths), q, cut(docs, lengths))

    q, tokens = normal((2, 32, 128), np.float16), docs.reshape(-1, 128)
    offsets = np.int64([-9, 40, 7, 2**40, 700, 2**63 - 1, -(2**63), 5])
    bounds = offsets.clip(0, len(tokens))
    documents = [tokens[start:stop] for start, stop in itertools.pairwise(bounds)]
    assert_scores(rd.ops.maxsim(q, tokens, offsets=offsets), q, documents)


def sparse_zeros(*shape):
    """Only the pages that are touched take memory."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
    return np.frombuffer(mmap.mmap(-1, 2 * int(np.prod(shape)), flags), np.float16).reshape(shape)


BOUNDARIES = [(128, 2**24), (8, 2**31), (128, 2**25), (8, 2**32)]


@each("case", BOUNDARIES, emulated=BOUNDARIES[:2])
def test_offsets_beyond_two_to_the_31(device, case):
    """Those of elements, or those of tokens. One document lies across the boundary."""
    size, boundary = case
    q, documents = normal((2, 32, size), np.float16), cut(*ragged(4, 150, size))
    (near, offsets), start = pack(documents), boundary - 70
    tokens = sparse_zeros(start + len(near), size)
    tokens[start:] = near
    assert_scores(rd.ops.maxsim(q, tokens, offsets=offsets + start), q, documents)


def test_candidates_beyond_two_to_the_31_elements(device):
    q, docs = normal((2, 32, 128), np.float16), sparse_zeros(2**18 + 1, 128, 128)
    ids, near = np.int64([2**17 - 1, 2**17, 2**18]), normal((3, 128, 128), np.float16, 1)
    docs[ids] = near
    assert_scores(rd.ops.maxsim(q, docs, candidates=np.stack([ids, ids])), q, near)


@pytest.mark.parametrize("queries", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_each_document_is_read_once(queries):
    q, docs = normal((queries, 32, 128), np.float16), normal((64, 128, 128), np.float16, 1)
    with rd.emulate(TARGET), rd.count_global_bytes() as moved:
        scores = rd.ops.maxsim(q, docs)
    assert_scores(scores, q, docs)
    assert moved.written == scores.nbytes
    # Each run of 16 documents reads the queries.
    assert docs.nbytes <= moved.read <= docs.nbytes + 4 * q.nbytes
    assert queries > 1 or moved.read + moved.written <= 1.02 * docs.nbytes


def test_padding_is_not_read():
    q, (docs, lengths) = normal((1, 32, 128), np.float16), ragged(32, 300, 128)
    with rd.emulate(TARGET, sms=1), rd.count_global_bytes() as moved:
        rd.ops.maxsim(q, docs, lengths)
    assert 1 <= moved.read / (lengths.sum() * 256) <= 1.02


def test_any_strides_and_out(device):
    q = normal((40, 3, 20), np.float16).transpose(1, 2, 0)
    docs, room = normal((6, 50, 80), np.float16, 1)[::-1, :, ::2], poisoned((3, 8))
    out = room[:, 1:7]
    assert rd.ops.maxsim(q, docs, out=out) is out
    assert_scores(out, q, docs)
    assert np.isnan(room[:, ::7]).all()


@pytest.mark.parametrize(
    "shape", [(0, 4, 3, 5, 8), (2, 0, 3, 5, 8), (2, 4, 0, 5, 8), (2, 4, 3, 0, 8), (2, 4, 3, 5, 0)]
)
def test_empty_axes(interpreter, shape):
    queries, tokens, count, length, size = shape
    q, docs = normal((queries, tokens, size), np.float16), normal((count, length, size), np.float16)
    assert_scores(rd.ops.maxsim(q, docs), q, docs)


def test_an_empty_document_ranks_last_for_an_empty_query(interpreter):
    q, docs = np.zeros((1, 0, 8), np.float16), normal((2, 5, 8), np.float16)
    scores = rd.ops.maxsim(q, docs, np.int32([0, 3]), candidates=np.int32([[0, 1, -1]]))
    assert scores.tolist() == [[-np.inf, 0, -np.inf]]


def decode(codes, codebook):
    parts = codebook[np.arange(len(codebook)), codes]
    return parts.reshape(*codes.shape[:-1], len(codebook) * codebook.shape[2])


# Queries, the documents' tokens, the parts and their width, and the type.
QUANTIZED = [
    (1, 150, 16, 8, "float16"), (3, 40, 12, 8, "bfloat16"), (2, 70, 96, 8, "float16"),
    (8, 70, 32, 4, "float16"), (1, 20, 5, 6, "float16"), (2, 20, 7, 48, "bfloat16"),
    (2, 40, 16, 8, "float32"), (1, 70, 64, 2, "float16"), (1, 20, 16, 1, "float16"),
]  # fmt: skip


@each("case", QUANTIZED, emulated=QUANTIZED[:1])
def test_scores_from_codes(device, case):
    queries, length, parts, width, dtype = case
    q, codebook = normal((queries, 32, parts * width), dtype), normal((parts, 256, width), dtype, 1)
    codes, lengths = integers((5, length, parts), 1, 256, np.uint8), np.int32([0, 999, 1, 17, -1])
    # Padding decodes to NaN.
    codebook[:, 0] = np.nan
    codes[np.arange(length) >= lengths[:, None]] = 0
    scores = rd.ops.maxsim_pq(q, codes, codebook, lengths)
    assert_scores(scores, q, cut(decode(codes, codebook), lengths))


@each("centroids", [100], emulated=[])
def test_packed_codes_with_candidates_and_a_short_codebook(device, centroids):
    q, codebook = normal((2, 20, 128), np.float16), normal((16, centroids, 8), np.float16, 1)
    codes = cut(integers((6, 140, 16), 0, 110, np.uint8), [140, 0, 3, 64, 129, 77])
    (tokens, offsets), candidates = pack(codes), integers((2, 18), -1, 7)
    scores = rd.ops.maxsim_pq(q, tokens, codebook, offsets=offsets, candidates=candidates)
    padded = np.pad(codebook, ((0, 0), (0, 256 - centroids), (0, 0)))
    assert_scores(scores, q, [decode(each, padded) for each in codes], candidates)


def test_no_decoded_copy_reaches_memory():
    q, codebook = normal((1, 32, 128), np.float16), normal((16, 256, 8), np.float16, 1)
    codes = integers((16, 128, 16), 0, 256, np.uint8)
    with rd.emulate(TARGET), rd.count_global_bytes() as moved:
        scores = rd.ops.maxsim_pq(q, codes, codebook)
    assert_scores(scores, q, decode(codes, codebook))
    assert moved.written == scores.nbytes
    # Where the codebook does not fit on the chip, its centroids are read as they are needed.
    assert moved.read == q.nbytes + codes.nbytes + codebook.nbytes or TARGET in ("gfx942", "sm_86")


# The vectors' leading axes, the parts, centroids and width, and the type.
ENCODED = [
    ((3, 50), 16, 256, 8, "float16"), ((1100,), 2, 100, 6, "bfloat16"),
    ((70,), 3, 256, 40, "float32"), ((), 4, 1, 1, "float16"), ((0,), 4, 256, 8, "float16"),
]  # fmt: skip


@each("case", ENCODED, emulated=ENCODED[:1])
def test_the_encoder_finds_the_nearest_centroid(device, case):
    """Small integers make every distance exact, and many of them equal."""
    leading, parts, centroids, width, dtype = case
    x = integers((*leading, parts, width), -3, 4, np.float64)
    codebook = integers((parts, centroids, width), -3, 4, np.float64, 1)
    codes = rd.ops.pq_encode(
        x.reshape(*leading, parts * width).astype(dtype), codebook.astype(dtype)
    )
    assert codes.dtype == np.uint8
    assert_equal(codes, ((x[..., None, :] - codebook) ** 2).sum(-1).argmin(-1))


@each("dtype", ["float32", "float16", "bfloat16"], emulated=["float32"])
def test_the_encoder_takes_data_far_from_zero(device, dtype):
    """Two clusters, so that no one shift centres it. Neighbours differ in their last bits."""
    far = {"float32": 2**23, "float16": 2**10, "bfloat16": 2**7}[dtype]

    def draw(*shape, seed):
        signs = 2 * integers((*shape, 1), 0, 2, np.float64, seed) - 1
        return signs * (far + integers((*shape, 32), 0, 3, np.float64, seed))

    x, codebook = draw(40, 2, seed=0), draw(2, 100, seed=1)
    codes = rd.ops.pq_encode(x.reshape(40, 64).astype(dtype), codebook.astype(dtype))
    assert_equal(codes, ((x[..., None, :] - codebook) ** 2).sum(-1).argmin(-1))


@pytest.mark.filterwarnings("error::raddle.FallbackWarning")
def test_a_centroid_that_is_not_finite_is_never_the_nearest(device):
    x, codebook = integers((9, 32, 4), -9, 9, np.float16), integers((32, 20, 4), -9, 9, "f2", 1)
    codebook[:, [0, 7, 8], [1, 2, 3]] = np.nan, np.inf, -np.inf
    x[0, :2, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        distances = ((x[..., None, :].astype(np.float64) - codebook) ** 2).sum(-1)
    expected = np.where(np.isnan(distances), np.inf, distances).argmin(-1)
    assert_equal(rd.ops.pq_encode(x.reshape(9, 128), codebook), expected)


def test_encoding_undoes_decoding(interpreter):
    codebook, codes = normal((2, 256, 8), bfloat16), integers((9, 2, 2), 0, 256, np.uint8)
    x = decode(codes, codebook).transpose(1, 0, 2)
    assert_equal(rd.ops.pq_encode(x, codebook), codes.transpose(1, 0, 2))


def half(*shape):
    return np.zeros(shape, np.float16)


Q, DOCS, BOOK, CODES = half(2, 4, 8), half(3, 5, 8), half(2, 256, 4), np.zeros((3, 5, 2), np.uint8)
IDS = np.zeros(3, np.int32)
MISTAKES = [
    (lambda: rd.ops.maxsim(Q[0], DOCS), ValueError, "`q` has rank 2"),
    (lambda: rd.ops.maxsim(Q, DOCS.astype(bfloat16)), TypeError, "`docs` is bfloat16"),
    (lambda: rd.ops.maxsim(Q, DOCS[0]), ValueError, "or 2 with `offsets`"),
    (lambda: rd.ops.maxsim(Q, DOCS[..., :4]), ValueError, "last axes must agree"),
    (lambda: rd.ops.maxsim(Q, DOCS, IDS[:2]), ValueError, r"needs shape \(3,\)"),
    (lambda: rd.ops.maxsim(Q, DOCS, half(3)), TypeError, "`lengths` is float16"),
    (lambda: rd.ops.maxsim(Q, DOCS, offsets=IDS), ValueError, "needs 2 with `offsets`"),
    (lambda: rd.ops.maxsim(Q, DOCS[0], IDS, offsets=IDS), ValueError, "pass one"),
    (lambda: rd.ops.maxsim(Q, DOCS[0], offsets=IDS[:0]), ValueError, r"\(N \+ 1,\)"),
    (lambda: rd.ops.maxsim(Q, DOCS, candidates=IDS[None]), ValueError, r"shape \(2, C\)"),
    (lambda: rd.ops.maxsim_pq(Q, DOCS, BOOK), TypeError, "`codes` is float16"),
    (lambda: rd.ops.maxsim_pq(Q, CODES[..., :1], BOOK), ValueError, "1 codes for a token"),
    (lambda: rd.ops.maxsim_pq(Q, CODES, BOOK[..., :3]), ValueError, "`q` has vectors of 8"),
    (lambda: rd.ops.pq_encode(DOCS, half(2, 257, 4)), ValueError, "K from 1 to 256"),
    (lambda: rd.ops.pq_encode(half(65), half(1, 9, 65)), ValueError, "of 1 to 64 elements"),
    (lambda: rd.ops.pq_encode(DOCS, BOOK.astype("f4")), TypeError, "`codebook` is float32"),
]


@pytest.mark.parametrize(("call", "error", "words"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_mistakes_name_the_argument(interpreter, call, error, words):
    with pytest.raises(error, match=words):
        call()

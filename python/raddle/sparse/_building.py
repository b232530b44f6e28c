"""Inverts a CSR matrix by a counting sort, a chunk of rows at a time."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle.ops._sparse_search import SHIFT_BITS, InvertedLists

Vector = NDArray[Any]

MAX_EXTENT = 2**31 - 1  # of the documents, and of the terms
_CHUNK = 2**18  # postings or terms; this bounds the temporary arrays
_SHIFTS = range(12, 2**SHIFT_BITS)  # no kernel takes fewer than 2 ** 12 documents at a time
_POSTINGS_PER_ENTRY = 16  # at least, on average over a term's entries in the directory
_GAP = -1  # no posting has a negative document
_POSTING = np.dtype([("document", "<i4"), ("value", "<f4")])


def check_shape(shape: Any) -> tuple[int, int]:
    try:
        documents, terms = map(operator.index, shape)
    except (TypeError, ValueError):
        raise TypeError(f"`shape` is {shape!r}, but must be two integers") from None
    if not (0 <= documents <= MAX_EXTENT and 0 <= terms <= MAX_EXTENT):
        raise ValueError(f"`shape` is {(documents, terms)}, but each must be from 0 to 2 ** 31 - 1")
    return documents, terms


def _check_vector(name: str, array: Vector, integers: bool) -> None:
    if array.ndim != 1:
        raise ValueError(f"`{name}` has shape {array.shape}, but must be a vector")
    suits = array.dtype.kind in "iu" if integers else np.can_cast(array.dtype, float, "same_kind")
    if array.size and not suits:
        kind = "integers" if integers else "real numbers"
        raise TypeError(f"`{name}` is {array.dtype}, but must hold {kind}")


def check_csr(
    indptr: Vector, indices: Vector, data: Vector, rows: int, terms: int, noun: str = "document"
) -> None:
    _check_vector("indptr", indptr, integers=True)
    _check_vector("indices", indices, integers=True)
    _check_vector("data", data, integers=False)
    if len(indptr) != rows + 1:
        raise ValueError(f"`indptr` has {len(indptr)} elements, but {rows} rows need {rows + 1}")
    if len(data) != len(indices):
        raise ValueError(f"`data` has {len(data)} elements, but `indices` has {len(indices)}")
    if indptr[0] != 0:
        raise ValueError(f"`indptr` starts at {indptr[0]}, but must start at 0")
    if (falls := indptr[1:] < indptr[:-1]).any():
        row = int(falls.argmax())
        raise ValueError(
            f"`indptr` must not decrease, but {noun} {row} runs from {indptr[row]} to "
            f"{indptr[row + 1]}"
        )
    if indptr[-1] != len(indices):
        raise ValueError(
            f"`indptr` ends at {indptr[-1]}, but `indices` has {len(indices)} elements"
        )
    if len(indices) and (int(indices.min()) < 0 or int(indices.max()) >= terms):
        place = int(((indices < 0) | (indices >= terms)).argmax())
        row = int(np.searchsorted(indptr, place, "right")) - 1
        raise ValueError(
            f"`indices[{place}]`, of {noun} {row}, is term {indices[place]}, which is out of "
            f"range for {terms} terms"
        )


def _run_starts(*columns: Vector) -> Vector:
    """Where a row of these columns differs from the one before."""
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.concatenate(([True], changes)))


def _sorted_chunks(
    indptr: Vector, indices: Vector, data: Vector
) -> Iterator[tuple[Vector, Vector, Vector]]:
    """The terms, documents and values of whole rows, by term and then document, without repeats."""
    row = 0
    while (start := int(indptr[row])) < len(indices):
        end = int(np.searchsorted(indptr, min(start + _CHUNK, len(indices))))
        stop = int(indptr[end])
        terms = indices[start:stop].astype(np.int32)
        # NumPy's stable sort is a radix sort for 16 bits.
        order = np.argsort(terms.astype(np.uint16), kind="stable")
        if (high := (terms >> 16).astype(np.uint16)).any():
            order = order[np.argsort(high[order], kind="stable")]
        rows = np.repeat(np.arange(row, end, dtype=np.int32), np.diff(indptr[row : end + 1]))
        terms, rows, values = terms[order], rows[order], data[start:stop][order]
        if len(distinct := _run_starts(terms, rows)) < len(terms):
            values = np.add.reduceat(values.astype(np.float64), distinct)
            terms, rows = terms[distinct], rows[distinct]
        yield terms, rows, values
        row = end


def _lay_out(indices: Vector, documents: int, terms: int) -> tuple[Vector, Vector, int]:
    """Each term's head and first posting, and the number of entries in the directory."""
    heads = np.zeros(terms, np.int64)  # at first, the counts
    for start in range(0, len(indices), _CHUNK):
        np.add.at(heads, indices[start : start + _CHUNK].astype(np.intp), 1)
    cursors = np.empty(terms, np.int32 if len(indices) <= MAX_EXTENT else np.int64)
    sizes = np.array([(max(documents - 1, 0) >> shift) + 1 for shift in _SHIFTS])
    postings = entries = 0
    for start in range(0, terms, _CHUNK):
        counts = heads[start : start + _CHUNK]
        cursors[start : start + _CHUNK] = postings + np.cumsum(counts) - counts
        postings += int(counts.sum())
        choice = np.searchsorted(-sizes, -np.maximum(counts // _POSTINGS_PER_ENTRY, 1))
        own = sizes[choice]
        counts[:] = (entries + np.cumsum(own) - own) << SHIFT_BITS | (choice + _SHIFTS.start)
        entries += int(own.sum())
    return heads, cursors, entries


def _close_gaps(words: Vector) -> Vector:
    """In place, so that the postings are never held twice."""
    end = 0
    for start in range(0, len(words), _CHUNK):
        chunk = words[start : start + _CHUNK]
        kept = chunk[chunk != _GAP]
        words[end : end + len(kept)] = kept
        end += len(kept)
    return words[:end]


def invert(
    indptr: Vector, indices: Vector, data: Vector, documents: int, terms: int
) -> InvertedLists:
    check_csr(indptr, indices, data, documents, terms)
    indptr = indptr.astype(np.int64, copy=False)
    heads, cursors, entries = _lay_out(indices, documents, terms)

    directory = np.zeros(entries + 1, np.int64)
    words = np.full(len(indices), _GAP, np.int64)
    for term, row, value in _sorted_chunks(indptr, indices, data):
        postings = np.empty(len(term), _POSTING)
        postings["document"], postings["value"] = row, value
        starts = _run_starts(term)
        lengths = np.diff(starts, append=len(term))
        places = np.repeat(cursors[term[starts]] - starts, lengths) + np.arange(len(term))
        words[places] = postings.view(np.int64)
        cursors[term[starts]] += lengths
        head = heads[term]
        np.add.at(directory, (head >> SHIFT_BITS) + (row >> (head & (2**SHIFT_BITS - 1))) + 1, 1)
    np.cumsum(directory, out=directory)
    if directory[-1] < len(words):  # repeated terms have left gaps
        words = _close_gaps(words)
    return InvertedLists._make((heads, directory, words, documents))

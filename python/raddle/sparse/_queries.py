"""Turns the forms that queries come in into padded arrays, and checks their terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from raddle.host.frameworks import find_framework
from raddle.sparse._building import check_csr
from raddle.sparse._devices import is_tensor, to_host


def split_matrix(matrix: Any) -> tuple[Any, Any, Any, Any] | None:
    """The `indptr`, `indices`, `data` and shape of a matrix of SciPy or PyTorch."""
    if hasattr(matrix, "tocsr") and len(matrix.shape) == 2:
        csr = matrix.tocsr()
        return csr.indptr, csr.indices, csr.data, csr.shape
    if is_tensor(matrix) and matrix.ndim == 2:
        csr = matrix.to_sparse_csr()
        return csr.crow_indices(), csr.col_indices(), csr.values(), csr.shape
    return None


def _pad_matrix(matrix: Any, vocabulary: int) -> tuple[Any, Any]:
    if (parts := split_matrix(matrix)) is None:
        raise TypeError("search takes `terms` and `weights`, or one matrix of SciPy or PyTorch")
    indptr, indices, data, (rows, columns) = parts
    if columns != vocabulary:
        raise ValueError(
            f"the queries have {columns} columns, but the index has {vocabulary} terms"
        )
    indptr, indices, values = to_host(indptr), to_host(indices), to_host(data)
    check_csr(indptr, indices, values, rows, columns, "query")
    lengths = np.diff(indptr)
    # Rows of whole 16 bytes have one array class.
    used = np.arange(-(-int(lengths.max(initial=0)) // 4) * 4) < lengths[:, None]
    terms, weights = np.full(used.shape, -1, np.int32), np.zeros(used.shape, np.float32)
    terms[used] = indices
    if not is_tensor(data):
        weights[used] = values
        return terms, weights
    # PyTorch moves the values itself, so that it knows what the scores depend on.
    terms = data.new_empty(0).int().new_tensor(terms)
    return terms, data.new_zeros(used.shape).masked_scatter(terms >= 0, data)


def _as_array(name: str, value: Any, dtype: type) -> Any:
    """An array stays as it is. Nested lists take `dtype`, unless that would change their kind."""
    if is_tensor(value) or find_framework(type(value)):
        return value
    if hasattr(value, "tocsr"):
        raise TypeError(f"`{name}` is a sparse matrix, which stands alone: search(matrix, k=10)")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"`{name}` has rows of different lengths; pad the terms with -1") from None
    suits = array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind")
    return array.astype(dtype) if suits else array


def as_arrays(terms: Any, weights: Any, vocabulary: int) -> tuple[Any, Any]:
    """Without `weights`, `terms` is a matrix that has a row for each query."""
    if weights is None:
        return _pad_matrix(terms, vocabulary)
    return _as_array("terms", terms, np.int64), _as_array("weights", weights, np.float32)


def check_terms(terms: Any, vocabulary: int) -> None:
    terms = to_host(terms)
    if terms.dtype.kind not in "iu":
        return  # the search refuses it
    if (wrong := (terms < -1) | (terms >= vocabulary)).any():
        place = np.argwhere(wrong)[0].tolist()
        raise ValueError(
            f"`terms{place}` is {terms[*place]}, which is out of range for {vocabulary} terms; "
            "only -1 pads"
        )

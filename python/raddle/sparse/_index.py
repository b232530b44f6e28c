"""rd.SparseIndex."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np

from raddle.host.frameworks import find_framework
from raddle.host.mapping import Mapping
from raddle.ops._sparse_search import search
from raddle.sparse import _file
from raddle.sparse._building import check_shape, invert
from raddle.sparse._devices import is_tensor, to_device, to_host
from raddle.sparse._layout import Lists


def _split_matrix(matrix: Any) -> tuple[Any, Any, Any, Any]:
    if hasattr(matrix, "tocsr") and len(matrix.shape) == 2:
        csr = matrix.tocsr()
        return csr.indptr, csr.indices, csr.data, csr.shape
    if is_tensor(matrix) and matrix.ndim == 2:
        csr = matrix.detach().to_sparse_csr()
        return csr.crow_indices(), csr.col_indices(), csr.values(), csr.shape
    raise TypeError(
        "from_csr takes `indptr`, `indices`, `data` and `shape`, or one matrix of SciPy or PyTorch"
    )


def _as_array(name: str, value: Any, dtype: type) -> Any:
    """An array stays as it is. Nested lists take `dtype`, unless that would change their kind."""
    if find_framework(type(value)):
        return value.detach() if is_tensor(value) else value
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"`{name}` has rows of different lengths; pad the terms with -1") from None
    suits = array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind")
    return array.astype(dtype) if suits else array


class SparseIndex:
    """An inverted index of a sparse matrix whose rows are documents and whose columns are terms.

    Make one with `from_csr` or `load`. It never changes, so threads may share it.
    """

    __module__ = "raddle"

    def __init__(self, documents: int, lists: Lists) -> None:
        if not isinstance(lists, Lists):
            raise TypeError("make an index with SparseIndex.from_csr or SparseIndex.load")
        self._documents, self._lists = documents, lists

    @classmethod
    def from_csr(
        cls, indptr: Any, indices: Any = None, data: Any = None, shape: Any = None
    ) -> SparseIndex:
        """Builds an index on the host, from the parts of a CSR matrix or from one matrix.

        Rows need not be sorted, a term repeated in a row adds up, and values become float32.
        """
        if indices is None or data is None or shape is None:
            alone = indices is None and data is None and shape is None
            indptr, indices, data, shape = _split_matrix(indptr if alone else None)
        documents, terms = check_shape(shape)
        lists = invert(to_host(indptr), to_host(indices), to_host(data), documents, terms)
        return cls(documents, lists)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, verify: bool = True) -> SparseIndex:
        """Maps a file that `save` wrote. With `verify`, it is read once for its checksum."""
        return cls(*_file.read(path, verify))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file atomically. An index that has the old one mapped is not affected."""
        _file.write(path, self._documents, self.to("cpu")._lists)

    def to(self, device: Any) -> SparseIndex:
        """The index on a device of PyTorch, such as "cuda:1", or on "cpu"."""
        lists = Lists(*(to_device(vector, device) for vector in self._lists))
        return type(self)(self._documents, lists)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of documents and of terms."""
        return self._documents, len(self._lists.heads)

    @property
    def nnz(self) -> int:
        """The number of postings."""
        return len(self._lists.postings)

    @property
    def nbytes(self) -> int:
        return sum(int(vector.nbytes) for vector in self._lists)

    @property
    def device(self) -> str:
        return str(getattr(self._lists.heads, "device", "cpu"))

    def __repr__(self) -> str:
        return f"SparseIndex(shape={self.shape}, nnz={self.nnz}, device={self.device!r})"

    def search(
        self,
        terms: Any,
        weights: Any,
        k: int,
        *,
        check: bool = True,
        mapping: Mapping | dict[str, Mapping] | None = None,
    ) -> tuple[Any, Any]:
        """The float32 scores and int32 ids `[B, k]` of the best documents for each query.

        `terms[B, T]` is padded with -1, and `weights` has its shape. Results come best first, ties
        by lower id. Places beyond the documents that share a term hold -inf and -1.

        `check` refuses terms out of range, for which it waits for the device. Without it they
        match nothing.
        """
        terms = _as_array("terms", terms, np.int64)
        weights = _as_array("weights", weights, np.float32)
        try:
            k = operator.index(k)
        except TypeError:
            raise TypeError(f"`k` is {k!r}, but must be an integer") from None
        if check:
            self._check_terms(to_host(terms))
        scores, ids = search(*self._lists, self._documents, terms, weights, k, mapping=mapping)
        return scores, ids

    def _check_terms(self, terms: Any) -> None:
        if terms.dtype.kind not in "iu":
            return  # the search refuses it
        if (wrong := (terms < -1) | (terms >= self.shape[1])).any():
            place = np.argwhere(wrong)[0].tolist()
            raise ValueError(
                f"`terms{place}` is {terms[*place]}, which is out of range for {self.shape[1]} "
                "terms; only -1 pads"
            )

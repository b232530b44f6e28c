"""rd.SparseIndex."""

from __future__ import annotations

import operator
import os
from typing import Any

from raddle.host.mapping import Mapping
from raddle.ops._sparse_search import InvertedLists, sparse_search
from raddle.sparse import _file
from raddle.sparse._building import check_shape, invert
from raddle.sparse._devices import is_tensor, to_device, to_host
from raddle.sparse._queries import as_arrays, check_terms, split_matrix


class SparseIndex:
    """An inverted index of a sparse matrix whose rows are documents and whose columns are terms.

    Make one with `from_csr` or `load`. It never changes, so threads may share it.
    """

    __module__ = "raddle"

    def __init__(self, lists: InvertedLists) -> None:
        if not isinstance(lists, InvertedLists):
            raise TypeError("make an index with SparseIndex.from_csr or SparseIndex.load")
        self._lists = lists

    @classmethod
    def from_csr(
        cls, indptr: Any, indices: Any = None, data: Any = None, shape: Any = None
    ) -> SparseIndex:
        """Builds an index on the host, from the parts of a CSR matrix or from one matrix.

        Rows need not be sorted, a term repeated in a row adds up, and values become float32.
        """
        if indices is None or data is None or shape is None:
            alone = indices is None and data is None and shape is None
            if (parts := split_matrix(indptr if alone else None)) is None:
                raise TypeError(
                    "from_csr takes `indptr`, `indices`, `data` and `shape`, or one matrix of "
                    "SciPy or PyTorch"
                )
            indptr, indices, data, shape = parts
        if is_tensor(data):
            from raddle.sparse._torch import refuse_gradient

            refuse_gradient("the matrix", data)
        documents, terms = check_shape(shape)
        return cls(invert(to_host(indptr), to_host(indices), to_host(data), documents, terms))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, verify: bool = True) -> SparseIndex:
        """Maps a file that `save` wrote. With `verify`, it is read once for its checksum."""
        return cls(_file.read(path, verify))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replaces the file atomically. An index that has the old one mapped is not affected."""
        _file.write(path, self.to("cpu")._lists)

    def to(self, device: Any) -> SparseIndex:
        """The index on a device of PyTorch, such as "cuda:1", or on "cpu"."""
        vectors = [to_device(vector, device) for vector in self._lists.vectors]
        return type(self)(InvertedLists._make((*vectors, self._lists.documents)))

    @property
    def lists(self) -> InvertedLists:
        """The index as an argument of `rd.ops.sparse_search`."""
        return self._lists

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of documents and of terms."""
        return self._lists.documents, int(self._lists.heads.shape[0])

    @property
    def nnz(self) -> int:
        """The number of postings."""
        return int(self._lists.postings.shape[0])

    @property
    def nbytes(self) -> int:
        return sum(int(vector.nbytes) for vector in self._lists.vectors)

    @property
    def device(self) -> str:
        return str(getattr(self._lists.heads, "device", "cpu"))

    def __repr__(self) -> str:
        return f"SparseIndex(shape={self.shape}, nnz={self.nnz}, device={self.device!r})"

    def search(
        self,
        terms: Any,
        weights: Any = None,
        k: int = 10,
        *,
        check: bool = True,
        mapping: Mapping | dict[str, Mapping] | None = None,
    ) -> tuple[Any, Any]:
        """The float32 scores and int32 ids `[B, k]` of the best documents for each query.

        `terms[B, T]` is padded with -1, and `weights` has its shape. One matrix of SciPy or
        PyTorch can stand for both. Results come best first, ties by lower id. Places beyond the
        documents that share a term hold -inf and -1.

        `check` refuses terms out of range, for which it waits for the device. Without it they
        match nothing.
        """
        is_matrix, vocabulary, lists = weights is None, self.shape[1], self._lists
        terms, weights = as_arrays(terms, weights, vocabulary)
        try:
            k = operator.index(k)
        except TypeError:
            raise TypeError(f"`k` is {k!r}, but must be an integer") from None
        if is_tensor(terms) or is_tensor(weights) or (is_matrix and self.device != "cpu"):
            from raddle.sparse._torch import as_tensor, checked_terms

            terms, weights = as_tensor(terms), as_tensor(weights)
            heads, directory, postings = [as_tensor(vector) for vector in lists[:3]]
            lists = InvertedLists(heads, directory, postings, lists.documents)
            if is_matrix:
                terms, weights = terms.to(heads.device), weights.to(heads.device)
            elif check:
                terms = checked_terms(terms, vocabulary)
        elif check:
            check_terms(terms, vocabulary)
        scores, ids = sparse_search(lists, terms, weights, k, mapping=mapping)
        return scores, ids

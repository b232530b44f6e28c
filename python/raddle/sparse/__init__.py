"""Exact search over sparse vectors. The kernels are in raddle.ops."""

from raddle.sparse._index import SparseIndex

__all__ = ["SparseIndex"]

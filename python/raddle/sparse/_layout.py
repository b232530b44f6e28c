"""The arrays of an index. docs/sparse.md describes them."""

from __future__ import annotations

from typing import Any, NamedTuple

MAX_EXTENT = 2**31 - 1  # of the documents, and of the terms


class Lists(NamedTuple):
    """Three vectors of int64, on any device."""

    heads: Any
    directory: Any
    postings: Any

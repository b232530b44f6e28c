"""rd.SparseIndex beside cuSPARSE's product and torch.topk.

A shape is the documents, the queries and k. The sizes are SPLADE's: 30,522 terms, about 120 in a
document and 45 in a query. The terms are skewed so that a query shares about two with a document.
"""

from collections.abc import Callable
from typing import Any

from runner.trials import LibraryCall, Trial

VOCABULARY, DOCUMENT_TERMS, QUERY_TERMS = 30_522, 127, 45
_SKEW = 2.7
_CHECKED_QUERIES = 16  # of a larger batch, evenly spaced


def _compile(rd: Any, target: str, documents: int, queries: int, k: int) -> None:
    lists = rd.ops.InvertedLists.spec((documents, VOCABULARY))
    query = [rd.Spec((queries, QUERY_TERMS), dtype) for dtype in (rd.int64, rd.float32)]
    rd.compile(rd.ops.sparse_search, lists, *query, k, target=target)


def _prepare(torch: Any, rd: Any, device: str, documents: int, queries: int, k: int) -> Trial:
    def draw(*shape: int) -> tuple[Any, Any]:
        terms = (VOCABULARY * torch.rand(shape, device=device) ** _SKEW).long()
        return terms.clamp_(max=VOCABULARY - 1), torch.rand(shape, device=device) + 0.01

    columns, values = draw(documents, DOCUMENT_TERMS)
    columns = columns.sort().values
    distinct = columns.diff(prepend=columns[:, :1] - 1) > 0
    indptr = torch.nn.functional.pad(distinct.sum(1).cumsum(0), (1, 0))
    parts = indptr.int(), columns[distinct].int(), values[distinct]
    matrix = torch.sparse_csr_tensor(*parts, (documents, VOCABULARY))
    index = rd.SparseIndex.from_csr(matrix).to(device)
    terms, weights = draw(queries, QUERY_TERMS)

    def densify(dtype: Any) -> Any:
        dense = torch.zeros((VOCABULARY, queries), dtype=dtype, device=device)
        return dense.scatter_add_(0, terms.T, weights.T.to(dtype))

    def measure(results: Any) -> tuple[float, float]:
        some = slice(None, None, max(queries // _CHECKED_QUERIES, 1))
        scores, ids = (each[some] for each in results)
        exact, plain = (
            (matrix.to(dtype) @ densify(dtype)[:, some].contiguous()).T
            for dtype in (torch.float64, torch.float32)
        )
        best = exact.topk(k).values
        found = best > 0  # every value is positive, so these share a term
        if (
            not (ids >= 0).equal(found)
            or (ids.sort().values.diff() == 0)[found.flip(1)[:, :-1]].any()
        ):
            raise AssertionError("a document is missing, or comes twice")
        own = exact.gather(1, ids.clamp(min=0).long())
        error = torch.maximum((scores - best).abs(), (scores - own).abs())[found].max()
        return float(error), float((plain - exact).abs().max())

    def baseline() -> Callable[[], object]:
        dense = densify(torch.float32)
        return lambda: (matrix @ dense).T.contiguous().topk(k)

    return Trial(lambda: index.search(terms, weights, k, check=False), measure, baseline, queries)


CALLS = [
    LibraryCall(
        "sparse_search",
        _compile,
        _prepare,
        baseline_name="cuSPARSE+topk",
        unit="queries/s",
        checked=[(9000, 3, 10), (1200, 2, 1100)],
        timed={(1_000_000, 500, 1000): 1.0, (100_000, 500, 10): 1.0, (1_000_000, 1, 10): None},
    )
]

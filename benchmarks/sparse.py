"""Times building a sparse index on this CPU, and counts the memory of building and searching."""

import sys
import time
import tracemalloc
from typing import Any

import numpy as np

import raddle as rd
from benchmarks.comparison import judge, read_options
from raddle.host.symbols import example

VOCABULARY, DOCUMENT_TERMS, QUERY_TERMS = 30_522, 125, 48
POSTINGS = (10**6, 10**7)
# Of the cost per posting, from the smaller size to the larger. Caches explain some growth.
MAX_GROWTH = 1.5
DOCUMENTS, QUERIES, K = 8_841_823, 500, 1000
MAX_WORKSPACE_MIB = 256


def make_matrix(postings: int) -> tuple[Any, Any, Any, tuple[int, int]]:
    """Low terms are common. Rows are unsorted, and repeat some terms."""
    generator = np.random.default_rng(0)
    indices = (VOCABULARY * generator.random(postings, np.float32) ** 2.7).astype(np.int32)
    indptr = np.arange(0, postings + 1, DOCUMENT_TERMS)
    return indptr, indices, generator.random(postings, np.float32), (len(indptr) - 1, VOCABULARY)


def measure_build(postings: int, repeats: int) -> tuple[float, int]:
    """CPU seconds, and the most bytes allocated at once, which include the index."""
    matrix, times = make_matrix(postings), []
    for _ in range(repeats):
        start = time.process_time()
        rd.SparseIndex.from_csr(*matrix)
        times.append(time.process_time() - start)
    tracemalloc.start()
    rd.SparseIndex.from_csr(*matrix)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(times), peak


def compile_search(k: int, target: str) -> rd.CompiledFunction:
    lists = rd.ops.InvertedLists.spec((DOCUMENTS, VOCABULARY))
    queries = [rd.Spec((QUERIES, QUERY_TERMS), dtype) for dtype in (rd.int32, rd.float32)]
    return rd.compile(rd.ops.sparse_search, lists, *queries, k, target=target)


def count_workspace(k: int, target: str = "sm_90a") -> int:
    """The bytes that a search allocates besides its results."""
    [trace] = compile_search(k, target)._traces
    arrays = [each for each in trace.allocations if all(each is not r for r in trace.result)]
    return sum(example(array.size) * array.dtype.itemsize for array in arrays)


def main() -> int:
    _, repeats = read_options(__doc__, 3)
    print(f"Building a sparse index on one core of this CPU, best of {repeats} runs.\n")
    print("| Postings   | CPU seconds | Peak MiB | ns per posting | Bytes per posting |")
    print("| ---------- | ----------- | -------- | -------------- | ----------------- |")
    costs = []
    for postings in POSTINGS:
        seconds, peak = measure_build(postings, repeats)
        costs.append((seconds / postings, peak / postings))
        print(
            f"| {postings:<10,} | {seconds:<11.2f} | {peak / 2**20:<8.0f} "
            f"| {seconds / postings * 1e9:<14.0f} | {peak / postings:<17.1f} |",
            flush=True,
        )
    time_growth, memory_growth = (large / small for small, large in zip(*costs, strict=True))
    mib = count_workspace(K) / 2**20
    print(f"\nThe best {K} of {DOCUMENTS:,} for {QUERIES} queries: {mib:.1f} MiB of workspace.\n")
    return judge(
        {
            f"the time per posting grows at most {MAX_GROWTH}-fold": time_growth <= MAX_GROWTH,
            "the memory per posting does not grow": memory_growth <= 1,
            f"the workspace is under {MAX_WORKSPACE_MIB} MiB": mib < MAX_WORKSPACE_MIB,
        }
    )


if __name__ == "__main__":
    sys.exit(main())

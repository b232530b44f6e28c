"""The encoder of product quantization, and top-k of long rows, beside PyTorch's.

The encoder's shape is the vectors, D and the parts; that of top-k the rows, their length and k.
Both give indices, so no error is allowed.
"""

from typing import Any

from runner.trials import LibraryCall, Trial

_CENTROIDS = 256
_CHUNK = 2**14  # vectors that the reference and the baseline take at once


def _compile_encoder(rd: Any, target: str, count: int, size: int, parts: int) -> None:
    codebook = rd.Spec((parts, _CENTROIDS, size // parts), rd.float16)
    rd.compile(rd.ops.pq_encode, rd.Spec((count, size), rd.float16), codebook, target=target)


def _prepare_encoder(torch: Any, rd: Any, device: str, count: int, size: int, parts: int) -> Trial:
    x, codebook = (
        torch.empty(shape, dtype=torch.float16, device=device).random_(-7, 8)
        for shape in ((count, size), (parts, _CENTROIDS, size // parts))
    )

    def encode(dtype: Any) -> Any:
        """Small integers make this form of the distance exact."""
        centroids = codebook.to(dtype).mT
        squares = centroids.square().sum(1, keepdim=True)
        chunks = x.unflatten(1, (parts, -1)).transpose(0, 1).to(dtype).split(_CHUNK, 1)
        codes = [squares.baddbmm(each, centroids, alpha=-2).argmin(2) for each in chunks]
        return torch.cat(codes, 1).T

    return Trial(
        lambda: rd.ops.pq_encode(x, codebook),
        lambda codes: (float((codes != encode(torch.float64)).sum()), 0.0),
        lambda: lambda: encode(torch.float16),
        count / 1e6,
    )


def _compile_topk(rd: Any, target: str, rows: int, length: int, k: int) -> None:
    rd.compile(rd.ops.topk, rd.Spec((rows, length), rd.float32), k, target=target)


def _prepare_topk(torch: Any, rd: Any, device: str, rows: int, length: int, k: int) -> Trial:
    x = torch.randn((rows, length), device=device)

    def measure(results: Any) -> tuple[float, float]:
        expected = x.sort(descending=True, stable=True)
        wrong = [ours != theirs[:, :k] for ours, theirs in zip(results, expected, strict=True)]
        return float((wrong[0] | wrong[1]).sum()), 0.0

    return Trial(lambda: rd.ops.topk(x, k), measure, lambda: lambda: x.topk(k), x.nbytes / 1e12)


CALLS = [
    LibraryCall(
        "pq_encode",
        _compile_encoder,
        _prepare_encoder,
        baseline_name="cuBLAS+argmin",
        unit="M vectors/s",
        checked=[(50, 16, 2)],
        timed={(1_000_000, 128, 16): None},
    ),
    LibraryCall(
        "topk",
        _compile_topk,
        _prepare_topk,
        baseline_name="torch.topk",
        unit="TB/s",
        checked=[(2, 9000, 10)],
        timed={(1, 10_000_000, 100): None, (64, 1_000_000, 1000): None},
    ),
]

"""What a search does for tensors. torch.compile traces this."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from raddle.sparse._queries import check_terms


def as_tensor(array: Any) -> Any:
    """Shares the array's memory. An operator takes nothing but tensors."""
    if isinstance(array, torch.Tensor):
        return array
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(array)
    # PyTorch has no negative strides.
    is_reversed = isinstance(array, np.ndarray) and min(array.strides, default=0) < 0
    return torch.from_dlpack(array.copy() if is_reversed else array)


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "raddle::checked_terms", mutates_args=(), schema="(Tensor terms, SymInt vocabulary) -> Tensor"
)
def checked_terms(terms: Any, vocabulary: int) -> Any:
    """A graph keeps the check, since the search takes its result."""
    check_terms(terms, vocabulary)
    return terms.clone()


checked_terms.register_fake(lambda terms, vocabulary: torch.empty_like(terms))


def refuse_gradient(name: str, array: Any) -> None:
    if array.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, and no gradient flows through an index; pass .detach(), or "
            "build it under torch.no_grad()"
        )

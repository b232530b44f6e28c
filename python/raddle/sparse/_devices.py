"""Moves arrays between the host and a GPU, through PyTorch."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle.host.frameworks import CuPy, find_framework

_CHUNK = 2**23  # elements in one transfer, so that a mapped file is never copied whole on the host


def is_tensor(array: Any) -> bool:
    """torch.compile traces this."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def to_host(array: Any) -> NDArray[Any]:
    if isinstance(find_framework(type(array)), CuPy):
        array = array.get()
    if not is_tensor(array):
        only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
        return np.from_dlpack(array) if only_dlpack else np.asarray(array)
    array = array.detach().cpu()
    # NumPy lacks most narrow floats.
    narrow = array.is_floating_point() and array.element_size() < 4
    return np.asarray(array.float() if narrow else array)


def to_device(vector: Any, device: Any) -> Any:
    """For int64. On the host the result is NumPy's."""
    if str(device).partition(":")[0] == "cpu":
        return to_host(vector)
    if is_tensor(vector):
        return vector.to(device)
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise ImportError(f"moving an index to {device!r} needs PyTorch") from error
    moved = torch.empty(len(vector), dtype=torch.int64, device=device)
    for start in range(0, len(vector), _CHUNK):
        moved[start : start + _CHUNK] = torch.from_numpy(vector[start : start + _CHUNK].copy())
    return moved

"""The few array operations that PyTorch and NumPy spell differently."""

import ctypes
import importlib
from typing import Any, Protocol

from runner.runtime import Device, RaddleError

# A torch.Tensor or a numpy.ndarray.
Array = Any


class Backend(Protocol):
    # The torch or numpy module, for what both spell alike.
    xp: Any
    stream: int

    def normal(self, shape: tuple[int, ...]) -> Array:
        """Seeded random float32 values."""

    def cast(self, array: Array, dtype: str) -> Array: ...

    def allocate(self, count: int, dtype: str) -> tuple[Array, int]:
        """A flat array in the device's memory, and its address."""


def _emulated_memory(device: Device, size: int) -> tuple[Any, int]:
    """The emulator's device addresses are host addresses, so an array can live at one."""
    address = device.allocate(size)
    return (ctypes.c_char * size).from_address(address), address


class Torch:
    """Tensors on the GPU, or on the CPU when the device is the emulator."""

    def __init__(self, device: Device, emulated: bool) -> None:
        self.xp: Any = importlib.import_module("torch")
        torch = self.xp
        if not emulated and not torch.cuda.is_available():
            raise RaddleError(f"PyTorch {torch.__version__} cannot use this machine's GPU")
        self._emulator = device if emulated else None
        self._place = "cpu" if emulated else "cuda"
        self._types = {
            "f16": torch.float16,
            "bf16": torch.bfloat16,
            "f32": torch.float32,
            "f64": torch.float64,
        }
        self.stream: int = 0 if emulated else torch.cuda.current_stream().cuda_stream
        torch.manual_seed(0)
        # TF32 would make the plain float32 reference worse, and so the tolerance wider.
        torch.set_float32_matmul_precision("highest")

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self.xp.randn(shape, device=self._place)

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(self._types[dtype])

    def allocate(self, count: int, dtype: str) -> tuple[Array, int]:
        array = self.xp.empty(count, dtype=self._types[dtype], device=self._place)
        if self._emulator:
            memory, _ = _emulated_memory(self._emulator, count * array.element_size())
            array = self.xp.frombuffer(memory, dtype=array.dtype)
        return array, array.data_ptr()


class NumPy:
    """Arrays for the emulator only, so that testing the runner needs no PyTorch."""

    def __init__(self, device: Device) -> None:
        self.xp: Any = importlib.import_module("numpy")
        self.stream = 0
        self._device = device
        self._random = self.xp.random.default_rng(0)
        bfloat16 = importlib.import_module("ml_dtypes").bfloat16
        self._types = {"f16": "float16", "bf16": bfloat16, "f32": "float32", "f64": "float64"}

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self._random.standard_normal(shape, dtype="float32")

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(self._types[dtype])

    def allocate(self, count: int, dtype: str) -> tuple[Array, int]:
        element = self.xp.dtype(self._types[dtype])
        memory, address = _emulated_memory(self._device, count * element.itemsize)
        return self.xp.frombuffer(memory, dtype=element), address

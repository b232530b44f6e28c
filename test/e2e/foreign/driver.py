"""Runs PTX on libraddle-emulated-cuda through the CUDA driver's own interface."""

import contextlib
import ctypes as c

import numpy as np


class DriverError(Exception):
    pass


class LaunchAttribute(c.Structure):
    _fields_ = (("id", c.c_uint64), ("value", c.c_uint32 * 16))


class LaunchConfig(c.Structure):
    _fields_ = (
        ("grid", c.c_uint32 * 3),
        ("block", c.c_uint32 * 3),
        ("shared", c.c_uint32),
        ("stream", c.c_void_p),
        ("attributes", c.POINTER(LaunchAttribute)),
        ("count", c.c_uint32),
    )


# The values of CUtensorMapDataType, CUfunction_attribute and CUlaunchAttributeID.
DATA_TYPES = {"int8": 0, "uint8": 0, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
DATA_TYPES["float8_e4m3fn"] = DATA_TYPES["uint8"]
MAX_DYNAMIC_SHARED = 8
CLUSTER_DIMENSION = 4


def pointer(array):
    return c.c_void_p(array.ctypes.data)


class Driver:
    def __init__(self, path):
        self.library = c.CDLL(str(path))
        self.library.raddleEmulatorLastReport.restype = c.c_char_p
        context = c.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", c.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        if getattr(self.library, name)(*arguments):
            raise DriverError(self.library.raddleEmulatorLastReport().decode())

    def configure(self, *, sanitize=True, seed=1, chip="sm_90a"):
        self.library.raddleEmulatorConfigure(int(sanitize), c.c_uint64(seed), 132)
        assert self.library.raddleEmulatorSetChip(chip.encode())

    def tensor_map(self, array, box, swizzle):
        """The 128 bytes of a map. `box` is in NumPy's order of axes; the driver's is reversed."""
        room = np.zeros(192, np.uint8)
        encoded = room[-room.ctypes.data % 64 :][:128]
        rank = array.ndim
        self.call(
            "cuTensorMapEncodeTiled",
            pointer(encoded),
            DATA_TYPES[array.dtype.name],
            rank,
            pointer(array),
            (c.c_uint64 * rank)(*array.shape[::-1]),
            (c.c_uint64 * rank)(*array.strides[-2::-1]),
            (c.c_uint32 * rank)(*box[::-1]),
            (c.c_uint32 * rank)(*[1] * rank),
            *(0, swizzle, 0, 0),  # interleave, swizzle, L2 promotion, padding
        )
        return encoded

    def launch(
        self, ptx, name, arguments, arrays, *, grid, threads, shared=0, cluster=1, waivers=0
    ):
        """`arguments` hold the parameters' bytes, and the kernel may touch only `arrays`."""
        module, function = c.c_void_p(), c.c_void_p()
        with contextlib.ExitStack() as stack:
            self.call("cuModuleLoadData", c.byref(module), ptx.encode())
            stack.callback(self.call, "cuModuleUnload", module)
            self.call("cuModuleGetFunction", c.byref(function), module, name.encode())
            self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, shared)
            for array in arrays:
                self.call("cuMemHostRegister_v2", pointer(array), c.c_size_t(array.nbytes), 0)
                stack.callback(self.call, "cuMemHostUnregister", pointer(array))

            held = [np.asarray(argument) for argument in arguments]
            addresses = (c.c_void_p * len(held))(*map(pointer, held))
            clusters = c.pointer(LaunchAttribute(CLUSTER_DIMENSION, (cluster, 1, 1)))
            config = LaunchConfig(grid, (threads, 1, 1), shared, None, clusters, int(cluster > 1))
            self.library.raddleEmulatorWaive(waivers)
            self.call("cuLaunchKernelEx", c.byref(config), function, addresses, None)

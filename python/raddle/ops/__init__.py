"""The library: common calls, written in the kernel language."""

from raddle.ops._attention import attention
from raddle.ops._grouped_matmul import grouped_matmul
from raddle.ops._matmul import matmul
from raddle.ops._moe import moe
from raddle.ops._normalization import layer_norm, rms_norm, softmax
from raddle.ops._routing import moe_route
from raddle.ops._topk import topk

__all__ = ["attention", "layer_norm", "matmul", "rms_norm", "softmax", "topk"]
__all__ += ["grouped_matmul", "moe", "moe_route"]

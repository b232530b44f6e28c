"""The library: common calls, written in the kernel language."""

from raddle.ops._attention import attention
from raddle.ops._grouped_matmul import grouped_matmul
from raddle.ops._matmul import matmul
from raddle.ops._moe import moe
from raddle.ops._normalization import layer_norm, rms_norm, softmax
from raddle.ops._quantize import QuantizedWeights, dequantize, quantize
from raddle.ops._routing import moe_route
from raddle.ops._topk import topk

__all__ = [
    "QuantizedWeights",
    "attention",
    "dequantize",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "moe",
    "moe_route",
    "quantize",
    "rms_norm",
    "softmax",
    "topk",
]

"""The library: common calls, written in the kernel language."""

from raddle.ops._attention import attention
from raddle.ops._attention_backward import attention_backward
from raddle.ops._attention_paged import attention_paged
from raddle.ops._attention_varlen import attention_varlen, attention_varlen_backward
from raddle.ops._expert_widths import choose_expert_bits, quantize_experts
from raddle.ops._grouped_matmul import grouped_matmul
from raddle.ops._matmul import matmul
from raddle.ops._maxsim import maxsim
from raddle.ops._mixed_weights import MixedWeights
from raddle.ops._moe import moe
from raddle.ops._normalization import layer_norm, rms_norm, softmax
from raddle.ops._pq import maxsim_pq, pq_encode
from raddle.ops._quantize import QuantizedWeights, dequantize, quantize
from raddle.ops._quantized_matmul import quantized_matmul
from raddle.ops._routing import moe_route
from raddle.ops._scaled_matmul import scaled_matmul
from raddle.ops._sparse_search import InvertedLists, sparse_search
from raddle.ops._topk import topk

__all__ = [
    "InvertedLists",
    "MixedWeights",
    "QuantizedWeights",
    "attention",
    "attention_backward",
    "attention_paged",
    "attention_varlen",
    "attention_varlen_backward",
    "choose_expert_bits",
    "dequantize",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "maxsim",
    "maxsim_pq",
    "moe",
    "moe_route",
    "pq_encode",
    "quantize",
    "quantize_experts",
    "quantized_matmul",
    "rms_norm",
    "scaled_matmul",
    "softmax",
    "sparse_search",
    "topk",
]

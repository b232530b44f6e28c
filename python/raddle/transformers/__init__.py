"""Raddle's attention as a back end of Hugging Face transformers."""

from transformers import AttentionInterface, AttentionMaskInterface

from raddle.transformers._attention import attend
from raddle.transformers._patterns import describe_mask

__all__ = ["register"]


def register(name: str = "raddle") -> str:
    """Lets models take `attn_implementation=name`, and gives that name."""
    AttentionInterface.register(name, attend)
    AttentionMaskInterface.register(name, describe_mask)
    return name

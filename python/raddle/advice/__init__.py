"""Why a kernel is slow at the example's shapes."""

from raddle.advice._advice import Advice, advise
from raddle.advice._finding import Finding

__all__ = ["Advice", "Finding", "advise"]

"""Work over several GPUs, with torch.distributed. Importing this package imports PyTorch."""

from raddle.distributed._link import RankError
from raddle.distributed._pages import CacheShape, Requests
from raddle.distributed._search import maxsim_pq_search, maxsim_search, sparse_search
from raddle.distributed._sharded import ShardedMoE

__all__ = [
    "CacheShape", "RankError", "Requests", "ShardedMoE",
    "maxsim_pq_search", "maxsim_search", "sparse_search",
]  # fmt: skip

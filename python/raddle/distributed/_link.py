"""Messages among the ranks of a group, with a limit on every wait."""

from __future__ import annotations

import contextlib
import json
import math
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

Integers = NDArray[np.int64]
_Call = TypeVar("_Call")

# Every agreement opens with a message of this size, so that ranks which are in different calls
# still understand each other.
_OPENING = 512
_LENGTH = 8

# Around a call that talks to other ranks. Dynamo cannot trace it, and would fail halfway.
untraced: Callable[[_Call], _Call] = torch.compiler.disable


class RankError(RuntimeError):
    """A rank died, failed or did not answer in time. The group is of no further use."""


@dataclass
class Agreement:
    """What a rank brings to a call, and then what it learns from the others."""

    same: dict[str, object] = field(default_factory=dict)  # must be equal on all ranks
    mine: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    by_rank: list[Integers] = field(default_factory=list)  # everybody's `mine`


def fingerprint(array: NDArray[Any]) -> str:
    """Stands for an array in `Agreement.same`."""
    return f"checksum {zlib.crc32(array.tobytes()):08x}"


class Link:
    def __init__(self, group: dist.ProcessGroup | None, device: object, timeout: float) -> None:
        if not dist.is_initialized():
            raise RuntimeError("call torch.distributed.init_process_group first")
        if not 0 < timeout < math.inf:
            raise ValueError(f"`timeout` is {timeout}, but must be a positive number of seconds")
        self.group, self.timeout = group, timeout
        self.rank: int = dist.get_rank(group)
        if self.rank < 0:
            raise ValueError("this process is not a member of `group`")
        self.size: int = dist.get_world_size(group)
        backends = dict(item.split(":") for item in dist.get_backend_config(group).split(","))
        # Gloo takes GPU tensors in some collectives, but not from one rank to another.
        kinds = [k for k, name in backends.items() if k == "cpu" or name != "gloo"]
        wanted = torch.device(device or ("cuda" if "cuda" in kinds else "cpu"))
        if wanted.type not in kinds:
            raise ValueError(f"`device` is {wanted}, but the group serves {' and '.join(kinds)}")
        self.device = torch.empty(0, device=wanted).device  # with its index
        self._failure: str | None = None
        self._is_refused = False  # whether all ranks are leaving the present call together

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """Around work that the other ranks count on. If it fails, messages no longer pair up.

        That holds for an interrupt too, and for anything but a refusal by `agree`.
        """
        if self._failure:
            raise RankError(f"the group is out of use since an earlier failure: {self._failure}")
        self._is_refused = False
        try:
            yield
        except BaseException as error:
            if not self._is_refused:
                self._failure = self._failure or f"{type(error).__name__}: {error}"
            raise

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        with self.in_step():
            try:
                yield
            except RuntimeError as error:
                traceback.clear_frames(error.__traceback__)  # cancels a half-posted batch
                raise RankError(
                    f"rank {self.rank} lost another rank, or timed out waiting for it: {error}"
                ) from error

    def start(self, sends: Sequence[torch.Tensor], receives: Sequence[torch.Tensor]) -> list[Any]:
        """Starts to send `sends[r]` to each rank r, and to fill `receives[r]` from it.

        Unlike in `all_to_all_single`, the parts may lie anywhere, and several may be the same.
        """
        receives[self.rank].copy_(sends[self.rank])
        with self._talking():
            messages = [
                dist.P2POp(operation, parts[peer], group=self.group, group_peer=peer)
                for operation, parts in ((dist.irecv, receives), (dist.isend, sends))
                for peer in range(self.size)
                if peer != self.rank and parts[peer].numel()
            ]
            return list(dist.batch_isend_irecv(messages)) if messages else []

    def finish(self, started: Sequence[Any]) -> None:
        deadline = time.monotonic() + self.timeout
        with self._talking():
            for work in started:
                # To PyTorch, 0 ms is no limit.
                work.wait(timedelta(seconds=max(deadline - time.monotonic(), 0.002)))

    def abandon(self, started: list[Any]) -> None:
        """Sees to it that these receives write nothing after what this rank does next."""
        # Gloo cancels a receive that is dropped. NCCL cannot, so the stream must wait for it.
        for work in started if self.device.type != "cpu" else ():
            with contextlib.suppress(RuntimeError):
                work.wait()
        started.clear()

    def exchange(self, sends: Sequence[torch.Tensor], receives: Sequence[torch.Tensor]) -> None:
        self.finish(self.start(sends, receives))

    def transpose(self, parts: torch.Tensor) -> torch.Tensor:
        """Swaps `parts[r]` with each rank r. On a GPU the host does not wait."""
        received = torch.empty_like(parts)
        with self._talking():
            dist.all_to_all_single(received, parts, group=self.group)
        return received

    def add_up(self, parts: torch.Tensor, wait: bool) -> None:
        """Sums over the ranks, in place. On a GPU the host waits only if asked to."""
        with self._talking():
            work = dist.all_reduce(parts, group=self.group, async_op=wait)
        if wait:
            self.finish([work])

    @contextlib.contextmanager
    def agree(self, call: str) -> Iterator[Agreement]:
        """Around the checks of a call: either every rank gets past the block, or every rank raises.

        A refusal leaves the ranks in step. Each agreement of a call needs a name of its own.
        """
        agreement, refusal = Agreement(), None
        with self.in_step():
            try:
                yield agreement
            except Exception as error:
                refusal = error
            head = {
                "same": {"the call": call, **{k: str(v) for k, v in agreement.same.items()}},
                "refusal": refusal and f"{type(refusal).__name__}: {refusal}",
            }
            answers = self._gather(json.dumps(head).encode() + b"\n" + agreement.mine.tobytes())
            parts = [answer.split(b"\n", 1) for answer in answers]
            if refusal := refusal or _find_discord(call, [json.loads(text) for text, _ in parts]):
                self._is_refused = True
                raise refusal
            agreement.by_rank = [np.frombuffer(numbers, np.int64) for _, numbers in parts]

    def _gather(self, message: bytes) -> list[bytes]:
        message = len(message).to_bytes(_LENGTH, "little") + message
        openings = self._swap(message[:_OPENING].ljust(_OPENING), [_OPENING] * self.size)
        ends = [_LENGTH + int.from_bytes(opening[:_LENGTH], "little") for opening in openings]
        if max(ends) > _OPENING:
            rests = self._swap(message[_OPENING:], [max(end - _OPENING, 0) for end in ends])
            openings = [opening + rest for opening, rest in zip(openings, rests, strict=True)]
        return [whole[_LENGTH:end] for whole, end in zip(openings, ends, strict=True)]

    def _swap(self, mine: bytes, sizes: list[int]) -> list[bytes]:
        sent = torch.tensor(np.frombuffer(mine, np.uint8), device=self.device)
        received = sent.new_empty(sum(sizes))
        self.exchange([sent] * self.size, received.split(sizes))
        return [part.numpy().tobytes() for part in received.cpu().split(sizes)]


def _find_discord(call: str, heads: Sequence[dict[str, Any]]) -> ValueError | None:
    for rank, head in enumerate(heads):
        if head["refusal"]:
            return ValueError(f"`{call}` stops, because rank {rank} raised {head['refusal']}")
    for name in dict.fromkeys(name for head in heads for name in head["same"]):
        first = heads[0]["same"].get(name)
        for rank, head in enumerate(heads):
            if (value := head["same"].get(name)) != first:
                return ValueError(
                    f"the ranks disagree about {name}: rank 0 has {first}, rank {rank} has {value}"
                )
    return None

"""The experts and the KV cache of a model, sharded in a way that can change at run time."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist

from raddle.distributed._layer import Dispatch, tensor_parallel
from raddle.distributed._link import Agreement, Link, RankError, fingerprint
from raddle.distributed._pages import CacheShape, PagePlan, Requests, as_integers
from raddle.distributed._slots import OTHER, Layout, Route, Slots, move, rehearse

_WEIGHT_TYPES = (torch.float16, torch.bfloat16, torch.float32)


def _check_count(name: str, value: Any, ranks: int = 1) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}, but must be an integer") from None
    if count <= 0:
        raise ValueError(f"`{name}` is {count}, but must be positive")
    if count % ranks:
        raise ValueError(f"`{name}` is {count}, which {ranks} ranks cannot share evenly")
    return count


def _check_layout(layout: Layout) -> None:
    if layout not in OTHER:
        raise ValueError(f'`layout` is {layout!r}, but must be "ep" or "tp"')


def _check_tensor(name: str, tensor: Any, *dtypes: torch.dtype) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"`{name}` is a {type(tensor).__name__}, but must be a tensor")
    if tensor.dtype not in dtypes:
        raise TypeError(f"`{name}` is {tensor.dtype}, but must be {' or '.join(map(str, dtypes))}")


def _check_cache(cache: CacheShape, ranks: int) -> None:
    if not isinstance(cache, CacheShape):
        raise TypeError(f"`cache` is a {type(cache).__name__}, but must be a CacheShape")
    for name in ("pages", "page", "heads", "head_size"):
        _check_count(f"cache.{name}", getattr(cache, name))
    if cache.heads % ranks and ranks % cache.heads:
        raise ValueError(
            f"`cache.heads` is {cache.heads}, but must be a multiple or a divisor of the "
            f"{ranks} ranks"
        )
    if not isinstance(cache.dtype, torch.dtype | None):
        raise TypeError(f"`cache.dtype` is {cache.dtype!r}, but must be one of PyTorch's types")


class ShardedMoE:
    """The expert weights of all layers, and optionally their paged KV cache, on a group of ranks.

    Under the layout "ep" a rank holds some of the experts, and all heads of its own requests. Under
    "tp" it holds a slice of every expert, and some heads of every request. All ranks construct it,
    and call `moe` and `switch`, together. A rank waits `timeout` seconds for another.
    """

    def __init__(
        self,
        *,
        layers: int,
        experts: int,
        hidden: int,
        intermediate: int,
        dtype: torch.dtype = torch.bfloat16,
        cache: CacheShape | None = None,
        layout: Layout = "ep",
        group: dist.ProcessGroup | None = None,
        device: torch.device | str | None = None,
        timeout: float = 60.0,
    ) -> None:
        self._link = Link(group, device, timeout)
        self._layout, self._dtype = layout, dtype
        self._torn: str | None = None
        ranks = self._link.size
        with self._link.agree("ShardedMoE") as agreement:
            self._layers = _check_count("layers", layers)
            self._experts = _check_count("experts", experts, ranks)
            self._hidden = _check_count("hidden", hidden)
            self._intermediate = _check_count("intermediate", intermediate, ranks)
            _check_layout(layout)
            if dtype not in _WEIGHT_TYPES:
                kinds = " or ".join(map(str, _WEIGHT_TYPES))
                raise TypeError(f"`dtype` is {dtype!r}, but must be {kinds}")
            if cache is not None:
                _check_cache(cache, ranks)
                cache = replace(cache, dtype=cache.dtype or dtype)
            self._cache = cache
            agreement.same = {
                "`layers`": layers, "`experts`": experts, "`hidden`": hidden,
                "`intermediate`": intermediate, "`dtype`": dtype, "`cache`": cache,
                "`layout`": layout,
            }  # fmt: skip
        with self._link.agree("ShardedMoE"):  # so that all hear of a rank that is out of memory
            self._weights = self._allocate_weights()
            self._pools = [] if cache is None else [self._allocate_pool(cache) for _ in "kv"]

    def _allocate_weights(self) -> dict[Slots, Route]:
        ranks, h, i = self._link.size, self._hidden, self._intermediate
        mine, everyone = self._experts // ranks, self._experts
        place = self._dtype, self._link.device
        # The gate and the up matrix are items of their own, so that each is sliced.
        w1 = Slots(
            self._layers,
            {"ep": (mine, 2 * i, h), "tp": (everyone, 2 * i // ranks, h)},
            {
                "ep": lambda w: w.view(2 * mine, ranks, i // ranks, -1),
                "tp": lambda w: w.view(ranks, 2 * mine, i // ranks, -1).transpose(0, 1),
            },
            *place,
        )
        w2 = Slots(
            self._layers,
            {"ep": (mine, h, i), "tp": (everyone, h, i // ranks)},
            {
                "ep": lambda w: w.view(mine, h, ranks, -1).transpose(1, 2),
                "tp": lambda w: w.view(ranks, mine, h, -1).transpose(0, 1),
            },
            *place,
        )
        return {w1: Route.even(2 * mine, ranks), w2: Route.even(mine, ranks)}

    def _allocate_pool(self, cache: CacheShape) -> Slots:
        ranks = self._link.size
        return Slots(
            self._layers,
            {layout: cache.of(layout, ranks) for layout in OTHER},
            {
                "ep": lambda x: x.view(*x.shape[:2], cache.parts(ranks), -1).transpose(1, 2),
                "tp": lambda x: x.flatten(2)[:, None],
            },
            cache.dtype,
            self._link.device,
        )

    @property
    def layout(self) -> Layout:
        if self._torn:
            raise RankError(f"the weights and the cache were lost in a switch: {self._torn}")
        return self._layout

    def weights(self, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """This rank's `w1` and `w2`. A layout's addresses never change."""
        w1, w2 = (slots.array(self.layout, self._check_layer(layer)) for slots in self._weights)
        return w1, w2

    def cache(self, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """This rank's keys and values, `[pages, page, heads, head_size]`, at fixed addresses."""
        if not self._pools:
            raise ValueError("this model was made without `cache`")
        k, v = (slots.array(self.layout, self._check_layer(layer)) for slots in self._pools)
        return k, v

    def load(self, layer: int, w1: torch.Tensor, w2: torch.Tensor) -> None:
        """Copies this rank's share of a whole layer, `w1[E, 2I, H]` and `w2[E, H, I]`."""
        e, h, i, rank = self._experts, self._hidden, self._intermediate, self._link.rank
        for name, tensor, shape in (("w1", w1, (e, 2 * i, h)), ("w2", w2, (e, h, i))):
            _check_tensor(name, tensor, *_WEIGHT_TYPES, torch.float64)
            if tensor.shape != shape:
                raise ValueError(f"`{name}` has shape {tuple(tensor.shape)}, but needs {shape}")
        own1, own2 = self.weights(layer)
        axis = 0 if self.layout == "ep" else 2
        for own, whole in ((own1.unflatten(1, (2, -1)), w1.unflatten(1, (2, -1))), (own2, w2)):
            own.copy_(whole.detach().chunk(self._link.size, axis)[rank])

    def moe(
        self,
        layer: int,
        x: torch.Tensor,
        weights: torch.Tensor,
        ids: torch.Tensor,
        *,
        max_tokens: int | None = None,
    ) -> torch.Tensor:
        """`rd.ops.moe` of the whole layer: on a rank's own tokens under "ep", on all under "tp".

        `max_tokens` is a bound on `len(x)`, and a promise that all ranks make the same call. The
        ranks then compare nothing and the host never waits, as a CUDA graph requires.
        """
        link, layout, checked = self._link, self.layout, max_tokens is None
        with self._agree("moe", checked) as agreement:
            matrices = self.weights(layer)
            self._check_tokens(x, weights, ids, max_tokens)
            agreement.same = {"`layer`": layer, "the experts for each token": ids.shape[1]}
            if layout == "ep":
                room = len(x) if max_tokens is None else max_tokens
                dispatch = Dispatch(link, x, weights, ids, len(matrices[0]), room)
                if checked:
                    agreement.mine = dispatch.counts.cpu().numpy()
            elif checked:
                agreement.same['the tokens, which are the whole batch under "tp"'] = (
                    f"{len(x)} with `ids` of {fingerprint(as_integers('ids', ids, 2))}"
                )
        with link.in_step():
            if layout == "tp":
                return tensor_parallel(link, x, matrices, weights, ids, wait=checked)
            if checked:
                return dispatch.run_exact(matrices, agreement.by_rank)
            return dispatch.run_padded(matrices)

    def switch(
        self,
        layout: Layout,
        page_table: Any = None,
        lengths: Any = None,
        *,
        owners: Any = None,
        into: Any = None,
    ) -> Requests | None:
        """Moves the weights, and the pages of the given requests, to the other layout.

        The requests are the rank's own under "ep", and the whole batch under "tp", in the order of
        the ranks. `owners` names each one's rank for a switch to "ep"; by default they are balanced
        by pages. `into` is the page table to fill; by default the first pages are.

        A refusal moves nothing, and is raised on all ranks. A failure after that loses the model.
        """
        link, present, requests = self._link, self.layout, None
        with link.agree("switch") as first:
            _check_layout(layout)
            if layout == present:
                raise ValueError(f'the layout is "{layout}" already')
            plan = self._plan_pages(layout, page_table, lengths, owners, into)
            if plan is not None:
                first.same, first.mine = plan.same, plan.mine
        with link.agree("switch"):
            routes = dict(self._weights)
            if plan is not None:
                route, requests = plan.route(first.by_rank)
                routes.update(dict.fromkeys(self._pools, route))
            rehearse(routes, layout, self._layers)
        with self._whole_or_lost(), link.in_step():
            move(link, routes, layout, self._layers)
            with link.agree("the end of a switch"):
                pass
            self._layout = layout
        return requests

    def _plan_pages(
        self, to: Layout, page_table: Any, lengths: Any, owners: Any, into: Any
    ) -> PagePlan | None:
        if self._cache is None:
            if any(given is not None for given in (page_table, lengths, owners, into)):
                raise ValueError("this model was made without `cache`, so it has no requests")
            return None
        if page_table is None or lengths is None:
            raise ValueError(
                "a switch keeps only the pages in `page_table` and `lengths`; if there are no "
                "requests, pass empty ones"
            )
        return PagePlan(self._link, self._cache, to, page_table, lengths, owners, into)

    @contextlib.contextmanager
    def _whole_or_lost(self) -> Iterator[None]:
        self._torn = "it has not ended"
        try:
            yield
        except BaseException as error:
            self._torn = f"{type(error).__name__}: {error}"
            # Views and CUDA graphs from before do not ask this object. A device that is itself
            # lost cannot be written, and answers nothing.
            with contextlib.suppress(RuntimeError):
                for slots in (*self._weights, *self._pools):
                    slots.poison()
            raise
        self._torn = None

    def _agree(self, call: str, really: bool) -> contextlib.AbstractContextManager[Agreement]:
        return self._link.agree(call) if really else contextlib.nullcontext(Agreement())

    def _check_layer(self, layer: int) -> int:
        if not 0 <= operator.index(layer) < self._layers:
            raise IndexError(f"`layer` is {layer}, but there are {self._layers} layers")
        return layer

    def _check_tokens(
        self, x: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor, max_tokens: int | None
    ) -> None:
        _check_tensor("x", x, self._dtype)
        _check_tensor("weights", weights, *_WEIGHT_TYPES)
        _check_tensor("ids", ids, torch.int32, torch.int64)
        if x.ndim != 2 or x.shape[1] != self._hidden:
            raise ValueError(f"`x` has shape {tuple(x.shape)}, but needs (tokens, {self._hidden})")
        if ids.ndim != 2 or len(ids) != len(x) or not ids.shape[1] or weights.shape != ids.shape:
            raise ValueError(
                f"`weights` and `ids` have shapes {tuple(weights.shape)} and {tuple(ids.shape)}, "
                f"but both need ({len(x)}, k) with k > 0"
            )
        for name, tensor in (("x", x), ("weights", weights), ("ids", ids)):
            if tensor.device != self._link.device:
                raise ValueError(f"`{name}` is on {tensor.device}, not on {self._link.device}")
            if tensor.requires_grad and torch.is_grad_enabled():
                raise ValueError(f"`{name}` requires a gradient; call this under torch.no_grad()")
        if max_tokens is not None and len(x) > _check_count("max_tokens", max_tokens):
            raise ValueError(f"`x` has {len(x)} tokens, but `max_tokens` is {max_tokens}")

"""The experts and the KV cache of a model, sharded in a way that can change at run time."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from raddle.distributed._checks import check_cache, check_count, check_layout, check_tokens
from raddle.distributed._experts import Experts, ExpertShape, Packing
from raddle.distributed._layer import Dispatch, tensor_parallel
from raddle.distributed._link import Link, RankError, fingerprint, untraced
from raddle.distributed._pages import (
    CacheShape,
    PagePlan,
    Requests,
    as_integers,
    count_parts,
    pool_shape,
)
from raddle.distributed._slots import OTHER, Layout, Slots, move, rehearse

_serial_numbers = itertools.count()


class ShardedMoE:
    """The expert weights of all layers, and optionally their paged KV cache, on a group of ranks.

    Under the layout "ep" a rank holds some of the experts, and all heads of its own requests. Under
    "tp" it holds a slice of every expert, and some heads of every request. All ranks construct it,
    and call `moe` and `switch`, together. A rank waits `timeout` seconds for another.

    The experts have the type `dtype` of the tokens, or an fp8 `weight_dtype` with a scale for each
    block, or are quantized to `bits` as by `rd.ops.quantize_experts`.
    """

    def __init__(
        self,
        *,
        layers: int,
        experts: int,
        hidden: int,
        intermediate: int,
        dtype: torch.dtype = torch.bfloat16,
        weight_dtype: torch.dtype | None = None,
        bits: int | None = None,
        group_size: int = 128,
        exponent_bits: int = 0,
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
        packing = None if bits is None else Packing(bits, group_size, exponent_bits)
        with self._link.agree("ShardedMoE") as agreement:
            self._layers = check_count("layers", layers)
            if exponent_bits and not packing:
                raise ValueError("`exponent_bits` is for experts that have `bits`")
            sizes = experts, hidden, intermediate
            shape = ExpertShape(ranks, sizes, dtype, weight_dtype, packing)
            self._hidden, self._share = shape.hidden, experts // ranks
            check_layout(layout)
            if cache is not None:
                check_cache(cache, ranks)
                cache = replace(cache, dtype=cache.dtype or dtype)
            self._cache = cache
            agreement.same = {
                "`layers`": layers, "`experts`": experts, "`hidden`": hidden,
                "`intermediate`": intermediate, "`dtype`": dtype,
                "`weight_dtype`": weight_dtype or dtype, "`bits`": packing, "`cache`": cache,
                "`layout`": layout,
            }  # fmt: skip
            agreement.mine = np.array([next(_serial_numbers)], np.int64)
        # Several models may share a group.
        self._identity = {"the model": f"number {agreement.by_rank[0][0]}"}
        with self._link.agree("the allocation of ShardedMoE"):  # a rank may be out of memory
            self._experts = Experts(shape, self._layers, self._link)
            self._pools = [] if cache is None else [self._allocate_pool(cache) for _ in "kv"]

    def _allocate_pool(self, cache: CacheShape) -> Slots:
        ranks, parts = self._link.size, count_parts(cache, self._link.size)
        return Slots(
            self._layers,
            {layout: pool_shape(cache, layout, ranks) for layout in OTHER},
            {
                "ep": lambda x: x.view(*x.shape[:2], parts, -1).transpose(1, 2),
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

    def weights(self, layer: int) -> tuple[Any, Any]:
        """This rank's `w1` and `w2`, as tensors or `QuantizedWeights`, at fixed addresses."""
        own = self._arguments(layer)
        return own["w1"], own["w2"]

    def scales(self, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Likewise `w1_scale` and `w2_scale`, of fp8 experts."""
        own = self._arguments(layer)
        if "w1_scale" not in own:
            raise ValueError("this model was made without an fp8 `weight_dtype`")
        return own["w1_scale"], own["w2_scale"]

    def cache(self, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """This rank's keys and values, `[pages, page, heads, head_size]`, at fixed addresses."""
        if not self._pools:
            raise ValueError("this model was made without `cache`")
        k, v = (slots.array(self.layout, self._check_layer(layer)) for slots in self._pools)
        return k, v

    def load(
        self,
        layer: int,
        w1: Any,
        w2: Any,
        *,
        w1_scale: torch.Tensor | None = None,
        w2_scale: torch.Tensor | None = None,
    ) -> None:
        """Copies this rank's share of a whole layer, which is given as to `rd.ops.moe`."""
        given = {"w1": w1, "w2": w2, "w1_scale": w1_scale, "w2_scale": w2_scale}
        self._experts.load(self.layout, self._check_layer(layer), given)

    @untraced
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
        link, layout = self._link, self.layout

        def prepare() -> tuple[dict[str, Any], Dispatch | None]:
            matrices = self._arguments(layer)
            check_tokens(x, weights, ids, max_tokens, self._hidden, self._dtype, link.device)
            if layout == "tp":
                return matrices, None
            return matrices, Dispatch(link, x, weights, ids, self._share, max_tokens or len(x))

        if max_tokens is not None:
            matrices, dispatch = prepare()
            with link.in_step():
                if dispatch:
                    return dispatch.run_padded(matrices)
                return tensor_parallel(link, x, matrices, weights, ids, wait=False)

        with link.in_step():
            with link.agree("moe") as agreement:
                matrices, dispatch = prepare()
                same = {"`layer`": layer, "the experts for each token": ids.shape[1]}
                agreement.same = self._identity | same
                if dispatch:
                    agreement.mine = dispatch.counts.cpu().numpy()
                else:
                    agreement.same['the routing, of the whole batch under "tp"'] = (
                        f"{len(x)} tokens with `ids` of {fingerprint(as_integers('ids', ids, 2))}"
                    )
            if dispatch:
                return dispatch.run_exact(matrices, agreement.by_rank)
            return tensor_parallel(link, x, matrices, weights, ids, wait=True)

    @untraced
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
        so that they fit. `into` is the page table to fill; by default the first pages are.

        A refusal moves nothing, and is raised on all ranks. A failure after that loses the model.
        """
        link, present, requests = self._link, self.layout, None
        with link.in_step():
            with link.agree("switch") as first:
                check_layout(layout)
                if layout == present:
                    raise ValueError(f'the layout is "{layout}" already')
                plan = self._plan_pages(layout, page_table, lengths, owners, into)
                first.same |= self._identity
                if plan is not None:
                    first.same |= plan.same
                    first.mine = plan.mine
            with link.agree("the rehearsal of a switch"):
                routes = dict(self._experts.routes)
                if plan is not None:
                    route, requests = plan.route(first.by_rank)
                    routes.update(dict.fromkeys(self._pools, route))
                rehearse(routes, layout, self._layers)
            with self._whole_or_lost():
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
                for slots in (*self._experts.routes, *self._pools):
                    slots.poison()
            raise
        self._torn = None

    def _arguments(self, layer: int) -> dict[str, Any]:
        return self._experts.arguments(self.layout, self._check_layer(layer))

    def _check_layer(self, layer: int) -> int:
        if not 0 <= operator.index(layer) < self._layers:
            raise IndexError(f"`layer` is {layer}, but there are {self._layers} layers")
        return layer

"""The arrays that hold the experts in each of their forms, and a rank's share of them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

import raddle as rd
from raddle.distributed._checks import FLOATS, check_count, check_dtype, check_tensor
from raddle.distributed._link import Link
from raddle.distributed._slots import Blocks, Layout, Route, Slots
from raddle.ops._arguments import SCALE_BLOCK
from raddle.ops._grouping import MOST_EXPERTS
from raddle.ops._weights import BLOCK

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
_MATRICES = ("w1", "w2")


class Packing(NamedTuple):
    """The options of `rd.ops.quantize`."""

    bits: int
    group_size: int
    exponent_bits: int


class _Array(NamedTuple):
    """Of a whole layer. Under "tp" a rank has a slice of each of the `halves` along `axis`."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    axis: int
    halves: int

    def allocate(self, layers: int, link: Link) -> tuple[Slots, Route]:
        (experts, rows, columns), ranks = self.shape, link.size
        sliced = [n // ranks if axis == self.axis else n for axis, n in enumerate(self.shape)]
        shapes: dict[Layout, tuple[int, ...]] = {
            "ep": (experts // ranks, rows, columns),
            "tp": tuple(sliced),
        }
        # The gate and the up matrix are items or rows of their own, so that each is sliced.
        if self.axis == 1:
            items, height = experts // ranks * self.halves, sliced[1] // self.halves
        else:
            items, height = experts // ranks, rows * self.halves

        def whole_experts(w: torch.Tensor) -> torch.Tensor:
            if self.axis == 1:
                return w.view(items, ranks, height, -1)
            return w.view(items, height, ranks, -1).transpose(1, 2)

        blocks: dict[Layout, Blocks] = {
            "ep": whole_experts,
            "tp": lambda w: w.view(ranks, items, height, -1).transpose(0, 1),
        }
        return Slots(layers, shapes, blocks, self.dtype, link.device), Route.even(items, ranks)

    def check(self, name: str, given: Any) -> None:
        converts = name in _MATRICES and self.dtype in FLOATS
        check_tensor(name, given, *((*FLOATS, torch.float64) if converts else (self.dtype,)))
        if given.shape != self.shape:
            raise ValueError(f"`{name}` has shape {tuple(given.shape)}, but needs {self.shape}")

    def copy_share(
        self, own: torch.Tensor, whole: torch.Tensor, layout: Layout, link: Link
    ) -> None:
        own, whole = (x.unflatten(self.axis, (self.halves, -1)) for x in (own, whole.detach()))
        own.copy_(whole.chunk(link.size, 0 if layout == "ep" else self.axis + 1)[link.rank])


class ExpertShape:
    """Checks the sizes and the form of the experts, and lists their arrays."""

    def __init__(
        self,
        ranks: int,
        sizes: tuple[int, int, int],
        dtype: torch.dtype,
        weight_dtype: torch.dtype | None,
        packing: Packing | None,
    ) -> None:
        e = check_count("experts", sizes[0], ranks)
        if e > MOST_EXPERTS:
            raise ValueError(f"`experts` is {e}, but the most is {MOST_EXPERTS}")
        self.hidden = h = check_count("hidden", sizes[1])
        self.intermediate = i = check_count("intermediate", sizes[2], ranks)
        check_dtype("dtype", dtype, *FLOATS)
        stored = dtype if weight_dtype is None else weight_dtype
        check_dtype("weight_dtype", stored, dtype, *(() if packing else _FLOAT8))

        self.arrays: dict[str, _Array] = {}
        self.packing, unit = None, 1
        if packing:
            for name, value in packing._asdict().items():
                if name != "exponent_bits" or value:
                    check_count(name, value)
            for name, shape, *cut in (("w1", (e, h, 2 * i), 2, 2), ("w2", (e, i, h), 1, 1)):
                w: Any = rd.ops.QuantizedWeights.spec(shape, rd.float32, **packing._asdict())
                self.arrays[f"{name}.codes"] = _Array(w.codes.shape, torch.int32, *cut)
                self.arrays[f"{name}.scales"] = _Array(w.scales.shape, dtype, *cut)
            self.packing, unit = packing, math.lcm(BLOCK, packing.group_size)
        else:
            for name, shape, *cut in (("w1", (e, 2 * i, h), 1, 2), ("w2", (e, h, i), 2, 1)):
                self.arrays[name] = _Array(shape, stored, *cut)
                if stored in _FLOAT8:
                    blocks = e, *(rd.cdiv(n, SCALE_BLOCK) for n in shape[1:])
                    self.arrays[f"{name}_scale"] = _Array(blocks, torch.float32, *cut)
                    unit = SCALE_BLOCK
        if i // ranks % unit:
            raise ValueError(
                f"`intermediate` is {i}, so each of {ranks} ranks would have {i // ranks}, but "
                f"these quantized experts can be cut only at multiples of {unit}"
            )


class Experts:
    """A rank's share of the experts of all layers."""

    def __init__(self, shape: ExpertShape, layers: int, link: Link) -> None:
        self._shape, self._link = shape, link
        self.routes = dict(array.allocate(layers, link) for array in shape.arrays.values())

    def _arrays(self, layout: Layout, layer: int) -> dict[str, torch.Tensor]:
        views = (slots.array(layout, layer) for slots in self.routes)
        return dict(zip(self._shape.arrays, views, strict=True))

    def arguments(self, layout: Layout, layer: int) -> dict[str, Any]:
        """Those of `rd.ops.moe` that are weights and scales."""
        arrays, shape = self._arrays(layout, layer), self._shape
        if not shape.packing:
            return arrays
        h, i = shape.hidden, shape.intermediate // (self._link.size if layout == "tp" else 1)
        return {
            name: rd.ops.QuantizedWeights(
                arrays[f"{name}.codes"], arrays[f"{name}.scales"], *sizes, *shape.packing
            )
            for name, sizes in (("w1", (h, 2 * i)), ("w2", (i, h)))
        }

    def load(self, layout: Layout, layer: int, given: dict[str, Any]) -> None:
        """Takes such arguments of a whole layer, and copies nothing unless all are right."""
        for name in _MATRICES:
            given |= self._take_apart(name, given[name])
            scale = f"{name}_scale"
            if (given[scale] is not None) != (scale in self._shape.arrays):
                raise TypeError(f"`{scale}` must be given if `weight_dtype` is fp8, and only then")
        for name, array in self._shape.arrays.items():
            array.check(name, given[name])
        for name, own in self._arrays(layout, layer).items():
            self._shape.arrays[name].copy_share(own, given[name], layout, self._link)

    def _take_apart(self, name: str, w: Any) -> dict[str, Any]:
        if isinstance(w, rd.ops.MixedWeights):
            raise TypeError(
                f"`{name}` has experts of several widths, but the ranks' shares must be of one "
                "size; quantize with one width"
            )
        shape, is_packed = self._shape, isinstance(w, rd.ops.QuantizedWeights)
        packing = Packing(w.bits, w.group_size, w.exponent_bits) if is_packed else None
        if packing != shape.packing:
            has, needs = (
                ", ".join(f"{k}={v}" for k, v in each._asdict().items()) if each else "no `bits`"
                for each in (packing, shape.packing)
            )
            raise TypeError(f"`{name}` has {has}, but the model was made with {needs}")
        if not is_packed:
            return {}
        h, i = shape.hidden, shape.intermediate
        if w.shape[-2:] != (needed := (h, 2 * i) if name == "w1" else (i, h)):
            raise ValueError(f"`{name}` has shape {w.shape}, but needs matrices of {needed}")
        return {f"{name}.codes": w.codes, f"{name}.scales": w.scales}

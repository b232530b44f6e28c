"""A whole model that every rank knows, and what each rank should hold of it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from raddle.distributed import CacheShape, ShardedMoE


def on_ranks(*sizes, slow=()):
    extra = [pytest.param(size, marks=pytest.mark.slow) for size in slow]
    return pytest.mark.parametrize("size", [*sizes, *extra])


def same_bits(a, b):
    return a.shape == b.shape and torch.equal(*(x.contiguous().view(torch.uint8) for x in (a, b)))


@dataclass
class Whole:
    """Request b is on rank `owners[b]`, and has `keys[layer][b]` of `[2, length, heads, D]`."""

    rank: int
    size: int
    layers: int = 2
    experts: int = 8
    hidden: int = 64
    intermediate: int = 32
    dtype: torch.dtype = torch.bfloat16
    cache: CacheShape | None = None
    lengths: tuple = ()
    owners: tuple = ()

    def __post_init__(self):
        self.random = torch.Generator().manual_seed(0)
        e, h, i = self.experts, self.hidden, self.intermediate
        self.w1 = self.normal(self.layers, e, 2 * i, h, deviation=h**-0.5)
        self.w2 = self.normal(self.layers, e, h, i, deviation=i**-0.5)
        if self.cache:
            kind, shape = self.cache.dtype or self.dtype, (self.cache.heads, self.cache.head_size)
            self.keys = [
                [self.normal(2, n, *shape).to(kind) for n in self.lengths]
                for _ in range(self.layers)
            ]

    def normal(self, *shape, deviation=1):
        return (deviation * torch.randn(shape, generator=self.random)).to(self.dtype)

    def build(self, **options):
        names = "layers", "experts", "hidden", "intermediate", "dtype", "cache"
        return ShardedMoE(**{name: getattr(self, name) for name in names} | options)

    def shard(self, **options):
        model = self.build(**options)
        for layer in range(self.layers):
            model.load(layer, self.w1[layer], self.w2[layer])
        return model

    def own(self, owners=None):
        return [b for b, owner in enumerate(owners or self.owners) if owner == self.rank]

    def write_cache(self, model):
        """Puts the rank's requests into shuffled pages. Gives their page table and lengths."""
        page, lengths = self.cache.page, [self.lengths[b] for b in self.own()]
        free = np.random.default_rng(self.rank).permutation(self.cache.pages).tolist()
        table = torch.full((len(lengths), self.cache.pages), 12345)
        for row, length in zip(table, lengths, strict=True):
            for column in range(-(-length // page)):
                row[column] = free.pop()
        for layer in range(self.layers):
            for row, b in zip(table, self.own(), strict=True):
                for pool, values in zip(model.cache(layer), self.keys[layer][b], strict=True):
                    for t, value in enumerate(values):
                        pool[row[t // page], t % page] = value
        return table, torch.tensor(lengths, dtype=torch.int32)

    def assert_weights(self, model):
        def part(extent):
            return torch.arange(extent // self.size) + extent // self.size * self.rank

        experts, rows = part(self.experts), part(self.intermediate)
        for layer, (w1, w2) in enumerate(zip(self.w1, self.w2, strict=True)):
            if model.layout == "ep":
                expected = w1[experts], w2[experts]
            else:
                expected = w1[:, torch.cat([rows, self.intermediate + rows])], w2[:, :, rows]
            assert all(map(same_bits, model.weights(layer), expected)), f"layer {layer}"

    def assert_cache(self, model, table, batch):
        """Row i of the table holds request `batch[i]`."""
        first, count, page = 0, self.cache.heads, self.cache.page
        if model.layout == "tp":
            first, count = self.rank * count // self.size, max(count // self.size, 1)
        for layer in range(self.layers):
            for row, b in zip(table, batch, strict=True):
                t = torch.arange(self.lengths[b])
                for pool, values in zip(model.cache(layer), self.keys[layer][b], strict=True):
                    held = pool[row[t // page].long(), t % page]
                    assert same_bits(held, values[:, first : first + count]), (layer, b)

    def tokens(self, count, k=2):
        weights, ids = self.normal(count, self.experts).float().softmax(1).topk(k)
        return self.normal(count, self.hidden), weights, ids.int()

    def moe(self, layer, x, weights, ids, dtype):
        """The layer in one process, with every step rounded to `dtype`."""
        y = torch.zeros_like(x, dtype=dtype)
        for e, (w1, w2) in enumerate(zip(self.w1[layer], self.w2[layer], strict=True)):
            gate, up = (x.to(dtype) @ w1.to(dtype).T).chunk(2, 1)
            share = torch.where(ids == e, weights.to(dtype), 0).sum(1, keepdim=True)
            y += share * ((torch.nn.functional.silu(gate) * up) @ w2.to(dtype).T)
        return y.double().numpy()


def arrays(model, layers):
    return [x for layer in range(layers) for x in (*model.weights(layer), *model.cache(layer))]


def addresses(model, layers):
    return [(x.data_ptr(), x.shape, x.stride()) for x in arrays(model, layers)]

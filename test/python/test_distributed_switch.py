"""Switching between expert and tensor parallelism, on gloo ranks."""

import contextlib
import itertools
import os
import socket
import struct
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import run_ranks
from sharding import Whole, addresses, arrays, on_ranks, same_bits

import raddle as rd
from raddle.distributed import CacheShape
from raddle.distributed._owners import choose_owners


def batch(size):
    """Of four ranks, one has no request. Another request has no token."""
    owners = (0, 0, min(1, size - 1), size - 1, size - 1)
    return {"lengths": (9, 4, 0, 13, 1), "owners": owners}


def round_trip(whole):
    model, everyone = whole.shard(), range(len(whole.lengths))
    table, lengths = whole.write_cache(model)
    whole.assert_weights(model)
    at_ep = addresses(model, whole.layers)

    gathered = model.switch("tp", table, lengths)
    at_tp = addresses(model, whole.layers)
    assert model.layout == "tp"
    assert gathered.lengths.tolist() == list(whole.lengths)
    assert gathered.owners == list(whole.owners)
    whole.assert_weights(model)
    whole.assert_cache(model, gathered.page_table, everyone)

    model.switch("ep", gathered.page_table, gathered.lengths, owners=gathered.owners, into=table)
    assert addresses(model, whole.layers) == at_ep
    whole.assert_weights(model)
    whole.assert_cache(model, table, whole.own())
    return model, table, lengths, at_tp


def there_and_back(rank, size):
    round_trip(Whole(rank, size, cache=CacheShape(6, 4, 2, 16), **batch(size)))


@on_ranks(2, 4)
def test_a_round_trip_gives_the_same_bits_at_the_same_addresses(size):
    run_ranks(size, there_and_back)


def every_shape(rank, size):
    caches = [
        CacheShape(9, 4, 1, 8),
        CacheShape(27, 1, size, 3, torch.float8_e4m3fn),
        CacheShape(4, 17, 2 * size, 64, torch.float32),
    ]
    for cache, layers, hidden in zip(caches, (1, 2, 3), (511, 16, 8), strict=True):
        whole = Whole(rank, size, layers, size, hidden, 3 * size, cache=cache, **batch(size))
        with rd.interpret():
            model, table, lengths, at_tp = round_trip(whole)

            # Again, into chosen pages, and back to other owners.
            into = torch.arange(5 * 13).reshape(5, 13)
            used = torch.arange(13) * cache.page < torch.tensor(whole.lengths)[:, None]
            last = cache.pages * min(cache.heads, size) - 1
            into[used] = last - torch.arange(used.sum())
            gathered = model.switch("tp", table, lengths, into=into)
            assert addresses(model, layers) == at_tp
            whole.assert_cache(model, into, range(5))
            spread = model.switch("ep", gathered.page_table, gathered.lengths)
        own = whole.own(spread.owners)
        assert spread.lengths.tolist() == [whole.lengths[b] for b in own]
        assert set(spread.owners) == set(range(size))
        whole.assert_weights(model)
        whole.assert_cache(model, spread.page_table, own)


@on_ranks(3, slow=[1, 2, 4])
def test_odd_shapes_and_any_number_of_heads(size):
    run_ranks(size, every_shape)


def shared_prefixes(rank, size):
    """A hundred requests share a page. That also makes the ranks' messages long."""
    whole = Whole(rank, size, cache=CacheShape(6, 4, 2, 8))
    model, count = whole.shard(), 100
    keys = whole.normal(size, 6, 4, 2, 8)
    model.cache(1)[0].copy_(keys[rank])
    with rd.interpret():
        gathered = model.switch("tp", [[3, 1]] + [[3, 0]] * (count - 1), [8] * count)
        assert len(gathered.page_table.unique()) == 3 * size
        owners = [(owner + 1) % size for owner in gathered.owners]
        spread = model.switch("ep", gathered.page_table, gathered.lengths, owners=owners)
    assert len(spread.page_table.unique()) == 3
    pages = model.cache(1)[0][spread.page_table[:2].long()]
    assert same_bits(pages, keys[(rank - 1) % size][torch.tensor([[3, 1], [3, 0]])])


@on_ranks(2, slow=[4])
def test_shared_pages_stay_shared(size):
    run_ranks(size, shared_prefixes)


def full_of_prefixes(rank, size):
    model = Whole(rank, size, cache=CacheShape(5, 4, 2, 8)).shard()
    with rd.interpret():
        gathered = model.switch("tp", [[0, 1, 2, 3], [0, 1, 2, 4]], [16, 16])
        assert model.switch("ep", *gathered[:2]).owners == [0, 0, 1, 1]


def test_requests_that_fitted_by_sharing_fit_again():
    run_ranks(2, full_of_prefixes)


@pytest.mark.parametrize("seed", range(20))
def test_default_owners_fit_any_batch_that_came_from_the_ranks(seed):
    random, ranks, room = np.random.default_rng(seed), 4, 12
    names = random.permutation(ranks * room).reshape(ranks, room)
    rows = [random.permutation(own)[: random.integers(room)] for own in names for _ in range(5)]
    owners = choose_owners(np.concatenate(rows), np.array([*map(len, rows)]), ranks, room)
    for rank in range(ranks):
        assert len({page for b in np.flatnonzero(owners == rank) for page in rows[b]}) <= room
    assert set(owners) <= set(range(ranks))


def test_default_owners_keep_scattered_sharers_together_if_they_must():
    rows = np.array([[0, 1, 2], [5, 6, 7], [5, 6, 8], [0, 1, 3], [0, 1, 4], [5, 6, 9]])
    assert choose_owners(rows.ravel(), np.full(6, 3), 2, 5).tolist() == [0, 1, 1, 0, 0, 1]


def bytes_on_sockets():
    """What this process has sent over TCP, by the operating system's count."""
    dist.barrier()
    total = 0
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as connection:
                    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 216)
                sent, repeated = struct.unpack_from("QQ", info, 200)
                total += sent - repeated
    return total


def measure(model, layers, *arguments, **options):
    """Gives the result of a switch, the bytes that left the slots, and those that left the rank."""
    slots = {x.untyped_storage().data_ptr() for x in arrays(model, layers)}
    before = bytes_on_sockets()
    with mock.patch.object(dist, "batch_isend_irecv", wraps=dist.batch_isend_irecv) as spy:
        result = model.switch(*arguments, **options)
    sent = [m.tensor for call in spy.call_args_list for m in call.args[0] if m.op is dist.isend]
    payload = sum(x.nbytes for x in sent if x.untyped_storage().data_ptr() in slots)
    return result, payload, bytes_on_sockets() - before


def large(rank, size, heads):
    cache = CacheShape(16, 4, heads, 2048)
    return Whole(rank, size, hidden=256, intermediate=64, cache=cache, **batch(size))


def traffic(rank, size, heads):
    whole = large(rank, size, heads)
    model = whole.shard()
    with rd.interpret():
        gathered, *there = measure(model, 2, "tp", *whole.write_cache(model))
        _, *back = measure(model, 2, "ep", *gathered[:2], owners=gathered.owners)
    return there, back


@pytest.mark.parametrize(("size", "heads"), [(2, 4), (4, 2)])
def test_only_slices_whose_owner_changes_are_sent(size, heads):
    whole = large(0, size, heads)

    def held(layout, rank):
        """Every slice that a rank holds of one layer, with its bytes."""
        slices = {}
        for e, i in itertools.product(range(whole.experts), range(whole.intermediate)):
            index, extent = (e, whole.experts) if layout == "ep" else (i, whole.intermediate)
            if index * size // extent == rank:
                slices["gate, up and down", e, i] = 3 * whole.hidden * 2
        for b, head in itertools.product(range(len(whole.lengths)), range(heads)):
            has_head = rank * heads // size <= head < (rank + 1) * heads / size
            if whole.owners[b] == rank if layout == "ep" else has_head:
                slices["keys and values", b, head] = 2 * -(-whole.lengths[b] // 4) * 4 * 2048 * 2
        return slices

    results = np.array(run_ranks(size, traffic, heads))
    for direction, (old, new) in enumerate([("ep", "tp"), ("tp", "ep")]):
        pairs = [(held(old, rank), held(new, rank)) for rank in range(size)]
        needed = sum(n for had, has in pairs for key, n in has.items() if key not in had)
        payload, on_sockets = results[:, direction].T
        assert payload.sum() == whole.layers * needed
        # The rest is the ranks' agreement and gloo's headers.
        assert ((payload <= on_sockets) & (on_sockets <= payload + 4096 * (size - 1))).all()


def allocations(call):
    """Gives the result, and the most bytes of PyTorch's that were allocated at once."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return result, max(itertools.accumulate(event.nbytes() for event in events))


def memory(rank, size):
    whole = large(rank, size, 2)
    model, resident = allocations(lambda: whole.build(layers=3))
    layer = sum(x.nbytes for x in arrays(model, 1))
    assert layer == (whole.w1[0].nbytes + whole.w2[0].nbytes) // size + 2 * 16 * 4 * 2 * 2048 * 2
    requests = whole.write_cache(model)
    with rd.interpret():
        gathered, there = allocations(lambda: model.switch("tp", *requests))
        _, back = allocations(lambda: model.switch("ep", *gathered[:2]))
    messages = 4096  # and page numbers
    assert 4 * layer <= resident <= 4 * layer + messages
    assert max(there, back) <= messages


@on_ranks(2, 4)
def test_the_extra_memory_is_one_slot(size):
    run_ranks(size, memory)

"""Ranks that are given bad input, that disagree, and that die."""

import contextlib
import functools
import os
import re
import signal
import time
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from ranks import run_ranks
from sharding import Whole, arrays, on_ranks

import raddle as rd
from raddle.distributed import CacheShape, RankError, ShardedMoE
from raddle.distributed._link import Link

TIMEOUT = 2
FLOAT8 = torch.float8_e4m3fn


def small(rank, size):
    cache = CacheShape(4, 4, 1, 8)
    return Whole(rank, size, cache=cache, lengths=(3,) * size, owners=tuple(range(size)))


def refused(words, kind=ValueError):
    return pytest.raises(kind, match=re.escape(words))


def bad_configurations(rank, size):
    whole, odd = small(rank, size), rank == 1
    for options, kind, words in [
        ({"experts": 7}, ValueError, f"`experts` is 7, which {size} ranks cannot share"),
        ({"intermediate": 33}, ValueError, "`intermediate` is 33"),
        ({"experts": 8192}, ValueError, "`experts` is 8192, but the most is 4096"),
        ({"layers": 0}, ValueError, "`layers` is 0, but must be positive"),
        ({"hidden": 64.0}, TypeError, "`hidden` is 64.0, but must be an integer"),
        ({"dtype": torch.int8}, TypeError, "`dtype` is torch.int8"),
        ({"weight_dtype": torch.int8}, TypeError, "`weight_dtype` is torch.int8"),
        ({"weight_dtype": FLOAT8}, ValueError, "only at multiples of 128"),
        ({"bits": 4, "group_size": 256, "intermediate": 128 * size}, ValueError, "of 256"),
        ({"bits": 4, "weight_dtype": FLOAT8}, TypeError, "`weight_dtype` is torch.float8"),
        ({"bits": [2, 4]}, TypeError, "`bits` is [2, 4], but must be an integer"),
        ({"bits": 9}, ValueError, "`bits` is 9"),
        ({"exponent_bits": 2}, ValueError, "for experts that have `bits`"),
        ({"bits": 3 + odd, "intermediate": 128 * size}, ValueError, "disagree about `bits`"),
        ({"layout": "dp"}, ValueError, "`layout` is 'dp'"),
        ({"cache": CacheShape(4, 4, 3, 8)}, ValueError, "a multiple or a divisor"),
        ({"cache": CacheShape(4, 0, 1, 8)}, ValueError, "`cache.page` is 0"),
        ({"cache": CacheShape(4, 4, 1, 8, "fp8")}, TypeError, "`cache.dtype` is 'fp8'"),
        ({"cache": (4, 4, 1, 8)}, TypeError, "must be a CacheShape"),
        ({"timeout": 0}, ValueError, "`timeout` is 0"),
        ({"device": "cuda"}, ValueError, "the group serves cpu"),
        ({"layers": 2 + odd}, ValueError, "about `layers`: rank 0 has 2, rank 1 has 3"),
        ({"cache": CacheShape(4 + odd, 4, 1, 8)}, ValueError, "disagree about `cache`"),
        ({"experts": 8 + odd}, ValueError, "`experts` is 9"),
    ]:
        with refused(words, kind):
            whole.build(**options)
    model = whole.build(cache=None)
    with refused("made without `cache`"):
        model.cache(0)
    with refused("made without `cache`"):
        model.switch("tp", [[0]], [1])
    with refused("`layer` is -1, but there are 2", IndexError):
        model.weights(-1)
    with refused("`w2` has shape (8, 32, 64), but needs (8, 64, 32)"):
        model.load(0, whole.w1[0], whole.w2[0].mT)
    w1, w2 = whole.w1[0], whole.w2[0]
    with refused("made without an fp8"):
        model.scales(0)
    with refused("`w1_scale` must be given if `weight_dtype` is fp8, and only", TypeError):
        model.load(0, w1, w2, w1_scale=w1)
    with refused("has bits=4, group_size=128, exponent_bits=0, but the model was made", TypeError):
        model.load(0, *rd.ops.quantize_experts(w1, w2, bits=4))
    with refused("`w1` has experts of several widths", TypeError):
        model.load(0, *rd.ops.quantize_experts(w1[:2], w2[:2], bits=[2, 4]))
    assert not model.weights(0)[0].any()
    with refused("disagree about the model"):
        (model, whole.build(cache=None))[odd].switch("tp")


def bad_calls(rank, size):
    whole, odd = small(rank, size), rank == 1
    model = whole.shard()
    table, lengths = whole.write_cache(model)
    x, weights, ids = whole.tokens(3)

    def rank_1_alone(words, call, good, bad):
        with refused(words, (ValueError, TypeError, IndexError)) as caught:
            call(**good | (bad if odd else {}))
        assert ("because rank 1 raised" in str(caught.value)) == (not odd and "about" not in words)

    def switch(words, **bad):
        rank_1_alone(words, model.switch, switching, bad)

    def moe(words, **bad):
        rank_1_alone(words, model.moe, {"layer": 0, "x": x, "weights": weights, "ids": ids}, bad)

    switching = {"layout": "tp", "page_table": table, "lengths": lengths}
    switch('the layout is "ep" already', layout="ep")
    switch("keeps only the pages in `page_table`", page_table=None)
    switch("`page_table[0, 0]` is 4, but the cache has 4 pages", page_table=[[4]])
    switch("`page_table` has 2 rows", page_table=[[0], [1]])
    switch("`page_table` is float64", page_table=[[0.0]])
    switch("`page_table` is no array; pad", page_table=[[0], [1, 2]])
    switch("request 0 fills 5 pages", lengths=[17])
    switch("none may be negative", lengths=[-1])
    switch("`owners` is for a switch to", owners=[0])
    switch("disagree about `into`", into=[[0]])
    with refused("`into` puts different pages into page 0"):
        model.switch(**switching, into=[[0]] * size)
    with refused(f'need {4 * size} pages under "tp", but its cache has 4'):
        model.switch("tp", [[0, 1, 2, 3]], [16])
    with refused("about the call: rank 0 has switch, rank 1 has moe"):
        model.moe(0, x, weights, ids) if odd else model.switch(**switching)
    failing = mock.patch(
        "raddle.distributed._slots.unpack_blocks", side_effect=TypeError("no code")
    )
    with failing if odd else contextlib.nullcontext():
        switch("no code")
    moe("about `layer`: rank 0 has 0, rank 1 has 1", layer=1)
    moe("`layer` is 2", layer=2)
    moe("`x` has shape (3, 63)", x=x[:, 1:])
    moe("`x` is torch.float32", x=x.float())
    moe("`x` is on meta", x=x.to("meta"))
    moe("requires a gradient", x=x.clone().requires_grad_())
    moe("both need (3, k)", ids=ids[:2])
    moe("about the experts for each token", weights=weights[:, :1], ids=ids[:, :1])
    with refused("`x` has 3 tokens, but `max_tokens` is 2"):
        model.moe(0, x, weights, ids, max_tokens=2)
    whole.assert_weights(model)
    whole.assert_cache(model, table, whole.own())

    table, lengths, _ = model.switch(**switching)
    switching = {"layout": "ep", "page_table": table, "lengths": lengths}
    switch("disagree about `lengths`", lengths=lengths - 1)
    switch("disagree about `page_table`", page_table=table.flip(0))
    switch("disagree about `owners`", owners=[0] * size)
    switch("`owners` needs a rank", owners=[size] * size)
    switch("`into[0, 0]` is -1", into=[[-1]])
    moe("about the routing", ids=ids.flip(0))
    whole.assert_weights(model)
    whole.assert_cache(model, table, range(size))


def refusals(rank, size):
    with rd.interpret():
        bad_configurations(rank, size)
        bad_calls(rank, size)


@on_ranks(2, slow=[4])
def test_every_rank_hears_of_a_refusal_and_nothing_moves(size):
    run_ranks(size, refusals)


def test_there_must_be_a_group():
    with refused("init_process_group", RuntimeError):
        ShardedMoE(layers=1, experts=1, hidden=1, intermediate=1)


class Stopwatch:
    """Times each of a link's waits."""

    def __init__(self, link):
        self.longest, self._finish, link.finish = 0, link.finish, self

    def __call__(self, started):
        start = time.monotonic()
        try:
            self._finish(started)
        finally:
            self.longest = max(self.longest, time.monotonic() - start)


# A switch of two layers: two agreements, eight arrays, and the agreement that ends it.
BEFORE, MIDDLE, END = 0, 7, 10


def with_a_death(rank, size, call, how, at):
    """Rank 1 is lost just before it starts its exchange number `at` of the call."""
    whole = small(rank, size)
    tokens, posts = whole.tokens(3), iter(range(at))

    def post_or_die(post, *arguments, **options):
        if next(posts, None) is None:
            os.kill(os.getpid(), how)
        return post(*arguments, **options)

    with rd.interpret():
        model, batch = whole.shard(), whole.own()
        requests = whole.write_cache(model)
        if call in ("back", "sum"):
            requests, batch = model.switch("tp", *requests)[:2], range(size)
        views, to = arrays(model, whole.layers), "ep" if model.layout == "tp" else "tp"
        switches = call in ("switch", "back")
        if not switches:
            model.moe(0, *tokens)
        model._link.timeout = TIMEOUT  # only now, so that a slow start does not count
        dist.barrier()
        for name in ("batch_isend_irecv", "all_reduce", "all_to_all_single") * (rank == 1):
            setattr(dist, name, functools.partial(post_or_die, getattr(dist, name)))
        waits, start = Stopwatch(model._link), time.monotonic()
        with refused("lost another rank", RankError):
            if switches:
                model.switch(to, *requests)
            else:
                model.moe(0, *tokens, max_tokens=3 if call == "padded" else None)
        assert waits.longest < TIMEOUT + 1.5 and time.monotonic() - start < TIMEOUT + 10

        for later in (
            lambda: model.moe(0, *tokens),
            lambda: model.moe(0, *tokens, max_tokens=3),
            lambda: model.switch(to, *requests),
        ):
            with pytest.raises(RankError):
                later()
        if not switches or at == BEFORE:
            whole.assert_weights(model)
            whole.assert_cache(model, requests[0], batch)
        else:
            for later in (lambda: model.layout, lambda: model.weights(0), lambda: model.cache(0)):
                with refused("were lost in a switch", RankError):
                    later()
            assert all(torch.isnan(view).all() for view in views)


def death(size, call, how, at, slow=False):
    name = f"{size}-{call}-{how.name}-{at}"
    return pytest.param(size, call, how, at, id=name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize(
    ("size", "call", "how", "at"),
    [
        death(2, "switch", signal.SIGKILL, BEFORE),
        death(2, "switch", signal.SIGKILL, MIDDLE),
        death(2, "switch", signal.SIGKILL, END),
        death(2, "moe", signal.SIGKILL, 2),
        death(2, "back", signal.SIGKILL, 4),  # the head has replicas, so no page travels
        death(2, "sum", signal.SIGSTOP, 1),
        death(2, "padded", signal.SIGKILL, 1),
        death(4, "switch", signal.SIGKILL, MIDDLE),
        death(4, "switch", signal.SIGSTOP, MIDDLE),
        *(death(4, "switch", signal.SIGKILL, at, slow=True) for at in (BEFORE, 2, 5, 9, END)),
        *(death(2, "switch", signal.SIGSTOP, at, slow=True) for at in (BEFORE, MIDDLE, END)),
        death(4, "moe", signal.SIGSTOP, 1, slow=True),
    ],
)
def test_a_lost_rank_gives_the_others_an_error(size, call, how, at):
    """The group's time-out is minutes. "back" switches to "ep", and "sum" is `moe` under "tp"."""
    run_ranks(size, with_a_death, call, how, at, lost=1)


def interrupted(rank, size, where):
    """Rank 1 is interrupted, stays alive, and tries again."""
    whole = small(rank, size)
    model = whole.shard()
    requests, views = whole.write_cache(model), arrays(model, whole.layers)
    target, calls = {
        "rehearsal": ("_slots.unpack_blocks", 0),
        "between": ("_sharded.ShardedMoE._whole_or_lost", 0),
        "move": ("_slots.unpack_blocks", 6),  # four are the rehearsal
    }[where]
    stop = mock.patch(f"raddle.distributed.{target}", side_effect=[None] * calls + [SystemExit])
    model._link.timeout = TIMEOUT
    with rd.interpret():
        if rank == 1:
            with stop, pytest.raises(SystemExit):
                model.switch("tp", *requests)
        with refused("SystemExit" if rank == 1 else "lost another rank", RankError):
            model.switch("tp", *requests)
    if where == "move" or (where, rank) == ("between", 0):
        with refused("were lost in a switch", RankError):
            model.moe(0, *whole.tokens(3))
        assert all(torch.isnan(view).all() for view in views)
    else:
        whole.assert_weights(model)
        whole.assert_cache(model, requests[0], whole.own())


@pytest.mark.parametrize("where", ["rehearsal", "between", "move"])
def test_a_rank_that_is_interrupted_in_a_switch_talks_no_more(where):
    run_ranks(2, interrupted, where)


@pytest.mark.parametrize(("device", "waits"), [("cpu", 0), ("cuda", 2)])
def test_a_gpus_stream_waits_for_the_receives_that_are_given_up(device, waits):
    work = mock.Mock(**{"wait.side_effect": RuntimeError})
    started = [work, work]
    Link.abandon(mock.Mock(device=torch.device(device)), started)
    assert started == [] and work.wait.call_args_list == [mock.call()] * waits

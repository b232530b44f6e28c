"""Decodes large batches with expert parallelism, and small ones with tensor parallelism.

    torchrun --standalone --nproc-per-node 2 examples/distributed/switching.py

Requests come in waves and end at different times, as in rollouts for reinforcement learning. Each
rank takes a GPU if there are any, and otherwise runs its kernels on the emulator.
"""

import argparse
import os

import torch
import torch.distributed as dist

import raddle as rd

EXPERTS, TOP_K, HIDDEN, INTERMEDIATE, HEADS = 8, 2, 64, 128, 2
# The tokens that each request of a wave generates. All fit into one page.
WAVES = [[1, 1, 1, 3, 1, 1, 2, 1], [1] * 8]
SMALL_BATCH = 4


def serve(device: torch.device) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    generator = torch.Generator().manual_seed(0)  # every rank draws the same numbers

    def normal(*shape: int, deviation: float = 1) -> torch.Tensor:
        return (deviation * torch.randn(shape, generator=generator)).to(device, torch.bfloat16)

    cache = rd.distributed.CacheShape(pages=8, page=16, heads=HEADS, head_size=HIDDEN // HEADS)
    model = rd.distributed.ShardedMoE(
        layers=1, experts=EXPERTS, hidden=HIDDEN, intermediate=INTERMEDIATE, cache=cache
    )
    router = normal(HIDDEN, EXPERTS, deviation=HIDDEN**-0.5)
    w1 = normal(EXPERTS, 2 * INTERMEDIATE, HIDDEN, deviation=HIDDEN**-0.5)
    w2 = normal(EXPERTS, HIDDEN, INTERMEDIATE, deviation=INTERMEDIATE**-0.5)
    model.load(0, w1, w2)

    def decode(history: torch.Tensor, page_table: torch.Tensor) -> None:
        """One step for the requests on this rank, whose tokens so far are `history[B, S, H]`."""
        x, length = history[:, -1], history.shape[1]
        # Here the tokens stand in for their own keys, of which "tp" keeps some heads.
        keys, _ = model.cache(0)
        first = rank * HEADS // ranks if model.layout == "tp" else 0
        mine = history.unflatten(2, (HEADS, -1))[:, :, first : first + keys.shape[2]]
        keys[page_table[:, 0], length - 1] = mine[:, -1]
        assert torch.equal(keys[page_table[:, 0], :length], mine)

        weights, ids = rd.ops.moe_route(x @ router, TOP_K)
        y = model.moe(0, x, weights, ids)
        torch.testing.assert_close(y, rd.ops.moe(x, w1, w2, weights, ids), atol=0.02, rtol=0.02)

    for wave in WAVES:
        if model.layout == "tp":
            model.switch("ep", page_table=[], lengths=[])
        tokens, ends = normal(len(wave), max(wave), HIDDEN), torch.tensor(wave, device=device)
        held = torch.arange(len(wave), device=device).tensor_split(ranks)[rank]
        page_table = torch.arange(len(held), device=device)[:, None]
        for step in range(max(wave)):
            [batch], going_on = torch.where(ends > step), ends[held] > step
            held, page_table = held[going_on], page_table[going_on]
            if model.layout == "ep" and len(batch) <= SMALL_BATCH:
                requests = model.switch("tp", page_table, [step] * len(held))
                assert requests is not None
                held, page_table = batch, requests.page_table
            decode(tokens[held, : step + 1], page_table)
            if rank == 0:
                print(f"a batch of {len(batch)} under {model.layout} agrees with one process")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--init-method", default="env://", help="where the ranks meet")
    init_method = parser.parse_args().init_method
    on_gpus = torch.cuda.is_available()
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(
        "nccl" if on_gpus else "gloo",
        init_method,
        world_size=int(os.environ["WORLD_SIZE"]),
        rank=int(os.environ["RANK"]),
    )
    serve(torch.device("cuda" if on_gpus else "cpu"))
    dist.barrier()
    dist.destroy_process_group()

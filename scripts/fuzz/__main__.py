"""Checks generated programs on every target. docs/fuzzing.md has the method."""

import argparse
import os
import random
import re
import resource
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import raddle as rd
from raddle.host.processes import Failure, map_apart
from raddle.host.toolchain import Toolchain
from scripts import BUILD, TARGETS
from scripts.fuzz.checking import Outcome, check
from scripts.fuzz.genes import Genome, draw_genome, mutate, simplify
from scripts.fuzz.programs import write_program

# The corpus grows between batches, so that a run does not depend on the number of cores.
BATCH = 50
# A hang is told by processor time, so that a busy machine makes none. The clock finds a deadlock.
CPU_SECONDS, TIMEOUT = 120, 1200


def describe(genome: Genome) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of `check`."""
    source, inputs, grid, _ = write_program(genome)
    options = {"seed": genome.seed % 1000, "target": genome.target, "passes": genome.passes}
    return (source, [*map(tuple, inputs)], grid), options | {"mapping": dict(genome.mapping)}


def propose(draw: random.Random, corpus: Sequence[Genome], target: str, size: int) -> Genome:
    """A few long programs with large tiles would take most of the time."""
    while True:
        mutates = corpus and draw.random() < 0.5
        genome = mutate(draw, draw.choice(corpus), target) if mutates else draw_genome(draw, target)
        if write_program(genome).cost <= size * 1500:
            return genome


def run_one(genome: Genome) -> Outcome:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    args, options = describe(genome)
    outcome = check(*args, **options)
    return run_one(genome.but(mapping=())) if outcome.refusal and genome.mapping else outcome


def run_all(genomes: Sequence[Genome]) -> list[Outcome | Failure]:
    outcomes = dict(map_apart(run_one, genomes, len(os.sched_getaffinity(0)), TIMEOUT))
    return [outcomes[genome] for genome in genomes]


def kind_of(outcome: Outcome | Failure) -> str | None:
    """What two reports of one fault have in common."""
    if not isinstance(outcome, Failure):
        return None
    return re.sub(r"%?\d+|<.*?>|\(.*?\)|`.*?`|\[.*?\]|\s", "", outcome.reason)[:70]


def shrink(genome: Genome, failure: Failure) -> tuple[Genome, Failure]:
    workers = len(os.sched_getaffinity(0))
    while True:
        for simpler, outcome in map_apart(run_one, simplify(genome), workers, TIMEOUT):
            if isinstance(outcome, Failure) and kind_of(outcome) == kind_of(failure):
                genome, failure = simpler, outcome
                break
        else:
            return genome, failure


def write_test(folder: Path, name: str, genome: Genome, failure: Failure) -> Path:
    (source, *others), options = describe(genome)
    arguments = [*map(repr, others), *(f"{key}={value!r}" for key, value in options.items())]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"test_{name}.py"
    path.write_text(
        f"# {failure.reason}\n\nfrom scripts.fuzz.checking import check\n\n"
        f"SOURCE = '''\\\n{source}'''\n\n\n"
        f"def test_{name}():\n    check(SOURCE, {', '.join(arguments)})\n"
    )
    return path


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument(
        "--target", action="append", choices=[*TARGETS, "sm_86"], help="default: five, in turn"
    )
    parser.add_argument("--out", type=Path, default=BUILD / "fuzz", help="for the failures' tests")
    parser.add_argument("--size", type=int, default=1, help="scales the limit on a program")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    args = parser.parse_args(arguments)
    if min(args.programs, args.size) < 1:
        parser.error("--programs and --size must be at least 1")
    draw, targets = random.Random(args.seed), args.target or TARGETS
    # These load libraries, which each fork would otherwise do again.
    _ = Toolchain.current().true_versions, rd.bfloat16.numpy, np.random

    corpus: list[Genome] = []
    features: set[str] = set()
    kinds: set[str | None] = set()
    failed = refused = 0
    with tqdm(total=args.programs, disable=None) as bar:
        for start in range(0, args.programs, BATCH):
            numbers = range(start, min(start + BATCH, args.programs))
            chips = (targets[number % len(targets)] for number in numbers)
            batch = [propose(draw, corpus, target, args.size) for target in chips]
            for number, genome, outcome in zip(numbers, batch, run_all(batch), strict=True):
                if not isinstance(outcome, Failure):
                    refused += outcome.refusal is not None
                    corpus += [genome] * bool(outcome.features - features)
                    features |= outcome.features
                    continue
                failed += 1
                if kind_of(outcome) not in kinds:
                    kinds.add(kind_of(outcome))
                    genome, outcome = shrink(genome, outcome)
                path = write_test(args.out, f"seed_{args.seed}_{number}", genome, outcome)
                bar.write(f"{path}: on {genome.target}: {outcome.reason}")
                sys.stdout.flush()
                if args.first:
                    return 1
            bar.update(len(batch))
    print(f"{len(features)} features met")
    print(f"{args.programs - failed - refused} passed, {failed} failed, {refused} too large")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())

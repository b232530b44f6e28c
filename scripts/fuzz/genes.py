"""What a test case is made from. Any genes give a valid case, so they can be changed at will."""

import dataclasses
import random
from collections.abc import Iterator
from typing import Any

# These keep a program's meaning, in any order.
PASSES = (
    "canonicalize",
    "cse",
    "sccp",
    "tile-simplify",
    "loop-invariant-code-motion",
    "control-flow-sink",
)
MAPPINGS: dict[str, tuple[Any, ...]] = {
    "groups": (1, 2, 3, 4),
    "stages": (1, 2, 3),
    "cluster": (1, 2, 4),
    "order": (1, 3),
    "persistent": (False, True),
    "specialize": (False,),
    "register_operands": (False, True),
    "solve": (False,),
    "seed": (1, 2, 3),
    "compute_roles": (1, 2),
    "registers": (96, 168),
}
_DEEPEST = 3


@dataclasses.dataclass(frozen=True)
class Gene:
    """One statement. With a body, it is a loop or a condition."""

    seed: int
    body: tuple["Gene", ...] = ()


@dataclasses.dataclass(frozen=True)
class Genome:
    # It decides the tiles' extents, the arrays and the emulator's timing.
    seed: int
    body: tuple[Gene, ...]
    target: str
    passes: tuple[str, ...] = ()
    mapping: tuple[tuple[str, Any], ...] = ()

    def but(self, **changes: Any) -> "Genome":
        return dataclasses.replace(self, **changes)


def _draw_gene(draw: random.Random, depth: int) -> Gene:
    has_body = depth < _DEEPEST and draw.random() < (0.4 if depth == 0 else 0.15)
    return Gene(draw.getrandbits(32), _draw_body(draw, depth + 1) if has_body else ())


def _draw_body(draw: random.Random, depth: int) -> tuple[Gene, ...]:
    return tuple(_draw_gene(draw, depth) for _ in range(draw.randint(1, 3)))


def _draw_mapping(draw: random.Random) -> tuple[tuple[str, Any], ...]:
    keys = draw.sample(sorted(MAPPINGS), draw.choice((0, 0, 1, 2)))
    return tuple((key, draw.choice(MAPPINGS[key])) for key in keys)


def _draw_passes(draw: random.Random) -> tuple[str, ...]:
    return tuple(draw.choices(PASSES, k=draw.choice((0, 0, 1, 3))))


def draw_genome(draw: random.Random, target: str) -> Genome:
    body = _draw_body(draw, 0)
    return Genome(draw.getrandbits(32), body, target, _draw_passes(draw), _draw_mapping(draw))


def _mutate_body(draw: random.Random, body: tuple[Gene, ...], depth: int) -> tuple[Gene, ...]:
    index = draw.randrange(len(body))
    gene, new = body[index], _draw_gene(draw, depth)
    choices = [(new,), (new, gene), (gene, new), (Gene(new.seed, gene.body),)]
    if gene.body:
        choices += [(Gene(gene.seed, _mutate_body(draw, gene.body, depth + 1)),)] * 4
    return (*body[:index], *draw.choice(choices), *body[index + 1 :])


def mutate(draw: random.Random, genome: Genome, target: str) -> Genome:
    """The program always changes, and the rest may."""
    others = {
        "seed": draw.getrandbits(32),
        "passes": _draw_passes(draw),
        "mapping": _draw_mapping(draw),
    }
    changes = {name: value for name, value in others.items() if draw.random() < 0.4}
    return genome.but(body=_mutate_body(draw, genome.body, 0), target=target, **changes)


def _simplify_body(body: tuple[Gene, ...]) -> Iterator[tuple[Gene, ...]]:
    for index, gene in enumerate(body):
        inner = ((Gene(gene.seed, each),) for each in _simplify_body(gene.body) if each)
        for part in [(), *([gene.body] if gene.body else []), *inner]:
            yield (*body[:index], *part, *body[index + 1 :])


def simplify(genome: Genome) -> Iterator[Genome]:
    """Each genome that has one thing less."""
    for name in "passes", "mapping":
        items = getattr(genome, name)
        yield from (genome.but(**{name: items[:i] + items[i + 1 :]}) for i in range(len(items)))
    yield from (genome.but(body=body) for body in _simplify_body(genome.body) if body)

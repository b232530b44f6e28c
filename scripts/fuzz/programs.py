"""Writes the kernel of a genome.

Every tile holds whole numbers, with a known bound that its type has exactly. So sums come out the
same in any order, and results can be compared bit for bit.
"""

import random
from typing import NamedTuple

from scripts.fuzz.genes import Gene, Genome

Shape = tuple[int, int]

# The largest magnitude up to which each type has every integer.
EXACT = {
    "float32": 1 << 24, "float16": 2048, "bfloat16": 256, "float8_e4m3fn": 16, "float8_e5m2": 8,
    "float64": 1 << 53, "int8": 127, "int16": 32767, "int32": (1 << 31) - 1, "int64": 1 << 62,
    "uint8": 255, "uint16": 65535, "uint32": (1 << 32) - 1, "uint64": 1 << 62, "bool": 3,
    "float8_e4m3fnuz": 16, "float8_e5m2fnuz": 8,
}  # fmt: skip
SMALL = 3
# Each iteration has slots in `out`, reads back its part of `kept`, and adds to all of `shared`.
# Its part of `edges` has any type and order, and is smaller than many tiles.
WRITTEN = ("out", "kept", "shared", "edges")
# The side of an output's slot, the number of slots, and the most trips of a loop.
SIDE, SLOTS, TRIPS = 136, 8, 5
# Any sum has fewer terms than would take such ones past what float32 has.
_TERM, _SUM = 4096, 1 << 23
_EXTENTS = (8, 16, 16, 24, 32, 32, 40, 48, 64, 64, 64, 100, 128, 128)
_TYPES = ("float16", "bfloat16") * 7 + ("float32", "int8", "float8_e4m3fn") + tuple(EXACT)
_RAGGED = [
    "    for g in rd.grid(out.shape[0]):",
    "      for h in rd.grid(min(steps[g], out.shape[1])):",
]


class Tile(NamedTuple):
    text: str
    shape: Shape
    dtype: str
    bound: int


class Input(NamedTuple):
    dtype: str
    shape: Shape
    is_transposed: bool


class Program(NamedTuple):
    source: str
    inputs: list[Input]
    grid: Shape
    # Roughly the milliseconds that it takes to check.
    cost: int


class _Writer:
    def __init__(self, seed: int) -> None:
        self.draw = draw = random.Random(seed)
        self.extents = [draw.choice(_EXTENTS) for _ in range(3)]
        self.grid = draw.randint(1, 3), draw.randint(1, 2)
        dtype = draw.choice(_TYPES)
        self.inputs = [
            Input(
                dtype if index < 2 else draw.choice(_TYPES),
                (draw.choice((144, 208, 272, 131)), draw.choice((144, 208, 272, 272, 77))),
                draw.random() < 0.3,
            )
            for index in range(3)
        ]
        sides = draw.choice((64, 37)), draw.choice((64, 48, 77))
        self.inputs.append(Input(draw.choice(_TYPES), sides, draw.random() < 0.2))
        self.is_ragged = draw.random() < 0.15
        self.lines: list[str] = []
        self.tiles: list[Tile] = []
        self.counters: list[str] = []
        self.sums: dict[Shape, str] = {}
        self.depth = self.names = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * (2 + self.depth) + text)

    def name(self, letter: str) -> str:
        self.names += 1
        return f"{letter}{self.names}"

    # Expressions.

    def shape(self) -> Shape:
        m, n, k = self.extents
        return self.draw.choice([(m, n), (m, n), (m, k), (k, n)])

    def offset(self, grid_index: str, extent: int) -> str:
        steps = [f"{counter} * {extent}" for counter in self.counters[-1:]] * 3
        rare = [f"{grid_index} - 5", "steps[1] * 8", *(f"{c} * 3" for c in self.counters)]
        return self.draw.choice([grid_index, grid_index, "0", *steps, self.draw.choice(rare)])

    def load(self, shape: Shape, index: int | None = None) -> Tile:
        draw = self.draw
        index = draw.randrange(3) if index is None else index
        array, kind = f"x{index}", draw.random()
        at = f"({self.offset('m', shape[0])}, {self.offset('n', shape[1])})"
        if kind < 0.1:
            array += draw.choice(["[16:]", "[: steps[2] * 30]", "[steps[0] * 8 : 120]", "[:, :64]"])
        text = f"{array}.load({at}, {shape}{', 1' if draw.random() < 0.05 else ''})"
        if kind > 0.92:
            rows = f"rows.load({self.offset('m', shape[0])}, {shape[0]}, -1)[:, None]"
            text = f"{array}.gather(({rows}, {self.offset('n', shape[1])} + rd.arange({shape[1]})))"
        return Tile(text, shape, self.inputs[index].dtype, SMALL)

    def cast(self, tile: Tile, dtype: str, most: int = _SUM) -> Tile:
        """Folds it into a small range first, if it could pass `most` or the type's."""
        if tile.bound > min(most, EXACT[dtype]):
            tile = Tile(f"({tile.text}.astype(rd.int32) % 7 - 3)", tile.shape, "int32", SMALL)
        if tile.dtype == dtype:
            return tile
        text = f"abs({tile.text}.astype(rd.int32))" if dtype.startswith("uint") else tile.text
        return tile._replace(text=f"{text}.astype(rd.{dtype})", dtype=dtype)

    def pick(self, shape: Shape, index: int | None = None) -> Tile:
        """A tile that is there, the transpose of one, or a new load."""
        known = self.tiles + [Tile(name, own, "float32", _SUM) for own, name in self.sums.items()]
        found = [tile for tile in known if tile.shape == shape]
        found += [
            t._replace(text=f"{t.text}.T", shape=shape) for t in known if t.shape == shape[::-1]
        ]
        kind = self.draw.random()
        if found and kind < (0.75 if index is None else 0.35):
            return found[0] if kind < 0.1 else self.draw.choice(found)
        if kind > 0.85:
            flipped = self.load((shape[1], shape[0]), index)
            return flipped._replace(text=f"{flipped.text}.T", shape=shape)
        return self.load(shape, index)

    def number(self, shape: Shape, dtype: str | None = None, most: int = SMALL) -> Tile:
        """One that has arithmetic."""
        tile = self.pick(shape)
        has_none = "float8" in tile.dtype or tile.dtype == "bool"
        return self.cast(tile, dtype or ("float32" if has_none else tile.dtype), most)

    def dot(self, shape: Shape) -> Tile:
        depth = self.draw.choice([self.extents[2], self.draw.choice(self.extents)])
        a, b = self.pick((shape[0], depth), 0), self.pick((depth, shape[1]), 1)
        dtype = self.inputs[0].dtype if self.draw.random() < 0.85 else self.draw.choice(_TYPES)
        if dtype not in ("float16", "bfloat16", "int8", "uint8") and "float8" not in dtype:
            dtype = "float32" if shape[0] * shape[1] > 1024 or dtype == "bool" else dtype
        a, b = (self.cast(each, dtype, SMALL) for each in (a, b))
        is_large = dtype == "float32" and shape[0] * shape[1] > 4096
        precision = ', precision="tf32"' if is_large or self.draw.random() < 0.1 else ""
        text = f"rd.dot({a.text}, {b.text}{precision}).astype(rd.float32)"
        return Tile(text, shape, "float32", depth * SMALL**2)

    def elementwise(self, shape: Shape) -> Tile:
        a = self.number(shape, most=8)
        b, (rows, columns) = self.number(shape, a.dtype, 8).text, shape
        mask = (
            f"m + rd.arange({rows})[:, None] >= {self.offset('n', columns)} + rd.arange({columns})"
        )
        forms = ["({a} + {b})", "({a} * {b})", "rd.maximum({a}, {b})"]
        forms += ["({a} ^ {b})" if a.dtype.startswith("uint") else "abs({a} - {b})"]
        forms += ["rd.where({a} < {b}, {a}, 2)", f"rd.where({mask}, {{a}}, 0)"]
        forms += ["({a} // 2)", "({a} % 3)"] if "int" in a.dtype else ["rd.floor({a} / 2)"]
        return a._replace(text=self.draw.choice(forms).format(a=a.text, b=b), bound=64)

    def round(self, shape: Shape) -> Tile:
        """Whole numbers round to whole numbers."""
        a = self.number(shape, "float32", 64)
        dtype = self.draw.choice([name for name in EXACT if "float" in name])
        return Tile(f"({a.text} * 77).astype(rd.{dtype})", shape, dtype, 2 * 64 * 77)

    def along_axis(self, shape: Shape) -> Tile:
        a, axis = self.number(shape, self.draw.choice(["float32", "int32"])), self.draw.randrange(2)
        other = self.number(shape, a.dtype).text
        forms = [
            f"(rd.{f}({a.text}, {axis}, keepdims=True) + {other})" for f in ("sum", "max", "min")
        ]
        forms += [f"rd.cumsum({a.text}, {axis})"]
        forms += [f"(rd.argmax({a.text}, {axis}, keepdims=True) + {other})"]
        if shape[0] * shape[1] <= 1024:
            forms += [f"rd.sort({a.text}, {axis})"]
            forms += [f"(rd.topk({a.text}, 3, {axis})[1].sum({axis}, keepdims=True) + {other})"]
            forms += [f"rd.take_along_axis({a.text}, {other}.astype(rd.int32), {axis})"]
        return a._replace(text=self.draw.choice(forms), bound=SMALL * (shape[axis] + 1))

    def rearrange(self, shape: Shape) -> Tile:
        a, axis = self.pick(shape), self.draw.randrange(2)
        cut, lead = self.draw.choice([shape[axis] // 2, 3]), ":, " * axis
        forms = [f"rd.concatenate(({a.text}[{lead}{cut}:], {a.text}[{lead}:{cut}]), {axis})"]
        forms += [f"{a.text}.reshape({shape[::-1]}).T"]
        halves = shape[0] // 2, 2, shape[1]
        forms += [f"{a.text}.reshape({halves}).transpose((1, 0, 2)).reshape({shape})"]
        return a._replace(text=self.draw.choice(forms))

    def through_memory(self, shape: Shape) -> Tile:
        array = "own"
        if self.draw.random() < 0.4 and shape[0] * shape[1] <= 4096:
            self.line(f"{(array := self.name('local'))} = rd.local({shape}, rd.float32, 1)")
        value = self.cast(self.pick(shape), "float32", SMALL).text
        self.line(f"{array}.store(({self.draw.choice([0, 0, 8])}, 0), {value})")
        return Tile(
            f"{array}.load((0, {self.draw.choice([0, 0, 4])}), {shape})", shape, "float32", SMALL
        )

    # Statements.

    def accumulate(self, tile: Tile) -> None:
        total = self.sums.setdefault(tile.shape, self.name("sum"))
        term = self.cast(tile, "float32", _TERM).text
        if self.draw.random() < 0.2:
            sign = f"rd.max({self.number(tile.shape, 'float32').text}, 1, keepdims=True)"
            self.line(f"{total} = {total} * rd.where({sign} > 2, -1.0, 1.0) + {term}")
        else:
            self.line(f"{total} += {term}")

    def statement(self) -> None:
        makers = [self.dot] * 4 + [self.load, self.elementwise, self.elementwise, self.along_axis]
        maker = self.draw.choice([*makers, self.round, self.rearrange, self.through_memory])
        tile = maker(self.shape())
        if maker == self.dot and self.draw.random() < 0.6:
            return self.accumulate(tile)
        self.line(f"{(name := self.name('t'))} = {tile.text}")
        self.tiles.append(tile._replace(text=name))
        return None

    def output(self, tile: Tile) -> None:
        slot, (rows, columns) = f"results[{self.draw.randrange(3, SLOTS)}]", tile.shape
        row, column = f"rd.arange({rows})[:, None]", f"rd.arange({columns})"
        at = self.draw.choice([(0, 0), (0, 0), (8, 16), (-3, 8), (120, 128), (5, -3)])
        starts = [f"{slot}.store({at}"] * 3 + [f"shared.add({at}", f"{slot}.add({at}"] * 2
        starts += [f"{slot}.scatter(({rows - 2} - {row}, {column})"]
        starts += [f"{slot}.atomic_add(({row} // 2, {column})"]
        self.line(f"{self.draw.choice(starts)}, {self.cast(tile, 'float32', _TERM).text})")
        if self.draw.random() < 0.4:
            at = self.draw.choice([(0, 0), (0, 0), (8, 16), (-3, -16), (1, 3)])
            self.line(f"edges[g, h].store({at}, {tile.text})")

    def control(self, body: tuple[Gene, ...]) -> None:
        draw, counter = self.draw, self.name("i")
        last = self.counters[-1] if self.counters else "g"
        bounds = ["count"] * 4 + [
            "3",
            f"steps[{last}]",
            "g + 1",
            "1, count, 2",
            "count - 1, -1, -1",
        ]
        bounds += [f"{last}, count", "rd.max(steps.load(g, 2))"]
        conditions = [f"steps[{last}] > 1", f"{last} % 2 == 0", "count > 2"]
        conditions += [f"rd.max({self.number(self.shape(), 'float32').text}) > 2"]
        kind, depth = draw.random(), len(self.counters)
        if kind < 0.2:
            self.line(f"if {draw.choice(conditions)}:")
        elif kind < 0.28:
            self.line(f"{counter} = 0")
            self.line(f"while {counter} < {draw.choice(['count', f'steps[{counter}]'])}:")
        else:
            self.line(f"for {counter} in range({draw.choice(bounds)}):")
        self.counters += [counter] * (kind >= 0.2)
        self.depth += 1
        if kind > 0.9:
            self.line(f"if steps[{counter}] == 2:")
            self.line(f"    {draw.choice(['break', 'continue'])}")
        self.block(body)
        if 0.2 <= kind < 0.28:
            self.line(f"{counter} += 1")
        self.depth -= 1
        del self.counters[depth:]

    def block(self, genes: tuple[Gene, ...]) -> None:
        """Whatever it makes and does not use reaches an output."""
        count, start = len(self.tiles), len(self.lines)
        for gene in genes:
            self.draw = random.Random(gene.seed)
            self.control(gene.body) if gene.body else self.statement()
        for tile in self.tiles[count:]:
            words = " ".join(self.lines[start:]).translate(str.maketrans("().,[", "     ")).split()
            if words.count(tile.text) > 1:
                continue
            if self.depth and self.draw.random() < 0.6:
                self.accumulate(tile)
                continue
            self.output(tile)
        del self.tiles[count:]


def write_program(genome: Genome) -> Program:
    writer = _Writer(genome.seed)
    writer.block(genome.body)
    (rows, columns, _), sums = writer.extents, writer.sums.items()
    arrays = ", ".join(
        f"{name}: rd.Array" for name in ["x0", "x1", "x2", "rows", "steps", *WRITTEN]
    )
    lines = [
        f"def kernel({arrays}, count: int):",
        *(_RAGGED if writer.is_ragged else ["    for g, h in rd.grid(out.shape[:2]):"]),
        f"        m, n, results, own = g * {rows}, h * {columns}, out[g, h], kept[g, h]",
        *(f"        {name} = rd.zeros({shape})" for shape, name in sums),
        *writer.lines,
        *(f"        results[{i}].store((0, 0), {name})" for i, (_, name) in enumerate(sums)),
    ]
    _, second, largest = sorted(writer.extents)
    cost = sum(map(len, writer.lines)) * (second * largest + 2048) // 3000
    return Program("\n".join(lines) + "\n", writer.inputs, writer.grid, cost)

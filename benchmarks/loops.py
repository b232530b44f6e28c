"""Measures the innermost tensor-core loops in the disassembly of a cubin or an AMD code object.

One trip of a loop is the forward path from its head to its back edge that issues the most
tensor-core instructions, and the shortest such path. Code that the steady state jumps over, such
as the retry of a barrier wait, is therefore left out.
"""

import math
import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# A 64x256x64 slice of a GEMM tile: what one warp group of a 128x256x64 tile does in one trip.
UNIT_OF_WORK = 1 << 20

LABEL = re.compile(r"\s*(\S+):\s*$")
INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?P<guard>@\S+\s+)?(?P<opcode>[\w.]+)(?P<rest>.*);")
AMD_LABEL = re.compile(r"[0-9a-f]+ <(\S+)>:$")
AMD_INSTRUCTION = re.compile(r"\t(?P<opcode>\w+)(?P<rest>.*?)\s*//")
EM_AMDGPU = 224


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    conditional: bool
    label: str | None
    operands: str

    @property
    def continues(self) -> bool:
        """Whether control can reach the following instruction."""
        return self.conditional or self.opcode not in ("BRA", "BRX", "EXIT", "s_branch", "s_endpgm")

    @property
    def multiply_adds(self) -> int:
        """Per warp group for wgmma (HGMMA.64x256x16), and per warp for mma.sync and MFMA.

        The shape of a tcgen05.mma is in a register, so it counts as one.
        """
        if re.fullmatch("UTC[HIQO]MMA", self.opcode):
            return 1
        if self.opcode in ("HGMMA", "IGMMA", "QGMMA"):
            return math.prod(map(int, self.modifiers[0].split("x")))
        if self.opcode in ("HMMA", "IMMA", "QMMA") and self.modifiers[0].startswith("168"):
            return 16 * 8 * int(self.modifiers[0][3:])
        if shape := re.match(r"v_mfma_\w+?_(\d+)x(\d+)x(\d+)", self.opcode):
            return math.prod(map(int, shape.groups()))
        return 0

    @property
    def is_copy(self) -> bool:
        """Whether it starts a copy from global to shared memory."""
        return self.opcode in ("UTMALDG", "LDGSTS")

    @property
    def leaves_in_flight(self) -> int | None:
        """For a wait on wgmmas, how many of their groups may still run after it."""
        if (self.opcode, *self.modifiers[:1]) != ("WARPGROUP", "DEPBAR"):
            return None
        return int(self.operands.split(",")[-1], 16)

    @property
    def is_exponential(self) -> bool:
        return self.opcode == "MUFU" and "EX2" in self.modifiers


@dataclass(frozen=True)
class Trip:
    """The instructions that one steady-state iteration issues."""

    instructions: tuple[Instruction, ...]

    def count(self, *opcodes: str) -> int:
        return sum(instruction.opcode in opcodes for instruction in self.instructions)

    @property
    def tensor_instructions(self) -> int:
        return sum(instruction.multiply_adds > 0 for instruction in self.instructions)

    @property
    def multiply_adds(self) -> int:
        return sum(instruction.multiply_adds for instruction in self.instructions)

    @property
    def normalized_length(self) -> float:
        """Instructions per UNIT_OF_WORK multiply-adds."""
        return len(self.instructions) * UNIT_OF_WORK / self.multiply_adds

    @property
    def block_barriers(self) -> int:
        return self.count("BAR", "s_barrier")

    @property
    def spill_accesses(self) -> int:
        return sum(i.opcode.startswith(("LDL", "STL", "scratch_")) for i in self.instructions)

    @property
    def exponentials(self) -> int:
        return sum(instruction.is_exponential for instruction in self.instructions)

    @property
    def overlapped_exponentials(self) -> int:
        """Those after a wait that leaves a dot running, and before the wait for that dot."""
        running, count = False, 0
        # A trip starts as the one before it ended.
        for counts in (False, True):
            for instruction in self.instructions:
                if instruction.leaves_in_flight is not None:
                    running = instruction.leaves_in_flight > 0
                count += counts and running and instruction.is_exponential
        return count


def read_sass(listing: str) -> Iterator[Instruction | str]:
    for line in listing.splitlines():
        if match := INSTRUCTION.match(line):
            opcode, *modifiers = match["opcode"].split(".")
            tests_predicate = re.search(r"\bU?P[0-9]", match["rest"])
            conditional = bool(match["guard"] or tests_predicate or "DIV" in modifiers)
            target = re.search(r"`\((.+)\)", match["rest"]) if opcode == "BRA" else None
            label = target[1] if target else None
            yield Instruction(opcode, tuple(modifiers), conditional, label, match["rest"])
        elif match := LABEL.match(line):
            yield match[1]


def read_amdgcn(listing: str) -> Iterator[Instruction | str]:
    for line in listing.splitlines():
        if match := AMD_INSTRUCTION.match(line):
            opcode, operands = match["opcode"], match["rest"].strip()
            label = operands if opcode.startswith(("s_branch", "s_cbranch")) else None
            yield Instruction(opcode, (), opcode.startswith("s_cbranch"), label, operands)
        elif match := AMD_LABEL.match(line):
            yield match[1]


class Program:
    """The control flow of a listing of instructions and labels."""

    def __init__(self, listing: Iterable[Instruction | str]) -> None:
        self.code: list[Instruction] = []
        positions: dict[str | None, int] = {}
        for entry in listing:
            if isinstance(entry, str):
                positions[entry] = len(self.code)
            else:
                self.code.append(entry)
        self.jumps = {i: positions[op.label] for i, op in enumerate(self.code) if op.label}

    def trip(self, head: int, back_edge: int, of_loader: bool = False) -> Trip:
        """Empty if the head does not lead to the back edge. A loader's has the most copies."""
        # Walking backwards, each position learns its best way on: a cost, and the next position.
        cost = {back_edge: (0, 0)}
        following: dict[int, int] = {}
        for position in reversed(range(head, back_edge)):
            instruction = self.code[position]
            exits = [position + 1] if instruction.continues else []
            exits += [self.jumps[position]] if position in self.jumps else []
            if viable := [choice for choice in exits if choice in cost]:
                following[position] = min(viable, key=cost.__getitem__)
                missed, length = cost[following[position]]
                counts = instruction.is_copy if of_loader else instruction.multiply_adds > 0
                cost[position] = (missed - counts, length + 1)

        path = [head] if head in cost else []
        while path and path[-1] != back_edge:
            path.append(following[path[-1]])
        return Trip(tuple(self.code[position] for position in path))

    def tensor_loops(self) -> list[Trip]:
        """One trip of each loop that uses the tensor cores and holds no other such loop."""
        spans = [(head, end) for end, head in self.jumps.items() if head <= end]
        trips = {span: trip for span in spans if (trip := self.trip(*span)).multiply_adds}
        # Each arm of a branch may have its own edge back to the head.
        longest_first = sorted(trips, key=lambda span: -trips[span].normalized_length)
        trips = {span: trips[span] for span in sorted(dict(longest_first).items())}
        return [
            trip
            for (head, end), trip in trips.items()
            if sum(head <= start and stop <= end for start, stop in trips) == 1
        ]

    def loader_loops(self) -> list[Trip]:
        """One trip of each loop that starts TMA copies, multiplies nothing and holds no other."""
        trips = {
            (head, end): trip
            for end, head in self.jumps.items()
            if (trip := self.trip(head, end, of_loader=True)).count("UTMALDG")
            and not trip.multiply_adds
        }
        return [
            trip
            for (head, end), trip in trips.items()
            if sum(head <= start and stop <= end for start, stop in trips) == 1
        ]


def read_program(binary: Path, tools: Path) -> Program:
    """`tools` is the folder that holds nvdisasm and llvm-objdump."""

    def run(tool: str, *options: str) -> str:
        return subprocess.check_output([tools / tool, *options, binary], text=True)

    if binary.read_bytes()[18] == EM_AMDGPU:
        return Program(read_amdgcn(run("llvm-objdump", "--disassemble", "--symbolize-operands")))
    return Program(read_sass(run("nvdisasm", "--print-code")))


def tensor_loops(binary: Path, tools: Path) -> list[Trip]:
    return read_program(binary, tools).tensor_loops()

"""Breaks each piece of synchronization in the GEMM's PTX, and expects the sanitizer to notice."""

import re
import struct
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from gemms import UNALIGNED, Gemm
from harness import EXAMPLES, run_tool, small_integers

FAULT = 3
# One cluster computes two tiles a block, and each tile goes once round the ring and further.
SHAPE, SMS = (256, 512, 320), 2
# Every other row of a and b is 16-byte aligned, so cp.async and stores both fill tiles.
HALF_ALIGNED_SHAPE = (128, 260, 132)
SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))]

SYNCHRONIZATION = re.compile(
    r"^[ \t]*(?:@!?%?\w+\s+)?((?:mbarrier|fence|bar|barrier|setmaxnreg|wgmma\.(?!mma)\w+"
    r"|tcgen05\.(?:commit|wait|fence|dealloc)"
    r"|cp\.async\.(?:bulk\.)?(?:commit|wait)_group)\b[\w.:]*)[^;]*;",
    re.MULTILINE,
)


def with_last_operand(text, change):
    return re.sub(r"\d+;$", lambda number: f"{change(int(number[0][:-1]))};", text)


def alterations(opcode, text):
    """Pairs of a name and what stands in place of the instruction."""
    if "try_wait" in opcode:
        done, parity = re.search(r"(\S+), \[.*\], (\S+);", text).groups()
        flip = f".reg .b32 flipped; xor.b32 flipped, {parity}, 1;"
        yield "deleted", f"setp.eq.u32 {done}, 0, 0;"
        yield "other phase", f"{{ {flip} {text.replace(parity + ';', 'flipped;')} }}"
        yield "phase always 0", text.replace(parity + ";", "0;")
        yield "phase always 1", text.replace(parity + ";", "1;")
        return
    yield "deleted", ""
    if "arrive" in opcode:
        yield "doubled", text + text
    if opcode.startswith("mbarrier.init"):
        yield "one more", with_last_operand(text, lambda count: count + 1)
        yield "one fewer", with_last_operand(text, lambda count: count - 1)
    if "expect_tx" in opcode:
        yield "more bytes", with_last_operand(text, lambda count: count + 16)
        yield "fewer bytes", with_last_operand(text, lambda count: count - 16)
        yield "one copy fewer", with_last_operand(text, lambda count: count * 2 // 3)
        yield "no bytes", with_last_operand(text, lambda count: 0)
    if "wait_group" in opcode:
        yield "one more", with_last_operand(text, lambda count: count + 1)
    if opcode.startswith("setmaxnreg"):
        yield "more registers", with_last_operand(text, lambda count: count + 8)


@dataclass(frozen=True)
class Mutant:
    change: str
    opcode: str
    line: int
    # The opcodes of the synchronization before and after it in the text, nearest first.
    before: list[str]
    after: list[str]
    ptx: str

    def __str__(self):
        return f"{self.opcode} at line {self.line}, {self.change}"


def mutants_of(ptx):
    sites = list(SYNCHRONIZATION.finditer(ptx))
    opcodes = [site[1] for site in sites]
    for index, site in enumerate(sites):
        head, tail = ptx[: site.start()], ptx[site.end() :]
        for change, text in alterations(site[1], site[0]):
            line, before = head.count("\n") + 1, opcodes[:index][::-1]
            yield Mutant(change, site[1], line, before, opcodes[index + 1 :], head + text + tail)


def excuse(mutant):
    """Why a mutant may live, or None. docs/sanitizer.md has the same list."""
    opcode, before = mutant.opcode, mutant.before
    if opcode in ("cp.async.commit_group", "cp.async.wait_group"):
        following = next((o for o in mutant.after if not o.startswith("cp.async")), "")
        if not following.startswith("fence.proxy"):
            return "the commit and wait for the second operand cover the first"
    is_last_wait = not any(later.startswith("mbarrier") for later in mutant.after)
    if mutant.change == "phase always 0" and is_last_wait and "tcgen05.commit" in before[0]:
        return "the wait for the last commit is for phase 0"
    if mutant.change != "deleted":
        return None
    if opcode.startswith("tcgen05.wait::ld") and mutant.after[0] == opcode:
        return "the next wait covers this load, and comes before any use"
    if opcode.startswith("tcgen05.fence") and mutant.after[0].startswith(
        ("mbarrier.init", "tcgen05.dealloc")
    ):
        return "allocation needs no fence"
    if "before_thread" in opcode and "wait::ld" in before[0] and "wait::st" in "".join(before):
        return "the fence after the next store comes before any dot that takes this memory"
    if opcode.startswith("fence.mbarrier_init") and opcode in mutant.after:
        return "the next one covers all earlier mbarrier.init of its thread"
    if opcode.startswith("fence.proxy") and before[0].startswith("fence.mbarrier_init"):
        return "the ISA's own sequence for publishing an mbarrier has no proxy fence"
    if opcode == "wgmma.fence.sync.aligned" and opcode in before:
        return "wgmmas of one shape may chain through their accumulator without a fence"
    if opcode == "bar.warp.sync" and not before[0].startswith("fence.proxy"):
        return "in practice, though not by the ISA, stmatrix comes after all that its lanes did"
    return None


def with_ptx(bundle, old, new):
    """The bundle with one PTX text replaced. docs/runtime.md gives the format."""

    def sized(data):
        return struct.pack("<Q", len(data)) + data

    magic_and_version, payload = bundle[:12], bundle[24:]
    assert payload.count(sized(old.encode())) == 1
    payload = payload.replace(sized(old.encode()), sized(new.encode()))
    return magic_and_version + struct.pack("<I", zlib.crc32(payload)) + sized(payload)


def check_mutants(kernel, mutants, shape, seed, folder):
    bundle, ptx = kernel.bundle.read_bytes(), kernel.ptx.read_text()
    m, n, k = shape
    np.save(folder / "a.npy", small_integers((m, k), 1))
    np.save(folder / "b.npy", small_integers((k, n), 2))

    def run(text):
        (folder / "mutant.rdl").write_bytes(with_ptx(bundle, ptx, text))
        command = f"mutant.rdl --device emulator --sanitize --sms {SMS} --seed {seed}"
        command += f" --target {kernel.target}"
        command += f" --arg a.npy --arg b.npy --arg {m}x{n}xbf16"
        return run_tool("raddle-run", *command.split(), cwd=folder)

    assert run(ptx).returncode == 0
    wrong = []
    for mutant in mutants:
        result, reason = run(mutant.ptx), excuse(mutant)
        print(mutant, "->", reason or result.stderr.partition("\n")[0])
        # An excused mutant is legal, so a report of it would be false.
        if result.returncode != (0 if reason else FAULT):
            wrong.append(f"{mutant}: status {result.returncode} {result.stderr}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutants_are_reported(load, tmp_path, seed):
    kernel = load(EXAMPLES / "matmul.mlir")
    mutants = list(mutants_of(kernel.ptx.read_text()))
    families = {mutant.opcode.split(".")[0] for mutant in mutants}
    assert families >= {"mbarrier", "fence", "bar", "barrier", "wgmma", "cp", "setmaxnreg"}
    check_mutants(kernel, mutants, SHAPE, seed, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutants_of_tensor_memory_are_reported(load, tmp_path, seed):
    kernel = load(EXAMPLES / "matmul.mlir", target="sm_100a")
    mutants = [
        mutant
        for mutant in mutants_of(kernel.ptx.read_text())
        if mutant.opcode.startswith(("tcgen05", "mbarrier.try_wait", "mbarrier.arrive."))
    ]
    assert {mutant.opcode.split(".")[0] for mutant in mutants} == {"tcgen05", "mbarrier"}
    # A third tile takes the slot of the first sum.
    check_mutants(kernel, mutants, (256, 768, 320), seed, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutants_of_an_operand_in_tensor_memory_are_reported(load, tmp_path, seed):
    source = (EXAMPLES / "matmul.mlir").read_text().replace("256", "128")
    negated = "%z = arith.negf %x : tensor<128x64xbf16>\n%next = tile.dot %z"
    kernel = load(source.replace("%next = tile.dot %x", negated), target="sm_100a", cluster=1)
    mutants = [m for m in mutants_of(kernel.ptx.read_text()) if m.opcode.startswith("tcgen05")]
    assert any("wait::st" in mutant.opcode for mutant in mutants)
    check_mutants(kernel, mutants, (128, 384, 704), seed, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutants_of_copies_by_threads_are_reported(load, tmp_path, seed):
    kernel = load(Gemm(a=UNALIGNED, b=UNALIGNED, c=UNALIGNED).source)

    def publishes_copies(mutant):
        """A commit, a wait, or the fence, warp barrier and arrival that follow one."""
        recent = [mutant.opcode, *mutant.before]
        handover = ["mbarrier.arrive", "bar.warp.sync", "fence.proxy", "cp.async.wait_group"]
        return mutant.opcode == "cp.async.commit_group" or any(
            all(map(str.startswith, recent, handover[start:])) for start in range(len(handover))
        )

    mutants = list(filter(publishes_copies, mutants_of(kernel.ptx.read_text())))
    families = {mutant.opcode.split(".")[0] for mutant in mutants}
    assert families == {"cp", "fence", "bar", "mbarrier"}
    check_mutants(kernel, mutants, HALF_ALIGNED_SHAPE, seed, tmp_path)

"""Breaks each piece of synchronization in the GEMM's PTX, and expects the sanitizer to notice."""

import re
import struct
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
from harness import EXAMPLES, run_tool, small_integers

FAULT = 3
# One cluster computes two tiles a block, and each tile goes once round the ring and further.
M, N, K, SMS = 256, 512, 320, 2

SYNCHRONIZATION = re.compile(
    r"^[ \t]*(?:@!?%?\w+\s+)?((?:mbarrier|fence|bar|barrier|setmaxnreg|wgmma\.(?!mma)\w+"
    r"|cp\.async\.bulk\.(?:commit|wait)_group)\b[\w.:]*)[^;]*;",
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
    """Why the PTX ISA lets a mutant live, or None. docs/sanitizer.md has the same list."""
    opcode, before = mutant.opcode, mutant.before
    if mutant.change != "deleted":
        return None
    if opcode.startswith("fence.mbarrier_init") and opcode in mutant.after:
        return "the next one covers all earlier mbarrier.init of its thread"
    if opcode.startswith("fence.proxy") and before[0].startswith("fence.mbarrier_init"):
        return "the ISA's own sequence for publishing an mbarrier has no proxy fence"
    if opcode == "wgmma.fence.sync.aligned" and opcode in before:
        return "wgmmas of one shape may chain through their accumulator without a fence"
    if opcode == "bar.warp.sync" and not before[0].startswith("fence.proxy"):
        return "it rejoins the elected lane, for which the next stmatrix or barrier waits anyway"
    return None


def with_ptx(bundle, old, new):
    """The bundle with one PTX text replaced. docs/runtime.md gives the format."""

    def sized(data):
        return struct.pack("<Q", len(data)) + data

    magic_and_version, payload = bundle[:12], bundle[24:]
    assert payload.count(sized(old.encode())) == 1
    payload = payload.replace(sized(old.encode()), sized(new.encode()))
    return magic_and_version + struct.pack("<I", zlib.crc32(payload)) + sized(payload)


@pytest.mark.parametrize("seed", [1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3, 4))])
def test_mutants_are_reported(load, tmp_path, seed):
    kernel = load(EXAMPLES / "matmul.mlir")
    bundle, ptx = kernel.bundle.read_bytes(), kernel.ptx.read_text()
    np.save(tmp_path / "a.npy", small_integers((M, K), 1))
    np.save(tmp_path / "b.npy", small_integers((K, N), 2))

    def run(text):
        (tmp_path / "mutant.rdl").write_bytes(with_ptx(bundle, ptx, text))
        command = f"mutant.rdl --device emulator --sanitize --sms {SMS} --seed {seed}"
        command += f" --arg a.npy --arg b.npy --arg {M}x{N}xbf16"
        return run_tool("raddle-run", *command.split(), cwd=tmp_path)

    assert run(ptx).returncode == 0
    mutants = list(mutants_of(ptx))
    families = {mutant.opcode.split(".")[0] for mutant in mutants}
    assert families >= {"mbarrier", "fence", "bar", "barrier", "wgmma", "cp", "setmaxnreg"}

    wrong = []
    for mutant in mutants:
        result, reason = run(mutant.ptx), excuse(mutant)
        print(mutant, "->", reason or result.stderr.partition("\n")[0])
        # An excused mutant is legal, so a report of it would be false.
        if result.returncode != (0 if reason else FAULT):
            wrong.append(f"{mutant}: status {result.returncode} {result.stderr}")
    assert not wrong, "\n".join(wrong)

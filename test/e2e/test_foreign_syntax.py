"""The emulator's reader and ptxas must accept the same instructions."""

import ctypes
import itertools
import random
import re
import subprocess

import numpy as np
import pytest
from foreign.driver import DriverError
from harness import BIN

INTEGERS = [sign + width for sign in "us" for width in ("8", "16", "32", "64")]
REGISTERS = [*INTEGERS, "b8", "b16", "b32", "b64", "f16", "f16x2", "f32", "f64", "pred"]
TYPES = [*REGISTERS, "bf16", "bf16x2", "tf32", "e4m3x2", "e5m2x2", "u16x2", "s16x2"]
CONSTANTS = ["1", "1.5", "0f3f800000", "0d3ff0000000000000", "%tid.x", "tile"]
ADDRESSED, BASES = ["global", "shared", "local"], ["4", "%f64", "%pred", "tile+2*2", "%b64+1.5"]
HEADER = (
    ".version 8.8\n.target sm_90a\n.address_size 64\n.entry k(.param .u64 argument) {"
    + "".join(f".reg .{name} %{name};" for name in REGISTERS)
    + ".shared .align 16 .b8 tile[64];\n"
)

ROUNDING = "|rn|rz|rna ||ftz |||sat|relu"
SPACES = "|global|shared|shared::cluster|local|const"
ORDER = "|||weak|volatile|relaxed.gpu|acquire.cta|release.sys|acq_rel.gpu|relaxed|gpu"
COMPARE = "eq|lt|lo|ltu|nan ||ftz"
# Modifiers, of which each word gives one choice, and operands. T and U are any two types.
SHAPES = [
    (f"add|sub|mul|div|rem {ROUNDING}|cc|lo|hi|approx|full T", "T, T, T"),
    ("addc|subc|and|xor|copysign|min|max |||cc|ftz|NaN|relu T", "T, T, T"),
    (f"fma|mad|madc|sad {ROUNDING}|lo|hi.cc T", "T, T, T, T"),
    (f"rcp|sqrt|rsqrt|ex2|lg2|sin|tanh approx|{ROUNDING} T", "T, T"),
    ("abs|neg|not|mov|brev ||ftz T", "T, T"),
    ("shl|shr T", "T, T, %b32"),
    ("selp T", "T, T, T, %pred"),
    (f"setp {COMPARE} T", "%pred, T, T"),
    (f"set {COMPARE} T U", "T, U, U"),
    ("cvt ||rn|rz|rm|rna|rzi |||ftz ||||sat|relu|satfinite T U", "T, U"),
    ("cvt rn|rz|rm |relu |satfinite T f32", "T, %f32, %f32"),
    (f"ld {ORDER} {SPACES} |||nc|ca|L1::evict_last|L2::128B T", "T, [%b64]"),
    (f"st {ORDER} {SPACES} |||wb|ca|L1::evict_last T", "[%b64], T"),
    (f"atom {ORDER} {SPACES} add|min|and|inc|exch |noftz T", "T, [%b64], T"),
    (f"red {ORDER} {SPACES} add|max|or|exch |noftz T", "[%b64], T"),
    (f"atom {SPACES} cas T", "T, [%b64], T, T"),
    ("redux.sync add|min|and T", "T, T, -1"),
    ("shfl.sync.idx T", "T, T, %b32, %b32, -1"),
    ("fence |sc|acq_rel|acquire|relaxed |cta|cluster|gpu", ""),
    (f"fence.proxy.async {SPACES}|shared::cta", ""),
    ("barrier.cluster arrive|wait |relaxed|acquire|release |aligned", ""),
    (f"mbarrier.init {SPACES} b64", "[%b64], %b32"),
    (
        f"mbarrier.arrive |release.cta|relaxed.cluster|acquire.cta|release.gpu {SPACES} b64",
        "_, [%b64]",
    ),
    (f"mbarrier.try_wait.parity |acquire.cta|release.cta {SPACES} b64", "%pred, [%b64], %b32"),
]


def header_for(target):
    return HEADER.replace("sm_90a", target)


def holder(name):
    """The register that suits a type whatever the instruction."""
    if name == "pred":
        return "%pred"
    bits = 16 if name[0] == "e" else int(re.search(r"\d+", name)[0]) * (1 + name.endswith("x2"))
    return f"%b{bits}"


def spell(rng, modifiers, operands):
    types = {"T": rng.choice(TYPES), "U": rng.choice(TYPES)}
    words = [types.get(word) or rng.choice(word.split("|")) for word in modifiers.split()]
    return ".".join(filter(None, words)), re.sub("[TU]", lambda m: holder(types[m[0]]), operands)


def vary(rng, opcode, operands):
    """Puts another register or a constant in place of one operand."""
    places = [*re.finditer(r"(?<!\[)%\w+", operands)]
    if not places:
        return opcode, operands
    place = rng.choice(places)
    # Against the ISA, ptxas lets an f16x2 register stand for integers and even predicates.
    choices = ["%" + name for name in REGISTERS if name != "f16x2"]
    # It trips over constants in the instructions that it expands itself.
    choices += CONSTANTS if place.start() and not re.search("tf32|redux", opcode) else []
    return opcode, operands[: place.start()] + rng.choice(choices) + operands[place.end() :]


def find_refusal(driver, line, target):
    module = ctypes.c_void_p()
    try:
        driver.call(
            "cuModuleLoadData", ctypes.byref(module), f"{header_for(target)}{line}\n}}".encode()
        )
    except DriverError as error:
        return str(error)
    driver.call("cuModuleUnload", module)
    return None


def find_refused(lines, tmp_path, target):
    """Those that ptxas refuses. It stops at some errors, and finds others only in a later phase."""
    refused = {}
    while True:
        left = [line for line in lines if line not in refused]
        (tmp_path / "k.ptx").write_text(header_for(target) + "\n".join(left) + "\n}")
        command = [
            BIN / "ptxas",
            f"-arch={target}",
            "-O0",
            tmp_path / "k.ptx",
            "-o",
            tmp_path / "o",
        ]
        errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        found = re.findall(r"line (\d+); (?:error|fatal) *: (.*)", errors)
        if not found:
            return refused
        refused |= {left[int(number) - 1 - HEADER.count("\n")]: why for number, why in found}


def compare(driver, instructions, tmp_path, target):
    """Gives the instructions that are valid, and the disagreements."""
    lines = {f"{opcode} {operands};": (opcode, operands) for opcode, operands in instructions}
    refused = find_refused(lines, tmp_path, target)
    verdicts = {line: (refused.get(line), find_refusal(driver, line, target)) for line in lines}
    differing = {line: a or b for line, (a, b) in verdicts.items() if bool(a) != bool(b)}
    return [parts for line, parts in lines.items() if line not in refused], differing


@pytest.mark.parametrize("count", [400, pytest.param(10000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_the_reader_agrees_with_ptxas(driver, tmp_path, target, count):
    rng = random.Random(0)
    spelled = [spell(rng, *shape) for shape in SHAPES for _ in range(count)]
    valid, wrong_modifiers = compare(driver, spelled, tmp_path, target)
    varied = [vary(rng, *instruction) for instruction in valid for _ in range(4)]
    varied += [(f"ld.{space}.b32", f"%b32, [{base}]") for space in ADDRESSED for base in BASES]
    still_valid, wrong_operands = compare(driver, varied, tmp_path, target)
    assert len(valid) > {"sm_80": 300, "sm_90a": 400}[target] and len(still_valid) > 100
    assert wrong_modifiers | wrong_operands == {}


# Each `a|b` is spelled both ways.
BLACKWELL = [
    ("add|sub|mul|fma|min |rn|rz |ftz|sat f32x2", ["%b64, %b64, %b64", "%b64, %b64, %b64, %b64"]),
    ("add|sub|mul |rn|rz |sat f32 f16|bf16", ["%b32, %b16, %b32", "%b32, %b32, %b16"]),
    ("fma rn|rz |sat f32 f16|bf16", ["%b32, %b16, %b16, %b32", "%b32, %b16, %b32, %b32"]),
    ("min|max |ftz |NaN f32|f64|f16x2", ["%b32, %b32, %b32, %b32"]),
    ("cvt |rn|rz|rp |satfinite ue8m0x2 f32", ["%b16, %b32, %b32"]),
    ("cvt |rn|rz|rp |satfinite ue8m0x2 bf16x2", ["%b16, %b32"]),
    ("cvt |rn|rz bf16x2|f16x2 ue8m0x2", ["%b32, %b16"]),
    ("tcgen05 alloc |cta_group::1 sync aligned |shared::cta b32|b64", ["[%b64], 32"]),
    (
        "tcgen05 ld sync aligned 32x32b|16x128b|16x32bx2 x1|x2|x3 |pack::16b|unpack::16b b32",
        ["{%b32}, [%b32]", "{%b32, %u32}, [%b32]", "{%b32, %u32}, [%b32], 2"],
    ),
    ("tcgen05 cp cta_group::1 128x256b|64x128b|32x128b |warpx4|warpx2::02_13", ["[%b32], %b64"]),
    (
        # Against the ISA, ptxas lets kind::i8 scale D.
        "tcgen05 mma cta_group::1 kind::f16|kind::tf32|kind::f8f6f4",
        [
            f"[%b32], {a}, %b64, %b32, %pred{shift}"
            for a in ("%b64", "[%b32]")
            for shift in ("", ", 3")
        ],
    ),
    (
        "tcgen05 mma cta_group::1 kind::f16|kind::mxf8f6f4|kind::mxf4|kind::mxf4nvf4 |block_scale "
        "|scale_vec::1X|scale_vec::2X|scale_vec::4X",
        ["[%b32], %b64, %b64, %b32, [%b32], [%b32], %pred"],
    ),
]


def test_the_reader_agrees_with_ptxas_on_blackwell(driver, tmp_path):
    driver.configure(chip="sm_100a")
    spelled = [
        (".".join(filter(None, words)), operands)
        for groups, choices in BLACKWELL
        for words in itertools.product(*(group.split("|") for group in groups.split()))
        for operands in choices
    ]
    valid, differing = compare(driver, spelled, tmp_path, "sm_100a")
    assert len(valid) > 50
    assert differing == {}


EXPRESSIONS = [
    *("4/2", "-7/2", "-7U/2", "-7 % 3", "1+2*3", "(1+2)*3", "1<<4|3", "-16>>2", "~0>>60", "6&3^9"),
    *("-1<0", "-1<0U", "(.u64)-1>0", "(.s64)~0<0", "!5", "2&&0||3", "0?4:1?5:6", "WARP_SZ/8"),
    *("1.5*2.0>=3.0", "3!=3==0", "- -3", "(-1&-1)<0", "(-7 % 3)-9<0", "(1?-1:0U)<0"),
]


def test_constant_expressions_have_the_values_that_ptxas_gives_them(driver, tmp_path):
    values = f".global .u64 values[] = {{0x1122334455667788, {', '.join(EXPRESSIONS)}}};"
    (tmp_path / "k.ptx").write_text(HEADER.replace(".entry", values + ".entry") + "}")
    subprocess.run([BIN / "ptxas", "-arch=sm_90a", "k.ptx", "-o", "k.o"], cwd=tmp_path, check=True)
    data = (tmp_path / "k.o").read_bytes().split(bytes.fromhex("8877665544332211"))[1]

    out = np.zeros(len(EXPRESSIONS), np.uint64)
    body = "ld.param.u64 %b64, [argument];" + "".join(
        f"mov.u64 %u64, {text}; st.global.u64 [%b64+8*{index}], %u64;"
        for index, text in enumerate(EXPRESSIONS)
    )
    arguments = [np.uint64(out.ctypes.data)]
    driver.launch(HEADER + body + "}", "k", arguments, [out], grid=(1, 1, 1), threads=1)
    expected = np.frombuffer(data, np.uint64, out.size)
    assert dict(zip(EXPRESSIONS, out, strict=True)) == dict(zip(EXPRESSIONS, expected, strict=True))

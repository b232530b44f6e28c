"""Each kind of finding: a kernel has the fault, and its remedy removes it."""

import inspect
import json
import stat
import sys

import numpy as np
import pytest
from harness import EXAMPLES, run_tool
from support import example

import raddle as rd
from raddle.model.work import count_work

pytestmark = pytest.mark.filterwarnings("ignore::raddle.FallbackWarning")

matmul = example("matmul")


def gemm(m, n, k, **options):
    specs = (rd.Spec(shape, rd.bfloat16) for shape in ((m, k), (k, n), (m, n)))
    return rd.compile(matmul, *specs, **options)[0]


def assert_remedied(kind, faulty, cured, quoted, **options):
    """The finding is at a line that holds `quoted`."""
    __tracebackhide__ = True
    found = [each for each in faulty.advise(**options).findings if each.kind == kind]
    assert found, faulty.explain()
    with open(found[0].file) as source:
        assert quoted in source.readlines()[found[0].line - 1]
    assert found[0].size > 0 and found[0].remedy
    assert found[0].basis in ("counted", "modelled")
    assert kind not in [each.kind for each in cured.advise(**options).findings], cured.explain()
    return found[0]


def test_a_good_gemm_has_its_roofline_and_no_finding():
    kernel = gemm(8192, 8192, 4096)
    advice = kernel.report["advice"]
    assert (advice["roofline"], advice["limit"], advice["chip"]) == ("compute", "matrix", "H100")
    assert advice["speed_of_light_seconds"] == pytest.approx(2 * 8192**2 * 4096 / 989e12, rel=1e-3)
    assert 1 < advice["modelled_seconds"] / advice["speed_of_light_seconds"] < 1.15
    assert kernel.report["findings"] == [] and advice["measured_seconds"] is None
    assert kernel.explain().count("(modelled)") == 3 and "no findings" in kernel.explain()


def test_a_decode_shape_is_bound_by_memory_and_its_padding_is_no_finding():
    advice = gemm(8, 33792, 4096).advise()
    assert advice.roofline == "memory"
    moved = 2 * (8 * 4096 + 4096 * 33792 + 8 * 33792)
    assert advice.speed_of_light_seconds == pytest.approx(moved / 3.35e12)
    assert advice.findings == []


@pytest.mark.parametrize("causal", [False, True])
def test_the_census_agrees_with_the_emulator(causal):
    q = np.zeros((1, 900, 1, 64), np.float16)
    with rd.emulate(), rd.count_global_bytes() as moved:
        rd.ops.attention(q, q.copy(), q.copy(), causal=causal, mapping=rd.Mapping(cluster=1))
    [kernel] = rd.compile(rd.ops.attention, q, q, q, causal=causal, mapping=rd.Mapping(cluster=1))
    work = count_work(kernel._launch)
    counted = [sum(a.bytes for a in work.accesses if a.writes == w) for w in (False, True)]
    assert work.exact and counted == pytest.approx([moved.read, moved.written], rel=0.02)


def test_spill():
    @rd.kernel
    def centre(x: rd.Array):
        for m in rd.grid(x.shape[0]):
            row = x[m].load(0, 1 << 15)
            x[m].store(0, row - rd.max(row))

    rows = rd.Spec((4096, 1 << 15), rd.float32)
    faulty, cured = (rd.compile(centre, rows, mapping=rd.Mapping(groups=n))[0] for n in (1, 4))
    finding = assert_remedied("spill", faulty, cured, "def centre")
    assert finding.size == faulty.report["spill_bytes"]


def test_a_lost_copy_path():
    def with_rows_of(stride):
        a, other = (
            rd.Spec((4096, 4095), rd.bfloat16, (stride, 1)),
            rd.Spec((4096, 4096), rd.bfloat16),
        )
        return rd.compile(matmul, a, other, other)[0]

    assert_remedied("copy_path", with_rows_of(4095), with_rows_of(4096), "a.load")


def test_a_partly_filled_last_wave():
    finding = assert_remedied(
        "last_wave", gemm(2432, 1792, 4096), gemm(2432, 1792, 4096, BM=64, BN=128), "def matmul"
    )
    assert finding.size == pytest.approx(100 * (1 - 133 / 264))


def test_padding():
    faulty, cured = gemm(33792, 384, 8192), gemm(33792, 384, 8192, BN=192)
    assert assert_remedied("padding", faulty, cured, "@").size == pytest.approx(25)


def test_repeated_traffic():
    faulty = gemm(8192, 8192, 8192, BM=64, BN=64)
    finding = assert_remedied("repeated_traffic", faulty, gemm(8192, 8192, 8192), ".load")
    assert finding.size == 127 * 2 * 8192**2


@rd.kernel
def guarded(a: rd.Array, b: rd.Array, c: rd.Array, depth: int, GUARD: rd.Const):
    for m, n in rd.grid(c.shape, step=(128, 128)):
        acc = rd.zeros((128, 128))
        for k in range(0, a.shape[1] if GUARD else depth, 64):
            if not GUARD or k < depth:
                acc += a.load((m, k), (128, 64)) @ b.load((k, n), (64, 128))
        c.store((m, n), acc)


LARGE = [rd.Spec((8192, 8192), rd.bfloat16)] * 3


def test_a_serialized_dot():
    faulty, cured = (rd.compile(guarded, *LARGE, 8000, each)[0] for each in (True, False))
    assert_remedied("serialized_dot", faulty, cured, "@")


def test_the_unit_that_sets_the_period():
    @rd.kernel
    def squashed(a: rd.Array, b: rd.Array, c: rd.Array, BK: rd.Const):
        for m, n in rd.grid(c.shape, step=(128, 128)):
            acc = rd.zeros((128, 128))
            for k in range(0, a.shape[1], BK):
                product = a.load((m, k), (128, BK)) @ b.load((k, n), (BK, 128))
                acc += rd.exp2(product)
            c.store((m, n), acc)

    faulty, cured = (rd.compile(squashed, *LARGE, depth)[0] for depth in (32, 192))
    assert "transcendental" in assert_remedied("period", faulty, cured, "rd.exp2").message


@rd.kernel
def copy(x: rd.Array, y: rd.Array, TILE: rd.Const, SPARE: rd.Const = 1):
    for m, n in rd.grid(x.shape, step=TILE):
        spare = rd.local(SPARE, rd.float32)
        y.store((m, n), x.load((m, n), TILE) + spare[m % SPARE])


FLOATS = [rd.Spec((8192, 8192), rd.float32)] * 2


def test_uncoalesced_traffic():
    faulty, cured = (rd.compile(copy, *FLOATS, tile)[0] for tile in ((1024, 2), (16, 128)))
    assert assert_remedied("uncoalesced", faulty, cured, "x.load").size == 3 * 4 * 8192**2


def test_a_strided_array_costs_whole_sectors():
    apart = rd.Spec((8192, 8192), rd.float32, (16384, 2))
    faulty, cured = (rd.compile(copy, x, FLOATS[1], (16, 128))[0] for x in (apart, FLOATS[0]))
    assert assert_remedied("uncoalesced", faulty, cured, "x.load").size == 4 * 8192**2
    assert faulty.advise().modelled_seconds > 1.4 * cured.advise().modelled_seconds


def test_occupancy():
    faulty, cured = (rd.compile(copy, *FLOATS, (16, 128), spare)[0] for spare in (40000, 1000))
    assert "shared memory" in assert_remedied("occupancy", faulty, cured, "def copy").message


@rd.kernel
def columns(x: rd.Array, y: rd.Array, WIDTH: rd.Const):
    for m in rd.grid(x.shape[0], step=128):
        table, total = rd.local((128, WIDTH), rd.float32), rd.zeros(128)
        table.store((0, 0), x.load((m, 0), (128, 32)))
        for j in range(32):
            total += table.gather((rd.arange(128), j))
        y.store(m, total)


NARROW = rd.Spec((1 << 20, 32), rd.float32), rd.Spec(1 << 20, rd.float32)


def test_bank_conflicts(monkeypatch):
    faulty, cured = (rd.compile(columns, *NARROW, width)[0] for width in (32, 33))
    monkeypatch.setenv("PATH", "")
    assert_remedied("bank_conflicts", faulty, cured, "table.gather", counters=True)
    assert "`ncu` is not on PATH" in cured.explain(counters=True)


def test_nsight_compute_is_asked_where_it_is_installed(tmp_path, monkeypatch):
    def profiler():
        import sys

        names = sys.argv[sys.argv.index("--metrics") + 1].split(",")
        print("==PROF== Connected to process 1")
        for row in ["ID", *names], ["", "ns", "", "", "%", "byte"], [0, "70,000", 9, 10, 80, 1e9]:
            print(",".join(f'"{cell}"' for cell in row))

    script = tmp_path / "ncu"
    script.write_text(f"#!{sys.executable}\nif 1:\n{inspect.getsource(profiler)}profiler()\n")
    script.chmod(stat.S_IRWXU)
    [kernel] = rd.compile(columns, *NARROW, 33)
    monkeypatch.setenv("PATH", str(tmp_path))
    advice = kernel.advise(counters=True)
    assert advice.measured_seconds == pytest.approx(70e-6) and "70 µs (measured)" in str(advice)
    measured = [each.kind for each in advice.findings if each.basis == "measured"]
    assert measured == ["bank_conflicts", "repeated_traffic"]


def test_work_that_depends_on_data_is_said_to_be_a_guess():
    q, offsets = rd.Spec((4096, 4, 64), rd.float16), rd.Spec(9, rd.int32)
    assert (
        "the times are guesses"
        in rd.compile(rd.ops.attention_varlen, q, q, q, offsets, offsets).explain()
    )
    assert gemm(0, 0, 0).advise().speed_of_light_seconds == 0


def test_the_tool_reports_the_findings_that_need_no_shapes(tmp_path):
    source = (EXAMPLES / "matmul.mlir").read_text().replace("?xbf16>", "?xbf16, #tile.unaligned>")
    (tmp_path / "k.mlir").write_text(source)
    command = "k.mlir --target sm_90a --emit asm -o k.ptx --report k.json"
    assert run_tool("raddle-compile", *command.split(), cwd=tmp_path).returncode == 0
    findings = json.loads((tmp_path / "k.json").read_text())["findings"]
    lines = {each["line"] for each in findings if each["kind"] == "copy_path" and each["remedy"]}
    assert {source.splitlines()[line - 1].split()[2] for line in lines} >= {"tile.load"}


@pytest.mark.parametrize(
    ("shape", "tile"),
    [
        ((8192, 8192, 8192), "128x256"),
        ((1024, 1024, 256), "64x128"),
        ((1408, 1536, 512), "128x128"),
    ],
)
def test_the_library_takes_the_tile_that_the_model_prefers(shape, tile):
    m, n, k = shape
    specs = rd.Spec((m, k), rd.bfloat16), rd.Spec((k, n), rd.bfloat16)
    assert f"-> tensor<{tile}xf32>" in rd.compile(rd.ops.matmul, *specs)[0].asm["tile"]


def test_the_librarys_own_choice_is_not_sent_round_in_a_circle():
    for m, n, k in (1024, 1024, 1024), (16, 4096, 4096):
        specs = rd.Spec((m, k), rd.bfloat16), rd.Spec((k, n), rd.bfloat16)
        assert not any(each.report["findings"] for each in rd.compile(rd.ops.matmul, *specs))

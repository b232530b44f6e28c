"""rd.Mapping: saving, loading and pinning schedules, none of which may change a bit."""

import copy
import functools
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from attending import assert_attention, operands
from harness import EXAMPLES, check_tool, run_tool
from hosting import matmul
from support import example, poisoned

import raddle as rd

pytestmark = pytest.mark.filterwarnings(
    "error::raddle.FallbackWarning",
    "ignore:.*each thread spills:raddle.FallbackWarning",  # some schedules that are asked for do
)

SAMPLE = Path(__file__).parent / "Inputs" / "mapping-v1.json"
SQUARE = rd.Spec((4096, 4096), rd.bfloat16)
attention = example("attention")


class Attention:
    """The example, on tiles that take from one trip of its loop to more than a ring has slots."""

    SCALE = 0.125

    def __init__(self, D, BN):
        self.tiles = {"D": D, "BN": BN}
        self.q, self.k, self.v = operands(520, 500, D, heads=1)

    def arguments(self):
        outputs = poisoned(self.q.shape, np.float16), poisoned((1, 1, self.q.shape[1]))
        return self.q, self.k, self.v, *outputs, self.SCALE

    def compile(self, mapping=None):
        return rd.compile(attention, *self.arguments(), **self.tiles, mapping=mapping)[0]

    @functools.cached_property
    def kernel(self):
        return self.compile()

    def run(self, mapping, seed=1):
        """Checks the result against NumPy, and gives its bits."""
        arguments = self.arguments()
        with rd.emulate(sanitize=True, sms=2, seed=seed):
            attention(*arguments, **self.tiles, mapping=mapping)
        o, lse = arguments[3:5]
        assert_attention(o, lse, *arguments[:3], causal=True, scale=self.SCALE)
        return o.tobytes() + lse.tobytes()

    @functools.cached_property
    def bits(self):
        return self.run(None)


get_attention = functools.cache(Attention)


def hottest(kernel):
    return max(kernel.report["loops"], key=lambda loop: loop["ii"])


def stages(kernel):
    return {run["step"]: run["stage"] for run in hottest(kernel)["timeline"]}


def test_a_schedule_saved_under_other_costs_keeps_its_order():
    case = get_attention(128, 128)
    saved = case.kernel.mapping.to_dict()
    [loop] = saved["loops"]
    powers = loop["steps"]["exp2.0"]
    powers["starts"] = [start - 1 for start in powers["starts"]]
    with pytest.warns(rd.FallbackWarning, match="keeps their order"):
        retimed = case.compile(rd.Mapping.from_dict(saved))
    assert hottest(retimed)["ii"] == hottest(case.kernel)["ii"]
    assert stages(retimed) == stages(case.kernel)


def test_a_saved_schedule_gives_the_same_code(tmp_path):
    case = get_attention(128, 128)
    case.kernel.mapping.save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["version"] == 1
    loaded = rd.Mapping.load(tmp_path / "m.json")
    assert loaded == case.kernel.mapping and loaded.loops[0]["ii"] == hottest(case.kernel)["ii"]
    again = case.compile(loaded)
    assert again.binary == case.kernel.binary
    assert again.mapping == loaded and loaded.register_operands
    assert hottest(again)["origin"] == "pinned"


def test_a_loop_too_large_to_search_is_saved_too():
    x, bc = rd.Spec((2, 512, 2, 64), rd.float16), rd.Spec((2, 512, 64), rd.float16)
    arguments = x, rd.Spec((2, 2, 512), rd.float32), rd.Spec((2,), rd.float32), bc, bc, x
    [kernel] = rd.compile(scan := example("chunked_scan"), *arguments)
    [again] = rd.compile(scan, *arguments, mapping=kernel.mapping)
    assert hottest(kernel)["origin"] in ("narrowed", "work_limit")
    assert hottest(again)["origin"] == "pinned"
    assert again.binary == kernel.binary


def test_the_tool_and_python_share_their_files(tmp_path):
    def compile_with(*options):
        options = "--target", "sm_90a", "--emit", "asm", *options, "-o", "-"
        return check_tool("raddle-compile", EXAMPLES / "dual_matmul.mlir", *options).stdout

    solved = compile_with("--save-mapping", tmp_path / "tool.json")
    mapping = rd.Mapping.load(tmp_path / "tool.json")
    assert mapping.loops[0]["steps"].keys() >= {"mma.0", "mma.1"}
    mapping.save(tmp_path / "python.json")
    assert compile_with("--mapping", tmp_path / "python.json") == solved


def test_a_file_of_version_1_still_opens(tmp_path):
    """Never edit the sample: it stands for the files that users have stored."""
    members = json.loads(SAMPLE.read_text())
    del members["version"]
    mapping = rd.Mapping.load(SAMPLE)
    assert mapping.to_dict() == members
    (tmp_path / "bare.json").write_text(json.dumps(members))
    assert rd.Mapping.load(tmp_path / "bare.json") == mapping

    options = "--target", "sm_90a", "--mapping", SAMPLE, "--report", "-"
    report = json.loads(check_tool("raddle-compile", EXAMPLES / "matmul.mlir", *options).stdout)
    assert (report["loops"][0]["ii"], report["rings"][0]["depth"]) == (4096, 3)
    assert report["roles"][1] == {"groups": 2, "registers": 232}


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ('{"version": 2, "novelty": 1}', "version 2, and this release reads up to 1"),
        ('{"version": "1"}', "'version' must be a positive integer"),
        ('{"stagse": 3}', "unknown key 'stagse'; the keys are: groups, stages"),
        ('{"seed": -1}', "'seed' must be a non-negative"),
        ('{"solve": 1}', "'solve' must be"),
        ('{"loops": {}}', "loops'? must be a list"),
        ("[]", "a mapping is a JSON object"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, pattern):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=f"bad.json: .*{pattern}"):
        rd.Mapping.load(path)
    options = "--target", "sm_90a", "--mapping", path, "--explain"
    done = run_tool("raddle-compile", EXAMPLES / "matmul.mlir", *options)
    assert done.returncode == 1 and re.search(f"bad.json.*{pattern}", done.stderr)


def test_a_mapping_is_a_value():
    loops = [None, {"steps": {"mma.0": {"starts": [np.int64(1), 2]}}, "ii": 8}]
    mapping = rd.Mapping(stages=2, loops=loops)
    same = rd.Mapping(stages=2, loops=(None, {"ii": 8, "steps": {"mma.0": {"starts": (1, 2)}}}))
    loops[1]["ii"] = mapping.to_dict()["loops"][1]["ii"] = 9
    with pytest.raises(TypeError):
        mapping.loops[1]["ii"] = 9
    copies = pickle.loads(pickle.dumps(mapping)), copy.deepcopy(mapping), eval(repr(mapping))
    assert {mapping, *copies} == {same}
    assert mapping.replace(loops=None, order=4) == rd.Mapping(stages=2, order=4)


@pytest.mark.parametrize(
    ("loops", "pattern"),
    [
        ("[]", "loops must be a list"),
        ([3], r"loops\[0\] must be a dict"),
        ([{"II": 3}], r"loops\[0\] has no 'II'; its keys are: ii, steps"),
        ([{"steps": {"mma.0": {"stage": 0.5}}}], r"\['mma.0'\]\['stage'\] must be an int"),
        ([{"steps": {"mma.0": {"starts": 0}}}], r"\['starts'\] must be a list"),
    ],
)
def test_malformed_pins(loops, pattern):
    with pytest.raises(TypeError, match=pattern):
        rd.Mapping(loops=loops)


@pytest.mark.parametrize(
    ("loops", "pattern"),
    [
        ([{"ii": 1000}], "pinned ii of 1000 is 24 below the bound of 1024, which 'matrix' sets"),
        ([{"steps": {"exp2.0": {"stage": 0}}}], "has no 'exp2.0'; it has: fetch.0, fetch.1, mma.0"),
        ([{"steps": {"mma.0": {"stage": 7}}}], "stage of step mma.0 must be from 0 to 1, not 7"),
        ([{"steps": {"fetch.0": {"stage": 0}}}], "step fetch.0 has no stage"),
        ([{"steps": {"mma.0": {"starts": [0, 512]}}}], "pinned starts need a pinned ii"),
        ([{"ii": 1024, "steps": {"mma.0": {"starts": [2000]}}}], "1 pinned starts for 2 groups"),
        ([{"ii": 1024, "steps": {"mma.0": {"starts": [2000, 2001]}}}], "pinned starts"),
        ([{"ii": 2**62}], "ii must be from 1 to"),
    ],
)
def test_pins_that_cannot_be_met_are_refused_at_the_loop(loops, pattern):
    with pytest.raises(rd.CompileError, match=f"(?s)mapping.*{pattern}.*for k in range"):
        rd.compile(matmul, SQUARE, SQUARE, SQUARE, mapping=rd.Mapping(loops=loops))


def test_pins_for_too_many_loops():
    with pytest.raises(rd.CompileError, match="pins 2 loops, but the solver schedules 1"):
        rd.compile(matmul, SQUARE, SQUARE, SQUARE, mapping=rd.Mapping(loops=[{}, {}]))


def test_partial_pins_are_kept_and_the_rest_is_solved():
    case = get_attention(128, 128)
    assert stages(case.kernel)["mma.1"] == 1
    mapping = rd.Mapping(groups=2, loops=[{"steps": {"mma.1": {"stage": 0}}}])
    assert stages(case.compile(mapping))["mma.1"] == 0
    assert case.run(mapping) == case.bits


def test_at_the_work_limit_there_is_a_schedule_and_a_gap():
    case = get_attention(128, 128)
    mapping = rd.Mapping(groups=2, register_operands=True, work=1)
    kernel = case.compile(mapping)
    loop = hottest(kernel)
    assert (loop["origin"], loop["optimal"]) == ("work_limit", False)
    assert loop["ii"] - loop["gap"] <= hottest(case.kernel)["ii"] < loop["ii"]
    assert re.search(f"at most {loop['gap']} cycles .* reached its work limit", kernel.explain())
    assert case.run(mapping) == case.bits
    assert case.compile(kernel.mapping).binary == kernel.binary


def sweep(name, default, wide):
    shapes = (128, 128), (64, 128), (128, 64), (256, 64)
    slow = [pytest.param(*shape, each, marks=pytest.mark.slow) for shape in shapes for each in wide]
    return pytest.mark.parametrize(("D", "BN", name), [(128, 128, x) for x in default] + slow)


@sweep("limit", [4], [16])
def test_every_listed_optimum_gives_the_same_bits(D, BN, limit):
    case = get_attention(D, BN)
    optima = case.kernel.optima(limit)
    assert 1 < len(set(optima)) == len(optima) <= limit and optima[0] == case.kernel.mapping
    for seed, mapping in enumerate(optima):
        assert mapping.loops[0]["ii"] == hottest(case.kernel)["ii"]
        assert case.run(mapping, seed) == case.bits, mapping
    assert len({case.compile(mapping).binary for mapping in optima}) == len(optima)


@sweep("seed", range(3), range(3, 15))
def test_a_random_schedule_gives_the_same_bits(D, BN, seed):
    case = get_attention(D, BN)
    mapping = case.kernel.mapping.replace(loops=None, seed=seed)
    kernel = case.compile(mapping)
    assert hottest(kernel)["origin"] == "seeded" and not hottest(kernel)["optimal"]
    assert case.run(mapping, seed) == case.bits
    if seed % 3 == 0:
        assert case.compile(kernel.mapping).binary == kernel.binary

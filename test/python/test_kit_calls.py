"""The kit's small cases of whole library calls, with the emulator in place of a GPU."""

import sys

import harness
import pytest

import raddle as rd
from raddle.host import compiling

sys.path.insert(0, str(harness.ROOT / "kit"))
from runner import calls
from runner.report import format_report
from runner.results import PASSED, Result

SMALL = [case for case in calls.CASES if not case.timed]
# The first of each call.
QUICK = {case.kernel: case for case in reversed(SMALL)}.values()


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c.name, marks=() if c in QUICK else pytest.mark.slow) for c in SMALL],
)
def test_a_case_passes_with_only_the_code_that_it_asks_for(case, monkeypatch):
    torch = pytest.importorskip("torch")
    call, shape = calls.CALLS[case.kernel], [int(extent) for extent in case.shape.split("x")]
    call.compile(rd, harness.TARGET, *shape)
    monkeypatch.setattr(compiling, "fetch_or_compile", lambda *_: pytest.fail("code is missing"))
    with rd.emulate(harness.TARGET, sms=2):
        result = calls.run_trial(torch, rd, "cpu", case)
        call.prepare(torch, rd, "cpu", *shape).baseline()()
    assert result.status == PASSED, result.message


def test_the_report_names_the_unit_the_baseline_and_the_goal():
    case = next(case for case in calls.CASES if case.kernel == "sparse_search" and case.goal)
    report = format_report([(case, Result(PASSED, speed=300, baseline_speed=400))], pending=0)
    assert "300 queries/s" in report
    assert f"goal MISSED: {case.name} runs at 0.750x cuSPARSE+topk" in report


@pytest.mark.parametrize(("speed", "verdict"), [(2.9, "met"), (2.8, "MISSED")])
def test_the_report_judges_a_speed_by_its_floor(speed, verdict):
    case = next(case for case in calls.CASES if case.kernel == "maxsim" and case.floor)
    report = format_report([(case, Result(PASSED, speed=speed, baseline_speed=1))], pending=0)
    assert f"goal {verdict}: {case.name} runs at {speed} TB/s, and the goal for an H100" in report

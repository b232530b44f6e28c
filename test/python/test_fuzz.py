"""A short run of the fuzzer, its shrinking, and the faults that are planted for it."""

import runpy

import pytest

from scripts.fuzz import __main__ as fuzz
from scripts.fuzz import checking, faults


def test_a_seeded_run(tmp_path, capsys):
    assert fuzz.main(["--seed=1", "--programs=10", f"--out={tmp_path}"]) == 0
    assert capsys.readouterr().out.endswith("10 passed, 0 failed, 0 too large\n")


def test_a_wrong_result_is_found_and_shrunk_to_a_test(tmp_path, monkeypatch, capsys):
    def compile_wrongly(source, options, compile=checking.compile_source):
        return compile(source.replace("arith.addf", "arith.subf"), options)

    monkeypatch.setattr(checking, "compile_source", compile_wrongly)
    assert fuzz.main(["--programs=4", "--first", "--target=gfx950", f"--out={tmp_path}"]) == 1
    written = runpy.run_path(str(min(tmp_path.glob("*.py"))))
    assert written["SOURCE"].count("\n") <= 8
    with pytest.raises(AssertionError, match="wrong result"):
        next(test for name, test in written.items() if name.startswith("test_"))()


@pytest.mark.parametrize("fault", faults.FAULTS.values(), ids=faults.FAULTS)
def test_a_fault_has_one_place(fault):
    assert fault.path.read_text().count(fault.right) == 1

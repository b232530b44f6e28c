"""The tutorial and the Python examples run, and the reference names every builtin."""

import inspect
import re
import runpy

import pytest
from harness import EXAMPLES, ROOT, Kernel, assert_clean_and_specialized
from support import example

import raddle as rd
from raddle import language


@pytest.mark.parametrize(
    "page",
    [
        "tutorial.md",
        "library.md",
        "matmul.md",
        "sparse.md",
        "serving.md",
        "attention.md",
        "attention-variants.md",
    ],
)
def test_the_code_of_a_page_runs(emulator, tmp_path, monkeypatch, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path("page.py")


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_examples_check_themselves(emulator, path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "agrees with NumPy" in capsys.readouterr().out


def spelled(name, function):
    """A call as the reference writes it."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(inspect.Signature(bare)).replace("(self, ", "(")


def test_the_references_give_every_signature():
    text = (ROOT / "docs" / "language.md").read_text()
    for name in language.__all__:
        member = getattr(language, name)
        if inspect.isfunction(member):
            assert member.__doc__
            assert f"`{spelled(name, member)}`" in text
        else:
            assert re.search(rf"`(rd\.)?{name}`", text), name
    for name, method in inspect.getmembers(rd.Array, inspect.isfunction):
        assert name.startswith("_") or f"`.{spelled(name, method)}`" in text
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name in rd.ops.__all__:
        member = getattr(rd.ops, name)
        assert f"`{name if inspect.isclass(member) else spelled(name, member)}`" in text


def instructions(ptx):
    return [line.split()[0] for line in ptx.split("\n") if re.match(r"\t+[a-z@]", line)]


def test_the_python_matmul_is_the_mlir_one(tmp_path):
    [kernel] = rd.compile(example("matmul"), *[rd.Spec((8192, 8192), rd.bfloat16)] * 3)
    twin = Kernel(tmp_path, tmp_path, EXAMPLES / "matmul.mlir")
    assert_clean_and_specialized(kernel.report)
    assert kernel.report["registers"] == twin.report["registers"]
    assert sorted(instructions(kernel.asm["ptx"])) == sorted(instructions(twin.ptx.read_text()))

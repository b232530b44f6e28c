"""The code of docs/retrieval.md, and its example with pretrained encoders from the hub."""

import re
import runpy
import subprocess
import sys

import pytest
from harness import EXAMPLES, ROOT

SMALL, COLBERT = "sentence-transformers/all-MiniLM-L6-v2", "colbert-ir/colbertv2.0"
ANSWERS = {
    "why does dough get bigger": "Bread rises",
    "how do animals navigate at night": "Bats hunt",
    "what causes tides": "The Moon's gravity",
}


def test_the_code_of_the_page_runs(interpreter, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "retrieval.md").read_text(), re.S)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "colbert_scores" in runpy.run_path(str(tmp_path / "page.py"))


def require(model):
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            hf_hub_download(model, file)
    except OSError as error:
        pytest.skip(f"the model {model} cannot be downloaded: {error}")


def search(*arguments):
    command = [sys.executable, EXAMPLES / "retrieval" / "search.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize(
    "options", [[SMALL], pytest.param([COLBERT, "--pq"], marks=pytest.mark.slow)], ids=" ".join
)
def test_each_question_finds_its_passage(options):
    require(options[0])
    done = search("--model", *options)
    assert done.returncode == 0, done.stderr
    results = [block.split("\n") for block in done.stdout.strip().split("\n\n")]
    assert [lines[0] for lines in results] == list(ANSWERS)
    assert all(len(lines) == 4 and ANSWERS[lines[0]] in lines[1] for lines in results)
    assert "encoding: 100%" in done.stderr and "scoring: 100%" in done.stderr


@pytest.mark.slow
def test_bad_input_is_explained(tmp_path):
    (tmp_path / "blank.txt").write_text("\n \n")
    for arguments, words in [
        ([tmp_path / "absent.txt"], "No such file"),
        ([tmp_path / "blank.txt"], "hold no text"),
        (["--model", tmp_path], "cannot load the model"),
    ]:
        done = search(*arguments)
        assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr

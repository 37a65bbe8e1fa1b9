import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from innerworks import compgen, probing

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/compgen.md").read_text(encoding="utf-8")
MODULES = (ROOT / "docs/compgen-modules.md").read_text(encoding="utf-8")


def test_the_examples_run_on_a_released_runs_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release/e4ed7a3/run", tmp_path / "run"))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    assert len(names["scrubber"].erasers) == 2
    assert compgen.Corpus.load("my-run/data/compgen/corpus") == names["corpus"]
    assert Path("my-run/metrics/compgen/scrubbing.csv").is_file()


@pytest.mark.slow
def test_the_t5_example_prints_what_its_page_shows(capsys):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", MODULES, re.DOTALL):
        exec(block, names)
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", MODULES, re.DOTALL))
    assert names["model"].encoder.embed_tokens is not names["model"].decoder.embed_tokens


def test_every_public_name_is_there_and_on_the_page():
    assert len(compgen.__all__) > 20
    for name in compgen.__all__:
        assert callable(getattr(compgen, name)) and re.search(rf"[`.]{name}\b", PAGE + MODULES), name


def test_probing_offers_the_same_objects_as_compgen_and_loads_no_study():
    assert all(re.search(rf"[`.]{name}\b", MODULES) for name in probing.__all__)
    assert all(getattr(probing, n) is getattr(compgen, n) for n in set(probing.__all__) - {"Scrubber"})
    code = "import sys; from innerworks.probing import *; assert 'innerworks.compgen' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

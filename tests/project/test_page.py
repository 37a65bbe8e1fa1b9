import base64
import hashlib
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest

from innerworks.core.errors import InputError
from innerworks.core.files import write_json, write_table
from innerworks.report.contents import Item, write_contents
from innerworks.report.page import write_page
from innerworks.report.style import figure, save

MARKUP = '<b id="x">"bold" & $5</b>'
STAGES = {
    "score": {
        "deps": [{"path": "data/pairs", "md5": "abc123.dir"}, {"path": "lib/x.py", "md5": "c0de"}],
        "params": {"params.yaml": {"circuits.pairs": {"find": 48}}},
        "outs": [{"path": "metrics/circuits.json", "md5": hashlib.md5(b"{}").hexdigest()}],
    },
    "pairs": {"params": {"params.yaml": {"circuits.seed": 7}}, "outs": [{"path": "data/pairs/sva.csv"}]},
    "train": {"params": {"params.yaml": {"compgen.epochs": 3}}, "outs": [{"path": "data/pairs2"}]},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    table = {"task": [MARKUP, "=1+1"], "name": ["007", "08"], "exact": [99.96, None], "solved": [True, False]}
    write_table(root / "metrics/circuits/t.csv", pd.DataFrame(table))
    write_json(root / "metrics/circuits/model.json", "model-source", {"id": "org/name", "revision": "0a1b2c"})
    write_json(root / "metrics/circuits/environment.json", "environment", {"torch": "2.13.0"})
    (root / "metrics/circuits.json").write_text("{}")
    save(figure(2, 1)[0], root / "plots/circuits/f")
    items = [
        Item("figure", MARKUP, MARKUP, "plots/circuits/f", ["metrics/circuits/t.csv"], section=MARKUP),
        Item("table", "Table", "", "metrics/circuits/t.csv"),
    ]
    write_contents(root / "plots/circuits", items)
    return root


def page(root, **options):
    return Page(write_page(root, ["circuits"], **options).read_text(encoding="utf-8"))


def test_the_page_needs_no_other_file(results):
    built = page(results)
    [image] = built.values("src")
    assert base64.b64decode(image.partition(",")[2]) == (results / "plots/circuits/f.svg").read_bytes()
    assert set(built.values("href")) <= {"data:,", *(f"#{anchor}" for anchor in built.values("id"))}


def test_text_stays_text(results):
    built = page(results, params={MARKUP: MARKUP}, data={MARKUP: MARKUP})
    assert "b" not in {tag for tag, _ in built.tags}
    assert built.values("alt") == [MARKUP]
    assert {MARKUP, "=1+1", "007", "99.96", "yes", "no"} <= set(built.texts)


def test_a_study_without_a_record_is_traced_to_its_own_params_and_data(results):
    built = page(results, stages=STAGES)
    facts = ("circuits.pairs.find", "circuits.seed", "data/pairs", "revision", "torch")
    assert [built.after(key) for key in facts] == ["48", "7", "md5 abc123", "0a1b2c", "2.13.0"]
    assert built.after("lib/x.py") == "md5 c0de" and "compgen.epochs" not in built.texts
    assert hashlib.sha256((results / "metrics/circuits/t.csv").read_bytes()).hexdigest() in built.values(
        "title"
    )


def test_a_shortened_table_says_so(results, monkeypatch):
    monkeypatch.setattr("innerworks.report.page.MAX_ROWS", 1)
    assert "1 more rows are in metrics/circuits/t.csv." in page(results).texts


def test_a_missing_study_is_named(results):
    with pytest.raises(InputError, match="compgen.contents.json is missing"):
        write_page(results)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_a_browser_reads_the_same_text(results, tmp_path):
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", f"--user-data-dir={tmp_path}", "--dump-dom"]
    command += [f"--disable-{feature}" for feature in quiet]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    url = write_page(results, ["circuits"]).as_uri()
    shown = Page(subprocess.run([*command, url], capture_output=True, text=True, timeout=120).stdout)
    assert MARKUP in shown.texts
    assert "b" not in {tag for tag, _ in shown.tags}

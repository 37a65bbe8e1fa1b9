"""How long the compgen corpus takes to generate, store and read back, in CPU time on one thread."""

import tempfile
import time

from innerworks.compgen.data.corpus import Corpus
from innerworks.compgen.data.generate import generate_corpus


def run() -> list[tuple[str, str, str]]:
    """Rows of (work, measured, target)."""
    start = time.process_time()
    corpus = generate_corpus()
    generated = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        corpus.save(folder)
        saved = time.process_time()
        train = Corpus.load(folder)["train"]
        loaded = time.process_time()
    sentences = sum(map(len, corpus.splits.values()))
    return [
        (f"Generate the paper's splits, {sentences:,} sentences", f"{generated - start:.1f} s", "under 60 s"),
        ("Save them", f"{saved - generated:.1f} s", "none"),
        (f"Load the {len(train):,} training sentences", f"{loaded - saved:.1f} s", "none"),
    ]


if __name__ == "__main__":
    for row in run():
        print(*row, sep=" | ")

"""Sentences with their targets, in named splits, and the folder that stores them.

Where a corpus comes from, and what can be asked of it (modules of `innerworks.compgen`)::

    data.generate.generate_corpus(*, seed=0, lexicon_size=None, train=80_000, validation=2_000, test=10_000,
        mask=15_000, mask_validation=3_000, gen=12_000, scrub=9_000, scrub_test=1_000, hints=0) -> Corpus
        # lexicon_size: nouns + names + verbs, None for all; hints: sentences added to train
    data.foreign.read_corpus(folder, *, seed=0, train_from="train", carve_gen=False) -> Corpus
        # train_from: "train", or "dev" or "pooled" for a folder without a train file. A folder without a
        # generalisation set has no patterns, unless carve_gen holds out nested PPs as "pp_recursion"
    data.labels.concepts(pattern) -> tuple[str, ...]    # eight, such as "constituency.iobj-mod"
    data.labels.label_names(concept) -> tuple[str, ...]    # the columns, the same for any sentences
    data.labels.label_matrix(example, concept) -> np.ndarray    # float32 [source tokens, columns]
    data.statistics.split_table(corpus) -> DataFrame    # corpus, split, measure, value; ours and published
    data.statistics.unknown_words(corpus) -> DataFrame    # per split and side, against train
    matching.same_meaning(predicted, expected) -> bool    # token sequences, in our format or COGS's

Splits are `train`, `validation`, `test`, `scrub`, `scrub_test`, and for each pattern `<pattern>.mask`,
`<pattern>.validation` and `<pattern>.gen`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import read_json, write_json

Tokens = tuple[str, ...]

TASKS = ("mt", "sp")
INDEX = "corpus.json"


@dataclass(frozen=True, slots=True)
class Example:
    """One sentence. Tokens never contain white space."""

    source: Tokens
    targets: dict[str, Tokens]
    """By task: Japanese ("mt") and logical form ("sp"). A corpus read from disk may lack one."""
    construction: str = "unknown"
    """Of the main clause, which is where a held-out phrase always stands."""
    pp_depth: int = 0
    """The longest chain of modifying prepositional phrases."""
    labels: tuple[Tokens, ...] | None = None
    """The names of each source token's labels. Only the two scrubbing splits carry them."""
    wrong: dict[str, Tokens] = field(default_factory=dict)
    """By task, the targets under a wrong reading of the held-out phrase, in generated patterns only."""


@dataclass(frozen=True)
class Corpus:
    """Named splits: `corpus["train"]` is a sequence of examples, `"scrub" in corpus` asks for one."""

    splits: Mapping[str, Sequence[Example]]
    patterns: tuple[str, ...]
    tasks: tuple[str, ...]
    """Those of `train`. A pattern of a corpus read from disk may have fewer: see `tasks_of`."""
    notes: tuple[str, ...] = ()
    """What a reader of the results should know about how the splits were made."""

    def __getitem__(self, split: str) -> Sequence[Example]:
        if split not in self:
            raise InputError(f"The corpus has no split {split!r}. It has: {', '.join(self.splits)}.")
        return self.splits[split]

    def __contains__(self, split: str) -> bool:
        return split in list(self.splits)

    @property
    def has_labels(self) -> bool:
        """Whether concepts can be scrubbed, which takes sentences with trees."""
        return "scrub" in self

    def tasks_of(self, pattern: str) -> tuple[str, ...]:
        """The tasks for which a pattern's sentences have targets."""
        return tuple(task for task in self.tasks if task in self[f"{pattern}.gen"][0].targets)

    def save(self, folder: Path | str) -> None:
        """Write a file per split, then the index, so that an unfinished folder does not load."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / INDEX).unlink(missing_ok=True)
        for name, examples in self.splits.items():
            write_json(_split_file(folder, name), "compgen-split", _columns(examples))
        index = {"patterns": self.patterns, "tasks": self.tasks, "notes": self.notes}
        write_json(folder / INDEX, "compgen-corpus", {"splits": list(self.splits), **index})

    @classmethod
    def load(cls, folder: Path | str) -> Corpus:
        """Open a saved corpus. Each split is read when it is first used."""
        index = read_json(Path(folder) / INDEX, "compgen-corpus")
        splits = _StoredSplits(Path(folder), index["splits"])
        return cls(splits, tuple(index["patterns"]), tuple(index["tasks"]), tuple(index["notes"]))


class _StoredSplits(Mapping[str, Sequence[Example]]):
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._files = {name: _split_file(folder, name) for name in names}
        self._read: dict[str, list[Example]] = {}

    def __getitem__(self, name: str) -> Sequence[Example]:
        if name not in self._read:
            self._read[name] = _examples(read_json(self._files[name], "compgen-split"))
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def _split_file(folder: Path, name: str) -> Path:
    return folder / f"split.{name}.json"


def _columns(examples: Sequence[Example]) -> dict[str, list]:
    """A list per field, with tokens joined by spaces: several times smaller and faster than nested lists."""
    columns: dict[str, list] = {
        "source": [" ".join(e.source) for e in examples],
        "construction": [e.construction for e in examples],
        "pp_depth": [e.pp_depth for e in examples],
        "labels": [e.labels and [" ".join(names) for names in e.labels] for e in examples],
    }
    for task in TASKS:
        columns[task] = [_joined(e.targets.get(task)) for e in examples]
        columns[f"wrong_{task}"] = [_joined(e.wrong.get(task)) for e in examples]
    return columns


def _joined(tokens: Tokens | None) -> str | None:
    return None if tokens is None else " ".join(tokens)


def _examples(columns: dict[str, list]) -> list[Example]:
    words: dict[str, str] = {}

    def tokens(text: str) -> Tokens:
        parts = text.split()
        return tuple(map(words.setdefault, parts, parts))  # one string per word type, not per token

    def by_task(prefix: str, row: int) -> dict[str, Tokens]:
        return {task: tokens(text) for task in TASKS if (text := columns[prefix + task][row]) is not None}

    return [
        Example(
            source=tokens(source),
            targets=by_task("", row),
            construction=columns["construction"][row],
            pp_depth=columns["pp_depth"][row],
            labels=(labels := columns["labels"][row]) and tuple(map(tokens, labels)),
            wrong=by_task("wrong_", row),
        )
        for row, source in enumerate(columns["source"])
    ]

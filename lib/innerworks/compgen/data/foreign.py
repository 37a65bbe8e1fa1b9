"""Read someone else's corpus from a folder into disjoint splits. docs/compgen-corpora.md gives the rules."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Literal, get_args

from innerworks.compgen.corpus import TASKS, Corpus, Example, Tokens
from innerworks.compgen.data import pooling, scrubbing_splits
from innerworks.compgen.data.file_names import (
    NAMING,
    Files,
    Table,
    tables_as_given,
    tables_by_name,
    visible_files,
)
from innerworks.compgen.data.pooling import Groups, pool
from innerworks.compgen.data.text_files import check_columns, read_rows
from innerworks.core.errors import InputError

TrainFrom = Literal["train", "dev", "pooled"]

FEWEST_TO_SPLIT = 10


def read_corpus(
    folder: Path | str,
    *,
    seed: int = 0,
    train_from: TrainFrom = "train",
    carve_gen: bool = False,
    files: Files | None = None,
    columns: Sequence[str] | None = None,
) -> Corpus:
    """Read the files in `folder` and its direct subfolders. `Corpus.notes` says what was changed or left out.

    A folder without a train file needs `train_from`: "dev" trains on the dev files and keeps the test files
    for testing, and "pooled" splits the two together anew. In a folder without a generalisation set,
    `carve_gen` holds out the sentences with a PP inside a PP. No evaluated sentence is ever in `train`.

    Args:
        files: Each split's file or parallel files, such as `{"train": "a.tsv", "gen": "b.tsv"}`, where their
            names do not tell. The keys "scrub" and "scrub_test" list files of labelled sentences.
        columns: What each column holds: "source", "mt", "sp", "category" or "skip".
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"The corpus {folder} is not a folder. {NAMING}")
    notes: list[str] = []
    if columns is not None:
        check_columns(columns)
    found, labelled = _find(folder, files or {}, notes, sides_by_name=not columns)
    tables = pooling.segmented({table: read_rows(table, columns, notes) for table in found}, notes)
    pooling.refuse_two_notations(tables)
    parts, patterns = pooling.sorted_out(tables, notes)
    if not parts:
        raise InputError("compgen.corpus.files names no train, dev or test file.")
    tasks = _common_tasks(pool(parts), TASKS, "train, dev and test", notes)
    parts = {name: _with_tasks(examples, tasks) for name, examples in parts.items()}
    notes += pooling.notes_on_targets(pool(parts), patterns, tasks)
    parts = _with_train(folder, parts, train_from, notes)
    if carve_gen and not patterns:
        patterns = {"pp_recursion": [e for e in pool(parts) if e.pp_depth > 1]}
        notes.append(
            "There is no generalisation file: sentences with nested PPs are held out as pp_recursion."
        )

    splits: Groups = {}
    for name, examples in patterns.items():
        what = f"the generalisation set {name}"
        examples = _with_tasks(_distinct(examples, what, notes), _common_tasks(examples, tasks, what, notes))
        gen, rest = _carve(examples, 0.4, f"{seed} {name}", what)
        validation, mask = rest[: len(examples) // 10], rest[len(examples) // 10 :]
        splits |= {f"{name}.mask": mask, f"{name}.validation": validation, f"{name}.gen": gen}
    splits = _in_distribution(parts, pool(splits), pooling.primitives(tables), seed, notes) | splits

    if not patterns:
        notes.append("The corpus has no generalisation set, so there are no subnetworks to search for.")
    corpus = Corpus(splits, tuple(patterns), tasks)
    if labelled:
        corpus = scrubbing_splits.with_scrubbing_splits(corpus, folder, labelled, seed, notes)
    if not corpus.has_labels:
        notes.append("The corpus has no labelled sentences, so concept scrubbing is skipped.")
    # Notes are stored with the corpus, which should not depend on where its folder lies.
    portable = tuple(note.replace(f" in {folder}{os.sep}", " in ") for note in notes)
    return replace(corpus, notes=portable)


def _find(
    folder: Path, files: Files, notes: list[str], *, sides_by_name: bool
) -> tuple[list[Table], list[scrubbing_splits.LabelledFile]]:
    """The files of sentences with targets, and those with labels. Of each, `files` lists all or none."""
    paths = visible_files(folder)
    by_name = list(scrubbing_splits.labelled_by_name(paths))
    labelled = list(scrubbing_splits.labelled_as_given(folder, files)) or by_name
    if listed := {key: names for key, names in files.items() if not scrubbing_splits.is_labels_key(key)}:
        return list(tables_as_given(folder, listed, sides_by_name=sides_by_name)), labelled
    taken = {path for file in (*labelled, *by_name) for path in file.paths}
    return tables_by_name(folder, [path for path in paths if path not in taken], notes), labelled


def _with_train(folder: Path, parts: Groups, train_from: TrainFrom, notes: list[str]) -> Groups:
    if train_from not in get_args(TrainFrom):
        raise InputError(f"train_from must be one of {', '.join(get_args(TrainFrom))}, not {train_from!r}.")
    if "train" in parts:
        if train_from != "train":
            raise InputError(f"{folder} has a train file, so train_from must be 'train', not {train_from!r}.")
        return parts
    if train_from == "pooled":
        notes.append("There is no train file: dev and test were pooled and split anew.")
        return {"train": _distinct(pool(parts), "dev and test", notes)}
    if train_from not in parts:
        raise InputError(
            f"{folder} has no {train_from} file. Set train_from to 'dev' to train on dev files, "
            "or to 'pooled' to split dev and test files anew."
        )
    notes.append("There is no train file: the dev files are the training set.")
    return {"train" if name == "dev" else name: examples for name, examples in parts.items()}


def _in_distribution(
    parts: Groups, held_out: list[Example], must_learn: Collection[Tokens], seed: int, notes: list[str]
) -> Groups:
    """Train, validation and test. A sentence that several have stays in the one that is evaluated last.

    Where test or validation is taken out of train, the sentences `must_learn` are not.
    """
    splits: Groups = {}
    taken = {e.source for e in held_out}
    for split, part in (("test", "test"), ("validation", "dev"), ("train", "train")):
        if part in parts:
            splits[split] = [e for e in parts[part] if e.source not in taken]
            if not splits[split]:
                raise InputError(
                    f"Every sentence of the {split} split is also in a test or generalisation set."
                )
            if shared := len(parts[part]) - len(splits[split]):
                notes.append(f"Sentences left out of {split} because an evaluated set has them: {shared:,}.")
            taken.update(e.source for e in splits[split])
    for split in ("test", "validation"):
        if split not in splits:
            spare = [e for e in splits["train"] if e.source not in must_learn]
            splits[split], rest = _carve(spare, 0.1, f"{seed} {split}", "the training set")
            splits["train"] = rest + [e for e in splits["train"] if e.source in must_learn]
            notes.append(f"The {split} split is a tenth of the training sentences, taken out of them.")
    for name, examples in splits.items():
        Random(f"{seed} {name} order").shuffle(examples)  # so that any prefix is a fair sample
    return {name: splits[name] for name in ("train", "validation", "test")}


def _carve(
    examples: list[Example], share: float, seed: str, what: str
) -> tuple[list[Example], list[Example]]:
    """A random share of the different sentences, and the rest. Copies of a sentence stay together."""
    sources = list(dict.fromkeys(e.source for e in examples))
    if len(sources) < FEWEST_TO_SPLIT:
        raise InputError(
            f"Cannot split {what}: it has {len(sources)} of the {FEWEST_TO_SPLIT} sentences needed."
        )
    Random(seed).shuffle(sources)
    rank = {source: place for place, source in enumerate(sources)}
    ordered = sorted(examples, key=lambda e: rank[e.source])
    # The share is of the different sentences, and the cut comes after all their copies.
    cut = sum(rank[e.source] < int(share * len(sources)) for e in examples)
    return ordered[:cut], ordered[cut:]


def _distinct(examples: list[Example], what: str, notes: list[str]) -> list[Example]:
    first: dict[tuple[str, ...], Example] = {}
    conflicts = sum(first.setdefault(e.source, e).targets != e.targets for e in examples)
    if repeats := len(examples) - len(first):
        notes.append(
            f"Repeated sentences left out of {what}: {repeats:,} ({conflicts:,} with other targets)."
        )
    return list(first.values())


def _common_tasks(
    examples: list[Example], wanted: tuple[str, ...], what: str, notes: list[str]
) -> tuple[str, ...]:
    kinds = {frozenset(e.targets) for e in examples}
    tasks = tuple(task for task in wanted if all(task in kind for kind in kinds))
    if not tasks:
        raise InputError(f"No task ({', '.join(wanted)}) has targets in every file of {what}. {NAMING}")
    if tasks != wanted:
        notes.append(f"Only {tasks[0]} has targets throughout {what}.")
    return tasks


def _with_tasks(examples: list[Example], tasks: tuple[str, ...]) -> list[Example]:
    return [replace(e, targets={task: e.targets[task] for task in tasks}) for e in examples]

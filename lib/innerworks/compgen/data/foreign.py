"""Read someone else's corpus from a folder into disjoint splits. docs/compgen-data.md gives the rules."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Literal, get_args

from innerworks.compgen.corpus import TASKS, Corpus, Example
from innerworks.compgen.data.text_files import read_parallel, read_tsv
from innerworks.pipeline.errors import InputError

Groups = dict[str, list[Example]]
TrainFrom = Literal["train", "dev", "pooled"]

PARTS = {"train": "train", "test": "test"} | dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
SIDES = {
    **dict.fromkeys(("en", "src", "source"), "source"),
    **dict.fromkeys(("ja", "mt", "tgt", "target"), "mt"),
    **dict.fromkeys(("lf", "sp"), "sp"),
}
IN_DISTRIBUTION = "in_distribution"
FEWEST_TO_SPLIT = 10
NAMING = (
    "Files are NAME.tsv, or NAME_en.txt with NAME_ja.txt or NAME_lf.txt or both, "
    "where NAME is train, dev, test, gen or gen_PATTERN."
)

_NAME = f"(?P<name>{'|'.join(PARTS)}|gen(?:[._-].+)?)"
_TSV = re.compile(rf"{_NAME}\.tsv")
_PARALLEL = re.compile(rf"{_NAME}[._-](?P<side>{'|'.join(SIDES)})(?:\.txt)?")


def read_corpus(
    folder: Path | str, *, seed: int = 0, train_from: TrainFrom = "train", carve_gen: bool = False
) -> Corpus:
    """Read the files in `folder` and its direct subfolders. `Corpus.notes` says what was changed or left out.

    A folder without a train file needs `train_from`: "dev" trains on the dev files and keeps the test files
    for testing, and "pooled" splits the two together anew. In a folder without a generalisation set,
    `carve_gen` holds out the sentences with a PP inside a PP. No evaluated sentence is ever in `train`.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"The corpus {folder} is not a folder. {NAMING}")
    notes: list[str] = []
    parts, patterns = _read_folder(folder, notes)
    tasks = _common_tasks(_pool(parts), TASKS, "train, dev and test", notes)
    parts = {name: _with_tasks(examples, tasks) for name, examples in parts.items()}
    for task in tasks:
        if all(len(e.targets[task]) == 1 for e in _pool(parts)):
            notes.append(
                f"Every {task} target is one token. If they are sentences, put spaces between words."
            )
    parts = _with_train(folder, parts, train_from, notes)
    if carve_gen and not patterns:
        patterns = {"pp_recursion": [e for e in _pool(parts) if e.pp_depth > 1]}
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
    splits = _in_distribution(parts, _pool(splits), seed, notes) | splits

    if not patterns:
        notes.append("The corpus has no generalisation set, so there are no subnetworks to search for.")
    notes.append("The corpus has no trees, so its tokens have no labels and concept scrubbing is skipped.")
    # Notes are stored with the corpus, which should not depend on where its folder lies.
    portable = tuple(note.replace(f" in {folder}{os.sep}", " in ") for note in notes)
    return Corpus(splits, tuple(patterns), tasks, portable)


def _read_folder(folder: Path, notes: list[str]) -> tuple[Groups, Groups]:
    """The examples of train, dev and test, and those of each generalisation set."""
    parts, patterns = defaultdict(list), defaultdict(list)
    ignored: list[Path] = []
    for place in [folder, *(path for path in _visible(folder) if path.is_dir())]:
        for name, rows in _read_files(place, ignored, notes):
            part = PARTS.get(name)
            named_by_file = name[len("gen_") :] or (place.name if place != folder else "gen")
            for example, category in rows:
                if part in ("train", "dev") or (part and not category):
                    parts[part].append(example)
                elif (pattern := _pattern_name(category or named_by_file)) == IN_DISTRIBUTION:
                    parts["test"].append(example)
                else:
                    patterns[pattern].append(example)
    names = ", ".join(path.relative_to(folder).as_posix() for path in ignored[:10])
    if not parts:
        unread = f" Not read: {names}." if ignored else ""
        raise InputError(f"{folder} has no train, dev or test files. {NAMING}{unread}")
    if ignored:
        notes.append(f"Files not read, because of their names ({len(ignored)}): {names}.")
    return dict(parts), dict(sorted(patterns.items()))


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error


def _read_files(
    folder: Path, ignored: list[Path], notes: list[str]
) -> Iterator[tuple[str, list[tuple[Example, str]]]]:
    """Each NAME in one folder, with its examples and their categories."""
    groups: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in _visible(folder):
        if path.is_dir():
            continue
        if match := _TSV.fullmatch(path.name.lower()):
            yield match["name"], read_tsv(path, notes)
        elif match := _PARALLEL.fullmatch(path.name.lower()):
            if (other := groups[match["name"]].setdefault(SIDES[match["side"]], path)) != path:
                raise InputError(f"{other} and {path} name the same side of one split. Remove one.")
        elif not path.name.lower().startswith(("licen", "readme")):
            ignored.append(path)
    for name, files in groups.items():
        if "source" not in files or len(files) == 1:
            missing = "target" if "source" in files else "source"
            raise InputError(f"{next(iter(files.values()))} has no {missing} file beside it. {NAMING}")
        yield name, [(example, "") for example in read_parallel(files.pop("source"), files, notes)]


def _pattern_name(text: str) -> str:
    """A name that is safe in a file name and a metric key."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    if not 0 < len(name) <= 60 or name in ("train", "validation", "test"):
        raise InputError(
            f"{text[:80]!r} cannot name a generalisation set: "
            "use 1 to 60 letters or digits, other than train, validation and test."
        )
    return name


def _with_train(folder: Path, parts: Groups, train_from: TrainFrom, notes: list[str]) -> Groups:
    if train_from not in get_args(TrainFrom):
        raise InputError(f"train_from must be one of {', '.join(get_args(TrainFrom))}, not {train_from!r}.")
    if "train" in parts:
        if train_from != "train":
            raise InputError(f"{folder} has a train file, so train_from must be 'train', not {train_from!r}.")
        return parts
    if train_from == "pooled":
        notes.append("There is no train file: dev and test were pooled and split anew.")
        return {"train": _distinct(_pool(parts), "dev and test", notes)}
    if train_from not in parts:
        raise InputError(
            f"{folder} has no {train_from} file. Set train_from to 'dev' to train on dev files, "
            "or to 'pooled' to split dev and test files anew."
        )
    notes.append("There is no train file: the dev files are the training set.")
    return {"train" if name == "dev" else name: examples for name, examples in parts.items()}


def _in_distribution(parts: Groups, held_out: list[Example], seed: int, notes: list[str]) -> Groups:
    """Train, validation and test. A sentence that several have stays in the one that is evaluated last."""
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
            splits[split], splits["train"] = _carve(
                splits["train"], 0.1, f"{seed} {split}", "the training set"
            )
            notes.append(f"The {split} split is a tenth of the training sentences, taken out of them.")
    for name, examples in splits.items():
        Random(f"{seed} {name} order").shuffle(examples)  # so that any prefix is a fair sample
    return {name: splits[name] for name in ("train", "validation", "test")}


def _pool(groups: Groups) -> list[Example]:
    return [example for examples in groups.values() for example in examples]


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
